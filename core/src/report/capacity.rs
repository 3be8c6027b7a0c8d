//! What serving a rate takes and costs, for the baseline and for the winner.

use itertools::{Itertools, chain};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::{mean, student};
use crate::base::text::count;
use crate::base::units::money;
use crate::beliefs::obstacles;
use crate::evidence::{Evidence, FoundRate, Trial};
use crate::measure::metrics::Measurements;
use crate::measure::workload::Pace;
use crate::spec::CapacityGoal;

/// Boots differ by this much, and a search that ends on the same step twice does not show otherwise.
const LEAST_SPREAD: f64 = 0.016;
/// What single boots are sized with. It covers 95% of searches in long rounds.
const MARGIN_WITHOUT_A_SPREAD: f64 = 0.15;
/// A rate is scaled down for shorter replies, but only so far.
const LEAST_REPLY_SHARE: f64 = 0.8;
/// A smaller correction needs no note.
const NOTABLE_CORRECTION: f64 = 0.05;
/// With a larger one, the fleet rests on the correction too much to be more than rough.
const ROUGH_CORRECTION: f64 = 0.2;
/// A rate whose interval spans more than this factor gives only a rough fleet.
const ROUGH_FACTOR: f64 = 2.0;
/// Beyond this factor the safety margin would set the size, and not the measurement.
const USELESS_FACTOR: f64 = 4.0;
const FOR_A_CLOSER_RATE: &str = "measure on a quiet node, with more capacity.requests";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    /// As in the spec.
    pub rate: Option<f64>,
    pub gpu_hour_cost: Option<f64>,
    /// Such as "16 GPUs → 10; $0.84 → $0.52 a million tokens".
    pub summary: Option<String>,
    pub notes: Vec<String>,
    pub baseline: Sizing,
    /// The baseline's, unless a candidate won.
    pub best: Sizing,
    /// For one that has not won, if its validation found its rate.
    pub candidate: Option<Sizing>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sizing {
    pub name: String,
    /// How many the rate is the mean of.
    pub boots: usize,
    /// The highest that one replica holds within the SLOs, in requests a second.
    pub rate_per_replica: Option<f64>,
    pub rate_ci95: Option<[f64; 2]>,
    /// Whether a search ended before the server reached its limit.
    pub is_lower_bound: bool,
    /// What a new replica holds 19 times in 20. The fleet is sized by this.
    pub safe_rate_per_replica: Option<f64>,
    pub gpus_per_replica: Option<u32>,
    pub replicas: Option<u32>,
    pub gpus: Option<u32>,
    pub cost_per_hour: Option<f64>,
    /// Of output tokens, with the fleet at the wanted rate.
    pub cost_per_million_tokens: Option<f64>,
    /// Why there is no rate, or no fleet for it.
    pub reason: Option<String>,
}

/// A launch, with the boots that were measured alike.
struct Arm<'a> {
    trial: &'a Trial<'a>,
    boots: Vec<FoundRate<'a>>,
    /// Of a reply that the fleet is sized for.
    output_tokens: Option<f64>,
    /// Its own replies' length, as a share of that. At most 1.
    reply_share: f64,
    /// What each boot could keep up, with such replies.
    log_rates: Result<Vec<f64>, String>,
}

impl<'a> Arm<'a> {
    fn of(evidence: &'a Evidence<'a>, trial: &'a Trial<'a>, baseline: Option<&Self>) -> Self {
        let mut boots = evidence.found_rates(trial.id);
        boots.retain(|boot| baseline.is_some() || boot.has_traffic_of(&evidence.spec.workload));
        if let Some(latest) = boots.last().map(|boot| boot.workload) {
            boots.retain(|boot| boot.is_like(latest));
        }
        let measured = Measurements::mean(&boots.iter().filter_map(|boot| boot.result.measurements()).collect_vec());
        let measured = measured.as_ref().or(trial.assessment.measurements.as_ref());
        let own = measured.and_then(Measurements::mean_output_tokens);
        let output_tokens = baseline.map_or(own, |baseline| baseline.output_tokens);
        let reply_share = match (own, output_tokens) {
            (Some(own), Some(wanted)) if measured.is_some_and(Measurements::has_unforced_replies) => {
                (own / wanted).min(1.0)
            }
            _ => 1.0,
        };
        let log_rate = |boot: &FoundRate<'_>| {
            ensure!(
                reply_share >= LEAST_REPLY_SHARE,
                "its replies were {:.0}% shorter than the baseline's, so its rate says little of your traffic; use a dataset of your own",
                100.0 * (1.0 - reply_share)
            );
            Ok((boot.rate()? * reply_share).ln() - boot.overstatement())
        };
        Self { trial, log_rates: boots.iter().map(log_rate).collect(), boots, output_tokens, reply_share }
    }

    /// What was taken off its rates for the shortness of their rounds.
    fn correction(&self) -> f64 {
        mean(&self.boots.iter().map(FoundRate::overstatement).collect_vec()).unwrap_or_default()
    }
}

/// The spread between boots of one launch, pooled over the arms, with its degrees of freedom.
fn pooled_spread<'a>(arms: impl Iterator<Item = &'a Arm<'a>>) -> (f64, usize) {
    let (mut squares, mut freedom) = (0.0, 0);
    for (logs, centre) in
        arms.filter_map(|arm| arm.log_rates.as_ref().ok()).filter_map(|logs| Some((logs, mean(logs)?)))
    {
        squares += logs.iter().map(|log| (log - centre).powi(2)).sum::<f64>();
        freedom += logs.len() - 1;
    }
    ((squares / freedom as f64).sqrt().max(LEAST_SPREAD), freedom)
}

impl Sizing {
    fn of(
        evidence: &Evidence<'_>,
        goal: CapacityGoal,
        arm: &Arm<'_>,
        (spread, freedom): (f64, usize),
        is_over: bool,
    ) -> Self {
        let (spec, deployment) = (evidence.spec, &arm.trial.job.deployment);
        let gpus_per_replica =
            obstacles::gpus_at_work(evidence, deployment).unwrap_or(arm.trial.result.gpus.len() as u32);
        let bare =
            Self { name: arm.trial.name().to_owned(), gpus_per_replica: Some(gpus_per_replica), ..Self::default() };
        if !CapacityGoal::has_limit(&spec.objective.slo) {
            let validation = evidence.decisive();
            let own = validation
                .and_then(|it| if arm.trial.id.is_baseline() { it.baseline_mean() } else { it.candidate_mean() });
            let measured = own.as_ref().or(arm.trial.assessment.measurements.as_ref());
            return Self { cost_per_million_tokens: measured.and_then(|it| it.cost_per_million_tokens), ..bare };
        }
        let unmeasured = if is_over {
            "the session ended before its rate was measured"
        } else {
            "its rate is measured after the search"
        };
        let centre = match arm.log_rates.clone().and_then(|logs| mean(&logs).ok_or(unmeasured.to_owned())) {
            Ok(centre) => centre,
            Err(reason) => return Self { reason: Some(reason), ..bare },
        };
        // The right correction depends on the server and the SLO, so half of it is in doubt.
        let (boots, doubt) = (arm.boots.len() as f64, arm.correction() / 2.0);
        let error = student(freedom, 0.025).map(|t| (t * spread / boots.sqrt()).hypot(doubt));
        let measured = Self {
            boots: arm.boots.len(),
            rate_per_replica: Some(centre.exp()),
            rate_ci95: error.map(|error| [centre - error, centre + error].map(f64::exp)),
            is_lower_bound: arm.boots.iter().any(FoundRate::is_lower_bound),
            ..bare
        };
        if let Some(span) = measured.span_over(USELESS_FACTOR) {
            let fix = if measured.boots < CapacityGoal::BOOTS { "it needs more boots" } else { FOR_A_CLOSER_RATE };
            let reason = format!("after {}, {span}; {fix}", count(measured.boots, "boot"));
            return Self { reason: Some(reason), ..measured };
        }
        let margin =
            student(freedom, 0.05).map_or(MARGIN_WITHOUT_A_SPREAD, |t| t * spread * (1.0 + 1.0 / boots).sqrt());
        let safe = (centre - margin.hypot(doubt)).exp();
        let replicas = goal.rate.map(|rate| (rate / safe).ceil() as u32);
        let of_a_replica = goal.gpu_hour_cost.map(|price| price * f64::from(gpus_per_replica.max(1)));
        let an_hour = of_a_replica.map(|cost| cost * f64::from(replicas.unwrap_or(1)));
        let tokens = arm.output_tokens.map(|each| each * goal.rate.unwrap_or(safe) * 3600.0);
        Self {
            safe_rate_per_replica: Some(safe),
            replicas,
            gpus: replicas.map(|replicas| replicas.saturating_mul(gpus_per_replica)),
            cost_per_hour: an_hour.filter(|_| replicas.is_some()),
            cost_per_million_tokens: an_hour
                .zip(tokens)
                .map(|(cost, tokens)| 1e6 * cost / tokens)
                .filter(|it| it.is_finite()),
            ..measured
        }
    }

    /// The interval of its rate in words, if its ends differ by more than `factor`.
    fn span_over(&self, factor: f64) -> Option<String> {
        let [low, high] = self.rate_ci95.filter(|[low, high]| *high > factor * low)?;
        Some(format!("a replica may hold anything from {low:.2} to {high:.2} req/s"))
    }

    /// Why its fleet is only rough, if it has one.
    fn roughness(&self) -> Option<String> {
        self.span_over(ROUGH_FACTOR).filter(|_| self.reason.is_none())
    }

    /// How large its fleet is: a number, and what it counts.
    fn size(&self) -> Option<(String, String)> {
        let counted = match (self.gpus, self.replicas, self.rate_per_replica) {
            (Some(gpus @ 1..), ..) => count(gpus, "GPU"),
            (_, Some(replicas), _) => count(replicas, "replica"),
            (.., rate) => format!("{:.2} req/s a replica", rate.filter(|_| self.reason.is_none())?),
        };
        counted.split_once(' ').map(|(number, unit)| (number.to_owned(), unit.to_owned()))
    }
}

impl Capacity {
    pub(super) fn of(evidence: &Evidence<'_>, is_over: bool) -> Option<Self> {
        let (goal, baseline) = (evidence.spec.capacity?, Arm::of(evidence, evidence.baseline.as_ref()?, None));
        let candidate = evidence.decisive().and_then(|it| evidence.trial(it.candidate));
        let other = candidate.map(|trial| Arm::of(evidence, trial, Some(&baseline)));
        let spread = pooled_spread(chain([&baseline], &other));
        let [theirs, ours] =
            [Some(&baseline), other.as_ref()].map(|arm| Some(Sizing::of(evidence, goal, arm?, spread, is_over)));
        let (theirs, has_won) = (theirs?, evidence.standing_win().is_some());
        let winner = ours.clone().filter(|_| has_won);
        let is_fit = |_: &Sizing| other.iter().all(|arm| !evidence.has_broken(arm.trial));
        Some(Self {
            rate: goal.rate,
            gpu_hour_cost: goal.gpu_hour_cost,
            summary: summary(&theirs, winner.as_ref(), baseline.correction() > ROUGH_CORRECTION),
            notes: notes(
                evidence,
                &baseline,
                other.as_ref().filter(|_| has_won),
                &chain([&theirs], &winner).collect_vec(),
            ),
            candidate: ours.filter(|it| !has_won && it.rate_per_replica.is_some()).filter(is_fit),
            best: winner.unwrap_or_else(|| theirs.clone()),
            baseline: theirs,
        })
    }

    pub(super) fn warning(&self) -> Option<String> {
        let span = [&self.best, &self.baseline].into_iter().find_map(Sizing::roughness)?;
        Some(format!("the fleet's size is rough, since {span}; {FOR_A_CLOSER_RATE}"))
    }
}

fn summary(baseline: &Sizing, winner: Option<&Sizing>, has_short_rounds: bool) -> Option<String> {
    let size = match (baseline.size(), winner.map(Sizing::size)) {
        (Some((before, unit)), Some(Some((after, _)))) => Some(format!("{before} {unit} → {after}")),
        (Some((number, unit)), _) | (None, Some(Some((number, unit)))) => Some(format!("{number} {unit}")),
        (None, _) => None,
    };
    let whose = match (&baseline.reason, winner.map(|it| &it.reason)) {
        (None, Some(Some(_))) => " for the baseline",
        (Some(_), Some(None)) => " for the winner",
        _ => "",
    };
    let costs = chain([baseline], winner).filter_map(|it| it.cost_per_million_tokens).map(money).join(" → ");
    let cost = (!costs.is_empty()).then(|| format!("{costs} a million tokens"));
    let is_rough = |it: &Sizing| it.roughness().is_some() || it.boots > 0 && it.rate_ci95.is_none();
    let hedge = if has_short_rounds || chain([baseline], winner).any(is_rough) { "roughly " } else { "" };
    let figures = chain(size, cost).join("; ");
    (!figures.is_empty()).then(|| format!("{hedge}{figures}{whose}"))
}

fn notes(evidence: &Evidence<'_>, baseline: &Arm<'_>, winner: Option<&Arm<'_>>, shown: &[&Sizing]) -> Vec<String> {
    let (spec, correction) = (evidence.spec, -(-baseline.correction()).exp_m1());
    let shortening = winner.filter(|it| it.log_rates.is_ok()).map_or(0.0, |it| 100.0 * (1.0 - it.reply_share));
    let any = |holds: fn(&Sizing) -> bool| shown.iter().any(|it| holds(it));
    let requests = baseline.boots.last().map_or(0, |boot| boot.workload.requests);
    let is_priced = spec.capacity.is_some_and(|goal| goal.gpu_hour_cost.is_some());
    let notes = [
        (
            correction >= NOTABLE_CORRECTION,
            format!(
                "rounds of only {requests} requests overstate the sustainable rate, so these rates are {:.0}% \
                 below what was measured; for a closer figure, raise capacity.requests and the budget",
                100.0 * correction
            ),
        ),
        (
            shortening >= 1.0,
            format!("the winner's replies were {shortening:.0}% shorter, so its rate was cut by as much"),
        ),
        (
            any(|it| it.boots > 0 && it.rate_ci95.is_none()),
            "one boot gives no confidence interval, so the fleet is sized with 15% to spare; raise the budget for \
             more boots"
                .to_owned(),
        ),
        (
            any(|it| it.is_lower_bound),
            "the search for the highest rate ended before the engine reached its limit, so the fleet may be \
             larger than it needs to be"
                .to_owned(),
        ),
        (
            matches!(spec.workload.pace(), Some(Pace::Trace(_))),
            "the trace's requests were sent at random times, so its own bursts are not in these figures".to_owned(),
        ),
        (
            is_priced && any(|it| it.gpus_per_replica == Some(0)),
            "no GPU is used, so gpu_hour_cost is taken as the price of a replica".to_owned(),
        ),
        (
            !CapacityGoal::has_limit(&spec.objective.slo),
            "without an SLO on a latency, the cost is that of one replica under the workload as it is".to_owned(),
        ),
    ];
    notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect()
}
