//! A spec as it is written, before defaults and before its commands are read.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::accuracy::AccuracyFile;
use super::capacity::CapacityGoal;
use super::constraint::Constraint;
use super::drop_in::DropIn;
use super::objective::ObjectiveFile;
use super::settings::{AdvisorSettings, Budget, Kind, Measuring, Validating};
use super::space::Values;
use super::text_or::{TextOr, Tokens};
use super::workload::WorkloadFile;
use crate::base::document::{Problem, Within};
use crate::base::node::Placement;
use crate::base::units::{Count, Span};
use crate::deployed::DeployFile;
use crate::job::{Mode, Timeouts};
use crate::launch::{Readiness, SourcePatch};
use crate::measure::workload::Uploaded;
use crate::measure::workload::traffic::{ReadingPlan, Survey};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "warmlap spec", extend("anyOf" = [{"required": ["command"]}, {"required": ["parts"]}, {"required": ["from"]}]))]
pub struct SpecFile {
    pub kind: Kind,
    pub name: Option<String>,
    /// A name, or a whole description.
    pub engine: Option<Value>,
    /// Further descriptions, which parts may name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub engines: Vec<Value>,
    pub command: Option<Tokens>,
    /// In place of `command`: the Compose file, manifest, unit or script that starts the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<TextOr<DeployFile>>,
    /// Which of that file's services to start. Several become the parts of a deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Tokens>,
    /// What that script is started with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    /// In place of `command`: the programs of a deployment, by name.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub parts: IndexMap<String, PartFile>,
    /// The part that takes the requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub front: Option<String>,
    pub env: BTreeMap<String, String>,
    pub secrets: Vec<String>,
    pub image: Option<String>,
    pub mounts: Vec<String>,
    pub files: BTreeMap<String, TextOr<Uploaded>>,
    pub expect_log: Option<Tokens>,
    pub build: BuildFile,
    /// For `bisect`: the names of the builds, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub builds: Vec<String>,
    /// For `watch`: the series that this build is added to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<TextOr<SeriesFile>>,
    pub gpus: Option<u32>,
    pub instances: Option<Count>,
    /// How many nodes one server of `command` spans.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Count>,
    pub placement: Placement,
    /// From -100 to 100. A higher one gets the next free agent.
    pub priority: i32,
    /// Cancels the same submitter's unfinished sessions that have this key.
    pub supersede: Option<String>,
    pub workload: WorkloadFile,
    pub objective: ObjectiveFile,
    /// Size a fleet for a rate, and price it.
    pub capacity: Option<CapacityGoal>,
    /// What a winner must do as the baseline does. By default, all that the baseline can.
    pub drop_in: Option<TextOr<DropIn>>,
    pub budget: Budget,
    pub timeouts: Timeouts,
    pub variants: Vec<VariantFile>,
    pub space: IndexMap<String, Values>,
    pub constraints: Vec<Constraint>,
    pub playbook: Option<bool>,
    /// Whether earlier sessions' wins are replayed, and their trials guide the search.
    pub recipes: Option<bool>,
    /// `true`, or its budget.
    pub advisor: Option<TextOr<AdvisorSettings>>,
    /// Wait for variants from outside until a budget ends.
    pub stay_open: bool,
    /// A program on the submitter's machine that writes variants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optimiser: Option<OptimiserFile>,
    /// Profile the baseline before the search. It is on for an `optimiser`.
    pub profile: Option<bool>,
    pub probe: Option<bool>,
    pub accuracy: AccuracyFile,
    pub measurement: Measuring,
    pub validation: Validating,
    pub sweep: Option<TextOr<SweepFile>>,
    pub labels: BTreeMap<String, String>,
    pub seed: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PartFile {
    pub command: Option<Tokens>,
    /// A name, or a whole description.
    pub engine: Option<Value>,
    pub env: BTreeMap<String, String>,
    pub image: Option<String>,
    pub mounts: Vec<String>,
    pub files: BTreeMap<String, TextOr<Uploaded>>,
    pub expect_log: Option<Tokens>,
    /// Keys of the engine's config file, in which placeholders may stand.
    pub config: IndexMap<String, Value>,
    /// Servers that share the load.
    pub replicas: Option<Count>,
    /// For each replica.
    pub nodes: Option<Count>,
    /// For each replica, where its flags do not say.
    pub gpus: Option<u32>,
    pub ready: Readiness,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BuildFile {
    /// What `{build}` stands for: a tag, a version or a commit.
    pub name: Option<String>,
    /// It fills `{build.dir}`, once for each content and node.
    pub command: Option<Tokens>,
    /// A folder that is uploaded. `{build.source}` is a copy of it.
    pub source: Option<TextOr<Uploaded>>,
    /// What `{files.NAME}` stands for in `command`.
    pub files: BTreeMap<String, TextOr<Uploaded>>,
    /// In place of `source`: the installed Python package that patches go over.
    pub package: Option<String>,
    /// Whether a patch is built in a copy of the build before it. By default it is.
    pub incremental: Option<bool>,
    pub timeout: Option<Span>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OtherBuild {
    pub name: String,
    /// If it is not the spec's.
    #[serde(default)]
    pub source: Option<TextOr<Uploaded>>,
}

/// One unified diff or a list of them, each as its path or its text.
pub type Patches = TextOr<Vec<TextOr<SourcePatch>>>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SeriesFile {
    pub name: String,
    /// The build to compare with, in place of the reference build. The new build's own name starts a segment.
    #[serde(default)]
    pub against: Option<String>,
}

/// The CLI runs it, and sends the server this section without its keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OptimiserFile {
    /// `{task}` in it is the task's folder.
    pub command: Option<Tokens>,
    /// The folder of which it gets a copy, if not `build.source`.
    pub source: Option<String>,
    /// How often it is run at most.
    pub tries: Option<u32>,
    /// For one run.
    pub timeout: Option<Span>,
}

/// A variant's own parts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LayoutFile {
    pub parts: IndexMap<String, PartFile>,
    pub front: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VariantFile {
    pub name: Option<String>,
    /// For a variant that is added later: the digest or name of the launch that it changes, in place of the baseline.
    pub parent: Option<String>,
    pub command: Option<Tokens>,
    pub image: Option<String>,
    pub instances: Option<Count>,
    /// The same as `instances`.
    pub replicas: Option<Count>,
    /// For each replica.
    pub nodes: Option<Count>,
    /// For each replica, where its flags do not say.
    pub gpus: Option<u32>,
    /// The part that it changes. Without one, it changes every part that serves the model.
    pub part: Option<String>,
    /// Changes to several parts, by name, each with the keys of a variant.
    pub parts: IndexMap<String, VariantFile>,
    /// Other parts altogether.
    pub layout: Option<LayoutFile>,
    pub add: Option<Tokens>,
    pub remove: Option<Tokens>,
    /// Names with their values, or assignments as a shell takes them.
    pub env: Option<TextOr<BTreeMap<String, String>>>,
    pub unset: Option<Tokens>,
    pub config: IndexMap<String, Value>,
    pub files: BTreeMap<String, TextOr<Uploaded>>,
    pub mounts: Vec<String>,
    pub expect_log: Option<Tokens>,
    /// Another value of `{build}`.
    pub build: Option<TextOr<OtherBuild>>,
    pub patch: Option<Patches>,
    /// Parts of the names of the profile's kernels that it means to speed up.
    pub kernels: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SweepFile {
    pub concurrency: Vec<Count>,
}

impl SpecFile {
    /// With the load that the rest of the spec implies, where the workload names none.
    pub(super) fn loaded_workload(&self) -> WorkloadFile {
        let mut workload = self.workload.clone();
        if workload.rate.is_none() && workload.concurrency.is_none() {
            workload.concurrency = self.objective.levels.iter().max().copied();
            let is_sized = self.capacity.is_some() && CapacityGoal::has_limit(&workload.slo_with(&self.objective.slo));
            let is_free = workload.concurrency.is_none() && workload.speed.is_none();
            let is_a_rate = self.objective.metric.as_ref().is_none_or(|metric| !metric.is_latency());
            let has_many_rounds =
                self.measurement.mode == Mode::WarmServer && self.validation.mode != Some(Mode::IsolatedServer);
            workload.rate = (is_sized && is_free && is_a_rate && has_many_rounds).then(|| "auto".to_owned());
        }
        workload
    }

    /// As [`WorkloadFile::read_datasets`].
    pub fn read_datasets(
        &mut self,
        read: impl FnMut(&mut TextOr<Uploaded>, ReadingPlan) -> Result<Option<Survey>, String>,
    ) -> Result<Vec<Option<Survey>>, Problem> {
        let mut loaded = self.loaded_workload();
        let surveys = loaded.read_datasets(read).within("workload")?;
        (self.workload.dataset, self.workload.mix) = (loaded.dataset, loaded.mix);
        Ok(surveys.into_iter().map(Option::flatten).collect())
    }

    /// Each file that the spec names, with the path of its key.
    pub fn files_mut(&mut self) -> impl Iterator<Item = (String, &mut TextOr<Uploaded>)> {
        let mut all = vec![(String::new(), &mut self.files), ("build.".to_owned(), &mut self.build.files)];
        let mut sources = Vec::from_iter(self.build.source.iter_mut().map(|it| ("build.source".to_owned(), it)));
        all.extend(self.parts.iter_mut().map(|(name, part)| (format!("parts.{name}."), &mut part.files)));
        for (index, VariantFile { files, parts, layout, build, .. }) in self.variants.iter_mut().enumerate() {
            let at = format!("variants.{index}.");
            all.extend(parts.iter_mut().map(|(name, part)| (format!("{at}parts.{name}."), &mut part.files)));
            let own = layout.iter_mut().flat_map(|layout| &mut layout.parts);
            all.extend(own.map(|(name, part)| (format!("{at}layout.parts.{name}."), &mut part.files)));
            if let Some(TextOr::Structure(OtherBuild { source: Some(source), .. })) = build {
                sources.push((format!("{at}build.source"), source));
            }
            all.push((at, files));
        }
        all.into_iter()
            .flat_map(|(at, files)| files.iter_mut().map(move |(name, it)| (format!("{at}files.{name}"), it)))
            .chain(sources)
    }

    /// Each engine that the spec names, with the path of its key.
    pub fn engines_mut(&mut self) -> impl Iterator<Item = (String, &mut Value)> {
        let layouts = self.variants.iter_mut().enumerate();
        let layouts =
            layouts.filter_map(|(at, it)| Some((format!("variants.{at}.layout."), &mut it.layout.as_mut()?.parts)));
        let parts = [(String::new(), &mut self.parts)].into_iter().chain(layouts).flat_map(|(at, parts)| {
            parts.iter_mut().map(move |(name, part)| (format!("{at}parts.{name}.engine"), &mut part.engine))
        });
        let all = [("engine".to_owned(), &mut self.engine)].into_iter().chain(parts);
        all.filter_map(|(key, engine)| Some((key, engine.as_mut()?)))
    }
}
