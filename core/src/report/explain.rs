//! What the search learned besides its winner. All of it comes from single boots, and none of it is a verdict.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlap_search::Normal;

use crate::planner::{Situation, Trial};
use crate::spec::{Idea, Kind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    /// The candidate's changes, the largest first.
    pub changes: Vec<Effect>,
    /// Changes that were tried on top of it and made no difference.
    pub left_out: Vec<Effect>,
    /// The settings that failed launches are put down to.
    pub failing_regions: Vec<String>,
}

/// What one change adds to the candidate's other changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Effect {
    pub name: String,
    pub change: String,
    pub gain_pct: f64,
    pub gain_ci95_pct: [f64; 2],
    /// Whether launches with and without it were booted. If not, the figure is the model's guess.
    pub measured: bool,
    /// Why the candidate is unusable without it.
    pub needed_because: Option<String>,
}

impl Explanation {
    pub(super) fn of(situation: &Situation<'_>, candidate: Option<&Trial<'_>>) -> Self {
        if situation.spec.kind != Kind::Tune {
            return Self::default();
        }
        let percent = |gain| situation.spec.objective.metric.percent(gain);
        let effect = |idea: &Idea, gain: Normal| Effect {
            name: idea.name.clone(),
            change: idea.summary(),
            gain_pct: percent(gain.mean),
            gain_ci95_pct: [-1.96, 1.96].map(|sds| percent(gain.mean + sds * gain.sd)),
            measured: true,
            needed_because: None,
        };
        let changes = candidate.iter().flat_map(|trial| situation.contributions(trial)).rev().map(|change| Effect {
            measured: change.without.is_some_and(|trial| trial.assessment.score.is_some()),
            needed_because: change.without.and_then(|trial| trial.assessment.reason.clone()),
            ..effect(change.idea, change.log_gain)
        });
        let left_out =
            candidate.iter().flat_map(|trial| situation.left_out(trial)).map(|(idea, gain)| effect(idea, gain));
        Self { changes: changes.collect(), left_out: left_out.collect(), failing_regions: situation.failing_regions() }
    }
}

/// The trials that no other beats in both throughput and latency.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pareto {
    pub throughput_metric: String,
    pub latency_metric: String,
    /// The lowest latency first.
    pub front: Vec<ParetoPoint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ParetoPoint {
    pub name: String,
    pub throughput: f64,
    pub latency_ms: f64,
    pub meets_slo: bool,
}

impl Pareto {
    /// On the objective's own metric, and on an SLO's latency where it has one.
    pub(super) fn of(situation: &Situation<'_>) -> Self {
        let objective = &situation.spec.objective;
        let latency = [&objective.metric].into_iter().chain(objective.slo.0.keys()).find(|metric| metric.is_latency());
        let latency_metric = latency.map_or("median_tpot_ms", |metric| metric.name());
        let throughput_metric =
            if objective.metric.is_latency() { "output_throughput" } else { objective.metric.name() };
        let point = |trial: &Trial<'_>| {
            let metrics = trial
                .assessment
                .metrics
                .as_ref()
                .filter(|_| trial.assessment.is_sound() && !situation.has_broken(trial))?;
            Some(ParetoPoint {
                name: trial.name().to_owned(),
                throughput: metrics.get(throughput_metric)?,
                latency_ms: metrics.get(latency_metric)?,
                meets_slo: objective.slo.missed(metrics).is_none(),
            })
        };
        let mut front: Vec<ParetoPoint> = situation.trials.iter().filter_map(point).collect();
        front.sort_by(|a, b| a.latency_ms.total_cmp(&b.latency_ms).then(b.throughput.total_cmp(&a.throughput)));
        front.dedup_by(|slower, kept| slower.throughput <= kept.throughput);
        Self { throughput_metric: throughput_metric.to_owned(), latency_metric: latency_metric.to_owned(), front }
    }
}
