//! What the user asked for. `docs/spec.md` describes every key.

mod accuracy;
mod amend;
mod checks;
mod constraint;
mod file;
mod ideas;
mod resolve;
mod schema;
mod settings;
mod space;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use accuracy::AccuracyFile;
pub use constraint::Constraint;
pub use file::{SpecFile, TextOr, VariantFile};
pub(crate) use ideas::check_gpus;
pub(crate) use resolve::NOTHING_TO_TRY;
pub use schema::schema_of;
pub use settings::{Budget, Kind, Measuring, Mode, Objective, Replicas, Validation};
pub(crate) use space::number_of;
pub use workload::WorkloadFile;

use crate::accuracy::{Settings, Task};
use crate::advisor;
use crate::digest::Digest;
use crate::document::{Document, Problem};
use crate::engine::{Catalog, Engine};
use crate::history::Block;
use crate::job::{Assignment, Timeouts};
use crate::launch::{Dialect, Edit, File, Launch, Secrets};
use crate::node::{GpuNeed, Placement};
use crate::recipe::Recipe;
use crate::workload::Workload;

/// The name of the user's own launch among the trials.
pub const BASELINE: &str = "baseline";

/// A spec with its defaults filled in and its commands read. Only its budget and its variants can change later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub kind: Kind,
    pub name: String,
    pub engine: Engine,
    pub baseline: Launch,
    pub secrets: Vec<String>,
    /// Absent when each launch's flags decide.
    pub gpus: Option<u32>,
    pub placement: Placement,
    pub priority: i32,
    pub supersede: Option<String>,
    pub workload: Workload,
    pub objective: Objective,
    pub budget: Budget,
    pub timeouts: Timeouts,
    /// The listed variants, then each value of the space.
    pub ideas: Vec<Idea>,
    pub constraints: Vec<Constraint>,
    pub playbook: bool,
    /// Whether the server has yet to look for `recipes`, which it does once.
    pub awaits_recipes: bool,
    pub recipes: Vec<Recipe>,
    pub advisor: Option<advisor::Settings>,
    /// Whether it waits for more variants until a budget ends.
    pub stay_open: bool,
    /// Whether the baseline is profiled.
    pub profile: bool,
    /// Whether flags are checked against the installed engine's help.
    pub probe: bool,
    pub accuracy: Settings,
    pub measurement: Measuring,
    pub validation: Validation,
    pub sweep: Option<Sweep>,
    pub labels: BTreeMap<String, String>,
    pub seed: u64,
    pub warnings: Vec<String>,
    /// The `engine`, `workload` and `accuracy` that were submitted, from which a spec is exported.
    pub as_written: serde_json::Value,
}

/// A named edit that may be tried alone or with others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Idea {
    pub name: String,
    pub source: Source,
    pub edit: Edit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// For a value of the space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// The edits of its parent, which come before its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<Edit>,
    /// The names of the ideas that those come from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<String>,
}

impl Idea {
    pub fn new(name: String, source: Source, edit: Edit) -> Self {
        Self { name, source, edit, why: None, position: None, inherited: Vec::new(), ancestors: Vec::new() }
    }

    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.inherited.iter().chain([&self.edit])
    }

    pub fn summary(&self) -> String {
        self.edits().map(Edit::summary).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The key in `space`.
    pub knob: String,
    /// What orders it among the knob's values, if they have an order.
    pub number: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Variant,
    Space,
    Playbook,
    Combination,
    Recipe,
    Advisor,
    /// Added to a running session through the API.
    Outside,
}

impl Source {
    /// Whether someone asked for it by itself, so that it gets a boot of its own and a line in the report.
    pub fn is_listed(self) -> bool {
        matches!(self, Self::Variant | Self::Advisor | Self::Outside)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub concurrency: Vec<u32>,
    /// A sweep that the user asked for runs on the baseline alone when nothing wins.
    pub is_requested: bool,
}

impl Spec {
    /// Reads a spec whose files have already been uploaded.
    pub fn from_document(document: &Document, catalog: &Catalog) -> Result<Self, Problem> {
        document.read::<SpecFile>()?.resolve(catalog).map_err(|problem| document.locate(problem))
    }

    pub fn gpus_for(&self, dialect: Dialect<'_>, launch: &Launch) -> GpuNeed {
        self.gpus.map_or_else(|| dialect.gpus(launch), GpuNeed::Count)
    }

    pub fn validation_mode(&self) -> Mode {
        self.validation.mode.unwrap_or(self.measurement.mode)
    }

    pub fn assignment(&self, block: &Block) -> Assignment {
        Assignment {
            engine: self.engine.clone(),
            secrets: self.secrets.clone(),
            timeouts: self.timeouts,
            gpus: block.gpus,
            jobs: block.jobs.clone(),
            halt: block.halt,
        }
    }

    /// Every blob that a job of this spec may ask for.
    pub fn blobs(&self) -> BTreeSet<Digest> {
        let files = self.baseline.files.values().chain(self.ideas.iter().flat_map(|idea| idea.edit.files.values()));
        let data = self.workload.uploads().chain(self.accuracy.task.iter().filter_map(Task::upload));
        files.map(File::digest).chain(data.cloned()).collect()
    }

    /// The values in this spec that no output may show.
    pub fn secret_values(&self) -> Secrets {
        let dialect = Dialect::new(&self.engine);
        let mut secrets = Secrets::default();
        secrets.collect(dialect, &self.baseline);
        if let Some(Task::Command { program, .. }) = &self.accuracy.task {
            secrets.collect(dialect, program);
        }
        for launch in self.ideas.iter().filter_map(|idea| dialect.apply_all(idea.edits(), &self.baseline).ok()) {
            secrets.collect(dialect, &launch);
        }
        secrets
    }
}
