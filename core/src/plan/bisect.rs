//! Plans the boots of a bisection.

use super::blocks::Blocks;
use super::{baseline, probes};
use crate::base::digest::derive_seed;
use crate::beliefs::{Beliefs, BisectStep, Suspects};
use crate::history::{BisectBoots, Block, Purpose, Stop, StopReason};
use crate::job::Halt;

pub fn next(beliefs: &Beliefs<'_>, blocks: &Blocks<'_>) -> Result<Block, Stop> {
    let (evidence, spec) = (beliefs.evidence, beliefs.evidence.spec);
    baseline::check(evidence)?;
    let suspects = Suspects::of(evidence, &beliefs.ideas);
    let BisectStep::Boot(boots) = suspects.next() else {
        return Err(StopReason::Completed.because("the bisection is complete"));
    };
    let name = |build: usize| &suspects.builds[build].name;
    let (mut builds, reason) = match boots {
        BisectBoots::Ends => (
            vec![0, suspects.last()],
            format!("compare the oldest and newest builds, {} and {}", name(0), name(suspects.last())),
        ),
        BisectBoots::One(build) => {
            (vec![build], format!("boot {}, which narrows down the first bad build the most", name(build)))
        }
        BisectBoots::Proof([good, bad]) => {
            (vec![good, bad], format!("test {} against {} on fresh boots", name(bad), name(good)))
        }
    };
    // Only what is about to boot is built.
    if let Some(part) = builds.iter().find_map(|&build| evidence.probed.unprobed(&suspects.builds[build].deployment)) {
        return Ok(probes::probe(blocks, part));
    }
    blocks.allowance.ledger.afford(blocks.allowance.baseline.arm(spec) * builds.len() as f64)?;
    // Each pair mirrors the one before, so that drift does not pass for a loss.
    let purpose = Purpose::Bisect { boots };
    if evidence.counted.iter().filter(|(_, attempt)| attempt.block.purpose == purpose).count() % 2 == 1 {
        builds.reverse();
    }
    let jobs = builds.iter().map(|&build| {
        let build = &suspects.builds[build];
        blocks.boot(build, blocks.procedure(spec.validation_mode(), build, derive_seed(spec.seed, "explore", 0)))
    });
    let halt = if evidence.baseline.is_none() { Halt::IfFirstMeasuresNothing } else { Halt::Never };
    Ok(Block { halt, ..blocks.block(purpose, reason, jobs) })
}
