//! What the search learned besides its winner. It rests on few boots, and none of it is a verdict.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlap_search::Normal;

use crate::beliefs::{Beliefs, Contrast, Contrasts, Contribution, failing_regions, left_out};
use crate::evidence::{Evidence, Trial};
use crate::measure::metrics::Metrics;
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
    /// From the spread of the session's own boots. Absent for a guess, and until the candidate has been validated.
    pub gain_ci95_pct: Option<[f64; 2]>,
    /// Whether launches with and without it were booted. If not, the figure is the model's guess.
    pub measured: bool,
    /// Why the candidate is unusable without it.
    pub needed_because: Option<String>,
}

impl Explanation {
    pub(super) fn of(beliefs: &Beliefs<'_>, candidate: Option<&Trial<'_>>) -> Self {
        if beliefs.evidence.spec.kind != Kind::Tune {
            return Self::default();
        }
        let failing_regions = failing_regions(beliefs);
        let Some(candidate) = candidate else { return Self { failing_regions, ..Self::default() } };
        let (kept, dropped) = (Contribution::all(beliefs, candidate), left_out(beliefs, candidate));
        let contrasts = Contrasts::of(beliefs.evidence);
        let percent = |gain| beliefs.evidence.spec.percent(gain);
        let effect = |idea: &Idea, guess: Normal, booted: Option<Contrast>| Effect {
            name: idea.name.clone(),
            change: beliefs.ideas.change(&[idea]),
            gain_pct: percent(booted.map_or(guess.mean, |booted| booted.mean)),
            gain_ci95_pct: booted.and_then(|booted| booted.interval).map(|ends| ends.map(percent)),
            measured: booted.is_some(),
            needed_because: None,
        };
        let changes = kept.iter().map(|Contribution { idea, log_gain, without, .. }| Effect {
            needed_because: without.and_then(|trial| trial.assessment.reason.clone()),
            ..effect(idea, *log_gain, without.and_then(|without| contrasts.between(candidate, without)))
        });
        let mut changes: Vec<Effect> = changes.collect();
        changes.sort_by(|a, b| b.gain_pct.total_cmp(&a.gain_pct));
        let left_out = dropped.into_iter().map(|(idea, with, guess)| {
            let is_alone = with.ideas().len() == candidate.ideas().len() + 1;
            effect(idea, guess, contrasts.between(with, candidate).filter(|_| is_alone))
        });
        Self { changes, left_out: left_out.collect(), failing_regions }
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
    pub(super) fn of(evidence: &Evidence<'_>) -> Self {
        let objective = &evidence.spec.objective;
        let latency = [&objective.metric].into_iter().chain(objective.slo.0.keys()).find(|metric| metric.is_latency());
        let latency_metric = latency.map_or("median_tpot_ms", |metric| metric.name());
        let throughput_metric =
            if objective.metric.is_lower_better() { "output_throughput" } else { objective.metric.name() };
        let point = |trial: &Trial<'_>| {
            let is_usable = trial.assessment.is_sound() && !evidence.has_broken(trial);
            let measured = trial.assessment.measurements.as_ref().filter(|_| is_usable)?;
            let metrics = Metrics::from(measured);
            Some(ParetoPoint {
                name: trial.name().to_owned(),
                throughput: metrics.get(throughput_metric)?,
                latency_ms: metrics.get(latency_metric)?,
                meets_slo: objective.slo.missed(measured).is_none(),
            })
        };
        let mut front: Vec<ParetoPoint> = evidence.trials().filter_map(point).collect();
        front.sort_by(|a, b| a.latency_ms.total_cmp(&b.latency_ms).then(b.throughput.total_cmp(&a.throughput)));
        front.dedup_by(|slower, kept| slower.throughput <= kept.throughput);
        Self { throughput_metric: throughput_metric.to_owned(), latency_metric: latency_metric.to_owned(), front }
    }
}
