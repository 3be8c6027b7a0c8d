//! What held a trial back, by what the engine said of itself.

use super::arithmetic::{Pool, Rig};
use crate::evidence::{Evidence, Trial};
use crate::launch::Deployment;
use crate::launch::engine::{Limit, Quantity};
use crate::launch::failure::FailureClass;
use crate::measure::metrics::Measurements;

/// Engines keep a little of the cache free, and looks at it can miss the peak.
const FULL_CACHE: f64 = 0.9;
pub(super) const ROOMY_CACHE: f64 = 0.6;

/// A queue is more than new arrivals once it is this long, and this share of the running requests.
const LEAST_QUEUE: [f64; 2] = [0.5, 0.1];

/// A server has room for more load while it runs no more than this share of its batch limit.
const ROOMY_BATCH: f64 = 0.5;

/// More load would break an SLO that is met by less than this log-ratio.
const TIGHT_SLACK: f64 = 0.2;

/// A limit, with what shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bottleneck {
    pub limit: Limit,
    pub evidence: String,
}

impl Bottleneck {
    pub fn of(evidence: &Evidence<'_>, trial: &Trial<'_>) -> Self {
        let found = |limit, evidence: &str| Self { limit, evidence: evidence.to_owned() };
        let strain = trial.result.rounds.iter().find_map(|round| round.strain.as_ref());
        match (&trial.assessment.failure, &trial.assessment.measurements, strain) {
            (Some(failure), ..) if failure.class == FailureClass::KvCache => {
                found(Limit::KvCache, "the engine failed because the KV cache was too small")
            }
            (.., Some(_)) => found(Limit::Client, "it could not keep up with the engine"),
            (_, Some(measured), _) => Self::by_signals(evidence, &trial.job.deployment, measured),
            _ => found(Limit::Unknown, "it was not measured"),
        }
    }

    fn by_signals(session: &Evidence<'_>, deployment: &Deployment, measured: &Measurements) -> Self {
        let signals = &measured.engine;
        let (Some(waiting), Some(running), Some(peak)) =
            (signals.waiting_mean, signals.running_mean, signals.running_peak)
        else {
            return Self { limit: Limit::Unknown, evidence: "the engine reported no queue metrics".to_owned() };
        };
        let preemptions = signals.preemptions.unwrap_or(0.0);
        let has_queue = waiting >= LEAST_QUEUE[0].max(LEAST_QUEUE[1] * running);
        let fullness = signals.kv_cache_peak.map(|share| format!("{:.0}% full", 100.0 * share));
        let cache = fullness.as_ref().map(|it| format!(", with the KV cache at most {it}")).unwrap_or_default();
        let queue = format!("{waiting:.1} requests waited on average");
        let rig = Rig::of(session, deployment);
        let at_queue = deployment.servers().position(|part| Some(&part.name) == signals.queue_at.as_ref());
        let pool = rig.as_ref().and_then(|rig| rig.0.get(at_queue.unwrap_or(0)));
        let ranks = pool.map_or(1.0, Pool::all_ranks);
        let announced = signals.batch_limit.filter(|_| at_queue.is_none()).map(|limit| limit * ranks);
        let allowed = announced.or(pool.and_then(Pool::batch_limit));
        let is_below_the_limit = allowed.is_some_and(|allowed| peak < FULL_CACHE * allowed);
        // A few long requests leave room that is too small for another.
        let with_one_more = if is_below_the_limit { 1.0 + ranks / peak.max(ranks) } else { 1.0 };
        let is_full = signals.kv_cache_peak.is_some_and(|share| share >= FULL_CACHE || share * with_one_more > 1.0);
        if preemptions > 0.0 || has_queue && is_full {
            let preempted = (preemptions > 0.0).then(|| format!("requests were preempted {preemptions:.0} times"));
            let signs = [fullness.map(|it| format!("the cache was up to {it}")), preempted, Some(queue)];
            return Self { limit: Limit::KvCache, evidence: Vec::from_iter(signs.into_iter().flatten()).join(", ") };
        }
        let prefill_share = measured.ttft.mean.zip(measured.e2el.mean).map(|(first, whole)| first / whole);
        let (limit, evidence) = match allowed {
            _ if has_queue && pool.is_some_and(|pool| pool.has(Quantity::PrefillOnly)) => {
                (Limit::Prefill, format!("{queue}, most of them for a prefill worker"))
            }
            Some(allowed) if has_queue && is_below_the_limit => {
                (Limit::Prefill, format!("{queue}, though at most {peak:.0} of the allowed {allowed:.0} ran{cache}"))
            }
            _ if has_queue => (Limit::BatchLimit, format!("{queue}, and no more than {peak:.0} ran at once{cache}")),
            _ if prefill_share > Some(0.5) => (Limit::Prefill, time_share(prefill_share, "its first token")),
            Some(allowed) if peak <= ROOMY_BATCH * allowed && could_take_more(session, measured) => (
                Limit::Load,
                format!("no requests queued, and at most {peak:.0} of the allowed {allowed:.0} requests ran{cache}"),
            ),
            _ => (Limit::Decode, time_share(prefill_share.map(|share| 1.0 - share), "its later tokens")),
        };
        Self { limit, evidence }
    }
}

fn time_share(share: Option<f64>, what: &str) -> String {
    let spent = share.map(|share| format!(", and a request spent {:.0}% of its time on {what}", 100.0 * share));
    format!("no requests queued{}", spent.unwrap_or_default())
}

/// Whether more requests would fit, and would help the objective.
fn could_take_more(Evidence { spec, .. }: &Evidence<'_>, measured: &Measurements) -> bool {
    !spec.objective.metric.is_latency()
        && !spec.workload.seeks_its_rate()
        && measured.engine.kv_cache_peak.is_none_or(|peak| peak < ROOMY_CACHE)
        && spec.objective.slo.slack(measured).is_none_or(|slack| slack > TIGHT_SLACK)
}

/// Every limit that a trial has met so far. It only grows, so an idea that depends on it never goes away.
pub(super) fn limits_seen(evidence: &Evidence<'_>) -> Vec<Limit> {
    let mut limits = Vec::from_iter(evidence.trials().map(|trial| Bottleneck::of(evidence, trial).limit));
    limits.sort_unstable();
    limits.dedup();
    limits
}
