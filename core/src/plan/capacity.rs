//! The boots that size a fleet: searches for the highest rate of the baseline and of the winner.

use itertools::Itertools;

use super::allowance::timings;
use super::blocks::Blocks;
use super::cost::Cost;
use super::sweep::TIME_SHARE;
use crate::base::digest::derive_seed;
use crate::beliefs::Proposal;
use crate::evidence::Trial;
use crate::history::{Block, Purpose};
use crate::job::{Mode, Procedure};
use crate::spec::CapacityGoal;

/// One more boot of each that has too few, while the budget lasts.
pub fn next(blocks: &Blocks<'_>) -> Option<Block> {
    let (Blocks { evidence, allowance }, spec, winner) = (blocks, blocks.evidence.spec, blocks.evidence.winner());
    let (planned, purpose) =
        (allowance.baseline.sizing_requests(spec)?, Purpose::Capacity { best: winner.map(|it| it.id.clone()) });
    let done = evidence.counted.iter().filter(|(_, attempt)| attempt.block.purpose == purpose).count();
    // The baseline keeps the spec's replies, since those are what the fleet must serve.
    let search = |arm: &Trial<'_>, requests| match blocks.distrusts(&arm.job.deployment) {
        true => spec.workload.unforced().seeking_its_rate(requests),
        false => spec.workload.seeking_its_rate(requests),
    };

    // Only the first block may settle for shorter rounds, since boots of different lengths cannot be pooled.
    let latest = evidence.found_rates(evidence.baseline.as_ref()?.id).pop().filter(|_| done > 0);
    let shorter = [planned / 2, planned / 4].into_iter().filter(|&it| it >= spec.workload.requests && latest.is_none());
    let mut lengths = [latest.as_ref().map_or(planned, |it| it.workload.requests)].into_iter().chain(shorter);
    let lacking = |requests| {
        let has = |arm: &Trial<'_>| {
            let wanted = search(arm, requests);
            evidence.found_rates(arm.id).iter().filter(|it| it.is_like(&wanted)).count()
        };
        evidence.baseline.iter().chain(winner).filter(|arm| has(arm) < CapacityGoal::BOOTS).collect_vec()
    };
    let (requests, mut arms) = lengths.find_map(|requests| {
        let arms = lacking(requests);
        let cost = arms.iter().fold(Cost::default(), |cost, arm| cost + timings(evidence, arm).sizing(spec, requests));
        allowance.ledger.afford(cost).is_ok().then_some((requests, arms))
    })?;
    if arms.is_empty() || done >= CapacityGoal::BOOTS {
        return None;
    }
    // So that drift favours neither.
    let shift = done % arms.len();
    arms.rotate_left(shift);

    let seconds = allowance.ledger.seconds_left(allowance.baseline.gpus, Cost::default()) * TIME_SHARE;
    let jobs = arms.iter().map(|&arm| {
        let proposal = Proposal::from(arm);
        let procedure = Procedure {
            warmup: search(arm, spec.workload.requests.min(requests)).for_warmup(),
            rounds: vec![search(arm, requests)],
            most_seconds: Some(seconds / arms.len() as f64),
            ..blocks.procedure(Mode::WarmServer, &proposal, derive_seed(spec.seed, "capacity", done as u64))
        };
        blocks.boot(&proposal, procedure.without_eval())
    });
    let names = arms.iter().map(|arm| arm.name()).join(" and ");
    Some(blocks.block(purpose, format!("find the highest rate within the SLOs for {names}"), jobs))
}
