//! The user's own launch: whether it can serve as the reference, whether it has reached the target, and its profile.

use super::blocks::Blocks;
use super::cost::Cost;
use crate::base::digest::derive_seed;
use crate::beliefs::Proposal;
use crate::evidence::Evidence;
use crate::history::{Block, Outcome, Purpose, Stop, StopReason};
use crate::job::{Mode, Procedure, Task};
use crate::launch::failure::{Failure, FailureClass};
use crate::spec::Kind;

pub fn stop_for(Failure { class, cause, .. }: &Failure) -> Stop {
    let is_refusal = *class == FailureClass::Argument;
    let reason = if is_refusal { StopReason::BaselineArgError } else { StopReason::BaselineFailed };
    reason.because(format!("the baseline failed: {cause}"))
}

pub fn check(evidence: &Evidence<'_>) -> Result<(), Stop> {
    let Some(assessment) = evidence.baseline.as_ref().map(|baseline| &baseline.assessment) else { return Ok(()) };
    if let (Outcome::AccuracyRejected, Some(reason)) = (assessment.outcome, &assessment.reason) {
        let detail =
            format!("the baseline failed the accuracy check, so variants cannot be compared with it: {reason}");
        return Err(StopReason::BaselineAccuracyFailed.because(detail));
    }
    assessment.failure.as_ref().map_or(Ok(()), |failure| Err(stop_for(failure)))
}

/// Lets the baseline's first boot be tried again, if the budget would still have room for the session to begin.
pub fn with_second_chance(blocks: &Blocks<'_>, first: Block) -> Block {
    let (spec, ledger) = (blocks.evidence.spec, &blocks.allowance.ledger);
    let blocks_after = if spec.kind == Kind::Compare { spec.validation.replicas.fewest() } else { 1 };
    if ledger.afford_boots(first.jobs.len() * (1 + blocks_after)).is_err() {
        return first;
    }
    let gpus = blocks.evidence.probed.node.map_or(0, |node| first.gpus.on(node) * first.nodes);
    // A third for each boot, and one for whatever is compared with it.
    Block { second_boot_within_seconds: ledger.seconds_left(gpus.into(), Cost::default()) / 3.0, ..first }
}

/// Stops once the standing win, or else the baseline, meets `objective.target`.
pub fn check_target(evidence: &Evidence<'_>) -> Result<(), Stop> {
    let objective = &evidence.spec.objective;
    let Some(target) = objective.target else { return Ok(()) };
    let own = evidence.baseline.as_ref().and_then(|baseline| baseline.assessment.measurements.clone());
    let own = ("the baseline", own.filter(|measured| objective.limits().missed(measured).is_none()));
    let (name, measured) = evidence.standing_win().map_or(own, |win| (win.name, win.candidate_mean()));
    if !measured.is_some_and(|measured| objective.is_reached(&measured)) {
        return Ok(());
    }
    Err(StopReason::TargetReached.because(format!("{name} meets the target of {}", objective.metric.show(target))))
}

/// The job that drives the engine's profiler. It is never timed, and its launch is no trial.
pub fn profile(blocks: &Blocks<'_>, baseline: &Proposal) -> Option<Block> {
    let (evidence, spec) = (blocks.evidence, blocks.evidence.spec);
    let profiler = spec.engine.profiler.as_ref().filter(|_| spec.profile && evidence.profiled.is_none())?;
    let deployment = evidence.dialect().edited([&profiler.edit()], &spec.baseline).ok()?;
    let procedure = Procedure {
        rounds: Vec::new(),
        profiled: Some(spec.workload.for_profile()),
        most_seconds: evidence.baseline.as_ref().map(|_| blocks.allowance.seconds_before_reserve()),
        ..blocks.procedure(Mode::WarmServer, baseline, derive_seed(spec.seed, "profile", 0)).without_eval()
    };
    let job = blocks.job("profile", None, &deployment, Task::Measure(procedure.into()));
    Some(blocks.block(Purpose::Profile, "record where the baseline's GPU time goes".to_owned(), [job]))
}

/// The whole of a session that only profiles.
pub fn lone_profile(blocks: &Blocks<'_>, baseline: &Proposal) -> Result<Block, Stop> {
    match (profile(blocks, baseline), blocks.evidence.profiled.and_then(|result| result.failure.as_ref())) {
        (Some(block), _) => blocks.allowance.ledger.afford_boots(1).map(|()| block),
        (None, Some(failure)) => Err(stop_for(failure)),
        _ if blocks.evidence.profile().is_some() => Err(StopReason::Completed.because("the profile is complete")),
        _ => Err(StopReason::BaselineArgError.because("the profiler's flags cannot be added to this command")),
    }
}
