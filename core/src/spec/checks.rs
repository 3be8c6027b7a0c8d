//! Whether a spec's settings are in range and make sense together.

use super::file::SpecFile;
use super::idea::Idea;
use super::objective::Objective;
use super::settings::{AdvisorSettings, Kind, Validating};
use super::stored::PRIORITIES;
use super::text_or::TextOr;
use crate::base::document::{Problem, Within};
use crate::base::text::count;
use crate::job::Mode;
use crate::launch::engine::Operands;
use crate::launch::{Deployment, Dialect, Facts, split_part};
use crate::measure::metrics::Slo;
use crate::measure::workload::{Arrivals, Pace, Workload};

const MOST_SWEPT_VARIANTS: usize = 8;
const MOST_CONSTRAINTS: usize = 64;

pub(super) const NAME_RULE: &str = "give 1 to 200 characters on one line";

pub(super) fn is_name(name: &str) -> bool {
    !name.trim().is_empty() && name.chars().count() <= 200 && !name.contains(char::is_control)
}

impl SpecFile {
    pub(super) fn advisor(&self) -> Result<Option<AdvisorSettings>, Problem> {
        let settings = match &self.advisor {
            None => return Ok(None),
            Some(TextOr::Structure(settings)) => settings.clone(),
            Some(TextOr::Text(text)) if text.eq_ignore_ascii_case("true") => AdvisorSettings::default(),
            Some(TextOr::Text(text)) if text.eq_ignore_ascii_case("false") => return Ok(None),
            Some(_) => bail!("expected true or {{tokens: 100k}}; the endpoint is given with --advisor-url"),
        };
        ensure!(settings.context.0.min(settings.tokens.0) >= 2000, "give at least 2000 for `tokens` and `context`");
        Ok(Some(settings))
    }

    pub(super) fn check_kind(&self) -> Result<(), Problem> {
        let (kind, variants, has_constraints) = (self.kind, self.variants.len(), !self.constraints.is_empty());
        let takes_ideas =
            self.stay_open || self.optimiser.is_some() || self.advisor().is_ok_and(|advisor| advisor.is_some());
        if self.optimiser.as_ref().is_some_and(|optimiser| optimiser.command.is_some()) {
            bail_at!(
                "optimiser",
                "an optimiser command runs on the machine that submits the spec, never on the warmlap server; use \
                 `warmlap tune` or `warmlap submit`"
            );
        }
        let command = if self.series.is_some() { "watch".to_owned() } else { kind.to_string() };
        match kind {
            Kind::Tune => Ok(()),
            _ if takes_ideas => {
                bail!(
                    "`{command}` takes no further variants; remove `advisor`, `optimiser` and `stay_open`, or \
                         run `tune`"
                )
            }
            Kind::Sweep | Kind::Bisect if self.capacity.is_some() => {
                bail_at!("capacity", "`{command}` does not size a fleet; remove it, or run `tune`")
            }
            // One spec serves both commands, and the profile is of its baseline.
            Kind::Profile => Ok(()),
            _ if self.profile == Some(true) => {
                bail_at!("profile", "`{command}` does not profile; run `warmlap profile`")
            }
            _ if !self.space.is_empty() => bail_at!("space", "`{command}` does not search; remove it, or run `tune`"),
            _ if has_constraints => {
                bail_at!("constraints", "`{command}` does not search; remove them, or run `tune`")
            }
            Kind::Compare if variants != 1 => {
                let fix = "give one, as in --variant \"--flag value\"";
                bail_at!("variants", "`compare` takes exactly one variant, and there are {variants}; {fix}")
            }
            Kind::Sweep if variants > MOST_SWEPT_VARIANTS => {
                bail_at!("variants", "`sweep` takes at most {MOST_SWEPT_VARIANTS} variants; list fewer")
            }
            _ => Ok(()),
        }
    }

    /// A setting that nothing sets is most likely misspelt, and would make its rule hold or fail for ever.
    pub(super) fn check_constraints(
        &self,
        dialect: Dialect<'_>,
        facts: Facts<'_>,
        baseline: &Deployment,
        ideas: &[Idea],
    ) -> Result<Vec<String>, Problem> {
        ensure!(self.constraints.len() <= MOST_CONSTRAINTS, "give at most {MOST_CONSTRAINTS}");
        let ideas = if self.constraints.is_empty() { &[] } else { ideas };
        let edited = ideas.iter().filter_map(|idea| dialect.edited([&idea.edit], baseline).ok());
        let all: Vec<Deployment> = [baseline.clone()].into_iter().chain(edited).collect();
        let scopes: Vec<_> = all.iter().map(|deployment| dialect.scope(deployment, facts)).collect();
        let mut warnings = Vec::new();
        for constraint in &self.constraints {
            for name in constraint.settings().filter_map(|word| split_part(word).0) {
                let known = all.iter().find(|it| it.part(name).is_ok()).unwrap_or(baseline);
                known.part(name).map_err(|cause| format!("in `{constraint}`, {cause}"))?;
            }
            let unset = constraint.settings().filter(|word| scopes.iter().all(|scope| scope.operand(word).is_none()));
            warnings
                .extend(unset.map(|word| {
                    format!("neither the command nor any variant sets {word}, which `{constraint}` names")
                }));
            if !constraint.holds(&scopes[0]) {
                warnings.push(format!("the command itself breaks `{constraint}`; an absent flag can be given a default, as in `--flag ?? 1`"));
            }
        }
        Ok(warnings)
    }

    /// Whether the workload and the objective make sense together.
    pub(super) fn check_load(&self, objective: &Objective, workload: &Workload) -> Result<(), Problem> {
        let Workload { requests, concurrency, .. } = workload;
        let is_goodput = objective.metric.is_goodput();
        let is_isolated = [Some(self.measurement.mode), self.validation.mode].contains(&Some(Mode::IsolatedServer));
        match workload.pace() {
            _ if is_goodput && !objective.slo.bounds_requests() => {
                Err(Problem::at("objective.metric", "goodput needs an SLO on TTFT, TPOT or E2EL; add one"))
            }
            _ if objective.metric.is_cost() && self.capacity.is_none_or(|goal| goal.gpu_hour_cost.is_none()) => {
                Err(Problem::at("objective.metric", "a cost needs a price; set capacity.gpu_hour_cost"))
            }
            _ if workload.arrivals == Arrivals::Closed
                && requests < concurrency
                && self.workload.requests.is_none() =>
            {
                let cause = format!("the dataset has only {}", count(*requests, "request"));
                let fix = format!("lower it, or repeat the file by setting `requests` to {concurrency} or more");
                Err(Problem::at("workload.concurrency", format!("{concurrency} is too many, since {cause}; {fix}")))
            }
            _ if workload.arrivals == Arrivals::Closed && requests < concurrency => Err(Problem::at(
                "workload.requests",
                format!("{requests} is too few for a concurrency of {concurrency}; give at least {concurrency}"),
            )),
            Some(Pace::Auto) if is_isolated => Err(Problem::at(
                "workload.rate",
                "`auto` needs several rounds on one boot; set measurement.mode and validation.mode to \
                 warm_server, or give a rate",
            )),
            Some(Pace::Auto) if objective.slo.0.is_empty() => Err(Problem::at(
                "workload.rate",
                "`auto` finds the highest rate that meets the SLOs; add objective.slo",
            )),
            Some(Pace::Auto) if objective.metric.is_latency() => Err(Problem::at(
                "objective.metric",
                "with `rate: auto` each launch runs at its own rate, so latencies cannot be compared; choose a \
                 throughput metric",
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn check_ranges(&self) -> Result<(), Problem> {
        self.budget.check().within("budget")?;
        let positive = "give a number above zero and at most 1e12";
        let Validating { min_gain_pct, noise_band_pct: band, .. } = self.validation;
        let is_label = |(key, value): (&String, &String)| is_name(key) && value.len() <= 1000;
        let are_labels = self.labels.len() <= 64 && self.labels.iter().all(is_label);
        let checks = [
            ("priority", PRIORITIES.contains(&self.priority), "give -100 to 100"),
            ("supersede", self.supersede.as_deref().is_none_or(is_name), NAME_RULE),
            ("labels", are_labels, "give at most 64, each with a name and at most 1,000 bytes"),
            ("objective.target", self.objective.target.is_none_or(Slo::is_bound), positive),
            (
                "objective.slo",
                self.workload.slo_with(&self.objective.slo).0.values().copied().all(Slo::is_bound),
                positive,
            ),
            ("gpus", self.gpus.is_none_or(|gpus| gpus <= 4096), "give at most 4096"),
            ("secrets", self.secrets.len() <= 256, "give at most 256 names"),
            ("measurement.repeats", (1..=100).contains(&self.measurement.repeats), "give 1 to 100"),
            ("validation.min_gain_pct", (0.0..100.0).contains(&min_gain_pct), "give a percentage from 0 to 99"),
            ("validation.noise_band_pct", band > 0.0 && band < 50.0, "give a percentage above 0 and under 50"),
            ("placement.agents", self.placement.agents.is_none_or(|agents| (1..=64).contains(&agents)), "give 1 to 64"),
            ("placement.same", self.placement.same.as_deref().is_none_or(is_name), NAME_RULE),
            ("name", self.name.as_deref().is_none_or(is_name), NAME_RULE),
        ];
        let failed = checks.into_iter().find(|(_, is_valid, _)| !is_valid);
        failed.map_or(Ok(()), |(path, _, fix)| Err(Problem::at(path, format!("out of range; {fix}"))))
    }
}
