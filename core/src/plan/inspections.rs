//! What the arms of a pair are asked after their timed rounds: only what the validation still lacks.

use super::blocks::Blocks;
use super::cost::{Cost, LEAST_SECONDS_FOR_ERRANDS};
use crate::evidence::{Evidence, questions_asked};
use crate::history::CheckResult;
use crate::job::{FurtherQuestions, Inspection, TrialId};
use crate::measure::abilities::{Errand, Errands};
use crate::measure::accuracy::harm::Harm;
use crate::measure::accuracy::{AccuracyTask, Requirement, TaskName};

/// For the first pair that asks any. Each later one asks as many as all before it, if those are more.
const GENERATED_QUESTIONS: u32 = 1000;
const OWN_QUESTIONS: u32 = 400;

/// Questions may take twice as long as the rest of their boot, or this long.
const SECONDS_FOR_QUESTIONS: f64 = 60.0;

/// For the baseline and the candidate.
pub fn of_pair(Blocks { evidence, allowance }: &Blocks<'_>, candidate: &TrialId) -> [Inspection; 2] {
    let (spec, validation) = (evidence.spec, evidence.validations.last().filter(|it| it.candidate == candidate));
    let (pairs, arm) = (validation.map_or(&[][..], |validation| &validation.pairs), allowance.baseline.arm(spec));
    // What the pairs that are sure to come leave over. No one part of an inspection may take much of it.
    let to_come = spec.validation.replicas.fewest().saturating_sub(pairs.len()).max(1);
    let kept = Cost { boots: 0.0, ..arm * (2 * to_come) as f64 };
    let share = allowance.ledger.seconds_left(allowance.baseline.gpus, kept).max(0.0) / 5.0;

    let answers = validation.and_then(|validation| validation.review.answers.as_ref());
    let is_in_doubt = answers.map_or_else(
        || evidence.trial(candidate).is_some_and(|trial| evidence.needs_proof(trial)),
        |answers| answers.finding == Some(Harm::NotShown) && spec.accuracy.require == Requirement::Harmless,
    );
    let (skip, task) = (questions_asked(pairs) as u32, &spec.accuracy.task);
    let questions = (is_in_doubt && !matches!(task, Some(AccuracyTask::Command { .. }))).then(|| FurtherQuestions {
        skip,
        count: skip.max(if task.is_some() { OWN_QUESTIONS } else { GENERATED_QUESTIONS }),
        most_seconds: share.min(SECONDS_FOR_QUESTIONS.max(2.0 * arm.seconds)),
    });

    let needs_tokens =
        spec.accuracy.name != TaskName::None && answers.is_none_or(|answers| answers.next_tokens.is_none());
    let has_reference = evidence.baseline.iter().any(|first| !first.result.inspected.next_tokens.is_empty());
    let passes = [if has_reference { 0 } else { 2 }, 1].map(|passes| if needs_tokens { passes } else { 0 });
    let is_shown = |errand: &Errand| {
        validation.is_some_and(|it| it.review.drop_in.get(&errand.ability()) == Some(&CheckResult::Held))
    };
    let [theirs, mut ours] = errands(evidence, share.max(LEAST_SECONDS_FOR_ERRANDS));
    ours.wanted.retain(|errand| !is_shown(errand) || theirs.wanted.contains(errand));
    [(passes[0], theirs), (passes[1], ours)].map(|(next_token_passes, errands)| Inspection {
        next_token_passes,
        is_audited: true,
        looks_for_loops: false,
        questions: questions.clone(),
        errands,
    })
}

/// The baseline finds out what it can do in a session's first pair, and a candidate is asked for that in the next.
/// If it broke or ran out of time, both are asked again.
fn errands(evidence: &Evidence<'_>, most_seconds: f64) -> [Errands; 2] {
    let (drop_in, none) = (&evidence.spec.drop_in, Errands::default());
    let wanted = Errand::ALL.into_iter().filter(|errand| drop_in.needs(errand.ability())).collect();
    let all = Errands { wanted, context_words: None, most_context: drop_in.context.0, most_seconds };
    match evidence.abilities {
        Some(able) if able.is_settled() => {
            [none, Errands { wanted: able.certain(), context_words: able.context_words, ..all }]
        }
        Some(able) => {
            let mut again = Errands { most_context: able.shorter_context().or(all.most_context), ..all };
            // What killed it before the long prompt would do so again.
            if able.awaits_long_prompt && !able.is_cut_short {
                again.wanted.retain(|errand| *errand >= Errand::LongPrompt || able.certain().contains(errand));
            }
            [again.clone(), again]
        }
        // There may be no second pair.
        None if evidence.spec.validation.replicas.0 == Some(1) || evidence.spec.watching.is_some() => {
            [all.clone(), all]
        }
        None => [all, none],
    }
}
