//! Turns a spec as written into one that a session can run, or says what is wrong with it.

use std::borrow::Cow;

use itertools::Itertools;
use serde_json::json;

use super::builds::{check_placeholders, without_variants};
use super::capacity::CapacityGoal;
use super::commands::check_secrets;
use super::drop_in::DropIn;
use super::file::SpecFile;
use super::gpus::{check_total, wider_than_a_node};
use super::parts::Described;
use super::series::WatchedBuild;
use super::settings::{Kind, SweepLevels};
use super::stored::{Additions, StoredSpec, Terms};
use super::text_or::TextOr;
use super::variants::Reader;
use super::workload::{MOST_STREAMS, Surveys, notes_on};
use crate::base::document::{Document, Problem, Within};
use crate::base::node::GpuNeed;
use crate::base::text;
use crate::job::Mode;
use crate::launch::engine::{Catalog, Engine};
use crate::launch::{Deployment, Dialect, Doubt, Warning};
use crate::measure::accuracy::TaskName;
use crate::measure::workload::Workload;

const MOST_SWEEP_LEVELS: usize = 32;
const MOST_ENGINES: usize = 16;

impl StoredSpec {
    /// Reads a spec whose files have already been uploaded, without a look into its datasets.
    pub fn from_document(document: &Document, catalog: &Catalog) -> Result<Self, Problem> {
        document.read::<SpecFile>()?.resolve(catalog, &[]).map_err(|problem| document.locate(problem))
    }
}

impl SpecFile {
    pub fn resolve(&self, catalog: &Catalog, surveys: &Surveys) -> Result<StoredSpec, Problem> {
        self.resolve_after(&[], catalog, surveys)
    }

    /// `past` has the builds of its series so far, the oldest first.
    pub fn resolve_after(
        &self,
        past: &[WatchedBuild],
        catalog: &Catalog,
        surveys: &Surveys,
    ) -> Result<StoredSpec, Problem> {
        if self.kind == Kind::Bisect || !self.builds.is_empty() {
            ensure!(self.series.is_none(), "`bisect` adds nothing to a series; remove `series`");
            return self.with_listed_builds()?.resolve_as_written(catalog, surveys).map_err(without_variants);
        }
        match self.series() {
            Some(series) => self.resolve_in_series(series, past, (catalog, surveys)),
            None => self.resolve_as_written(catalog, surveys),
        }
    }

    pub(super) fn resolve_as_written(&self, catalog: &Catalog, surveys: &Surveys) -> Result<StoredSpec, Problem> {
        self.check_ranges()?;
        self.check_kind()?;
        let catalog = &self.with_own_engines(catalog)?;
        let Described { deployment, engines, secrets, notes } = self.baseline(catalog)?;
        let mut terms = self.terms(deployment, engines, catalog, surveys)?;
        let Terms { engine, baseline, workload, .. } = &terms;
        let (dialect, facts) = (terms.dialect(), workload.facts());

        let [of_command, of_size] = match (&self.from, self.parts.is_empty()) {
            (Some(_), _) => ["from", "gpus"],
            (None, true) => ["command", "instances"],
            (None, false) => ["parts", "gpus"],
        };
        check_placeholders(baseline).within(of_command)?;
        let mut of_command =
            dialect.check_spans(baseline).and(dialect.lint_whole(baseline, facts)).within(of_command)?;
        check_total(dialect, baseline, self.gpus).within(of_size)?;
        self.check_load(&terms.objective, workload)?;
        of_command.extend(baseline.parts().flat_map(|part| dialect.of(part).speed_fakes(&part.launch)).map(|fake| {
            format!("the command has `{fake}`, which fakes speed; these numbers will not hold in service")
        }));
        of_command.extend(notes);
        of_command.extend(wider_than_a_node(dialect, baseline).filter(|_| self.gpus != Some(0)));
        let mut listed =
            Additions { ideas: Vec::new(), secrets, warnings: of_command.into_iter().map(Warning::from).collect() };
        Reader { dialect, catalog, facts, baseline, file: self, earlier: &[], is_later: false }.read(&mut listed)?;
        listed.secrets = listed.secrets.iter().chain(&self.secrets).cloned().sorted().dedup().collect();
        check_secrets(&listed.secrets).within("secrets")?;

        let of_constraints = self.check_constraints(dialect, facts, baseline, &listed.ideas).within("constraints")?;
        listed.warnings.extend(of_constraints.into_iter().map(Warning::from));
        let has_no_gpu = self.gpus.map_or(dialect.gpus(baseline) == GpuNeed::Count(0), |gpus| gpus == 0);
        if terms.objective.metric.is_per_gpu() && !terms.objective.metric.is_cost() && has_no_gpu {
            bail_at!("objective.metric", "the command uses no GPU that warmlap knows of; set `gpus`");
        }
        let has_ideas = !listed.ideas.is_empty()
            || terms.playbook && baseline.parts().any(|part| !dialect.of(part).engine.playbook.is_empty());
        if self.kind == Kind::Tune && !terms.stay_open && self.advisor.is_none() && !has_ideas {
            let text = "the spec has nothing to try; add `variants` or a `space`".to_owned();
            listed.warnings.push(Warning { text, doubt: Some(Doubt::NoIdeas) });
        }
        listed.warnings.extend(self.weaknesses().chain(notes_on(workload, surveys)).map(Warning::from));
        let named = self.engine.clone().unwrap_or(json!(engine.name));
        let mut as_written = json!({"engine": named, "workload": self.workload, "accuracy": self.accuracy});
        if let own @ [_, ..] = &terms.own_descriptions()[..] {
            as_written["engines"] = json!(own);
        }
        let ideas = listed.ideas.iter().filter_map(|idea| dialect.edited(idea.edits(), baseline).ok()).collect_vec();
        listed.warnings.extend(terms.compare_fairly(ideas.into_iter()).map(Warning::from));
        Ok(StoredSpec { terms, budget: self.budget.clone(), listed, as_written, provenance: self.provenance()? })
    }

    fn with_own_engines<'a>(&self, catalog: &'a Catalog) -> Result<Cow<'a, Catalog>, Problem> {
        let mut catalog = Cow::Borrowed(catalog);
        ensure!(self.engines.len() <= MOST_ENGINES, "give at most {MOST_ENGINES} `engines`");
        for (index, description) in self.engines.iter().enumerate() {
            catalog.to_mut().add(&Document::from(description.clone())).within(index).within("engines")?;
        }
        Ok(catalog)
    }

    /// Those of the baseline's other parts, of the variants' layouts, and of the playbook's router.
    fn other_engines(&self, engine: &Engine, mut others: Vec<Engine>, catalog: &Catalog) -> Vec<Engine> {
        // What is wrong with a layout is told when its variant is read.
        let layouts = self.variants.iter().filter_map(|variant| variant.layout.as_ref());
        let layouts = layouts.filter_map(|it| self.read_parts(&it.parts, it.front.as_deref(), catalog).ok());
        others.extend(layouts.flat_map(|layout| layout.engines));
        let split = engine.layouts.as_ref().and_then(|it| it.split.as_ref()).filter(|_| self.gpus > Some(1));
        others.extend(split.and_then(|split| catalog.named(&split.router).ok().cloned()));
        others.into_iter().filter(|other| other.name != engine.name).unique_by(|other| other.name.clone()).collect()
    }

    fn terms(
        &self,
        baseline: Deployment,
        mut engines: Vec<Engine>,
        catalog: &Catalog,
        surveys: &Surveys,
    ) -> Result<Terms, Problem> {
        let (engine, launch) = (engines.remove(0), baseline.launch());
        let workload = self.loaded_workload().resolve(surveys).within("workload")?;
        let slo = self.workload.slo_with(&self.objective.slo);
        self.capacity.iter().try_for_each(|goal| goal.check(&slo)).within("capacity")?;
        let requests = self.workload.requests.map(|count| count.0);
        let (is_search, has_optimiser) = (self.kind == Kind::Tune, self.optimiser.is_some());
        let profile = self.profile.unwrap_or(has_optimiser && engine.profiler.is_some()) || self.kind == Kind::Profile;
        if profile && engine.profiler.is_none() {
            bail_at!("engine", "warmlap cannot profile {}; it can profile vLLM, SGLang and ATOM", engine.name);
        }
        let model = Dialect::new(&engine).meaning(launch).model();
        let usual_name = || text::base_name(model.as_ref().unwrap_or(&launch.argv[0])).to_owned();
        Ok(Terms {
            kind: self.kind,
            name: self.name.clone().unwrap_or_else(usual_name),
            accuracy: self.accuracy.resolve(workload.api, &launch.files).within("accuracy")?,
            other_engines: self.other_engines(&engine, engines, catalog),
            sweep: self.sweep(&workload).within("sweep")?,
            advisor: self.advisor().within("advisor")?,
            playbook: is_search
                && self.playbook.unwrap_or(self.variants.is_empty() && self.space.is_empty() && !has_optimiser),
            uses_recipes: is_search && self.recipes.unwrap_or(true),
            probe: self.probe.unwrap_or(true),
            seed: self.seed.unwrap_or(1),
            gpus: self.gpus,
            stay_open: self.stay_open || has_optimiser && is_search,
            build: self.build.name.clone(),
            watching: None,
            has_optimiser,
            priority: self.priority,
            timeouts: self.timeouts,
            constraints: self.constraints.clone(),
            placement: self.placement.clone(),
            supersede: self.supersede.clone(),
            objective: self.objective.resolve(&workload, slo, self.kind.has_verdict()).within("objective")?,
            capacity: self.capacity.map(|goal| CapacityGoal { requests: goal.requests.or(requests), ..goal }),
            drop_in: DropIn::read(self.drop_in.as_ref()).within("drop_in")?,
            measurement: self.measurement.clone(),
            validation: self.validation.clone(),
            labels: self.labels.clone(),
            baseline,
            engine,
            workload,
            profile,
        })
    }

    /// What makes a verdict weaker than usual, or impossible.
    fn weaknesses(&self) -> impl Iterator<Item = String> {
        let (replicas, is_isolated) = (self.validation.replicas, self.measurement.mode == Mode::IsolatedServer);
        let boots_per_trial = if is_isolated { self.measurement.repeats as usize } else { 1 };
        let fewest_boots = 2 * (replicas.fewest() + if self.kind == Kind::Tune { boots_per_trial } else { 0 });
        let is_short =
            self.kind.has_verdict() && self.budget.boots.is_some_and(|boots| (boots as usize) < fewest_boots);
        let weaknesses = [
            (replicas.0 == Some(1)).then(|| {
                format!(
                    "one pair of boots gives no confidence interval; a win needs more than {}%, twice \
                 validation.noise_band_pct",
                    2.0 * self.validation.noise_band_pct
                )
            }),
            is_short.then(|| {
                format!("nothing can be validated with so few boots; raise budget.boots to at least {fewest_boots}")
            }),
            (self.accuracy.task == Some(TaskName::None))
                .then(|| "accuracy was not checked, because accuracy.task is none".to_owned()),
        ];
        weaknesses.into_iter().flatten()
    }

    fn sweep(&self, workload: &Workload) -> Result<Option<SweepLevels>, Problem> {
        let doubling = (0..).map(|power| 1 << power).take_while(|&level| level < workload.concurrency);
        let usual = doubling.chain([workload.concurrency]).collect();
        let mut concurrency: Vec<u32> = match &self.sweep {
            Some(TextOr::Structure(sweep)) => sweep.concurrency.iter().map(|level| level.0).collect(),
            Some(TextOr::Text(text)) if text.eq_ignore_ascii_case("false") => {
                let fix = "give {concurrency: [1, 8, 64]}, or leave it out";
                ensure!(self.kind != Kind::Sweep, "there is nothing to sweep; {fix}");
                return Ok(None);
            }
            None if matches!(self.kind, Kind::Compare | Kind::Profile | Kind::Bisect) => return Ok(None),
            None => usual,
            Some(TextOr::Text(text)) if text.eq_ignore_ascii_case("true") => usual,
            Some(TextOr::Text(text)) => bail!("expected false or {{concurrency: [1, 8, 64]}}, but found `{text}`"),
        };
        concurrency.sort_unstable();
        concurrency.dedup();
        if concurrency.len() > MOST_SWEEP_LEVELS || concurrency.last().is_none_or(|&top| top > MOST_STREAMS) {
            let fix = format!("give 1 to {MOST_SWEEP_LEVELS} concurrency levels, each at most {MOST_STREAMS}");
            bail_at!("concurrency", "{fix}, or write `sweep: false`");
        }
        Ok(Some(SweepLevels { concurrency, is_requested: self.sweep.is_some() }))
    }
}
