//! What a bisection has found.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::mean;
use crate::base::text::count;
use crate::beliefs::{Beliefs, BisectStep, Suspects, Symptom};
use crate::evidence::LossTest;
use crate::history::{BisectBoots, Stop};
use crate::spec::{Kind, Spec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BisectResult {
    Found,
    /// The last build is not shown to be worse than the first.
    NoDifference,
    /// The loss is real, and no single build has most of it.
    Spread,
    /// The session ended, or the noise was too much, before anything was proved.
    Inconclusive,
}

crate::base::text::display_as_serialized!(BisectResult);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bisection {
    /// Absent while it runs.
    pub result: Option<BisectResult>,
    /// These three are absent unless it is `found`.
    pub last_good: Option<String>,
    pub first_bad: Option<String>,
    pub symptom: Option<Symptom>,
    /// The builds between those two that could not be measured. Any of them may be the cause.
    pub skipped: Vec<String>,
    /// From fresh pairs: of `first_bad` over `last_good`, or else of the last build over the first.
    pub gain_pct: Option<f64>,
    pub gain_ci95_pct: Option<[f64; 2]>,
    /// For a person.
    pub detail: String,
    pub builds: Vec<BisectedBuild>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BisectedBuild {
    pub name: String,
    /// The objective's value on each boot that counts.
    pub scores: Vec<f64>,
    /// Why it could not be measured.
    pub cause: Option<String>,
}

fn figures(spec: &Spec, losses: &[f64]) -> (Option<f64>, Option<[f64; 2]>) {
    let estimate = LossTest::design(spec).estimate(losses);
    (
        mean(losses).map(|loss| spec.percent(-loss)),
        estimate.map(|it| [-it.high, -it.low].map(|gain| spec.percent(gain))),
    )
}

impl Bisection {
    /// Such as "first bad: v3".
    pub fn in_brief(&self) -> Option<String> {
        self.first_bad.as_ref().map(|name| format!("first bad: {name}")).or(self.result.map(|it| it.to_string()))
    }

    pub(super) fn of(Beliefs { evidence, ideas, .. }: &Beliefs<'_>, stop: Option<&Stop>) -> Option<Self> {
        let spec = Some(evidence.spec).filter(|spec| spec.kind == Kind::Bisect)?;
        let suspects = Suspects::of(evidence, ideas);
        let name = |build: usize| suspects.builds[build].name.clone();
        let cause = |build: usize| suspects.trouble(build).map(|(_, cause)| cause);
        let proof = |gap| suspects.tests_of(BisectBoots::Proof(gap)).pop().unwrap_or_default().losses;
        let has_reference = evidence.baseline.as_ref().is_some_and(|it| it.assessment.is_sound());
        let step = if has_reference { suspects.next() } else { BisectStep::Undecided };
        let found = if let BisectStep::Found(gap) = step { Some(gap) } else { None };
        let (symptom, first, last) = (suspects.symptom(), name(0), name(suspects.last()));
        let losses = found.map_or_else(|| LossTest::losses(&evidence.build_boots, BisectBoots::Ends), proof);
        let (gain_pct, gain_ci95_pct) = figures(spec, &losses);
        let skipped = found.iter().flat_map(|&[good, bad]| good + 1..bad).map(name).collect_vec();

        let (result, mut detail) = match step {
            BisectStep::Found([good, bad]) => {
                let how = match symptom {
                    Symptom::Slower => {
                        format!("is slower than {} in {} of fresh boots", name(good), count(losses.len(), "pair"))
                    }
                    Symptom::WrongAnswers => format!("answers wrongly, and {} does not", name(good)),
                    Symptom::DoesNotRun => format!("does not run, and {} does", name(good)),
                };
                let why = cause(bad).filter(|_| symptom != Symptom::Slower).map(|cause| format!(": {cause}"));
                (Some(BisectResult::Found), format!("{} {how}{}", name(bad), why.unwrap_or_default()))
            }
            BisectStep::Spread(part) => {
                let part = part.and_then(|gap| Some((name(gap[1]), figures(spec, &proof(gap)).0?)));
                let part = part
                    .map(|(name, gain)| format!("; {name} accounts for a part of it, {gain:+.1}%"))
                    .unwrap_or_default();
                (
                    Some(BisectResult::Spread),
                    format!("the loss from {first} to {last} is spread over several builds{part}"),
                )
            }
            BisectStep::NoDifference => {
                let detail = match gain_ci95_pct {
                    Some([low, _]) if low > 0.0 => {
                        format!("{last} is faster than {first}, and not slower; list the good build first")
                    }
                    _ => format!(
                        "the oldest and newest builds do not differ: {last} is not shown to be slower than \
                         {first}, or to answer wrongly"
                    ),
                };
                (Some(BisectResult::NoDifference), detail)
            }
            BisectStep::Boot(_) | BisectStep::Undecided => {
                let likeliest = has_reference
                    .then(|| suspects.likeliest())
                    .flatten()
                    .filter(|(_, chance)| *chance >= 0.5 && symptom == Symptom::Slower);
                let hint =
                    likeliest.map(|([_, bad], _)| format!("; the likeliest is {}", name(bad))).unwrap_or_default();
                let state = if stop.is_some() {
                    "no build was proved to be the first bad one"
                } else {
                    "nothing is proved yet"
                };
                (stop.map(|_| BisectResult::Inconclusive), format!("{state}{hint}"))
            }
        };
        if !skipped.is_empty() {
            detail += &format!("; {} between them could not be measured, and may be the cause", skipped.join(", "));
        }
        let builds = (0..=suspects.last()).map(|build| {
            let timed = suspects.boots_of(build).filter(|boot| boot.log_score.is_some());
            BisectedBuild {
                name: name(build),
                scores: timed.filter_map(|it| it.assessment.score).collect(),
                cause: cause(build),
            }
        });
        let [last_good, first_bad] = [0, 1].map(|end| found.map(|gap| name(gap[end])));
        let (symptom, detail) = (found.map(|_| symptom), evidence.secrets().mask(&detail));
        Some(Self {
            result,
            last_good,
            first_bad,
            symptom,
            skipped,
            gain_pct,
            gain_ci95_pct,
            detail,
            builds: builds.collect(),
        })
    }
}
