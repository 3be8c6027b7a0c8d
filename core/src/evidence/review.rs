//! The checks that need all pairs of a validation, and what they make of its ending.

use super::pair::{Pair, Ruling};
use super::{answers, bounds, drop_in, earned, levels};
use crate::history::{Check, CheckResult, Ending, Objection, Review, VerdictReason};
use crate::job::{JobResult, Task};
use crate::measure::abilities::Abilities;
use crate::spec::Spec;

/// What a validation knows of the baseline from outside its own pairs.
#[derive(Clone, Copy)]
pub(super) struct Reference<'a> {
    pub first_boot: &'a JobResult,
    pub abilities: Option<&'a Abilities>,
}

/// `by_speed` is how the validation would end without these checks, and `is_last` whether it can have no further pair.
pub(super) fn review(
    spec: &Spec,
    pairs: &[Pair<'_>],
    reference: Reference<'_>,
    by_speed: Option<Ending>,
    is_last: bool,
) -> (Review, Option<Ending>) {
    let (mut review, is_win) = (Review::default(), matches!(by_speed, Some(Ok(_))));
    let (is_watched, is_slower) = (spec.watching.is_some(), by_speed == Some(Err(VerdictReason::Regression)));
    let block = &pairs.last().expect("a review follows a pair").attempt.block;
    let mut rulings = Vec::new();
    for &check in block.checks.iter().filter(|check| check.applies_to(spec)) {
        let ruling = match check {
            // A build need not meet an SLO that the earlier one misses too. One that it has lost is part of `by_speed`.
            Check::SloMargin | Check::GoodRequests if is_watched => continue,
            Check::SloMargin => bounds::slo_margin(spec, pairs),
            Check::NoWorse => bounds::no_worse(spec, pairs),
            Check::Levels => levels::rule(spec, pairs),
            Check::RealWork => earned::rule(spec, pairs, is_win),
            Check::GoodRequests => {
                match pairs.iter().any(|pair| pair.candidate.result_of(check) == CheckResult::Failed) {
                    true => Ruling::Unproven(
                        check.objects("on a fresh boot none of its requests met the SLOs".to_owned(), None),
                    ),
                    false => Ruling::Held,
                }
            }
            Check::DropIn => {
                let ruling;
                (ruling, review.drop_in) = drop_in::rule(spec, reference.abilities, pairs);
                ruling
            }
            Check::Harmless => {
                let [theirs, ours] = [0, 1].map(|arm| Vec::from_iter(pairs.iter().map(|pair| pair.results[arm])));
                let assurance =
                    answers::assurance(&spec.accuracy, &[&[reference.first_boot], &theirs[..]].concat(), &ours);
                let asked = matches!(&block.jobs[0].task, Task::Measure(it) if it.inspection.questions.is_some());
                answers::rule(&spec.accuracy, review.answers.insert(assurance), pairs, asked)
            }
            Check::Accuracy | Check::SameWork | Check::Streaming | Check::Slo => continue,
        };
        let result = match ruling {
            Ruling::Held => CheckResult::Held,
            Ruling::Failed(_) => CheckResult::Failed,
            _ => CheckResult::NotShown,
        };
        review.checks.insert(check, result);
        rulings.push(ruling);
    }
    // A failure is worth telling whatever the speed. The rest matters only where it stops a win, or where a watched
    // build would otherwise pass for unchanged.
    let is_of_any_build = |check| matches!(check, Check::Harmless | Check::NoWorse | Check::DropIn);
    let matters = |objection: &Objection| is_win || is_watched && !is_slower && is_of_any_build(objection.check);
    let weighed = rulings.into_iter().filter_map(|ruling| match ruling {
        Ruling::Failed(objection) => Some((0, objection)),
        Ruling::Unproven(objection) if matters(&objection) => Some((1, objection)),
        Ruling::Open(objection) if matters(&objection) => Some((2, objection)),
        _ => None,
    });
    let worst = weighed.min_by_key(|(rank, objection)| (*rank, objection.check != Check::Harmless));
    let outweighs_a_loss = |check| check == Check::Harmless || is_watched && check == Check::DropIn;
    let ending = match &worst {
        Some((2, _)) if !is_last => None,
        Some((rank, objection)) if by_speed.is_some() && (!is_slower || outweighs_a_loss(objection.check)) => {
            Some(Err(match objection.check {
                Check::Harmless if *rank == 0 => VerdictReason::Accuracy,
                Check::Harmless => VerdictReason::AccuracyNotShown,
                Check::DropIn => VerdictReason::DropIn,
                Check::RealWork => VerdictReason::Unearned,
                _ => VerdictReason::Slo,
            }))
        }
        _ => by_speed,
    };
    review.objection = worst.map(|(_, objection)| objection).filter(|_| by_speed.is_some());
    (review, ending)
}
