//! A spec as it stands now, with its amendments. It is never stored.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::gpus::USUAL_NODE_GPUS;
use super::idea::Idea;
use super::recipe::Recipe;
use super::settings::Budget;
use super::stored::{Amendment, StoredSpec, Terms};
use crate::base::digest::Digest;
use crate::base::document::{Document, Problem};
use crate::base::node::GpuNeed;
use crate::base::shell::parse_command;
use crate::deployed::Provenance;
use crate::job::Mode;
use crate::launch::engine::Catalog;
use crate::launch::{Deployment, Dialect, File, Launch, Secrets, Warning};
use crate::measure::accuracy::AccuracyTask;
use crate::measure::privacy;

#[derive(Clone, Debug)]
pub struct Spec {
    pub terms: Terms,
    pub as_written: serde_json::Value,
    pub provenance: Option<Provenance>,
    pub budget: Budget,
    pub ideas: Vec<Idea>,
    pub secrets: Vec<String>,
    pub warnings: Vec<Warning>,
    /// Absent until the server has looked for them, which it does once.
    pub recipes: Option<Vec<Recipe>>,
    /// Found when first needed, since that takes every idea's launch.
    secret_values: OnceLock<Secrets>,
}

impl From<StoredSpec> for Spec {
    fn from(StoredSpec { terms, budget, listed, as_written, provenance }: StoredSpec) -> Self {
        let (ideas, secrets, warnings) = (listed.ideas, listed.secrets, listed.warnings);
        Self {
            terms,
            as_written,
            provenance,
            budget,
            ideas,
            secrets,
            warnings,
            recipes: None,
            secret_values: OnceLock::new(),
        }
    }
}

/// A reader need not know which parts of a spec can change.
impl std::ops::Deref for Spec {
    type Target = Terms;

    fn deref(&self) -> &Terms {
        &self.terms
    }
}

impl Spec {
    pub fn from_document(document: &Document, catalog: &Catalog) -> Result<Self, Problem> {
        StoredSpec::from_document(document, catalog).map(Self::from)
    }

    pub fn amend(&mut self, amendment: Amendment) {
        match amendment {
            Amendment::Budget(budget) => self.budget = budget,
            Amendment::Priority(priority) => self.terms.priority = priority,
            Amendment::Closed(trouble) => {
                self.terms.stay_open = false;
                self.warnings.extend(trouble.map(Warning::from));
            }
            Amendment::Recipes(recipes) => self.recipes = Some(recipes),
            Amendment::Variant(added) => {
                self.secret_values.take();
                self.ideas.extend(added.ideas);
                self.secrets.extend(added.secrets);
                self.warnings.extend(added.warnings);
            }
        }
    }

    pub fn awaits_recipes(&self) -> bool {
        self.uses_recipes && self.recipes.is_none()
    }

    /// Over all its nodes.
    pub fn gpus_for(&self, dialect: Dialect<'_>, deployment: &Deployment) -> GpuNeed {
        self.gpus.map_or_else(|| dialect.gpus(deployment), GpuNeed::Count)
    }

    /// What a node must have to be the session's first, before it is known how large the fleet's nodes are.
    pub fn gpus_of_a_first_node(&self, dialect: Dialect<'_>) -> GpuNeed {
        let node_gpus = if self.baseline.is_plain() { USUAL_NODE_GPUS } else { 0 };
        dialect.seat(&self.baseline, self.gpus, node_gpus).gpus
    }

    /// What the flags say, or else the spec.
    pub fn gpus_used(&self, dialect: Dialect<'_>, deployment: &Deployment) -> Option<u32> {
        match (dialect.gpus(deployment), self.gpus) {
            (GpuNeed::Count(count @ 1..), given) => Some(given.map_or(count, |given| given.min(count))),
            (_, given) => given,
        }
    }

    /// The smallest log-gain that is worth having.
    pub fn least_gain(&self) -> f64 {
        (self.validation.min_gain_pct / 100.0).ln_1p().max(f64::EPSILON)
    }

    /// A log-gain in the objective, as people read it.
    pub fn percent(&self, log_gain: f64) -> f64 {
        self.objective.metric.percent(log_gain)
    }

    pub fn validation_mode(&self) -> Mode {
        self.validation.mode.unwrap_or(self.measurement.mode)
    }

    /// Every blob that a job of this spec may ask for.
    pub fn blobs(&self) -> BTreeSet<Digest> {
        let own = self.baseline.launches().flat_map(Launch::all_files);
        let files = own.chain(self.ideas.iter().flat_map(|idea| idea.edit.all_files()));
        let data = self.workload.uploads().chain(self.accuracy.task.iter().flat_map(AccuracyTask::uploads));
        files.filter(|file| matches!(file, File::Bundle { .. })).map(File::digest).chain(data.cloned()).collect()
    }

    /// Whether the engine is sent any of the user's own prompts or questions.
    pub fn has_private_text(&self) -> bool {
        privacy::has_private_text(&self.workload, self.accuracy.task.as_ref())
    }

    /// Whether it is stored sealed. A launch file may hold keys of programs that warmlap knows nothing of.
    pub fn may_hold_keys(&self) -> bool {
        self.provenance.is_some() || !self.secret_values().is_empty()
    }

    /// The values in this spec that no output may show.
    pub fn secret_values(&self) -> &Secrets {
        self.secret_values.get_or_init(|| self.find_secret_values())
    }

    fn find_secret_values(&self) -> Secrets {
        let (dialect, mut secrets) = (self.dialect(), Secrets::default());
        if let Some(AccuracyTask::Command { program, .. }) = &self.accuracy.task {
            secrets.collect(dialect, program);
        }
        // A report shows the command as it was written too, even if the task does not run it.
        let written = &self.as_written["accuracy"]["command"];
        if let Some(Ok(command)) = written.as_str().map(|line| parse_command(line, &Default::default())) {
            let (argv, env) = command.texts();
            secrets.collect(dialect, &Launch { argv, env, ..Launch::default() });
        }
        secrets.collect_config(written);
        let edited = self.ideas.iter().filter_map(|idea| dialect.edited(idea.edits(), &self.baseline).ok());
        for deployment in edited.chain([self.baseline.clone()]) {
            deployment.parts().for_each(|part| secrets.collect(dialect.of(part), &part.launch));
        }
        secrets.name_keys(&self.baseline, &self.secrets);
        secrets
    }
}
