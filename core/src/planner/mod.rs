//! Decides what a session does next: `probe → baseline → explore → validate → sweep`, and round again
//! while budget and ideas remain.
//!
//! [`plan`] is a pure function of the spec and the history, so a restart resumes by construction.

mod assess;
mod blocks;
mod budget;
mod explore;
mod ideas;
mod situation;
mod sweep;
mod validate;

use serde::{Deserialize, Serialize};

pub use assess::{Assessment, Outcome};
pub use ideas::{Obstacle, Proposal};
pub use situation::{Situation, Trial};
pub use sweep::SweepExit;
pub use validate::{Pair, Validation, Verdict, VerdictReason};

use crate::failure::FailureClass;
use crate::history::{Block, History, MOST_ATTEMPTS, Purpose, State};
use crate::spec::Spec;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A block is queued or running.
    Wait,
    Start(Block),
    /// End the session, cancelling any open block.
    Stop(Stop),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub reason: StopReason,
    /// For a person.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    SpaceExhausted,
    TargetReached,
    TimeExhausted,
    BootsExhausted,
    TrialsExhausted,
    GpuHoursExhausted,
    ConcSweepFailed,
    BaselineFailed,
    BaselineArgError,
    BaselineAccuracyFailed,
    QueueTimeout,
    AgentLost,
    Cancelled,
    InternalError,
}

crate::text::display_as_serialized!(StopReason);

impl StopReason {
    /// Whether the session gave its result, win or not.
    pub fn is_orderly(self) -> bool {
        use StopReason::*;
        matches!(
            self,
            SpaceExhausted
                | TargetReached
                | TimeExhausted
                | BootsExhausted
                | TrialsExhausted
                | GpuHoursExhausted
                | ConcSweepFailed
        )
    }

    pub fn because(self, detail: impl Into<String>) -> Stop {
        Stop { reason: self, detail: detail.into() }
    }
}

pub fn plan(spec: &Spec, history: &History) -> Step {
    if let Some(stop) = interruption(spec, history) {
        return Step::Stop(stop);
    }
    if history.open().is_some() {
        return Step::Wait;
    }
    match Situation::new(spec, history).next_block() {
        Ok(block) => Step::Start(block),
        Err(stop) => Step::Stop(stop),
    }
}

/// What ends a session even while a block is open.
fn interruption(spec: &Spec, history: &History) -> Option<Stop> {
    let budget = &spec.budget;
    let queued = history.open().filter(|attempt| attempt.state == State::Queued);
    let losses = history.losses_in_a_row();
    let is_overdue = history.open().is_some() && history.clocks.run_seconds >= budget.time.seconds();
    let has_waited_too_long = queued.is_some() && history.clocks.waiting_seconds >= budget.queue.seconds();
    if history.is_cancelled {
        Some(StopReason::Cancelled.because("the session was cancelled"))
    } else if losses >= MOST_ATTEMPTS {
        Some(StopReason::AgentLost.because(format!("the agent was lost during {losses} attempts in a row")))
    } else if queued.is_some() && losses > 0 && (is_overdue || has_waited_too_long) {
        Some(StopReason::AgentLost.because("the agent was lost, and no other took its place"))
    } else if let Some(attempt) = queued.filter(|_| has_waited_too_long) {
        let needs = spec.placement.describe(attempt.block.gpus);
        let needs = if needs.is_empty() { needs } else { format!(" with {needs}") };
        Some(StopReason::QueueTimeout.because(format!("no agent{needs} was free for {}", budget.queue)))
    } else {
        let attempt = history.open().filter(|_| is_overdue)?;
        let doing = if queued.is_some() { "while waiting for an agent" } else { "during a job" };
        let phase = attempt.block.purpose.phase();
        Some(
            StopReason::TimeExhausted
                .because(format!("the time budget of {} ran out {doing}, in the {phase} phase", budget.time)),
        )
    }
}

impl Situation<'_> {
    fn next_block(&self) -> Result<Block, Stop> {
        if self.trials.is_empty() {
            let baseline = self.baseline_proposal();
            if let Some(Obstacle::Fails(failure)) = self.obstacle(&baseline.launch) {
                return Err(baseline_failure(failure.class, &failure.cause));
            }
            if let Some(probe) = self.next_probe() {
                return Ok(probe);
            }
            self.ledger().afford_boots(1)?;
            return Ok(self.measure_block(Purpose::Baseline, &baseline, "measure the command as it is".to_owned()));
        }
        self.check_baseline()?;
        self.check_pairs()?;

        if let Some(block) = self.continue_validation().or_else(|| self.sweep_after_win()) {
            return Ok(block);
        }
        let ending = match self.explore() {
            Ok(block) => return Ok(block),
            Err(ending) => ending,
        };
        if let Some(block) = self.start_validation(ending.may_resume).or_else(|| self.sweep_of_baseline()) {
            return Ok(block);
        }
        Err(self.sweep_failure().or_else(|| self.cut_validation()).unwrap_or(ending.stop))
    }

    fn check_baseline(&self) -> Result<(), Stop> {
        let assessment = &self.trials[0].assessment;
        match (&assessment.failure, assessment.outcome) {
            (_, Outcome::AccuracyRejected) => {
                let reason = assessment.reason.as_deref().unwrap_or_default();
                Err(StopReason::BaselineAccuracyFailed
                    .because(format!("the baseline cannot serve as a reference: {reason}")))
            }
            (Some(failure), _) => Err(baseline_failure(failure.class, &failure.cause)),
            (None, _) => Ok(()),
        }
    }
}

fn baseline_failure(class: FailureClass, cause: &str) -> Stop {
    let reason =
        if class == FailureClass::Argument { StopReason::BaselineArgError } else { StopReason::BaselineFailed };
    reason.because(format!("the baseline failed: {cause}"))
}
