//! Whether a candidate can do all that the baseline did.

use std::collections::BTreeMap;

use super::pair::{Pair, Ruling};
use crate::history::{Check, CheckResult, Objection};
use crate::job::{Inspected, JobResult, Stage};
use crate::launch::failure::{FailureClass, Owner};
use crate::measure::abilities::{Abilities, Ability, Errand};
use crate::measure::metrics::Measurements;
use crate::spec::Spec;

const STUCK_AFTER_ROUNDS: f64 = 4.0;

fn objection(ability: Ability, cause: String) -> Objection {
    Check::DropIn.objects(cause, Some(format!("drop_in.{ability}=false")))
}

fn task(errand: Errand, baseline: &Abilities) -> String {
    let words = baseline.context_words.unwrap_or_default();
    match errand {
        Errand::ToolByChoice | Errand::ToolOnDemand => "make a tool call".to_owned(),
        Errand::Json => "keep to a JSON schema".to_owned(),
        Errand::LongPrompt if baseline.untried_context.is_some() => "take a prompt as long as its context".to_owned(),
        Errand::LongPrompt => format!("serve a prompt of {words} words"),
        Errand::Recall => format!("use the start of a prompt of {words} words"),
    }
}

/// `None` if the candidate has yet to show it either way.
fn outcome(errand: Errand, baseline: &Abilities, boots: &[&Inspected]) -> Option<Result<(), String>> {
    boots.iter().find_map(|boot| {
        let showing = boot.abilities.shown.get(&errand)?;
        let (words, wanted) =
            (boot.abilities.context_words.unwrap_or_default(), baseline.context_words.unwrap_or_default());
        let told =
            boot.abilities.untried_context.zip(baseline.untried_context).filter(|_| errand == Errand::LongPrompt);
        if let Some((own, theirs)) = told.filter(|(own, theirs)| *own < theirs - theirs / 20) {
            return Some(Err(format!("its context is {own} tokens, and the baseline's {theirs}")));
        }
        match (showing.verdict(), &boot.failure) {
            (Some(Ok(())), _) if errand == Errand::LongPrompt && words < wanted - wanted / 20 => {
                Some(Err(format!("it takes only {words} words")))
            }
            (Some(Ok(())), _) => Some(Ok(())),
            (_, Some(death)) => Some(Err(death.cause.clone())),
            (verdict, None) => verdict.map(|verdict| verdict.map_err(str::to_owned)),
        }
    })
}

pub(super) fn rule(
    spec: &Spec,
    baseline: Option<&Abilities>,
    pairs: &[Pair<'_>],
) -> (Ruling, BTreeMap<Ability, CheckResult>) {
    let needed = [Ability::Context, Ability::Tools, Ability::Json].into_iter().filter(|&it| spec.drop_in.needs(it));
    let mut results: BTreeMap<Ability, CheckResult> = needed.map(|ability| (ability, CheckResult::NotShown)).collect();
    let Some(baseline) = baseline else { return (Ruling::Silent, results) };
    let boots: Vec<&Inspected> = pairs.iter().map(|pair| &pair.results[1].inspected).collect();
    let outcomes: Vec<_> =
        baseline.certain().into_iter().map(|errand| (errand, outcome(errand, baseline, &boots))).collect();
    for (&ability, result) in &mut results {
        let own = outcomes.iter().filter(|(errand, _)| errand.ability() == ability).map(|(_, outcome)| outcome);
        *result = own.map(CheckResult::of).min().unwrap_or(*result);
    }
    let ruling = match outcomes.iter().min_by_key(|(_, outcome)| CheckResult::of(outcome)) {
        None | Some((_, Some(Ok(())))) if baseline.is_cut_short => Ruling::Open(Check::DropIn.objects(
            "the budget left no time to test the baseline on long prompts, tool calls and JSON".to_owned(),
            Some("drop_in=false".to_owned()),
        )),
        None => Ruling::Silent,
        Some((_, Some(Ok(())))) => Ruling::Held,
        Some((errand, Some(Err(why)))) => Ruling::Failed(objection(
            errand.ability(),
            format!("unlike the baseline, it cannot {}: {why}", task(*errand, baseline)),
        )),
        Some((errand, None)) => {
            let cause = format!(
                "the baseline can {}, and the budget left no time to check that the candidate can too",
                task(*errand, baseline)
            );
            Ruling::Open(objection(errand.ability(), cause))
        }
    };
    (ruling, results)
}

/// From a sweep. `None` unless every level that the baseline served could be compared.
pub(super) fn under_load([baseline, ours]: [&JobResult; 2]) -> Option<Result<(), Objection>> {
    // The levels of both are lost with the agent, which came through all of the baseline's.
    if let Some(death) = ours.failure.as_ref().filter(|it| it.class == FailureClass::AgentLost) {
        return Some(Err(objection(Ability::Load, format!("in the sweep, {}", death.cause))));
    }
    let mut compared = None;
    for (at, theirs) in baseline.rounds.iter().enumerate() {
        // A level that fails may have killed the engine, and then the later ones say nothing.
        let has_survived = ours.rounds.iter().skip(at).any(|later| later.measurements.is_ok());
        let death = ours.failure.as_ref().filter(|_| !has_survived);
        let why = match (&theirs.measurements, ours.rounds.get(at).map(|round| &round.measurements), death) {
            (Err(_), ..) if has_survived => continue,
            (Err(_), ..) => break,
            (_, Some(Ok(_)), _) => {
                compared = Some(Ok(()));
                continue;
            }
            (.., Some(death)) if death.owner == Owner::Launch => &death.cause,
            (.., Some(death)) if death.owner == Owner::Node => return None,
            (_, Some(Err(error)), _) => error,
            (Ok(served), None, death) => &death.filter(|_| was_stuck(ours, served))?.cause,
        };
        let cause = format!("the baseline serves a concurrency of {}, and it does not: {why}", theirs.concurrency);
        return Some(Err(objection(Ability::Load, cause)));
    }
    compared
}

/// Whether the budget stopped it in a round that had taken far longer than the baseline's.
fn was_stuck(ours: &JobResult, theirs: &Measurements) -> bool {
    let finished: f64 = ours.rounds.iter().filter_map(|round| round.measurements.as_ref().ok()?.duration).sum();
    theirs.duration.is_some_and(|usual| ours.seconds_in(Stage::Timed) - finished > STUCK_AFTER_ROUNDS * usual.max(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Round;
    use crate::launch::failure::{Failure, FailureClass};

    /// Whether each level of 8, 16, 32… was served, and how the job ended.
    fn sweep(levels: &[bool], failure: Option<Failure>) -> JobResult {
        let round = |(at, &is_served): (u32, &bool)| {
            let measurements = is_served
                .then(|| Measurements { duration: Some(10.0), ..Measurements::default() })
                .ok_or_else(|| "HTTP 500".to_owned());
            Round {
                concurrency: 8 << at,
                measurements,
                telemetry: None,
                strain: None,
                rate_steps: Vec::new(),
                course: Vec::new(),
            }
        };
        JobResult { rounds: (0..).zip(levels).map(round).collect(), failure, ..JobResult::default() }
    }

    fn cause(baseline: &[bool], ours: JobResult) -> Option<String> {
        under_load([&sweep(baseline, None), &ours]).unwrap().err().map(|objection| objection.cause)
    }

    #[test]
    fn failed_requests_and_a_hang_count_only_at_a_level_that_the_baseline_serves() {
        let hang = || Some(Failure::new(FailureClass::Hang, "no token arrived"));
        let of_16 = |why| Some(format!("the baseline serves a concurrency of 16, and it does not: {why}"));
        assert_eq!(cause(&[true; 3], sweep(&[true, false, true], None)), of_16("HTTP 500"));
        assert_eq!(cause(&[true; 3], sweep(&[true, false], hang())), of_16("no token arrived"));
        assert_eq!(cause(&[true, false, true], sweep(&[true, false, true], None)), None);
        assert_eq!(cause(&[true, false, false], sweep(&[true, false], hang())), None);
    }

    #[test]
    fn a_sweep_that_the_budget_stopped_shows_nothing_unless_it_had_failed_or_was_stuck() {
        let stopped = |levels: &[bool], seconds| JobResult {
            seconds: [(Stage::Timed, seconds)].into(),
            ..sweep(levels, Some(Failure::out_of_time(seconds)))
        };
        assert_eq!(under_load([&sweep(&[true; 3], None), &stopped(&[true], 20.0)]), None);
        assert!(cause(&[true; 3], stopped(&[true], 60.0)).unwrap().contains("of 16, and it does not: it was stopped"));
        assert!(cause(&[true; 3], stopped(&[true, false], 20.0)).unwrap().ends_with("HTTP 500"));
    }
}
