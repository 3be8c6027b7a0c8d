//! A task with a score, and the gate that compares two runs of it question by question.

use std::collections::{HashMap, HashSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::{chance_of_losing, chance_of_unpaired_drop, wilson_interval};

/// What the paired test needs before it rejects anything in a validation.
const FEWEST_LOSSES: f64 = 8.0;

/// One gate's conclusion.
pub struct GateResult {
    pub passed: bool,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Right,
    Wrong,
    /// The reply has no answer in the expected form.
    Unparsed,
    /// The reply ran out of tokens before its answer.
    Truncated,
    /// The request failed.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub questions: usize,
    pub right: usize,
    pub wrong: usize,
    pub unparsed: usize,
    pub truncated: usize,
    pub failed: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub name: String,
    pub score: f64,
    /// Wilson's interval; absent when the number of questions is not known.
    pub ci95: Option<[f64; 2]>,
    pub questions: Option<usize>,
    /// How it was measured, which alone can move a score by several points.
    pub protocol: String,
    /// For a group that is gated, the tasks whose questions it covers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
}

impl Score {
    pub fn new(name: impl Into<String>, score: f64, questions: Option<usize>, protocol: impl Into<String>) -> Self {
        let ci95 = questions.and_then(|questions| wilson_interval(score, questions));
        Self { name: name.into(), score, ci95, questions, protocol: protocol.into(), tasks: Vec::new() }
    }

    /// The task or group that it is of, and its metric.
    pub(super) fn subject(&self) -> (&str, &str) {
        self.name.split_once(' ').unwrap_or(("", &self.name))
    }
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:.3}", self.name, self.score)?;
        self.ci95.iter().try_for_each(|[low, high]| write!(formatter, " ({low:.3} to {high:.3})"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskRun {
    /// The gate's score comes first.
    pub scores: Vec<Score>,
    /// By question id, for every gated score. A command's ids are `task/doc_id`; it has none when it tells only totals.
    pub marks: Vec<(String, Mark)>,
    /// Why the scores are missing or incomplete.
    pub error: Option<String>,
}

impl TaskRun {
    pub fn failed(error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..Self::default() }
    }

    pub fn headline(&self) -> Option<&Score> {
        self.scores.first()
    }

    pub fn counts(&self) -> Option<Counts> {
        let count = |wanted| self.marks.iter().filter(|(_, mark)| *mark == wanted).count();
        (!self.marks.is_empty()).then(|| Counts {
            questions: self.marks.len(),
            right: count(Mark::Right),
            wrong: count(Mark::Wrong),
            unparsed: count(Mark::Unparsed),
            truncated: count(Mark::Truncated),
            failed: count(Mark::Failed),
        })
    }

    /// The gate's score, and the first score of each other task and group that a command ran.
    pub fn gated(&self) -> Vec<&Score> {
        let mut seen = HashSet::new();
        self.scores.iter().filter(|score| seen.insert(score.subject().0) || !score.tasks.is_empty()).collect()
    }

    /// Whether each question behind a gated score was answered rightly. Empty unless all of its tasks have marks.
    pub fn answers_behind(&self, score: &Score) -> HashMap<&str, bool> {
        let own = score.tasks.is_empty().then(|| score.subject().0);
        let tasks: HashSet<&str> = score.tasks.iter().map(String::as_str).chain(own).collect();
        let (mut answers, mut marked) = (HashMap::new(), HashSet::new());
        let headline = self.headline().map_or("", |score| score.subject().0);
        for (id, mark) in &self.marks {
            let task = id.split_once('/').map_or(headline, |(task, _)| task);
            if tasks.contains(task) {
                marked.insert(task);
                answers.insert(id.as_str(), *mark == Mark::Right);
            }
        }
        if marked == tasks { answers } else { HashMap::new() }
    }

    /// Rejected when any task or group drops by more than `max_drop`, and chance would give that less often than `level`.
    pub fn judge(&self, baseline: &Self, max_drop: f64, level: f64) -> GateResult {
        let gated = baseline.gated();
        // The tests share the level. A group gets as much of it as its tasks do together.
        let weight = |score: &Score| score.tasks.len().max(1) as f64;
        let weights: f64 = gated.iter().map(|score| weight(score)).sum();
        let findings = gated.iter().map(|theirs| {
            // A run that stopped early has a score too, of other questions.
            let is_alike = |ours: &&Score| {
                ours.name == theirs.name && theirs.questions.is_none_or(|count| ours.questions == Some(count))
            };
            let Some(ours) = self.scores.iter().find(is_alike) else {
                return GateResult {
                    passed: false,
                    reason: format!("it has no {} on the same questions as the baseline", theirs.name),
                };
            };
            let (chance, evidence) = match (self.changes(baseline, theirs), theirs.questions) {
                (Some((lost, gained)), _) => {
                    (chance_of_losing(lost, gained), format!(", with {lost} answers lost and {gained} gained"))
                }
                (None, Some(n)) => (chance_of_unpaired_drop((theirs.score, n), (ours.score, n)), String::new()),
                (None, None) => (0.0, String::new()),
            };
            let is_worse = theirs.score - ours.score > max_drop + 1e-9 && chance < level * weight(theirs) / weights;
            GateResult {
                passed: !is_worse,
                reason: format!("{ours} against the baseline's {:.3}{evidence}", theirs.score),
            }
        });
        findings
            .min_by_key(|finding| finding.passed)
            .unwrap_or(GateResult { passed: false, reason: "the baseline has no score".to_owned() })
    }

    /// The answers lost and gained behind a score, if both runs marked the same questions.
    fn changes(&self, baseline: &Self, score: &Score) -> Option<(usize, usize)> {
        let (before, after) = (baseline.answers_behind(score), self.answers_behind(score));
        let pairs: Vec<(bool, bool)> =
            after.iter().map(|(id, &is_right)| Some((*before.get(id)?, is_right))).collect::<Option<_>>()?;
        let count = |change| pairs.iter().filter(|&&pair| pair == change).count();
        (!pairs.is_empty() && pairs.len() == before.len()).then(|| (count((true, false)), count((false, true))))
    }

    /// What a user should know before trusting this run as the baseline of a gate.
    pub fn caveats(&self) -> Vec<String> {
        let Some(Score { name, score, questions, .. }) = self.headline().filter(|_| self.error.is_none()) else {
            return Vec::new();
        };
        let mut caveats = Vec::new();
        let right = questions.map(|questions| score * questions as f64);
        if *score < 0.05 || right.is_some_and(|right| right < FEWEST_LOSSES) {
            caveats.push(format!(
                "the baseline scores only {score:.3} on {name}, which is too low to show a loss, so that task \
                     is useless as an accuracy check; choose an easier one"
            ));
        } else if let Some(questions) = questions.filter(|&questions| questions < 100) {
            caveats.push(format!(
                "with {questions} questions, {name} may not see a loss under {:.0} points; ask more questions",
                100.0 * FEWEST_LOSSES / questions as f64
            ));
        }
        if self.marks.is_empty() {
            caveats.push("the accuracy command gives no per-question results, so only totals are compared; with lm_eval, add --log_samples".to_owned());
        }
        caveats.extend(self.counts().and_then(|counts| counts.truncation_warning()));
        caveats
    }
}

impl Counts {
    pub fn truncation_warning(&self) -> Option<String> {
        let Self { truncated, questions, .. } = *self;
        (truncated * 20 > questions).then(|| {
            format!("{truncated} of {questions} replies ran out of tokens before their answer; raise max_tokens")
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    fn run(right: &[bool]) -> TaskRun {
        let marks = right
            .iter()
            .enumerate()
            .map(|(id, &right)| (id.to_string(), if right { Mark::Right } else { Mark::Wrong }))
            .collect();
        let score = right.iter().filter(|&&right| right).count() as f64 / right.len() as f64;
        TaskRun { scores: vec![Score::new("task", score, Some(right.len()), "")], marks, error: None }
    }

    /// How often a variant is rejected, when each run loses each of 200 answers by these chances.
    fn rejections(baseline_flips: f64, variant_flips: f64) -> f64 {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut draw =
            |flips| run(&(0..200).map(|question| question >= 20 && !rng.random_bool(flips)).collect::<Vec<_>>());
        (0..400).filter(|_| !draw(variant_flips).judge(&draw(baseline_flips), 0.01, 0.025).passed).count() as f64
            / 400.0
    }

    #[test]
    fn random_flips_rarely_reject_and_a_real_loss_does() {
        assert!(rejections(0.05, 0.05) <= 0.025);
        assert!(rejections(0.05, 0.2) > 0.95);
    }

    #[test]
    fn a_certain_drop_within_max_drop_passes() {
        let (baseline, variant) =
            (run(&[true; 1000]), run(&(0..1000).map(|question| question >= 10).collect::<Vec<_>>()));
        assert_eq!([0.01, 0.009].map(|max_drop| variant.judge(&baseline, max_drop, 0.025).passed), [true, false]);
    }

    #[test]
    fn totals_alone_are_compared_with_what_is_known_of_their_noise() {
        let total =
            |score, questions| TaskRun { scores: vec![Score::new("task", score, questions, "")], ..TaskRun::default() };
        let passes = |score, questions| total(score, questions).judge(&total(0.9, questions), 0.01, 0.025).passed;
        assert_eq!(
            [passes(0.87, Some(200)), passes(0.8, Some(200)), passes(0.87, None), passes(0.895, None)],
            [true, false, false, true]
        );
    }

    #[test]
    fn every_task_of_a_command_is_gated_on_the_same_questions() {
        let two = |second, questions| TaskRun {
            scores: vec![
                Score::new("arc acc", 0.9, Some(200), ""),
                Score::new("gsm8k exact", second, Some(questions), ""),
            ],
            ..TaskRun::default()
        };
        let passes = |second, questions| two(second, questions).judge(&two(0.9, 200), 0.01, 0.025).passed;
        assert_eq!([passes(0.89, 200), passes(0.5, 200), passes(1.0, 3)], [true, false, false]);
    }

    #[test]
    fn a_baseline_near_zero_is_called_useless() {
        assert!(run(&[[true; 2], [false; 2]].concat()).caveats()[0].contains("useless as an accuracy check"));
        assert!(run(&[true; 20]).caveats()[0].contains("under 40 points"));
        assert_eq!(run(&[true; 200]).caveats(), [""; 0]);
    }
}
