//! A workload as it is written, in a spec or as the options of `bench`.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text_or::TextOr;
use super::traffic::{PrefixFile, Range, TrafficFile, at_most, with_traffic_keys};
use crate::base::document::{Problem, Within};
use crate::base::text::base_name;
use crate::base::units::Count;
use crate::measure::metrics::Slo;
use crate::measure::workload::traffic::{ReadingPlan, Replaying, Survey};
use crate::measure::workload::{
    Api, Arrivals, Class, Fields, Lengths, Pace, Text, TimeUnit, Traffic, Turns, Uploaded, Workload, needs_chat,
};

pub(super) const MOST_STREAMS: u32 = 1 << 16;
const MOST_REQUESTS: u32 = 10_000_000;
const MOST_CLASSES: usize = 16;
const USUAL_CONCURRENCY: u32 = 32;

/// How much of a trace is replayed unless `requests` says otherwise.
const USUAL_TRACE_REQUESTS: u32 = 10_000;
const LONGEST_REPLAY_SECONDS: f64 = 366.0 * 24.0 * 3600.0;

/// For each stream, so that a round is more than its start and its end.
const USUAL_CONVERSATIONS: u32 = 2;

with_traffic_keys! {
    WorkloadFile {
        pub api: Option<Api>,
        pub concurrency: Option<Count>,
        pub requests: Option<Count>,
        /// Requests a second, `auto` or `trace`.
        pub rate: Option<String>,
        pub burstiness: Option<f64>,
        pub speed: Option<f64>,
        pub tokenizer: Option<TextOr<Uploaded>>,
        /// What synthetic prompts are made of: `natural` by default.
        pub text: Option<Text>,
        /// Kinds of request that run at once.
        pub mix: Vec<ClassFile>,
    }
}

with_traffic_keys! {
    ClassFile {
        pub name: String,
        pub weight: Option<f64>,
        pub slo: Slo,
    }
}

/// What reading each class's dataset has shown. It is empty if none was read.
pub type Surveys = [Option<Survey>];

impl WorkloadFile {
    fn classes(&self) -> Vec<TrafficFile> {
        let whole = self.traffic();
        if self.mix.is_empty() { vec![whole] } else { self.mix.iter().map(|it| it.traffic().within(&whole)).collect() }
    }

    /// The problem of a class, seen from the workload.
    fn in_class(&self, class: usize, problem: Problem) -> Problem {
        if self.mix.is_empty() { problem } else { problem.within(class).within("mix") }
    }

    /// Has each class's dataset read, by a function that may put its upload in place of its path.
    pub fn read_datasets<T>(
        &mut self,
        mut read: impl FnMut(&mut TextOr<Uploaded>, ReadingPlan) -> Result<T, String>,
    ) -> Result<Vec<Option<T>>, Problem> {
        let (classes, streams) = (self.classes(), self.concurrency.map_or(USUAL_CONCURRENCY, |count| count.0));
        let each = classes.iter().enumerate().map(|(class, traffic)| {
            let has_all_turns = traffic.turns.is_some();
            let conversations = streams.saturating_mul(USUAL_CONVERSATIONS) as usize;
            let reading = ReadingPlan {
                requests: self.requests.map_or(Workload::usual_requests(0, streams), |count| count.0) as usize,
                conversations: if has_all_turns && self.requests.is_none() { conversations } else { 0 },
                replaying: self.replaying(),
                has_all_turns,
                max_isl: traffic.max_isl.map(|count| count.0),
                time_unit: traffic.time_unit,
                block_size: traffic.block_size.map(|count| count.0),
            };
            let dataset = self.mix.get_mut(class).map_or(&mut self.dataset, |class| &mut class.dataset);
            let outcome = dataset.as_mut().map(|dataset| read(dataset, reading)).transpose().within("dataset");
            outcome.map_err(|problem| self.in_class(class, problem))
        });
        each.collect()
    }

    fn replaying(&self) -> Replaying {
        let requests = self.requests.map_or(USUAL_TRACE_REQUESTS, |count| count.0) as usize;
        match self.rate.as_deref().map(str::trim) {
            Some("trace") if self.mix.is_empty() => Replaying::Yes(requests),
            None if self.mix.is_empty() && self.concurrency.is_none() => Replaying::IfTimed(requests),
            _ => Replaying::No,
        }
    }

    pub fn resolve(&self, surveys: &Surveys) -> Result<Workload, Problem> {
        self.check_mix().within("mix")?;
        let survey = |class: usize| surveys.get(class).and_then(Option::as_ref);
        let resolve =
            |(class, file): (usize, &TrafficFile)| file.resolve(survey(class)).map_err(|it| self.in_class(class, it));
        let mut classes: Vec<Traffic> = self.classes().iter().enumerate().map(resolve).try_collect()?;
        let weights =
            Vec::from_iter((0..classes.len()).map(|at| self.mix.get(at).and_then(|it| it.weight).unwrap_or(1.0)));
        let mean = |of: &dyn Fn(usize) -> f64| {
            weights.iter().enumerate().map(|(class, weight)| weight * of(class)).sum::<f64>()
                / weights.iter().sum::<f64>()
        };
        let turns = 1.0 / mean(&|class| 1.0 / turns_of(&classes[class], survey(class)));
        let [isl, osl] = [|it: &Traffic| it.isl, |it: &Traffic| it.osl]
            .map(|lengths| Lengths::of(mean(&|class| lengths(&classes[class]).mean().into()).round() as u32));

        let whole_file = survey(0).filter(|_| self.mix.is_empty());
        let asked = self.concurrency.map(|count| at_most(count.0, MOST_STREAMS)).transpose().within("concurrency")?;
        let streams = asked.unwrap_or(USUAL_CONCURRENCY);
        let usual = Workload::usual_requests(if whole_file.is_some() { 0 } else { isl.max + osl.max }, streams);
        let usual = usual.max((f64::from(USUAL_CONVERSATIONS * streams) * turns).ceil() as u32);
        let usual = whole_file.map_or(usual, |file| {
            (file.requests as u32).min(if file.is_replay { USUAL_TRACE_REQUESTS } else { usual })
        });
        let requests = at_most(self.requests.map_or(usual, |count| count.0), MOST_REQUESTS).within("requests")?;
        if (requests as usize) < classes.len() {
            bail_at!("requests", "each class needs a request; give at least {}", classes.len());
        }
        let arrivals = self.arrivals(asked, whole_file.is_some_and(|file| file.is_replay))?;
        if matches!((arrivals, classes[0].turns), (Arrivals::Open { pace: Pace::Trace(_), .. }, Some(Turns::Some(_)))) {
            bail_at!("turns", "a replay sends every turn at its time; write `all`, or give a rate or a concurrency");
        }
        whole_file.map_or(Ok(()), |file| check_replay(file, arrivals, requests)).within("dataset")?;

        let api = self.api(&classes, surveys).within("api")?;
        let traffic = match self.mix.is_empty() {
            true => classes.remove(0),
            false => Traffic { isl, osl, ..WorkloadFile::default().traffic().resolve(None)? },
        };
        let class =
            |((file, traffic), weight): ((&ClassFile, _), _)| Class { name: file.name.clone(), weight, traffic };
        Ok(Workload {
            api,
            traffic,
            concurrency: asked.unwrap_or(((f64::from(requests) / turns).round() as u32).clamp(1, USUAL_CONCURRENCY)),
            requests,
            arrivals,
            tokenizer: self.tokenizer.as_ref().map(TextOr::uploaded).transpose().within("tokenizer")?,
            text: self.text.unwrap_or(Text::Natural),
            mix: self.mix.iter().zip(classes).zip(weights).map(class).collect(),
        })
    }

    fn check_mix(&self) -> Result<(), String> {
        ensure!(self.mix.len() <= MOST_CLASSES, "give at most {MOST_CLASSES} classes");
        ensure!(self.mix.is_empty() || self.dataset.is_none(), "each class has its own `dataset`; move it into one");
        for ClassFile { name, weight, slo, .. } in &self.mix {
            let is_word = (1..=40).contains(&name.len())
                && name.starts_with(char::is_alphanumeric)
                && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
            ensure!(is_word, "each class needs a `name` of up to 40 letters, digits, `-` and `_`");
            ensure!(
                weight.is_none_or(|it| (1e-6..=1e9).contains(&it)),
                "the weight of {name} is out of range; give a number above zero"
            );
            ensure!(
                slo.0.keys().all(|metric| metric.class().is_none()),
                "the `slo` of {name} applies only to that class; leave the class's name out of its metrics"
            );
        }
        self.mix
            .iter()
            .map(|class| &class.name)
            .duplicates()
            .try_for_each(|name| Err(format!("two classes are called {name}; rename one")))
    }

    fn api(&self, classes: &[Traffic], surveys: &Surveys) -> Result<Api, String> {
        let files = || surveys.iter().flatten();
        let needed = files().find_map(|it| it.needs_chat).or(classes.iter().find_map(|it| needs_chat(&it.extra_body)));
        let suits_chat = files().any(|it| it.has_messages) || classes.iter().any(|it| it.turns.is_some());
        match (self.api, needed) {
            (Some(Api::Completions), Some(field)) => {
                bail!("the requests have `{field}`, which only the chat API can send; write `api: chat`")
            }
            (Some(api), _) => Ok(api),
            (None, _) if (needed.is_some() || suits_chat) && files().any(|it| it.asks_for_completions) => {
                bail!(
                    "some requests are for /v1/completions and others for chat; set `api` to chat or completions \
                     for all of them"
                )
            }
            (None, _) => Ok(if needed.is_some() || suits_chat { Api::Chat } else { Api::Completions }),
        }
    }

    fn arrivals(&self, most_in_flight: Option<u32>, is_timed: bool) -> Result<Arrivals, Problem> {
        let factor = |key, value: Option<f64>| match value.unwrap_or(1.0) {
            value @ 0.001..=1e6 => Ok(value),
            _ => Err(Problem::at(key, "out of range; give 0.001 to 1000000")),
        };
        let pace = match self.rate.as_deref().map(str::trim).or(is_timed.then_some("trace")) {
            None => None,
            Some("auto") => Some(Pace::Auto),
            Some("trace") if self.dataset.is_some() => Some(Pace::Trace(factor("speed", self.speed)?)),
            Some("trace") => bail_at!("rate", "there is no trace to replay; give a `dataset`, outside any `mix`"),
            Some(text) => match text.parse() {
                Ok(rate @ 0.001..=1e6) => Some(Pace::PerSecond(rate)),
                _ => bail_at!("rate", "`{text}` is not a rate; give requests a second, auto or trace"),
            },
        };
        let is_trace = matches!(pace, Some(Pace::Trace(_)));
        if self.speed.is_some() && !is_trace {
            bail_at!("speed", "it applies only to a replay; set `rate: trace`, or remove it");
        }
        if self.burstiness.is_some() && (pace.is_none() || is_trace) {
            bail_at!("burstiness", "it applies only to a rate; give one, or remove it");
        }
        let Some(pace) = pace else { return Ok(Arrivals::Closed) };
        let most_in_flight = most_in_flight.filter(|_| pace != Pace::Auto);
        Ok(Arrivals::Open { pace, burstiness: factor("burstiness", self.burstiness)?, most_in_flight })
    }

    /// These bounds, with those of each class.
    pub fn slo_with(&self, whole: &Slo) -> Slo {
        let own =
            self.mix.iter().flat_map(|class| class.slo.0.iter().map(|(it, &bound)| (it.of_class(&class.name), bound)));
        Slo(own.chain(whole.0.clone()).collect())
    }
}

/// What a user should know of how the workload's files are used.
pub fn notes_on(workload: &Workload, surveys: &Surveys) -> Vec<String> {
    let mut notes = Vec::new();
    for (traffic, survey) in workload.classes().zip(surveys) {
        let name = traffic.dataset.as_ref().map_or("", |file| base_name(&file.path));
        notes.extend(survey.iter().flat_map(Survey::notes).map(|note| format!("{name}: {note}")));
    }
    let turns = turns_of(workload, surveys.first().and_then(Option::as_ref).filter(|_| workload.mix.is_empty()));
    let (streams, needed) = (workload.concurrency, (f64::from(workload.concurrency) * turns).round() as u32);
    if workload.arrivals == Arrivals::Closed && turns > 1.0 && workload.requests < needed {
        notes.push(format!(
            "`requests` counts every turn, so {streams} conversations at once need about {needed}; raise it"
        ));
    }
    notes
}

/// In a conversation, on average.
fn turns_of(traffic: &Traffic, survey: Option<&Survey>) -> f64 {
    match (traffic.turns, survey.map(Survey::turns)) {
        (None, _) => 1.0,
        (Some(Turns::All), logged) => logged.unwrap_or(1.0),
        (Some(Turns::Some(turns)), logged) => (f64::from(turns.min + turns.max) / 2.0).min(logged.unwrap_or(f64::MAX)),
    }
}

fn check_replay(file: &Survey, arrivals: Arrivals, requests: u32) -> Result<(), String> {
    let Arrivals::Open { pace: Pace::Trace(speed), .. } = arrivals else { return Ok(()) };
    let count = file.requests;
    ensure!(count >= requests as usize, "the trace has only {count} requests; set requests to at most that");
    ensure!(
        file.seconds / speed <= LONGEST_REPLAY_SECONDS,
        "replaying this would take over a year; check its time_unit"
    );
    Ok(())
}
