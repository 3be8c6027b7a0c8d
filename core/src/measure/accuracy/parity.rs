//! The parity gate: a variant must agree with the baseline as well as the baseline agrees with itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::degenerate::is_degenerate;
use super::probes::ProbeKind;
use super::scored::{GateResult, Mark, Score};
use crate::base::stats::{chance_of_losing, mean};
use crate::base::text;

/// One probe's reply. It carries what is needed to grade it, so that a stored run outlives changes to the probes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub id: String,
    pub kind: ProbeKind,
    pub expected: Option<String>,
    /// The text, or why the request failed.
    pub reply: Result<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ParityRun {
    pub answers: Vec<Answer>,
    /// A second pass in another order, on the baseline only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub again: Vec<Answer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parity {
    /// The probes with a known answer.
    pub probes: usize,
    pub correct: usize,
    /// Requests that failed. They count as neither right nor wrong.
    pub failed: usize,
    /// Replies that match the baseline's, in meaning and byte for byte.
    pub agreeing: usize,
    pub byte_exact: usize,
    /// The same for the baseline's own second pass.
    pub baseline_agreeing: usize,
    pub degenerate: usize,
    pub changed: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub prompt: String,
    pub baseline: String,
    pub reply: String,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn is_same_word(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

impl Answer {
    fn text(&self) -> Option<&str> {
        self.reply.as_deref().ok()
    }

    pub fn mark(&self) -> Mark {
        self.reply.as_ref().map_or(Mark::Failed, |_| if self.is_right() { Mark::Right } else { Mark::Wrong })
    }

    fn is_right(&self) -> bool {
        let both = self.text().zip(self.expected.as_deref());
        both.is_some_and(|(text, expected)| words(text).any(|word| is_same_word(word, expected)))
    }

    /// Right, or wrong in the way that the reference is. So a model that knows no answers still has a gate.
    fn agrees_with(&self, reference: &Self) -> bool {
        let opening = |answer: &Self| {
            answer.text().map(|text| words(text).next().map_or_else(|| text.trim().to_owned(), str::to_lowercase))
        };
        self.reply == reference.reply || self.is_right() || !reference.is_right() && opening(self) == opening(reference)
    }
}

/// The reply to the same probe. The planner judges every trial each time it runs, so the likely place is tried first.
fn find<'a>(answers: &'a [Answer], (place, like): (usize, &Answer)) -> Option<&'a Answer> {
    answers.get(place).into_iter().chain(answers).find(|answer| answer.id == like.id && answer.reply.is_ok())
}

fn count_degenerate(answers: &[Answer]) -> usize {
    answers.iter().filter(|answer| answer.kind == ProbeKind::Prose && answer.text().is_some_and(is_degenerate)).count()
}

/// One known-answer probe that both launches answered.
struct AnswerPair<'a> {
    reference: &'a Answer,
    answer: &'a Answer,
    baseline_agrees: bool,
    agrees: bool,
}

impl ParityRun {
    /// Why the first failed request failed.
    pub fn first_error(&self) -> Option<&str> {
        self.answers.iter().chain(&self.again).find_map(|answer| answer.reply.as_ref().err()).map(String::as_str)
    }

    /// The share of short replies in which `answers` depart from this run's, beyond what its own second pass does.
    pub fn departure(&self, answers: &[Answer]) -> f64 {
        let share = |others: &[Answer]| {
            let short = self.answers.iter().enumerate().filter(|(_, own)| own.expected.is_some());
            let differs = short.filter_map(|probe @ (_, own)| Some(f64::from(find(others, probe)?.reply != own.reply)));
            mean(&Vec::from_iter(differs)).unwrap_or_default()
        };
        share(answers) - share(&self.again)
    }

    /// The baseline against itself. Only garbage fails it.
    pub fn judge_baseline(&self) -> (Parity, GateResult) {
        let (parity, _) = self.judge(&self.answers, 0.0, 0.0);
        let Parity { probes, correct, degenerate, baseline_agreeing, .. } = parity;
        let prose = self.answers.iter().filter(|answer| answer.kind == ProbeKind::Prose).filter_map(Answer::text);
        let garbage = prose.filter(|_| degenerate >= 2 && correct * 2 < probes).find(|text| is_degenerate(text));
        let reason = match garbage {
            Some(text) => format!("its output is degenerate, such as {:?}", text::shorten(text, 40)),
            None => {
                format!("{correct} of {probes} parity answers right, and {baseline_agreeing} the same when asked again")
            }
        };
        (parity, GateResult { passed: garbage.is_none(), reason })
    }

    /// Judges a variant's `answers` against this run. It is rejected when it loses more than `max_drop`, and
    /// chance would do that less often than `level`.
    pub fn judge(&self, answers: &[Answer], max_drop: f64, level: f64) -> (Parity, GateResult) {
        let known = || self.answers.iter().enumerate().filter(|(_, reference)| reference.expected.is_some());
        let comparisons: Vec<AnswerPair<'_>> = known()
            .filter_map(|probe @ (_, reference)| {
                let answer = find(answers, probe)?;
                let baseline_agrees = find(&self.again, probe).is_none_or(|again| again.agrees_with(reference));
                Some(AnswerPair { reference, answer, baseline_agrees, agrees: answer.agrees_with(reference) })
            })
            .collect();
        let count = |counted: fn(&AnswerPair<'_>) -> bool| comparisons.iter().filter(|c| counted(c)).count();
        let has_lost = |kind: Option<ProbeKind>| {
            let group: Vec<_> =
                comparisons.iter().filter(|c| kind.is_none_or(|kind| c.reference.kind == kind)).collect();
            let lost = group.iter().filter(|c| c.baseline_agrees && !c.agrees).count();
            let gained = group.iter().filter(|c| !c.baseline_agrees && c.agrees).count();
            lost as f64 - gained as f64 > max_drop * group.len() as f64 && chance_of_losing(lost, gained) < level
        };
        let shown = |answer: &Answer| answer.text().unwrap_or_default().to_owned();
        let parity = Parity {
            probes: known().count(),
            correct: count(|c| c.answer.is_right()),
            failed: self.answers.iter().enumerate().filter(|&probe| find(answers, probe).is_none()).count(),
            agreeing: count(|c| c.agrees),
            byte_exact: count(|c| c.answer.reply == c.reference.reply),
            baseline_agreeing: count(|c| c.baseline_agrees),
            degenerate: count_degenerate(answers),
            changed: (comparisons.iter().filter(|c| !c.agrees))
                .map(|c| Change {
                    prompt: c.reference.id.clone(),
                    baseline: shown(c.reference),
                    reply: shown(c.answer),
                })
                .collect(),
        };

        let Parity { probes, agreeing, byte_exact, baseline_agreeing, .. } = parity;
        let agreement = format!("{agreeing} of {probes} parity answers match the baseline's");
        let (passed, reason) = if has_lost(None) {
            (false, format!("{agreement}, while the baseline repeats {baseline_agreeing} of its own"))
        } else if has_lost(Some(ProbeKind::Copy)) {
            (false, "unlike the baseline, it fails to copy text from a context as long as the workload's".to_owned())
        } else if parity.degenerate >= 2 && parity.degenerate >= count_degenerate(&self.answers) + 2 {
            (false, "its free text is degenerate".to_owned())
        } else {
            (true, format!("{agreement}, {byte_exact} byte for byte"))
        };
        (parity, GateResult { passed, reason })
    }
}

impl Parity {
    /// The share of known answers that were right, if every request was answered.
    pub fn score(&self) -> Option<Score> {
        let protocol = "built-in probes; greedy continuations of 4 tokens";
        (self.failed == 0 && self.probes > 0)
            .then(|| Score::new("parity", self.correct as f64 / self.probes as f64, Some(self.probes), protocol))
    }
}

#[cfg(test)]
mod tests {
    use super::super::probes;
    use super::*;

    /// Right answers, except where `spoil` gives another reply.
    fn answers(spoil: impl Fn(usize, ProbeKind) -> Option<&'static str>) -> Vec<Answer> {
        let answer = |(index, probe): (usize, probes::ParityProbe)| {
            let right = format!(" {}, and so on", probe.expected.as_deref().unwrap_or("a fisherman"));
            let reply = Ok(spoil(index, probe.kind).map_or(right, str::to_owned));
            Answer { id: probe.id, kind: probe.kind, expected: probe.expected, reply }
        };
        probes::all(256).into_iter().enumerate().map(answer).collect()
    }

    fn steady(answers: Vec<Answer>) -> ParityRun {
        ParityRun { again: answers.clone(), answers }
    }

    fn passes(baseline: &ParityRun, answers: &[Answer]) -> bool {
        baseline.judge(answers, 0.01, 0.01).1.passed
    }

    #[test]
    fn a_few_flips_pass_and_many_do_not() {
        let baseline = steady(answers(|_, _| None));
        assert!(passes(&baseline, &answers(|index, _| (20..24).contains(&index).then_some(" no"))));
        assert!(!passes(&baseline, &answers(|index, _| (20..30).contains(&index).then_some(" no"))));
    }

    #[test]
    fn an_unsteady_baseline_widens_the_gate() {
        let again = answers(|index, _| (35..45).contains(&index).then_some(" no"));
        let baseline = ParityRun { answers: answers(|_, _| None), again };
        assert!(passes(&baseline, &answers(|index, _| (20..30).contains(&index).then_some(" no"))));
        assert!(!passes(&baseline, &answers(|_, kind| (kind == ProbeKind::Copy).then_some(" no"))));
    }

    #[test]
    fn a_model_that_knows_nothing_is_still_gated() {
        let baseline = steady(answers(|_, _| Some(" lorem ipsum")));
        assert!(baseline.judge_baseline().1.passed);
        assert!(passes(&baseline, &answers(|_, _| Some(" lorem dolor"))));
        assert!(!passes(&baseline, &answers(|_, _| Some(" amet"))));
    }

    #[test]
    fn degenerate_output_fails_a_baseline_and_a_variant() {
        const NOISE: &str = "!!!!!!!!!!!!!!!!!!!!";
        assert!(!steady(answers(|_, _| Some(NOISE))).judge_baseline().1.passed);
        assert!(!passes(
            &steady(answers(|_, _| None)),
            &answers(|_, kind| (kind == ProbeKind::Prose).then_some(NOISE))
        ));
    }

    #[test]
    fn a_failed_request_is_not_a_wrong_answer() {
        let mut failing = answers(|_, _| None);
        failing
            .iter_mut()
            .filter(|answer| answer.kind == ProbeKind::Copy)
            .for_each(|answer| answer.reply = Err("too long".into()));
        let (parity, finding) = steady(answers(|_, _| None)).judge(&failing, 0.01, 0.01);
        assert_eq!((parity.failed, parity.changed.len(), parity.score(), finding.passed), (10, 0, None, true));
    }
}
