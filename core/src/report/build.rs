//! The report's top level, built from a spec and a history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bisection::Bisection;
use super::capacity::Capacity;
use super::costs::{SideEffect, SloStanding, SloValue, TradeOff};
use super::diagnosis::Diagnoses;
use super::earlier::EarlierTuning;
use super::entry::Entry;
use super::explain::{Explanation, Pareto};
use super::headline::Headline;
use super::levels::LevelGain;
use super::summary::{Spent, Status, model_of};
use super::sweep::SweepPoint;
use super::trail::{JobEvidence, Trail};
use super::watched::watched;
use super::{underway, warnings};
use crate::beliefs::{Beliefs, Roofline};
use crate::deployed::Patch;
use crate::evidence::{Evidence, SweepExit};
use crate::history::{
    Check, CheckResult, Consultation, History, Outcome, Stop, StopReason, Verdict, VerdictReason, WonOn,
};
use crate::job::Mode;
use crate::measure::metrics::{Metric, Metrics};
use crate::measure::profile::Profile;
use crate::plan::{doubled_budget, is_idle};
use crate::spec::series::WatchedBuild;
use crate::spec::{BASELINE, Kind, Spec};

const SCHEMA: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema: u32,
    pub id: String,
    pub name: String,
    pub kind: Kind,
    /// What the baseline's command names, or else what its server said that it serves.
    pub model: Option<String>,
    /// The server sets these two, since it has the clock.
    pub created_at: Option<String>,
    pub finished_at: Option<String>,
    pub status: Status,
    pub stop_reason: Option<StopReason>,
    pub stop_detail: Option<String>,
    /// If a limit of the budget stopped it: the setting that doubles that limit, for `warmlap resume --set`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume_with: Option<String>,
    pub sweep_exit_reason: Option<SweepExit>,
    /// The numbers come from the simulated engine and say nothing about a real one.
    pub simulated: bool,
    pub warnings: Vec<String>,
    /// Three sentences: what limited the baseline, what the winner changed, and what limits it now.
    #[serde(default)]
    pub summary: Vec<String>,
    #[serde(default)]
    pub diagnosis: Diagnoses,

    /// Absent until a validation or the session has ended.
    pub verdict: Option<Verdict>,
    pub verdict_reason: Option<VerdictReason>,
    pub won_on: Option<WonOn>,
    pub metric: Metric,
    /// The candidate's, from validation only; positive is better.
    pub gain_pct: Option<f64>,
    pub gain_ci95_pct: Option<[f64; 2]>,
    /// The smallest gain or loss that this validation was likely to find.
    pub detectable_pct: Option<f64>,
    pub measurement_mode: Mode,
    pub dispersion_basis: DispersionBasis,
    #[serde(default)]
    pub side_effects: Vec<SideEffect>,
    #[serde(default)]
    pub slos: Vec<SloStanding>,
    #[serde(default)]
    pub trade_offs: Vec<TradeOff>,
    /// The candidate's gain at each of `objective.levels`.
    #[serde(default)]
    pub levels: Vec<LevelGain>,
    /// If the spec has that key.
    pub capacity: Option<Capacity>,
    /// For a session of a series, once it has judged its build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<WatchedBuild>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bisection: Option<Bisection>,
    /// Tunings of the same model, hardware, layout, workload and objective, the newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<EarlierTuning>,
    /// Whether it has tried all that it has, and waits for a variant to be added.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_variants: bool,

    pub baseline: Entry,
    pub candidate: Option<Entry>,
    /// The baseline, unless a candidate won.
    pub best: Entry,
    /// For a session that was read from a launch file: what makes that file start `best`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<Patch>,
    pub variants: Vec<Entry>,
    pub explanation: Explanation,
    pub pareto: Pareto,
    pub sweep: Vec<SweepPoint>,
    pub profile: Option<Profile>,
    pub roofline: Roofline,
    pub advisor: Vec<Consultation>,
    pub spent: Spent,
    /// The search's estimate of one standard deviation between boots. It plans, and decides nothing.
    pub noise_pct: Option<f64>,
    pub evidence: Trail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DispersionBasis {
    BetweenBoots,
    None,
}

impl Report {
    /// `stop` is absent while the session is still going.
    pub fn build(id: &str, spec: &Spec, history: &History, stop: Option<&Stop>) -> Self {
        let evidence = &Evidence::of(spec, history);
        let beliefs = &Beliefs::of(evidence);
        let (win, decisive) = (evidence.standing_win(), evidence.decisive());
        let headline = Headline::of(beliefs, decisive, stop);
        let mut baseline = underway::baseline(beliefs, stop);
        let variants = Vec::from_iter(underway::variants(beliefs, stop).into_iter().map(|(_, entry)| entry));
        let chosen = decisive.and_then(|it| evidence.trial(it.candidate)).or_else(|| beliefs.candidate());
        let unbooted = || variants.first().filter(|_| spec.kind == Kind::Compare).cloned();
        let mut candidate = chosen.map(|trial| Entry::of_trial(beliefs, trial)).or_else(unbooted);
        if let Some((validation, candidate)) = decisive.zip(candidate.as_mut()) {
            baseline.metrics = validation.baseline_mean().as_ref().map(Metrics::from).or(baseline.metrics);
            candidate.take_validation(validation);
        }
        let best = candidate.clone().filter(|_| win.is_some()).unwrap_or_else(|| baseline.clone());
        let reached = best.metrics.as_ref().and_then(|metrics| metrics.get("output_throughput"));
        let deployed = evidence.winner().map_or(&spec.baseline, |it| &it.job.deployment);
        let roofline = Roofline::of(evidence, deployed, reached);
        let (diagnosis, earlier) = (Diagnoses::of(beliefs), EarlierTuning::all(evidence));
        let mut warnings = warnings::collect(beliefs, chosen.zip(candidate.as_ref()), &roofline);
        // A session that was cut short may only have had no time to catch up.
        let is_cut_short = matches!(headline.verdict_reason, Some(VerdictReason::NoBudget | VerdictReason::Stopped));
        warnings.extend(EarlierTuning::warning(&earlier, spec).filter(|_| headline.verdict.is_some() && !is_cut_short));
        let watch = stop.zip(candidate.as_ref()).and_then(|(stop, it)| watched(id, evidence, &headline, it, stop));
        warnings.extend(
            watch.iter().filter(|it| it.is_in_doubt).map(|it| format!("{} is in doubt: {}", it.build, it.detail)),
        );
        let capacity = Capacity::of(evidence, stop.is_some());
        // The interval narrows with each boot, so a session that goes on is not warned.
        warnings.extend(capacity.as_ref().filter(|_| stop.is_some()).and_then(Capacity::warning));
        evidence.secrets().mask_all(Self {
            schema: SCHEMA,
            id: id.to_owned(),
            name: spec.name.clone(),
            kind: spec.kind,
            model: model_of(evidence),
            created_at: None,
            finished_at: None,
            status: Status::of(history, stop.is_some()),
            stop_reason: stop.map(|stop| stop.reason),
            stop_detail: stop.map(|stop| stop.detail.clone()),
            resume_with: stop.and_then(|stop| doubled_budget(evidence, stop.reason)),
            sweep_exit_reason: stop.map(|stop| SweepExit::of(evidence, stop.reason)),
            simulated: evidence.is_simulated(),
            warnings,
            summary: match spec.kind == Kind::Bisect || spec.watching.is_some() {
                true => Vec::new(),
                false => diagnosis.summary(evidence, headline.verdict, &best, headline.gain_pct),
            },
            diagnosis,
            verdict: headline.verdict,
            verdict_reason: headline.verdict_reason,
            won_on: win.and_then(|win| win.ending?.ok()),
            metric: spec.objective.metric.clone(),
            gain_pct: headline.gain_pct,
            gain_ci95_pct: headline.gain_ci95_pct,
            detectable_pct: headline.detectable_pct,
            measurement_mode: spec.validation_mode(),
            dispersion_basis: headline.gain_ci95_pct.map_or(DispersionBasis::None, |_| DispersionBasis::BetweenBoots),
            side_effects: decisive.map(|validation| SideEffect::all(evidence, validation)).unwrap_or_default(),
            slos: SloStanding::all(evidence, chosen),
            trade_offs: TradeOff::all(beliefs),
            levels: decisive.map(|validation| LevelGain::all(spec, validation)).unwrap_or_default(),
            capacity,
            watch,
            bisection: Bisection::of(beliefs, stop),
            earlier,
            awaits_variants: spec.stay_open && stop.is_none() && is_idle(spec, history),
            baseline,
            candidate,
            best,
            patch: spec
                .provenance
                .as_ref()
                .map(|it| it.patch(evidence.dialect(), &spec.baseline, deployed, evidence.secrets())),
            variants,
            explanation: Explanation::of(beliefs, chosen.filter(|trial| evidence.has_sized_gain(trial))),
            pareto: Pareto::of(evidence),
            sweep: SweepPoint::all(evidence),
            profile: evidence.profile().cloned(),
            roofline,
            advisor: history.consultations.clone(),
            spent: Spent::of(history),
            noise_pct: Some(beliefs.gains.noise() * 100.0).filter(|&noise| noise > 0.0),
            evidence: Trail::of(beliefs),
        })
    }

    /// Whether it is a session of `watch` or `bisect`, finished or not.
    pub fn compares_builds(&self) -> bool {
        self.kind == Kind::Bisect || self.evidence.spec.get("watching").is_some()
    }

    /// Whether it is the first build of a segment, which is paired only with itself.
    pub fn is_own_reference(&self) -> bool {
        self.evidence.spec.get("watching").is_some_and(|watching| watching["against"].is_null())
    }

    /// Where builds are compared, the baseline goes by its build's name.
    pub fn name_of(&self, job: &JobEvidence) -> String {
        self.baseline_build().filter(|_| job.name == BASELINE).unwrap_or(&job.name).to_owned()
    }

    /// The baseline's, where builds are compared.
    pub fn baseline_build(&self) -> Option<&str> {
        self.evidence.spec["build"].as_str().filter(|_| self.compares_builds())
    }

    /// How many validation pairs this launch has had.
    pub fn pairs_of(&self, entry: &Entry) -> usize {
        self.evidence.pairs.iter().filter(|pair| pair.candidate == entry.name).count()
    }

    pub fn baseline_misses_slo(&self) -> bool {
        let is_missed = |value: &SloValue| value.margin_pct.is_none_or(|margin| margin < 0.0);
        // Validation's means outweigh the first boot. Goodput bounds single requests, so its percentiles decide nothing.
        match self.slos.is_empty() || self.metric.is_goodput() {
            true => self.baseline.outcome == Outcome::SloRejected,
            false => self.slos.iter().filter_map(|slo| slo.baseline.as_ref()).any(is_missed),
        }
    }

    /// A variant that passes its checks, and that fresh boots show to meet the SLOs.
    pub fn shown_to_meet_slos(&self) -> Option<&Entry> {
        self.variants.iter().find(|entry| {
            let results = [Check::Slo, Check::SloMargin, Check::GoodRequests].map(|check| entry.checks.get(&check));
            entry.outcome == Outcome::Measured
                && self.pairs_of(entry) > 0
                && results.into_iter().flatten().all(|&result| result == CheckResult::Held)
        })
    }

    /// Whether nothing won, the baseline misses an SLO, and no other launch is shown to meet them.
    pub fn leaves_slo_unmet(&self) -> bool {
        let has_won = self.verdict == Some(Verdict::ValidatedWin);
        self.verdict_reason == Some(VerdictReason::SloUnmet)
            || !has_won && self.baseline_misses_slo() && self.shown_to_meet_slos().is_none()
    }
}
