//! Whether boots show that a launch keeps to the SLOs and to `no_worse`, their noise included.

use super::pair::{Pair, Ruling};
use crate::base::stats::{interval, mean};
use crate::history::{Check, Objection};
use crate::measure::metrics::{Measurements, Metric};
use crate::spec::{RelativeBound, Spec};

/// One-sided, for each look. A launch that is exactly at a bound passes one of five looks in about 7% of validations.
const LEVEL_PER_LOOK: f64 = 0.02;
const LEVEL_OF_ONE_LOOK: f64 = 0.05;

/// Whether these log-ratios are credibly above zero.
pub(super) fn is_positive(spec: &Spec, margins: &[f64]) -> bool {
    match (spec.validation.replicas.0, margins) {
        (Some(1), [margin]) => *margin > spec.validation.noise_band_pct / 100.0,
        (fixed, _) => {
            interval(margins, fixed.map_or(LEVEL_PER_LOOK, |_| LEVEL_OF_ONE_LOOK)).is_some_and(|[low, _]| low > 0.0)
        }
    }
}

/// The log-ratio by which each of the candidate's boots meets a bound. `None` if one has no value.
fn margins(metric: &Metric, bound: f64, pairs: &[Pair<'_>]) -> Option<Vec<f64>> {
    pairs.iter().map(|pair| Some(metric.log_gain(bound, metric.read(pair.measurements()?[1])?.max(1e-9)))).collect()
}

/// Whether an SLO is missed by more than the noise, so that no further pair would help.
pub(super) fn surely_misses_an_slo(spec: &Spec, pairs: &[Pair<'_>]) -> bool {
    spec.objective.limits().0.into_iter().any(|(metric, bound)| {
        margins(&metric, bound, pairs).is_none_or(|all| is_positive(spec, &Vec::from_iter(all.iter().map(|it| -it))))
    })
}

pub(super) fn slo_margin(spec: &Spec, pairs: &[Pair<'_>]) -> Ruling {
    let is_unshown =
        |(metric, bound): &(Metric, f64)| margins(metric, *bound, pairs).is_none_or(|all| !is_positive(spec, &all));
    let Some((metric, bound)) = spec.objective.limits().0.into_iter().find(is_unshown) else { return Ruling::Held };
    let values = pairs.iter().filter_map(|pair| metric.read(pair.measurements()?[1]));
    let shown = values.map(|value| metric.show(value)).collect::<Vec<_>>().join(", ");
    let cause = format!("its boots do not show that {} meets the SLO of {bound}: they gave {shown}", metric.name());
    Ruling::Open(Check::SloMargin.objects(cause, None))
}

/// The log-ratio by which a bound is broken, which is negative if it holds.
fn excess(bound: &RelativeBound, [theirs, ours]: [&Measurements; 2]) -> Option<f64> {
    let limit = bound.at(bound.metric.read(theirs)?);
    // What only the baseline can be measured on is not shown to be kept.
    Some(bound.metric.read(ours).map_or(1.0, |value| bound.metric.log_gain(value.max(1e-9), limit)))
}

fn objection(RelativeBound { metric, percent, .. }: &RelativeBound, [theirs, ours]: [&Measurements; 2]) -> Objection {
    let (name, values) = (metric.name(), metric.read(theirs).zip(metric.read(ours)));
    let cause = values.map_or(metric.unmeasured(ours), |(theirs, ours)| {
        format!(
            "{name} is {} against the baseline's {}, and objective.no_worse allows it to be only {percent}% worse",
            metric.show(ours),
            metric.show(theirs)
        )
    });
    // With a fifth to spare, since the next boots will differ.
    let enough = values
        .map_or("any".to_owned(), |(theirs, ours)| format!("{}%", ((ours / theirs - 1.0).abs() * 24.0).ceil() * 5.0));
    Check::NoWorse.objects(cause, Some(format!("objective.no_worse.{name}={enough}")))
}

/// For one boot of the search. `None` if nothing could be compared.
pub(super) fn no_worse_once(spec: &Spec, both: [&Measurements; 2]) -> Option<Result<(), Objection>> {
    let bounds =
        Vec::from_iter(spec.objective.relative_bounds(&spec.workload).into_iter().map(RelativeBound::for_one_boot));
    let worst =
        bounds.iter().filter_map(|bound| Some((bound, excess(bound, both)?))).max_by(|a, b| a.1.total_cmp(&b.1));
    worst.map(|(bound, excess)| if excess > 0.0 { Err(objection(bound, both)) } else { Ok(()) })
}

pub(super) fn no_worse(spec: &Spec, pairs: &[Pair<'_>]) -> Ruling {
    let each: Vec<[&Measurements; 2]> = pairs.iter().filter_map(Pair::measurements).collect();
    let [Some(theirs), Some(ours)] = [0, 1].map(|arm| Measurements::mean(each.iter().map(|both| both[arm]))) else {
        return Ruling::Silent;
    };
    let bounds = spec.objective.relative_bounds(&spec.workload);
    let of_bound =
        |bound| (each.iter().filter_map(|&both| excess(bound, both)).collect(), objection(bound, [&theirs, &ours]));
    let mut all: Vec<(Vec<f64>, Objection)> = bounds.iter().map(of_bound).collect();
    all.extend(moved_into_the_wait(spec, &each, [&theirs, &ours]));
    all.retain(|(excesses, _)| !excesses.is_empty());
    let is_broken = |excesses: &[f64]| mean(excesses) > Some(0.0);
    match all.iter().filter(|(it, _)| is_broken(it)).max_by_key(|(excesses, _)| is_positive(spec, excesses)) {
        Some((excesses, objection)) if is_positive(spec, excesses) => Ruling::Failed(objection.clone()),
        Some((_, objection)) => Ruling::Open(objection.clone()),
        None if all.is_empty() => Ruling::Silent,
        None => Ruling::Held,
    }
}

/// Starting later shortens the time between tokens, and is no gain unless the spec says how late is too late.
fn moved_into_the_wait(
    spec: &Spec,
    each: &[[&Measurements; 2]],
    means: [&Measurements; 2],
) -> Option<(Vec<f64>, Objection)> {
    let objective = &spec.objective;
    let shifts = |[theirs, ours]: [&Measurements; 2]| {
        Some((ours.ttft.mean? - theirs.ttft.mean?, ours.e2el.mean? - theirs.e2el.mean?))
    };
    let (later_start, later_end) = shifts(means).filter(|(start, end)| start > end)?;
    let metric = objective.decode_metric()?;
    // An SLO that the baseline meets too is no part of the gain. With `rate: auto` the arms' waits cannot be compared.
    let is_missed = |bound: &f64| metric.read(means[0]).is_some_and(|value| !metric.meets(value, *bound));
    let is_claimed = *metric == objective.metric || objective.slo.0.get(metric).is_some_and(is_missed);
    let is_free = is_claimed && !objective.bounds_the_wait() && !spec.workload.seeks_its_rate();
    // Above zero if over half of what decoding saved is spent in waiting.
    let excess = |&both: &[&Measurements; 2]| {
        shifts(both).zip(both[0].e2el.mean).map(|((start, end), whole)| (start + end) / whole)
    };
    let cause = format!(
        "it lowers {} by starting later: its mean TTFT changes by {later_start:+.0} ms, and its mean E2EL by \
         {later_end:+.0} ms",
        metric.name()
    );
    let accept_with = Some("objective.no_worse.p99_ttft_ms=any".to_owned());
    is_free.then(|| (each.iter().filter_map(excess).collect(), Check::NoWorse.objects(cause, accept_with)))
}
