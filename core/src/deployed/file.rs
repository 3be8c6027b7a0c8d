//! A launch file with all that it needs to be read again in the same way, on a server that opens no path.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use itertools::{Itertools, chain};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::inherited;
use crate::base::text::join_path;

/// `$NAME`, `${NAME` or `$(NAME)`.
pub(super) static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$[{(]?[#!]?([A-Za-z_]\w*)").expect("the pattern is valid"));

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeployFile {
    /// Without its folder. A patch names it so.
    #[serde(default = "unnamed")]
    pub name: String,
    pub text: String,
    /// The texts of the files that it names, such as `.env`, by their paths from its folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub beside: BTreeMap<String, String>,
    /// What its relative paths start from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The folder in which a script is started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_in: Option<String>,
    /// The variables that it takes from the shell which starts it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

fn unnamed() -> String {
    "launch-file".to_owned()
}

impl DeployFile {
    /// The variables that a shell could give it, apart from each node's own. A unit or a manifest takes none.
    pub fn variable_names(&self) -> BTreeSet<&str> {
        if self.text.lines().any(|line| line.trim() == "[Service]" || line.starts_with("apiVersion:"))
            && !self.text.starts_with("#!")
        {
            return BTreeSet::new();
        }
        let names = REFERENCE.captures_iter(&self.text).filter_map(|found| Some(found.get(1)?.as_str()));
        names.filter(|name| inherited::placeholder(name).is_none()).collect()
    }

    /// Where systemd looks for this unit's drop-ins. Of two with one name, that of the later folder counts.
    pub fn drop_in_folders(&self) -> Vec<String> {
        let Some(stem) = self.name.strip_suffix(".service") else { return Vec::new() };
        let families = stem.match_indices(['-', '@']).map(|(at, _)| format!("{}.service", &stem[..=at]));
        let units = Vec::from_iter(chain!(["service".to_owned()], families, [self.name.clone()]));
        let is_packaged = self.folder.as_ref().is_some_and(|it| it.ends_with("lib/systemd/system"));
        let roots =
            ["", "/run/systemd/system/", "/etc/systemd/system/"].into_iter().take(if is_packaged { 3 } else { 1 });
        roots.cartesian_product(units).map(|(root, unit)| format!("{root}{unit}.d")).collect()
    }

    /// Those among the files beside it, in the order in which systemd applies them.
    pub(super) fn drop_ins(&self) -> Vec<&String> {
        let folders = self.drop_in_folders();
        let found = folders.iter().cartesian_product(self.beside.keys()).filter_map(|(folder, path)| {
            let name = path.strip_prefix(folder)?.strip_prefix('/')?;
            name.ends_with(".conf").then_some((name, path))
        });
        BTreeMap::from_iter(found).into_values().collect()
    }

    pub fn path_of(&self, name: &str) -> String {
        join_path(self.folder.as_deref().unwrap_or("."), name)
    }

    /// The reverse, for a path that lies in its folder.
    pub(super) fn name_of(&self, path: &str) -> String {
        let folders = [self.folder.clone(), Some(".".to_owned()), inherited::placeholder("PWD")];
        let within = folders.iter().flatten().find_map(|folder| path.strip_prefix(folder)?.strip_prefix('/'));
        within.unwrap_or(path).to_owned()
    }
}

/// A launch file, and what the spec says about reading it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub file: DeployFile,
    pub services: Vec<String>,
    /// A script's.
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The one that the spec names.
    pub engine: Option<String>,
}
