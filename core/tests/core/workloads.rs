//! The requests that a workload makes.

use std::sync::Arc;

use warmlap_core::base::digest::Digest;
use warmlap_core::base::document::{Document, Problem};
use warmlap_core::base::stats::{mean, standard_deviation};
use warmlap_core::measure::workload::traffic::{self, Dataset};
use warmlap_core::measure::workload::{Body, PlannedRequest, Shaper, Uploaded, Vocabulary, Workload};
use warmlap_core::spec::{TextOr, WorkloadFile, notes_on};

pub struct Loaded {
    pub workload: Workload,
    pub notes: Vec<String>,
    datasets: Arc<[Option<Dataset>]>,
}

/// Every dataset that the keys name has this content.
pub fn load(keys: &str, content: impl AsRef<[u8]>) -> Result<Loaded, Problem> {
    let mut file: WorkloadFile = Document::parse(&format!("{{{keys}}}"))?.read()?;
    let datasets = file.read_datasets(|given, reading| {
        *given = TextOr::Structure(Uploaded { digest: Digest::of_bytes(b""), path: "file".to_owned() });
        traffic::read(content.as_ref(), reading, Box::new(Vec::new())).map_err(|problem| problem.to_string())
    })?;
    let surveys = Vec::from_iter(datasets.iter().map(|dataset| Some(dataset.as_ref()?.survey.clone())));
    let workload = file.resolve(&surveys)?;
    Ok(Loaded { notes: notes_on(&workload, &surveys), workload, datasets: datasets.into() })
}

impl Loaded {
    pub fn shaper(&self, round: u64) -> Shaper {
        let (workload, datasets) = (self.workload.clone(), self.datasets.clone());
        Shaper { workload, vocabulary: Vocabulary::default(), datasets, seed: 1, round }
    }

    pub fn requests(&self, round: u64) -> Vec<PlannedRequest> {
        let (shaper, mut all) = (self.shaper(round), Vec::new());
        shaper.slots().for_each(|slot| shaper.turns(slot, |request| all.push(request)));
        all
    }

    fn prompts(&self, round: u64) -> Vec<Vec<String>> {
        self.requests(round).iter().map(|it| it.body.text().split_whitespace().map(str::to_owned).collect()).collect()
    }
}

fn shared(a: &[String], b: &[String]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

#[test]
fn prefixes_are_shared_within_a_round_and_never_between_rounds() {
    let texts = r#"{"prompt": "a b c d e f x"} {"prompt": "other"} {"prompt": "a b c d e f y"}"#;
    let blocks =
        [[7, 8], [9, 2], [7, 1]].map(|ids| format!(r#"{{"input_length": 700, "hash_ids": {ids:?}}}"#)).concat();
    for (keys, content, expected) in [
        ("text: words, isl: [40, 60], prefix: {tokens: 32, groups: 2}", "", 32..=32),
        ("isl: [40, 60], prefix: {tokens: 32, groups: 2}", "", 28..=32),
        ("dataset: file", texts, 9..=9),
        ("text: words, dataset: file", &blocks, 512..=512),
        ("dataset: file", &blocks, 440..=512),
    ] {
        let loaded = load(&format!("concurrency: 1, requests: 3, {keys}"), content).unwrap();
        let (first, second) = (loaded.prompts(0), loaded.prompts(1));
        assert_eq!(first, loaded.prompts(0));
        assert!(expected.contains(&shared(&first[0], &first[2])), "{keys}: {}", shared(&first[0], &first[2]));
        assert!(shared(&first[0], &first[1]) <= 3);
        assert!(first.iter().all(|a| second.iter().all(|b| shared(a, b) < 2)));
    }
}

#[test]
fn a_dataset_that_is_too_short_is_repeated_without_being_cached() {
    let round = load("dataset: file, concurrency: 1, requests: 2", r#"{"prompt": "the same"}"#).unwrap().prompts(0);
    assert_eq!((shared(&round[0], &round[1]), &round[0][3..]), (0, &round[1][3..]));
}

#[test]
fn gaps_have_the_rate_and_the_spread_of_their_burstiness() {
    for (burstiness, variation) in [(1.0, 1.0), (0.25, 2.0), (100.0, 0.1)] {
        let loaded = load(&format!("rate: 50, burstiness: {burstiness}, requests: 5001"), "").unwrap();
        let times = loaded.shaper(0).schedule().unwrap();
        let gaps: Vec<f64> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert!(times[0] == 0.0 && (times[5000] - 100.0).abs() < 1e-9);
        assert!((standard_deviation(&gaps).unwrap() / mean(&gaps).unwrap() / variation - 1.0).abs() < 0.1);
    }
    let conversations = load("rate: 10, turns: 4, requests: 44", "").unwrap().shaper(0).schedule().unwrap();
    assert!(conversations.len() == 11 && (conversations[10] - 4.0).abs() < 1e-9, "the rate counts turns");
}

#[test]
fn a_synthetic_conversation_grows_on_a_shared_system_prompt() {
    let keys = "text: words, turns: 3, isl: 100, prefix: 60, growth: 20, osl: 7, think_time: 2s, concurrency: 2";
    let loaded = load(keys, "").unwrap();
    let requests = loaded.requests(0);
    let chats = Vec::from_iter(requests.iter().map(|request| match &request.body {
        Body::Messages(messages) => messages,
        Body::Prompt(_) => panic!("conversations are chats"),
    }));
    let words =
        |at: usize| Vec::from_iter(chats[at].iter().map(|it| it["content"].as_str().unwrap().split(' ').count()));
    assert_eq!(words(2), [60, 41, 7, 21, 7, 21], "a question opens with one more word");
    assert!(chats[2].starts_with(chats[1]) && chats[1].starts_with(chats[0]));
    assert!(chats[3][0] == chats[0][0] && chats[3][1] != chats[0][1]);
    assert_eq!((requests.len(), requests[1].pause_seconds), (20, 2.0));
    assert!(requests.iter().zip(0..).all(|(request, index)| loaded.shaper(0).request(index).as_ref() == Some(request)));
}

#[test]
fn a_mix_gives_each_class_its_share_of_the_requests() {
    let mix = "[{name: chat, weight: 8, turns: 4}, {name: rag, weight: 2, dataset: file, ignore_eos: false}]";
    let loaded = load(&format!("requests: 100, osl: 9, mix: {mix}"), r#"{"prompt": "p"}"#).unwrap();
    let requests = loaded.requests(0);
    assert_eq!((requests.len(), requests.iter().filter(|it| it.is_forced).count()), (100, 80));
    assert!(requests.iter().all(|it| it.output_tokens == 9), "a class takes what it leaves unsaid from the workload");
}

#[test]
fn a_key_that_would_do_nothing_or_cannot_be_sent_is_refused() {
    for (keys, field, cause) in [
        ("turns: all", "turns", "give a `dataset`"),
        ("think_time: 2s", "think_time", "set `turns`"),
        ("block_size: 16", "block_size", "only to a dataset"),
        ("extra_body: {n: 2}", "extra_body", "`n` asks for several replies"),
        ("extra_body: {stream: false}", "extra_body", "sets `stream` itself"),
        ("api: completions, extra_body: {tools: [{}]}", "api", "`tools`"),
        ("mix: [{name: a}, {name: a}]", "mix", "two classes"),
        ("mix: [{name: a, weight: 0}]", "mix", "weight of a"),
        ("mix: [{name: a}, {name: b, isl: 0}]", "mix.1.isl", "above zero"),
    ] {
        let problem = load(keys, "").err().expect(keys);
        assert!(problem.field().unwrap() == field && problem.message.contains(cause), "{keys}: {problem}");
    }
    for (keys, cause) in [
        ("capacity: {rate: 40}", "add an SLO"),
        ("capacity: {rate: -1}\nobjective: {slo: {p99_ttft_ms: 9}}", "out of range"),
        ("objective: {metric: cost_per_million_tokens}", "needs a price"),
        ("objective: {levels: [4, 64]}\nworkload: {rate: 8}", "levels are concurrencies"),
        ("objective: {slo: {'chta:p99_ttft_ms': 9}}\nworkload: {mix: [{name: chat}]}", "did you mean `chat`?"),
    ] {
        let problem = crate::spec(&format!("command: vllm serve M\n{keys}")).expect_err(keys);
        assert!(problem.message.contains(cause), "{keys}: {problem}");
    }
}

#[test]
fn natural_text_seldom_repeats_itself() {
    let prompt = load("isl: 300, requests: 1", "").unwrap().requests(0).remove(0).body.text();
    assert!(warmlap_core::measure::audit::repetition("", &prompt) < Some(0.1) && prompt.contains(". Now "), "{prompt}");
}
