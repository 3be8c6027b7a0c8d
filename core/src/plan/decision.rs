//! Asks each stage in turn whether it has a block.

use super::advisor::AdvisorTiming;
use super::blocks::{Blocks, with_stages};
use super::explore::Explorer;
use super::interruption::interruption;
use super::pairs::Validator;
use super::{baseline, bisect, capacity, probes, sweep};
use crate::beliefs::{Beliefs, obstacles};
use crate::evidence::{Evidence, SweepExit};
use crate::history::{Block, History, Phase, Purpose, Stop, StopReason};
use crate::launch::failure::FailureClass;
use crate::spec::{Kind, Spec};

/// With more blocks at once, each is chosen knowing less.
const USUAL_AGENTS: u32 = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// For a block that is queued or running, for ideas, or to be resumed.
    Wait,
    Start(Block),
    /// End the session, cancelling any open block.
    Stop(Stop),
}

/// `free_node` is where a new block would start at once, if anywhere.
pub fn plan(spec: &Spec, history: &History, free_node: Option<&str>) -> Step {
    let is_busy = history.open().next().is_some();
    match interruption(spec, history) {
        Some(stop) => Step::Stop(stop),
        None if history.is_paused || is_busy && !(free_node.is_some() && has_room(spec, history)) => Step::Wait,
        None if is_busy => with_stages(spec, history, |beliefs, blocks| match baseline::check(beliefs.evidence) {
            Ok(()) => Explorer { beliefs, blocks }.next(free_node).map_or(Step::Wait, Step::Start),
            Err(_) => Step::Wait,
        }),
        None => with_stages(spec, history, |beliefs, blocks| {
            unless_ideas_are_coming(blocks, next_block(beliefs, blocks, free_node).map_or_else(Step::Stop, Step::Start))
        }),
    }
}

/// Whether a session with open blocks could use one more agent. Only the search runs blocks side by side.
pub fn has_room(spec: &Spec, history: &History) -> bool {
    history.queued().is_none()
        && history.open().all(|attempt| attempt.block.purpose.phase() == Phase::Explore)
        && history.open().count() < spec.placement.agents.unwrap_or(USUAL_AGENTS) as usize
}

/// Whether it has done all that it can, and only waits for someone to add a variant.
pub fn is_idle(spec: &Spec, history: &History) -> bool {
    history.open().next().is_none()
        && !history.is_paused
        && with_stages(spec, history, |_, blocks| AdvisorTiming(blocks).due().is_none())
        && plan(spec, history, None) == Step::Wait
}

/// For `check`, which runs the probes and nothing else.
pub fn next_probe(spec: &Spec, history: &History) -> Option<Block> {
    with_stages(spec, history, |beliefs, blocks| probes::next(&beliefs.ideas, blocks))
}

fn next_block(beliefs: &Beliefs<'_>, blocks: &Blocks<'_>, free_node: Option<&str>) -> Result<Block, Stop> {
    let (evidence, spec, validator) = (beliefs.evidence, beliefs.evidence.spec, Validator { beliefs, blocks });
    let Some(reference) = &evidence.baseline else {
        return first_block(beliefs, blocks).map(|block| baseline::with_second_chance(blocks, block));
    };
    if spec.kind == Kind::Sweep {
        return Err(sweep::end_alone(evidence, reference));
    }
    if spec.kind == Kind::Bisect {
        return bisect::next(beliefs, blocks);
    }
    if let Err(stop) = baseline::check(evidence) {
        return AdvisorTiming(blocks).next_repair(&beliefs.ideas, stop);
    }
    if let Some(profile) = baseline::profile(blocks, &reference.into()).filter(|_| blocks.allowance.trials_left() > 1) {
        return Ok(profile);
    }
    validator.check()?;
    if let Some(block) = validator.next_pair().or_else(|| evidence.winner().and_then(|_| sweep::next(blocks))) {
        return Ok(block);
    }
    let lull = match (spec.kind == Kind::Tune).then(|| Explorer { beliefs, blocks }.next(free_node)) {
        Some(Ok(block)) => return Ok(with_reason_to_go_on(evidence, block)),
        Some(Err(lull)) => lull,
        None => StopReason::Completed.because("the comparison is complete").into(),
    };
    // A validation leaves some of the error budget for ideas yet to come.
    let expects_ideas = spec.stay_open && blocks.allowance.afford(1.0, 2.0).is_ok();
    let block = validator.first_pair(lull.may_resume || expects_ideas).or_else(|| capacity::next(blocks));
    let block = block.or_else(|| sweep::next(blocks));
    block.ok_or_else(|| sweep::failure(evidence).or_else(|| validator.shortfall()).unwrap_or(lull.stop))
}

fn first_block(beliefs: &Beliefs<'_>, blocks: &Blocks<'_>) -> Result<Block, Stop> {
    let (spec, own) = (beliefs.evidence.spec, beliefs.ideas.propose(&[]));
    // A refusal takes seconds, and the advisor repairs from the engine's own words.
    let is_repairable = |class| spec.advisor.is_some() && class == FailureClass::Argument;
    let foreseen = obstacles::foreseen(beliefs.evidence, &own.deployment);
    if let Some(failure) = foreseen.filter(|it| !is_repairable(it.class)) {
        return Err(baseline::stop_for(&failure));
    }
    match (probes::next(&beliefs.ideas, blocks), spec.kind) {
        (_, Kind::Bisect) => bisect::next(beliefs, blocks),
        (Some(probe), _) => Ok(probe),
        (_, Kind::Compare) => Validator { beliefs, blocks }.start_comparison(),
        (_, Kind::Sweep) => sweep::alone(&beliefs.ideas, blocks),
        (_, Kind::Profile) => baseline::lone_profile(blocks, &own),
        (_, Kind::Tune) => {
            let block =
                blocks.search(Purpose::Baseline, &own, "measure the baseline: your command, unchanged".to_owned());
            blocks.allowance.ledger.afford_boots(block.jobs.len()).map(|()| block)
        }
    }
}

/// Says why the search goes on, if this is its first block after a validation or a sweep.
fn with_reason_to_go_on(evidence: &Evidence<'_>, block: Block) -> Block {
    let after = match (evidence.counted.last().map(|(_, it)| it.block.purpose.phase()), evidence.validations.last()) {
        (Some(Phase::Sweep), _) => format!("the sweep ended as {}", SweepExit::of(evidence, StopReason::Converged)),
        (Some(Phase::Validate), Some(validation)) => format!("the validation of {} is over", validation.name),
        _ => return block,
    };
    Block {
        reason: format!("{after}, and budget and untried variants remain, so the search goes on: {}", block.reason),
        ..block
    }
}

/// Holds back the end of the search while more ideas may come.
fn unless_ideas_are_coming(blocks: &Blocks<'_>, step: Step) -> Step {
    use StopReason::{ConcSweepFailed, Converged, SpaceExhausted};
    let Evidence { spec, validations, .. } = blocks.evidence;
    let ends_search = match &step {
        Step::Start(Block { purpose: Purpose::Pair { .. }, .. }) => validations.iter().all(|it| it.ending.is_some()),
        step => matches!(step, Step::Stop(_)),
    };
    match step {
        _ if spec.kind != Kind::Tune => step,
        _ if ends_search && AdvisorTiming(blocks).due().is_some() => Step::Wait,
        Step::Stop(Stop { reason: Converged | SpaceExhausted | ConcSweepFailed, .. }) if spec.stay_open => {
            blocks.allowance.afford_a_trial().map_or_else(Step::Stop, |()| Step::Wait)
        }
        step => step,
    }
}
