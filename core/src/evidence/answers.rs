//! Whether a launch's answers are shown to hold, from one boot or from all of a validation's.

use super::pair::{Pair, Ruling};
use crate::history::{Check, Objection};
use crate::job::JobResult;
use crate::measure::accuracy::divergence::{Closeness, Distance};
use crate::measure::accuracy::harm::{Assurance, Changes, Harm, MOST_FURTHER_QUESTIONS};
use crate::measure::accuracy::scored::Mark;
use crate::measure::accuracy::{AccuracyTask, Requirement, Settings};

fn marks(result: &JobResult) -> impl Iterator<Item = &(String, Mark)> {
    let task = result.evaluation.iter().flat_map(|run| &run.task);
    task.flat_map(|task| &task.marks).chain(&result.inspected.marks)
}

/// The baseline's first boot comes first.
pub(super) fn assurance(settings: &Settings, baseline: &[&JobResult], ours: &[&JobResult]) -> Assurance {
    let theirs = baseline.iter().map(|it| &it.inspected).find(|it| !it.next_tokens.is_empty());
    let distance = ours.iter().find_map(|own| Distance::between(&theirs?.next_tokens, &own.inspected.next_tokens));
    let noise = theirs.and_then(|theirs| Distance::between(&theirs.next_tokens, &theirs.next_tokens_again));
    let reference = baseline.first().and_then(|first| first.evaluation.as_ref());
    let departure =
        ours.iter().find_map(|own| Some(reference?.parity.departure(&own.evaluation.as_ref()?.parity.answers)));
    let [theirs, own] = [baseline, ours].map(|all| all.iter().copied().flat_map(marks));
    Assurance::of(
        distance,
        noise,
        departure.unwrap_or_default(),
        Changes::between(theirs, own, settings.task.is_none()),
        settings.max_drop,
    )
}

fn not_shown(assurance: &Assurance) -> Objection {
    Objection::unproven_answers(assurance.grounds.as_deref().unwrap_or_default())
}

/// Set if no validation could show it to be harmless, so that none is spent on it.
pub(super) fn beyond_proof(settings: &Settings, assurance: &Assurance) -> Option<Objection> {
    let is_beyond = settings.task.is_none() && assurance.closeness == Some(Closeness::Far);
    (is_beyond && settings.require == Requirement::Harmless).then(|| {
        let objection = not_shown(assurance);
        Objection {
            cause: format!("{}; to test whether so large a difference is harmless, set accuracy.task", objection.cause),
            ..objection
        }
    })
}

/// The further questions that both arms have answered.
pub fn questions_asked(pairs: &[Pair<'_>]) -> usize {
    pairs.iter().map(|pair| pair.results.map(|it| it.inspected.marks.len()).into_iter().min().unwrap_or(0)).sum()
}

pub(super) fn rule(
    settings: &Settings,
    assurance: &Assurance,
    pairs: &[Pair<'_>],
    were_questions_asked: bool,
) -> Ruling {
    let has_run_out =
        were_questions_asked && pairs.last().is_some_and(|last| questions_asked(std::slice::from_ref(last)) == 0);
    let further = (MOST_FURTHER_QUESTIONS as usize).saturating_sub(questions_asked(pairs));
    let is_hopeless = assurance.closeness != Some(Closeness::Close)
        && (settings.max_drop == 0.0 || assurance.changes.is_some_and(|it| !it.may_clear(settings.max_drop, further)));
    match (assurance.finding, beyond_proof(settings, assurance)) {
        (Some(Harm::Harmless), _) => Ruling::Held,
        (Some(Harm::Harmed), _) => {
            let cause =
                format!("its answers are worse: {}", assurance.changes.map(|it| it.to_string()).unwrap_or_default());
            Ruling::Failed(Check::Harmless.objects(cause, None))
        }
        _ if settings.require == Requirement::NotHarmed => Ruling::Silent,
        (_, Some(objection)) => Ruling::Unproven(objection),
        _ if has_run_out || is_hopeless || matches!(settings.task, Some(AccuracyTask::Command { .. })) => {
            Ruling::Unproven(not_shown(assurance))
        }
        _ => Ruling::Open(not_shown(assurance)),
    }
}
