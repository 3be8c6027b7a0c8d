//! Whether two sessions measured the same thing, going by what each really measured.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::text::count;
use crate::history::{Outcome, VerdictReason};
use crate::measure::accuracy::TaskName;
use crate::measure::metrics::Metric;
use crate::measure::workload::without_paths;
use crate::report::{Report, Status};
use crate::spec::Kind;

const UNKNOWN: &str = "unknown";
const UNPAIRED: &str = "their boots were not paired, so a small change may be drift; `warmlap compare` can prove one";

/// The best launch of session A beside that of session B.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub comparable: bool,
    /// A's objective.
    pub metric: Metric,
    /// By how much it is higher in B than in A. Absent unless they are comparable.
    pub change_pct: Option<f64>,
    pub conditions: Vec<ComparedCondition>,
    /// Why they are not comparable.
    pub warnings: Vec<String>,
    /// What else a reader should know.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComparedCondition {
    pub name: String,
    pub a: String,
    pub b: String,
    pub differs: bool,
    /// Whether a difference makes the numbers incomparable. The others are what one might set out to compare.
    pub must_match: bool,
}

impl Comparison {
    pub fn of(a: &Report, b: &Report) -> Self {
        let (conditions, sides) = (conditions([a, b]), [("A", a), ("B", b)]);
        let mut warnings = sides.iter().filter_map(|(name, it)| Some(format!("{name} {}", flaw(it)?))).collect_vec();
        warnings.extend(
            conditions
                .iter()
                .filter(|it| it.differs && it.must_match)
                .map(|it| format!("they differ in {}: A has {}, and B has {}", in_a_sentence(&it.name), it.a, it.b)),
        );
        let comparable = warnings.is_empty();
        let caveats = sides.iter().flat_map(|(name, it)| caveats(it).map(move |caveat| format!("{name} {caveat}")));
        let notes = comparable.then(|| UNPAIRED.to_owned()).into_iter().chain(caveats).collect();
        let change_pct = score(a).zip(score(b)).map(|(a, b)| 100.0 * (b / a - 1.0));
        let change_pct = change_pct.filter(|change| comparable && change.is_finite());
        Self { comparable, metric: a.metric.clone(), change_pct, conditions, warnings, notes }
    }
}

fn conditions(both: [&Report; 2]) -> Vec<ComparedCondition> {
    let compare = |name: &str, must_match, [a, b]: [String; 2]| ComparedCondition {
        name: name.to_owned(),
        differs: a != b,
        a,
        b,
        must_match,
    };
    let known = |read: fn(&Report) -> Option<String>| both.map(|it| read(it).unwrap_or_else(|| UNKNOWN.to_owned()));
    // A closing sweep is a part of the report, and not where the best launch's figures come from.
    let is_of_sweep = both.iter().any(|it| it.kind == Kind::Sweep);
    let rests_on_slos = both.iter().any(|it| it.metric.is_goodput() || it.evidence.workload.seeks_its_rate());
    let engine = |it: &Report| [&it.evidence.engine].into_iter().chain(&it.evidence.engine_version).join(" ");
    vec![
        compare("Model", true, known(|it| it.model.clone())),
        compare("Hardware", true, known(|it| Some(it.evidence.node.as_ref()?.hardware()))),
        compare("GPUs used", true, known(|it| Some(count(gpus_used(it)?, "GPU")))),
        compare("Workload", true, workloads(both)),
        compare("Measurement", true, both.map(measurement)),
        compare("Sweep levels", is_of_sweep, both.map(sweep_levels)),
        compare("Objective", true, both.map(|it| it.metric.name().to_owned())),
        compare("SLOs", rests_on_slos, both.map(slos)),
        compare("Accuracy", false, both.map(accuracy)),
        compare("Kind of numbers", true, both.map(|it| if it.simulated { "simulated" } else { "real" }.to_owned())),
        compare("Engine", false, both.map(engine)),
        compare("Node", false, known(|it| Some(it.evidence.node.as_ref()?.name.clone()))),
        compare("Driver", false, known(|it| it.evidence.node.as_ref()?.driver.clone())),
    ]
}

/// "Model" becomes "model", and "GPUs used" stays.
fn in_a_sentence(name: &str) -> String {
    if name[1..].contains(char::is_uppercase) { name.to_owned() } else { name.to_lowercase() }
}

fn score(report: &Report) -> Option<f64> {
    report.best.metrics.as_ref()?.get(report.metric.name())
}

/// Why its figures can be compared with nothing.
fn flaw(report: &Report) -> Option<String> {
    let best = &report.best;
    let is_wrong = best.outcome == Outcome::AccuracyRejected || best.accuracy.as_ref().is_some_and(|it| !it.passed);
    if is_wrong || report.verdict_reason == Some(VerdictReason::Accuracy) {
        Some("failed its accuracy check, and a server that answers wrongly may be fast for that reason".to_owned())
    } else if score(report).is_none() || !matches!(best.outcome, Outcome::Measured | Outcome::SloRejected) {
        Some(format!("has no measurement of {}", report.metric.name()))
    } else if report.model.is_none() {
        Some("did not record which model it served".to_owned())
    } else {
        (report.evidence.node.is_none() || gpus_used(report).is_none())
            .then(|| "did not record which hardware it used".to_owned())
    }
}

fn caveats(report: &Report) -> impl Iterator<Item = &'static str> + use<> {
    let caveats = [
        (report.status != Status::Finished, "has not finished, so its best may change"),
        (report.best.outcome == Outcome::SloRejected, "misses an SLO"),
    ];
    caveats.into_iter().filter_map(|(holds, caveat)| holds.then_some(caveat))
}

/// A report of the first release tells only how many the launch was given.
fn gpus_used(report: &Report) -> Option<u32> {
    let job = report.evidence.jobs.iter().find(|job| Some(job.number) == report.best.job);
    report.evidence.best_gpus.or(job.map(|job| job.gpus.len() as u32))
}

/// In words, and with whatever differs that the words leave out.
fn workloads(both: [&Report; 2]) -> [String; 2] {
    let [a, b] = both.map(|report| without_paths(json!(report.evidence.workload)));
    let words = both.map(|report| report.evidence.workload.to_string());
    let keys = [&a, &b].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys()).unique();
    let differing = keys.filter(|key| a[*key] != b[*key]).collect_vec();
    let in_full =
        |of: &Value| format!("{} ({})", words[0], differing.iter().map(|it| format!("{it}: {}", of[*it])).join(", "));
    match (differing.is_empty(), words[0] == words[1]) {
        (true, _) => [words[0].clone(), words[0].clone()],
        (false, true) => [in_full(&a), in_full(&b)],
        (false, false) => words,
    }
}

fn measurement(report: &Report) -> String {
    match report.kind {
        Kind::Sweep | Kind::Profile | Kind::Bisect => format!("a {}", report.kind),
        Kind::Tune | Kind::Compare => json!(report.measurement_mode).as_str().unwrap_or_default().replace('_', " "),
    }
}

/// Those at which the best launch was measured, which a budget or a failure may have cut short.
fn sweep_levels(report: &Report) -> String {
    or_none(report.sweep.iter().filter(|point| point.best.is_some()).map(|point| point.concurrency).join(", "))
}

fn slos(report: &Report) -> String {
    let bounds = report.evidence.spec["objective"]["slo"].as_object().into_iter().flatten();
    or_none(bounds.map(|(metric, bound)| format!("{metric} {bound}")).sorted().join(", "))
}

fn or_none(list: String) -> String {
    if list.is_empty() { "none".to_owned() } else { list }
}

fn accuracy(report: &Report) -> String {
    match report.best.accuracy.as_ref().filter(|accuracy| accuracy.task != TaskName::None) {
        Some(accuracy) => format!("{} {}", if accuracy.passed { "passed" } else { "failed" }, accuracy.task),
        None => "not checked".to_owned(),
    }
}
