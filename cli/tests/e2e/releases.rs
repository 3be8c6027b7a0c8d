//! What each release stored and answered, opened by this build. `scripts/make-release-fixtures.sh` makes a set.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::fleet::Fleet;
use crate::support::{Background, Run, Scratch, WARMLAP, eventually};

#[derive(Deserialize)]
struct Answers {
    /// By role.
    tokens: BTreeMap<String, String>,
    recipes: Value,
    sessions: BTreeMap<String, ReleasedSession>,
}

#[derive(Deserialize)]
struct ReleasedSession {
    id: String,
    view: Value,
    report: Value,
    events: Value,
    /// By path: final reports, logs and records, which no release may change.
    stored: BTreeMap<String, Value>,
    /// By path: answers to which a later release may add fields.
    computed: BTreeMap<String, Value>,
    /// By the arguments of the command: the files that it wrote.
    exports: BTreeMap<String, BTreeMap<String, String>>,
    /// The one that it has, or must come to.
    verdict: String,
    instances: usize,
    /// Jobs that have ended, and whose results only the agent has.
    spooled_jobs: Vec<u64>,
    /// A budget with which a finished session goes on.
    resume_with: Option<String>,
}

impl ReleasedSession {
    fn is_finished(&self) -> bool {
        self.view["status"] == "finished"
    }
}

/// This build's server on a copy of one release's data.
struct Upgraded {
    release: String,
    fleet: Fleet,
    answers: Answers,
}

fn each_release() -> impl Iterator<Item = Upgraded> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let names = std::fs::read_dir(&fixtures).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let releases: BTreeSet<String> = names.filter(|name| name.starts_with("release-")).collect();
    assert!(!releases.is_empty(), "there is no release in {}", fixtures.display());
    releases.into_iter().map(move |release| Upgraded::open(&fixtures, release))
}

impl Upgraded {
    fn open(fixtures: &Path, release: String) -> Self {
        let unzip = |name| GzDecoder::new(File::open(fixtures.join(&release).join(name)).unwrap());
        let answers: Answers =
            serde_json::from_str(&std::io::read_to_string(unzip("answers.json.gz")).unwrap()).unwrap();
        let scratch = Scratch::new();
        tar::Archive::new(unzip("data.tar.gz")).unpack(scratch.path("")).unwrap();
        scratch
            .script("bin/warmlap", &format!("exec '{WARMLAP}' \"$@\" --record '{}'", scratch.path("starts").display()));
        // The lease of a running block must outlast the slowest test that starts no agent.
        let mut fleet = Fleet::start_with(scratch, &["--lease", "1h"]);
        fleet.admin.clone_from(&answers.tokens["admin"]);
        Self { release, fleet, answers }
    }

    /// With the release's token, data folder and made-up GPUs, so that the server knows it again.
    fn start_agent(&self) -> Background {
        let mut agent = self.fleet.cli(&["agent", "--name", "node-1", "--data-dir", "node"]);
        agent.env("WARMLAP_TOKEN", &self.answers.tokens["agent"]);
        agent.env("PATH", self.fleet.scratch.path("bin")).env("LD_LIBRARY_PATH", self.fleet.scratch.path("lib"));
        agent.start()
    }

    /// Each with a name for messages.
    fn sessions(&self) -> impl Iterator<Item = (String, &ReleasedSession)> {
        self.answers.sessions.iter().map(|(name, session)| (format!("{} {name}", self.release), session))
    }

    fn events(&self, id: &str) -> Value {
        let stream = self.fleet.get(&format!("/sessions/{id}/events?follow=false"));
        let messages = stream.as_str().unwrap().lines().filter_map(|line| line.strip_prefix("data:"));
        let messages = messages.map(|message| serde_json::from_str::<Value>(message).unwrap());
        messages.filter(|message| message["text"].is_string()).collect()
    }

    /// How often this build has really started the session's engine.
    fn starts(&self, session: &ReleasedSession) -> usize {
        self.fleet.scratch.starts().iter().filter(|start| start["env"]["SESSION"] == session.view["name"]).count()
    }

    /// Waits for the session's end, and checks that it built on all that the release had done.
    fn assert_carried_on(&self, name: &str, session: &ReleasedSession) -> Value {
        let report = self.fleet.await_report(&session.id);
        assert_eq!(report["verdict"], *session.verdict, "{name}: {report}");
        assert!(
            ["space_exhausted", "completed"].contains(&report["stop_reason"].as_str().unwrap()),
            "{name}: {report}"
        );

        let mut differences = Differences::default();
        for list in ["jobs", "pairs"] {
            for (index, earlier) in items(&session.report["evidence"][list]).iter().enumerate() {
                differences.kept(&format!("{name} {list}[{index}]"), earlier, &report["evidence"][list][index]);
            }
        }
        differences.assert_none();

        let counted = || items(&report["evidence"]["jobs"]).iter().filter(|job| job["counted"] == true);
        let mut tried = BTreeSet::new();
        for job in counted().filter(|job| job["phase"] != "validate") {
            assert!(tried.insert(json!([job["phase"], job["name"]]).to_string()), "{name} did this twice: {job}");
        }
        let validated = counted().filter(|job| job["phase"] == "validate").count();
        assert_eq!(validated, 2 * items(&report["evidence"]["pairs"]).len(), "{name} dropped a pair");

        let earlier = items(&session.report["evidence"]["jobs"]).len();
        let later = items(&report["evidence"]["jobs"])[earlier..].iter().filter(|job| job["counted"] == true);
        let boots = later.filter(|job| job["phase"] != "probe").count() - session.spooled_jobs.len();
        assert_eq!(self.starts(session), boots * session.instances, "{name} booted what it does not count: {report}");
        report
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

/// Collects every way in which this build's answers depart from a release's, so that one run shows them all.
#[derive(Default)]
struct Differences(Vec<String>);

impl Differences {
    fn equal(&mut self, place: &str, released: &Value, now: &Value) {
        let before = self.0.len();
        self.kept(place, released, now);
        if self.0.len() == before && released != now {
            self.0.push(format!("{place} has gained fields"));
        }
    }

    /// Every field of `released` must be in `now`, with the same value.
    fn kept(&mut self, place: &str, released: &Value, now: &Value) {
        match (released, now) {
            (Value::Object(released), Value::Object(now)) => {
                for (key, value) in released.iter().filter(|(key, _)| !was_premature(key, released, now)) {
                    match now.get(key) {
                        Some(kept) => self.kept(&format!("{place}.{key}"), value, kept),
                        None => self.0.push(format!("{place}.{key} is gone")),
                    }
                }
            }
            (Value::Array(released), Value::Array(now)) if released.len() == now.len() => {
                for (index, (value, kept)) in released.iter().zip(now).enumerate() {
                    self.kept(&format!("{place}[{index}]"), value, kept);
                }
            }
            _ if released == now => {}
            // The changelog has these three, in answers that are made afresh.
            (Value::String(released), Value::String(now))
                if released.replace("'***'", "\"${ENGINE_KEY:?}\"") == *now => {}
            (Value::String(released), Value::String(now)) if reworded(released) == *now => {}
            _ if released == "***" && now == "{secrets.ENGINE_KEY}" => {}
            _ if place.contains("%20%2B%20") && place.ends_with(".in_best") && now == true => {}
            _ => self.0.push(format!("{place} was {released} and is {now}")),
        }
    }

    #[track_caller]
    fn assert_none(self) {
        assert!(self.0.is_empty(), "{} differences:\n{}", self.0.len(), self.0.join("\n"));
    }
}

/// A sentence that is made afresh from stored figures, in today's words.
fn reworded(sentence: &str) -> String {
    let phrases = [
        ("accuracy rests on parity alone", "accuracy was checked only by parity"),
        ("but not a loss of ten points; for that", "but can miss a loss of ten points; to catch that"),
        ("its untimed round was abandoned at about", "it was stopped early, since its untimed round ran at only about"),
        ("the baseline's pace", "the baseline's speed"),
        ("which matches itself on 50", "while the baseline repeats 50 of its own"),
    ];
    phrases.iter().fold(sentence.to_owned(), |sentence, (old, new)| sentence.replace(old, new))
}

/// A view or a report without its clocks, which go on, and without what it says of the fleet at this moment.
fn timeless(answer: &Value) -> Value {
    let mut answer = answer.clone();
    answer.as_object_mut().unwrap().remove("waiting_reason");
    answer["spent"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !["run_seconds", "queued_seconds"].contains(&key.as_str()));
    answer
}

/// The first release called a launch skipped until its first result, and gave a verdict before there was one.
fn was_premature(key: &str, released: &Map<String, Value>, now: &Map<String, Value>) -> bool {
    let [was, is] = [released, now].map(|fields| move |key: &str, value: Value| fields.get(key) == Some(&value));
    let is_underway = is("outcome", json!("pending")) || is("outcome", json!("running"));
    let is_undecided =
        was("settled", json!(false)) || was("verdict_reason", json!("stopped")) && was("stop_reason", Value::Null);
    match key {
        "outcome" | "reason" | "job" => was("outcome", json!("skipped")) && is_underway,
        "verdict" | "verdict_reason" => is_undecided && is(key, Value::Null),
        _ => false,
    }
}

/// An unfinished session's report is built afresh, and the first release estimated these two from an assumed noise.
fn without_effect_sizes(mut report: Value) -> Value {
    for list in ["changes", "left_out"] {
        for effect in report["explanation"][list].as_array_mut().unwrap() {
            effect.as_object_mut().unwrap().retain(|key, _| !["gain_pct", "gain_ci95_pct"].contains(&key.as_str()));
        }
    }
    report
}

#[test]
fn every_answer_is_what_the_release_gave() {
    for upgraded in each_release() {
        let (fleet, mut differences) = (&upgraded.fleet, Differences::default());
        for (name, session) in upgraded.sessions() {
            // The server takes up an unfinished session a moment after it starts.
            let view = fleet.await_session(&session.id, |view| {
                session.is_finished() || view["phase"].is_null() == session.view["phase"].is_null()
            });
            let report = fleet.get(&format!("/sessions/{}/report", session.id));
            let (view_name, report_name) = (format!("{name} view"), format!("{name} report"));
            if session.is_finished() {
                differences.kept(&view_name, &session.view, &view);
                differences.equal(&report_name, &session.report, &report);
            } else {
                differences.kept(&view_name, &timeless(&session.view), &timeless(&view));
                differences.kept(&report_name, &without_effect_sizes(timeless(&session.report)), &timeless(&report));
            }
            differences.kept(&format!("{name} events"), &session.events, &upgraded.events(&session.id));
            for (path, answer) in &session.stored {
                differences.equal(&format!("{name} {path}"), answer, &fleet.get(path));
            }
            for (path, answer) in &session.computed {
                differences.kept(&format!("{name} {path}"), answer, &fleet.get(path));
            }
        }
        assert_eq!(items(&fleet.get("/sessions?limit=100")["items"]).len(), upgraded.answers.sessions.len());
        differences.kept("recipes", &upgraded.answers.recipes, &fleet.get("/recipes?limit=100"));
        differences.assert_none();
    }
}

#[test]
fn the_client_shows_and_exports_a_finished_session_as_the_release_did() {
    for upgraded in each_release() {
        let (fleet, mut differences) = (&upgraded.fleet, Differences::default());
        for (name, session) in upgraded.sessions().filter(|(_, session)| session.is_finished()) {
            let shown = fleet.cli(&["report", &session.id, "--json"]).run();
            let report = serde_json::from_str(&shown.stdout).unwrap_or_else(|_| panic!("{name}: {}", shown.stderr));
            differences.kept(&format!("{name} report"), &session.report, &report);
            for (index, (arguments, files)) in session.exports.iter().enumerate() {
                let out = format!("exports/{}/{index}", session.id);
                let export = fleet.cli(&arguments.split(' ').collect::<Vec<_>>()).args(["--out", &out]).run();
                assert_eq!(export.code, Some(0), "{name} {arguments}: {}", export.stderr);
                for (file, text) in files {
                    let written = fleet.scratch.read(&format!("{out}/{file}"));
                    differences.equal(&format!("{name} {file}"), &json!(text), &json!(written));
                }
            }
        }
        differences.assert_none();
    }
}

#[test]
fn exported_recipes_lose_nothing_in_the_database_or_through_an_import() {
    for upgraded in each_release() {
        let (fleet, mut differences) = (&upgraded.fleet, Differences::default());
        let mut released: Value = serde_json::from_str(&fleet.scratch.read("recipes.json")).unwrap();
        differences.kept("migrated", &released, &fleet.cli(&["recipes", "export"]).run().json(0));

        let fresh = |arguments: &[&str]| fleet.scratch.warmlap(arguments).args(["--data-dir", "fresh"]).run().json(0);
        assert_eq!(fresh(&["recipes", "import", "recipes.json", "--json"])["added"], items(&released["recipes"]).len());
        // Their sessions are not on the server that imports them.
        released["recipes"].as_array_mut().unwrap().iter_mut().for_each(|recipe| recipe["session"] = Value::Null);
        differences.kept("imported", &released, &fresh(&["recipes", "export"]));
        differences.assert_none();
    }
}

#[test]
fn unfinished_sessions_reach_their_verdicts_and_repeat_no_finished_boot() {
    for upgraded in each_release() {
        let (fleet, _agent) = (&upgraded.fleet, upgraded.start_agent());
        let unfinished = || upgraded.sessions().filter(|(_, session)| !session.is_finished());
        for (_, session) in unfinished().filter(|(_, session)| session.view["status"] == "paused") {
            fleet.cli(&["resume", &session.id, "--json"]).run().json(0);
        }
        for (name, session) in unfinished() {
            let report = upgraded.assert_carried_on(&name, session);
            if session.report["verdict"] == "validated_win" {
                assert_keeps_its_validation(&name, session, &report);
            }
            for number in &session.spooled_jobs {
                let job = format!("/sessions/{}/jobs/{number}", session.id);
                assert_eq!(fleet.get(&job)["ended"]["counted"], true, "{name}: spooled job {number}");
                assert!(fleet.get(&format!("{job}/log")).to_string().contains("ready"), "{name}: log {number}");
            }
        }
        for folder in ["node/agent/spool", "node/agent/journal"] {
            eventually(folder, || {
                std::fs::read_dir(fleet.scratch.path(folder)).unwrap().next().is_none().then_some(())
            });
        }
    }
}

#[test]
fn a_resumed_session_keeps_its_validation_and_its_earlier_report() {
    for upgraded in each_release() {
        let (fleet, _agent) = (&upgraded.fleet, upgraded.start_agent());
        // So that they leave the agent to the resumed ones.
        for (_, session) in upgraded.sessions().filter(|(_, session)| !session.is_finished()) {
            fleet.cli(&["cancel", &session.id, "--json"]).run();
        }
        let mut resumed = 0;
        for (name, session) in upgraded.sessions() {
            let Some(budget) = &session.resume_with else { continue };
            fleet.cli(&["resume", &session.id, "--set", budget, "--json"]).run().json(0);
            assert_keeps_its_validation(&name, session, &upgraded.assert_carried_on(&name, session));
            assert!(upgraded.starts(session) > 0, "{name} did not go on");
            for (path, answer) in &session.stored {
                assert_eq!(&fleet.get(path), answer, "{name} {path}");
            }
            resumed += 1;
        }
        assert!(resumed > 0, "{} has no session to resume", upgraded.release);
    }
}

fn assert_keeps_its_validation(name: &str, session: &ReleasedSession, report: &Value) {
    let mut differences = Differences::default();
    for field in ["/verdict", "/won_on", "/gain_pct", "/gain_ci95_pct", "/best", "/evidence/pairs"] {
        let [released, now] = [&session.report, report].map(|report| report.pointer(field).unwrap());
        differences.kept(&format!("{name} {field}"), released, now);
    }
    differences.assert_none();
}

#[test]
fn a_migration_leaves_no_pair_for_a_later_release_to_judge() {
    for upgraded in each_release() {
        let judged = upgraded.fleet.sql(
            "SELECT iif(judgement IS NULL, 'no', 'yes') FROM attempts JOIN sessions ON sessions.id = session_id
             WHERE verdict = 'validated_win' AND state = 'reported' AND block LIKE '%\"kind\":\"pair\"%'",
        );
        assert!(judged.len() > 4 && judged.iter().all(|pair| pair == "yes"), "{}: {judged:?}", upgraded.release);
    }
}
