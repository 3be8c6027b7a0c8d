//! What a session's history amounts to. The planner and the report read the same view.

use std::cell::OnceCell;

use warmlap_search::Level;

use super::ideas::Proposal;
use super::knobs::Knobs;
use super::ranking::Ranking;
use super::trials::{self, Trial};
use super::validation::Validation;
use crate::digest::Digest;
use crate::history::{Attempt, History, Purpose};
use crate::job::JobResult;
use crate::launch::{Configs, Dialect, Launch, Secrets};
use crate::node::{ModelFacts, Node};
use crate::spec::{Idea, NOTHING_TO_TRY, Spec};
use crate::stats::mean;

pub struct Situation<'a> {
    pub spec: &'a Spec,
    pub history: &'a History,
    pub counted: Vec<&'a Attempt>,
    /// The baseline first.
    pub trials: Vec<Trial<'a>>,
    pub validations: Vec<Validation<'a>>,
    /// Absent until the baseline has a score.
    pub(super) level: Option<Level>,
    configs: Configs,
    probes: Vec<(Digest, &'a JobResult)>,
    pub(super) ideas: OnceCell<Vec<Idea>>,
    pub(super) singles: OnceCell<Vec<Proposal>>,
    pub(super) secrets: OnceCell<Secrets>,
    pub(super) knobs: OnceCell<Knobs>,
    pub(super) ranking: OnceCell<Ranking>,
}

impl<'a> Situation<'a> {
    pub fn new(spec: &'a Spec, history: &'a History) -> Self {
        let counted = history.counted();
        let probed = || {
            counted
                .iter()
                .filter(|attempt| attempt.block.purpose == Purpose::Probe)
                .flat_map(|attempt| attempt.results())
        };
        let configs: Configs =
            probed().filter_map(|(_, result)| result.probe.as_ref()).flat_map(|probe| probe.configs.clone()).collect();
        let dialect = Dialect { engine: &spec.engine, configs: &configs };
        let probes = probed().map(|(job, result)| (dialect.installation(&job.launch), result)).collect();
        let level = trials::level(spec, &counted);
        let trials = trials::all(spec, dialect, &counted, level.as_ref());
        let validations = Validation::all(spec, &counted, &trials);
        Self {
            spec,
            history,
            counted,
            trials,
            validations,
            configs,
            probes,
            ideas: OnceCell::new(),
            singles: OnceCell::new(),
            secrets: OnceCell::new(),
            knobs: OnceCell::new(),
            ranking: OnceCell::new(),
            level,
        }
    }

    pub fn dialect(&self) -> Dialect<'_> {
        Dialect { engine: &self.spec.engine, configs: &self.configs }
    }

    /// The first node that reported. Later blocks go only to hardware like it.
    pub fn node(&self) -> Option<&'a Node> {
        self.counted.first()?.node.as_ref()
    }

    /// The result of probing the installation that a launch runs. A later probe asks all that an earlier one did.
    pub fn probe_of(&self, launch: &Launch) -> Option<&'a JobResult> {
        let installation = self.dialect().installation(launch);
        let mut results = self.probes.iter().filter(|(probed, _)| *probed == installation).map(|(_, result)| *result);
        results.clone().rfind(|result| result.failure.is_none()).or_else(|| results.next())
    }

    /// The baseline's model, if the probe found its files.
    pub(super) fn probed_model(&self) -> Option<&'a ModelFacts> {
        self.probe_of(&self.spec.baseline)?.model.as_ref()
    }

    pub fn is_simulated(&self) -> bool {
        self.spec.engine.simulated
            || self.history.attempts.iter().flat_map(Attempt::results).any(|(_, result)| result.simulated)
    }

    /// The spec's warnings, less those that its config files or its recipes have settled.
    pub fn spec_warnings(&self) -> impl Iterator<Item = &'a String> {
        let is_settled = |warning: &str| {
            warning == NOTHING_TO_TRY && !self.ideas().is_empty()
                || self.configs.keys().any(|path| {
                    warning.contains(&format!("{path} is on the node")) || warning.contains(&format!("unless {path}"))
                })
        };
        self.spec.warnings.iter().filter(move |warning| !is_settled(warning))
    }

    pub fn trial(&self, name: &str) -> Option<&Trial<'a>> {
        self.trials.iter().find(|trial| trial.name() == name)
    }

    /// The standard deviation of a log-score between boots. It plans, and decides nothing.
    pub fn noise(&self) -> f64 {
        self.level.as_ref().map_or(0.0, |level| level.noise)
    }

    /// The smallest log-gain that is worth having.
    pub(super) fn least_gain(&self) -> f64 {
        (self.spec.validation.min_gain_pct / 100.0).ln_1p().max(f64::EPSILON)
    }

    pub(super) fn percent(&self, trial: &Trial<'_>) -> f64 {
        self.spec.objective.metric.percent(trial.log_gain().unwrap_or_default())
    }

    /// A trial's log-gain over all its boots, and their number. A validation informs the search, never the reverse.
    pub(crate) fn pooled_gain(&self, trial: &Trial<'_>) -> Option<(f64, usize)> {
        let is_comparable = self.spec.validation_mode() == self.spec.measurement.mode;
        let validations = self.validations.iter().filter(|v| is_comparable && v.candidate == trial.name());
        let pairs = validations.flat_map(|validation| &validation.pairs).map(|pair| pair.log_gain);
        let gains: Vec<f64> = trial.gains.iter().copied().chain(pairs).collect();
        Some((mean(&gains)?, gains.len()))
    }
}
