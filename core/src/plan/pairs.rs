//! Plans the pairs of a validation.

use super::allowance::timings;
use super::blocks::Blocks;
use super::inspections;
use crate::base::digest::derive_seed;
use crate::base::stats::sequential::{Design, FEWEST_PAIRS};
use crate::beliefs::{Beliefs, Obstacle, Proposal};
use crate::evidence::{Trial, Validation};
use crate::history::{Block, Purpose, Stop, StopReason, VerdictReason};
use crate::job::{Halt, Inspection, Procedure, TrialId};
use crate::spec::Kind;

pub struct Validator<'a> {
    pub beliefs: &'a Beliefs<'a>,
    pub blocks: &'a Blocks<'a>,
}

impl Validator<'_> {
    /// With a baseline that no longer holds, no other candidate could be judged either.
    pub fn check(&self) -> Result<(), Stop> {
        let last =
            self.beliefs.evidence.validations.last().filter(|it| it.ending == Some(Err(VerdictReason::UnusableData)));
        last.and_then(Validation::unusable).map_or(Ok(()), |why| Err(StopReason::BaselineFailed.because(why)))
    }

    fn undecided(&self) -> Option<(&Validation<'_>, &Trial<'_>)> {
        let validation = self.beliefs.evidence.validations.last().filter(|last| last.ending.is_none())?;
        Some((validation, self.beliefs.evidence.trial(validation.candidate)?))
    }

    pub fn next_pair(&self) -> Option<Block> {
        let (validation, trial) = self.undecided().filter(|(_, trial)| self.afford(trial, 1).is_ok())?;
        let so_far = validation.estimate().filter(|_| validation.has_sized_gain()).map_or(
            format!("a verdict needs at least {FEWEST_PAIRS} pairs"),
            |it| {
                let [gain, low, high] = [it.gain, it.low, it.high].map(|gain| self.beliefs.evidence.spec.percent(gain));
                format!("so far {gain:+.1}% ({low:+.1}% to {high:+.1}%), which is not yet conclusive")
            },
        );
        let so_far = validation.objection().map_or(so_far, |open| format!("it is ahead, but so far {}", open.cause));
        let reason = format!("validation pair {} for {}: {so_far}", validation.pairs.len() + 1, trial.name());
        Some(self.pair(&trial.into(), validation.design, reason))
    }

    /// Starts on the candidate, with half of the error budget if the search may yet find a better one.
    pub fn first_pair(&self, may_resume: bool) -> Option<Block> {
        let (evidence, spec, left) =
            (self.beliefs.evidence, self.beliefs.evidence.spec, self.blocks.allowance.error_share());
        let may_start =
            left > 0.0 && spec.kind == Kind::Tune && evidence.validations.iter().all(|it| it.ending.is_some());
        let (trial, replicas) = (may_start.then(|| self.beliefs.candidate())??, spec.validation.replicas);
        // Questions may fail to clear it, and then the budget must still prove a launch that needs none.
        let is_risky = evidence.needs_proof(trial) && self.blocks.allowance.afford(0.0, 2.0).is_err();
        let trial =
            is_risky.then(|| self.beliefs.candidate_among(|it| !evidence.needs_proof(it))).flatten().unwrap_or(trial);
        self.afford(trial, replicas.fewest()).ok()?;
        let error_share = if may_resume { left / 2.0 } else { left };
        let (name, gain) = (trial.name(), spec.percent(self.beliefs.gains.mean(trial).unwrap_or_default()));
        let gain = if evidence.has_sized_gain(trial) { format!(" (about {gain:+.1}%)") } else { String::new() };
        let reason = format!(
            "validation pair 1 for {name}, the best variant so far{gain}: compare it with the baseline on \
                 fresh boots"
        );
        Some(self.pair(&trial.into(), Design { fixed_pairs: replicas.0, error_share, ..Design::USUAL }, reason))
    }

    /// The budget that left a candidate without its verdict.
    pub fn shortfall(&self) -> Option<Stop> {
        if let Some((_, trial)) = self.undecided() {
            return self.afford(trial, 1).err();
        }
        let candidate = self.beliefs.candidate().filter(|_| self.blocks.allowance.error_share() > 0.0)?;
        self.afford(candidate, self.beliefs.evidence.spec.validation.replicas.fewest()).err()
    }

    fn afford(&self, candidate: &Trial<'_>, pairs: usize) -> Result<(), Stop> {
        let Blocks { evidence, allowance } = self.blocks;
        let pair = allowance.baseline.pair_with(timings(evidence, candidate), evidence.spec);
        allowance.ledger.afford_step("validation", pair * pairs as f64)
    }

    /// The first pair of `compare`, which has no search before it.
    pub fn start_comparison(&self) -> Result<Block, Stop> {
        let (variant, replicas) = (&self.beliefs.ideas.singles()[0], self.beliefs.evidence.spec.validation.replicas);
        if let Some(Obstacle::Fails(failure)) = self.beliefs.ideas.ruling(variant) {
            return Err(StopReason::Completed.because(format!("{} cannot boot: {}", variant.name, failure.cause)));
        }
        self.blocks.allowance.ledger.afford_boots(2 * replicas.fewest())?;
        // The first build of a segment is paired with itself, which one pair is enough for.
        let watching = self.beliefs.evidence.spec.watching.as_ref();
        let bar = watching.map(|it| if it.against.is_some() { it.bar } else { f64::MAX });
        let design = Design { fixed_pairs: replicas.0, is_two_sided: true, bar, ..Design::USUAL };
        let block =
            self.pair(variant, design, format!("validation pair 1 for {}: compare it with the baseline", variant.name));
        // A variant that fails is to blame only if the baseline boots.
        Ok(Block { halt: if block.jobs[0].boots(TrialId::BASELINE) { Halt::AtFailure } else { Halt::Never }, ..block })
    }

    fn pair(&self, candidate: &Proposal, design: Design, reason: String) -> Block {
        let (blocks, evidence, spec) = (self.blocks, self.blocks.evidence, self.blocks.evidence.spec);
        let earlier = evidence.counted.iter().filter(|(_, it)| matches!(it.block.purpose, Purpose::Pair { .. }));
        let seed = derive_seed(spec.seed, "pair prompts", earlier.count() as u64);
        let baseline = self.beliefs.ideas.propose(&[]);
        let [theirs, ours] = inspections::of_pair(blocks, &candidate.trial);
        let mut arms = [(&baseline, theirs), (candidate, ours)];
        // A coin orders every other pair, and the next is its mirror. With a coin for each, two pairs could fall alike,
        // and steady drift would then look like a gain with no spread.
        let done: u64 = evidence.validations_of(&candidate.trial).map(|validation| validation.pairs.len() as u64).sum();
        let is_reversed = (derive_seed(spec.seed, &candidate.name, done / 2) ^ done) % 2 == 1;
        if is_reversed && !evidence.history.suspects(&candidate.trial) {
            arms.reverse();
        }
        let is_drafting = blocks.distrusts(&candidate.deployment);
        let jobs = arms.map(|(arm, inspection)| {
            let usual = blocks.procedure(spec.validation_mode(), arm, seed);
            let usual = if is_drafting { usual.unforced() } else { usual };
            let inspection = Inspection { looks_for_loops: is_drafting, ..inspection };
            // Parity is judged against the baseline's first boot. A task is compared over all boots of both.
            let is_known = arm.trial.is_baseline() && evidence.baseline.is_some() && usual.task.is_none();
            blocks.boot(arm, Procedure { inspection, ..if is_known { usual.without_eval() } else { usual } })
        });
        let purpose = Purpose::Pair { candidate: candidate.trial.clone(), design };
        Block { halt: Halt::AtFailure, ..blocks.block(purpose, reason, jobs) }
    }
}
