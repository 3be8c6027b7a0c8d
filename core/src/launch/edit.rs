//! A change to a launch, as a variant, a playbook or a recipe states it.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::command::Launch;
use super::deployment::Deployment;
use super::file::File;
use super::source_patch::SourcePatch;
use crate::base::{shell, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Edit {
    /// Other parts altogether, to which the rest of the edit then applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<Box<Deployment>>,
    /// The part that it changes. Without one, it changes every worker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// Edits of further parts that go with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Edit>,
    /// Another command altogether, to which the rest of the edit then applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Launch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    /// Flags, `--flag.key` for one key of a JSON value, or undashed config keys.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unset: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Dotted paths in the engine's config file.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub config: IndexMap<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, File>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expect_log: Vec<String>,
    /// The name of the build that `layout` has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// They reach every part that runs the build.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<SourcePatch>,
    /// Parts of the names of the kernels that it means to speed up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<String>,
}

/// An idea of a playbook, fitted to one deployment.
pub struct Play {
    pub key: String,
    pub why: String,
    pub edit: Edit,
}

impl Edit {
    /// Whether it is settings alone, which mean the same in another session.
    pub fn is_portable(&self) -> bool {
        let is_of_a_layout = self.layout.is_some() || self.part.is_some() || !self.others.is_empty();
        let brings_its_own = self.command.is_some() || self.image.is_some() || !self.files.is_empty();
        let brings_its_own = brings_its_own || !self.patches.is_empty();
        !is_of_a_layout && !brings_its_own && self.mounts.is_empty() && self.nodes.or(self.gpus).is_none()
    }

    /// This edit, and those of further parts.
    pub fn with_others(&self) -> impl Iterator<Item = &Self> + Clone {
        [self].into_iter().chain(&self.others)
    }

    /// The names of the parts that it changes.
    pub fn targets(&self, deployment: &Deployment) -> Result<Vec<String>, String> {
        let names = match &self.part {
            Some(name) => vec![deployment.part(name)?.name.clone()],
            None => deployment.workers().map(|part| part.name.clone()).collect(),
        };
        let is_clear = self.command.is_none() || names.len() == 1;
        ensure!(
            is_clear,
            "a `command` replaces the command of only one part; say which of {} it is for",
            names.join(", ")
        );
        Ok(names)
    }

    /// The files that it brings.
    pub fn all_files(&self) -> impl Iterator<Item = &File> {
        let of_layout = self.layout.iter().flat_map(|it| it.launches()).flat_map(Launch::all_files);
        self.with_others().flat_map(|edit| edit.files.values()).chain(of_layout)
    }

    /// The edit in a few words, such as `-fa on, without --mlock`.
    pub fn summary(&self) -> String {
        let each = self.with_others().map(|edit| (&edit.part, edit.own_summary())).filter(|(_, it)| !it.is_empty());
        each.map(|(part, change)| part.as_ref().map_or(change.clone(), |part| format!("{part}: {change}"))).join("; ")
    }

    fn own_summary(&self) -> String {
        let replica = if self.part.is_some() { "replica" } else { "instance" };
        let added = self.add.iter().map(|token| shell::quote(token)).join(" ");
        let is_replaced = |flag: &&String| self.add.first().is_some_and(|first| first.split('=').next() == Some(flag));
        let removed = self.remove.iter().filter(|flag| !is_replaced(flag));
        let mut parts = (self.layout.iter().filter(|_| self.build.is_none()).map(|layout| layout.outline()))
            .chain(self.build.iter().map(|name| format!("build {name}")))
            .chain(self.patches.iter().map(|patch| format!("patch {}", patch.name())))
            .chain(self.command.iter().map(|_| "another command".to_owned()))
            .chain(self.image.iter().map(|image| format!("image {image}")))
            .chain(self.instances.iter().map(|&count| text::count(count, replica)))
            .chain(self.nodes.iter().map(|&count| text::count(count, "node")))
            .chain(self.gpus.iter().map(|&count| format!("{} each", text::count(count, "GPU"))))
            .chain(self.mounts.iter().map(|mount| format!("mount {mount}")))
            .chain(self.env.iter().map(|(name, value)| format!("{name}={}", shell::quote(value))))
            .chain(Some(added).filter(|added| !added.is_empty()))
            .chain(self.config.iter().map(|(key, value)| format!("{key}: {value}")))
            .chain(removed.chain(&self.unset).map(|name| format!("without {name}")))
            .chain(self.files.keys().map(|name| format!("files {name}")));
        parts.join(", ")
    }
}
