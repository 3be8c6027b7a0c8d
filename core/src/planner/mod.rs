//! Decides what a session does next: `probe → baseline → explore → validate → sweep`, and round again
//! while budget and ideas remain.
//!
//! [`plan`] is a pure function of the spec and the history, so a restart resumes by construction.

mod assess;
mod blocks;
mod budget;
mod explore;
mod forecast;
mod ideas;
mod knobs;
mod memory;
mod outsiders;
mod pairs;
mod profiling;
mod ranking;
mod roofline;
mod situation;
mod stop;
mod suggest;
mod sweep;
mod trials;
mod trim;
mod validation;

pub use assess::{Assessment, Outcome};
pub use forecast::{Assumed, Forecast};
pub use ideas::{Obstacle, Proposal};
pub use roofline::Roofline;
pub use situation::Situation;
pub use stop::{Stop, StopReason, interruption};
pub use sweep::SweepExit;
pub use trials::Trial;
pub use trim::Contribution;
pub use validation::{Pair, Validation, Verdict, VerdictReason, WonOn};

use crate::failure::FailureClass;
use crate::history::{Block, History, Phase, Purpose};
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
    if let Some(stop) = interruption(spec, history) {
        return Step::Stop(stop);
    }
    if history.is_paused {
        return Step::Wait;
    }
    if history.open().next().is_none() {
        let situation = Situation::new(spec, history);
        return situation.unless_ideas_are_coming(situation.next_block(free_node).map_or_else(Step::Stop, Step::Start));
    }
    let another = free_node.filter(|_| has_room(spec, history));
    let situation =
        another.map(|_| Situation::new(spec, history)).filter(|situation| situation.check_baseline().is_ok());
    situation.and_then(|situation| situation.explore(free_node).ok()).map_or(Step::Wait, Step::Start)
}

/// Whether a session with open blocks could use one more agent. Only the search runs blocks side by side.
pub fn has_room(spec: &Spec, history: &History) -> bool {
    history.queued().is_none()
        && history.open().all(|attempt| attempt.block.purpose.phase() == Phase::Explore)
        && history.open().count() < spec.placement.agents.unwrap_or(USUAL_AGENTS) as usize
}

impl Situation<'_> {
    fn next_block(&self, free_node: Option<&str>) -> Result<Block, Stop> {
        if self.trials.is_empty() {
            return self.first_block();
        }
        if self.spec.kind == Kind::Sweep {
            return Err(self.end_of_lone_sweep());
        }
        if let Err(stop) = self.check_baseline() {
            return self.next_repair(stop);
        }
        if let Some(profile) = self.profile_block().filter(|_| self.trials_left() > 1) {
            return Ok(profile);
        }
        self.check_pairs()?;
        if let Some(block) = self.continue_validation().or_else(|| self.sweep_after_win()) {
            return Ok(block);
        }
        let ending = match self.spec.kind {
            Kind::Tune => match self.explore(free_node) {
                Ok(block) => return Ok(self.with_reloop_reason(block)),
                Err(ending) => ending,
            },
            _ => StopReason::Completed.because("the comparison is complete").into(),
        };
        if let Some(block) =
            self.start_validation(ending.may_resume || self.expects_more_ideas()).or_else(|| self.sweep_of_baseline())
        {
            return Ok(block);
        }
        Err(self.sweep_failure().or_else(|| self.cut_validation()).unwrap_or(ending.stop))
    }

    fn first_block(&self) -> Result<Block, Stop> {
        let baseline = self.baseline_proposal();
        // A refusal takes seconds, and the advisor repairs from the engine's own words.
        let is_repairable = |class| self.spec.advisor.is_some() && class == FailureClass::Argument;
        if let Some(Obstacle::Fails(failure)) = self.obstacle(&baseline.launch)
            && !is_repairable(failure.class)
        {
            return Err(baseline_failure(failure.class, &failure.cause));
        }
        if let Some(probe) = self.next_probe() {
            return Ok(probe);
        }
        match self.spec.kind {
            Kind::Compare => self.start_comparison(&baseline),
            Kind::Sweep => self.lone_sweep(&baseline),
            Kind::Profile => self.lone_profile(),
            Kind::Tune => {
                let block = self.measure_block(Purpose::Baseline, &baseline, "measure the command as it is".to_owned());
                self.ledger().afford_boots(block.jobs.len()).map(|()| block)
            }
        }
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
