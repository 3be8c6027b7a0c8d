//! How a launch's engine is made from source or patched. `docs/reference/builds.md` describes it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::file::File;
use super::source_patch::SourcePatch;
use crate::base::digest::Digest;
use crate::base::units::Span;

pub const BUILD_NAME: &str = "{build}";
pub const BUILD_DIR: &str = "{build.dir}";
pub const BUILD_SOURCE: &str = "{build.source}";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Build {
    /// What `{build}` stands for in its command.
    pub name: Option<String>,
    /// Empty if nothing is compiled.
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// What `{files.NAME}` stands for in its command.
    pub files: BTreeMap<String, File>,
    pub source: Option<File>,
    /// Without a source: the installed Python package that the patches go over.
    pub package: Option<String>,
    pub patches: Vec<SourcePatch>,
    /// Whether a patch is built in a copy of the folders from before it.
    pub is_incremental: bool,
    pub timeout: Span,
}

impl Default for Build {
    fn default() -> Self {
        let (name, argv, env, files, source, package, patches) = Default::default();
        Self { name, argv, env, files, source, package, patches, is_incremental: true, timeout: Span::minutes(120) }
    }
}

impl Build {
    /// `text` with its name in place of `{build}`. Without a name it is the source as it is, which git calls HEAD.
    pub fn named(&self, text: &str) -> String {
        text.replace(BUILD_NAME, self.name.as_deref().unwrap_or("HEAD"))
    }

    /// Equal for builds that are made alike from the same content.
    pub fn digest(&self) -> Digest {
        let command = Vec::from_iter(self.argv.iter().chain(self.env.values()).map(|text| self.named(text)));
        let files = Vec::from_iter(self.files.iter().map(|(name, file)| (name, file.digest())));
        let patches = Vec::from_iter(self.patches.iter().map(|patch| &patch.text));
        let (names, source) = (Vec::from_iter(self.env.keys()), self.source.as_ref().map(File::digest));
        Digest::of(&(command, names, files, source, self.overlaid(), patches, self.is_incremental))
    }

    /// The package of which it runs a patched copy.
    pub fn overlaid(&self) -> Option<&str> {
        self.package.as_deref().filter(|_| !self.patches.is_empty())
    }

    /// Whether it has any folder. One that only names a package for patches has none.
    pub fn is_made(&self) -> bool {
        !self.argv.is_empty() || self.source.is_some() || self.overlaid().is_some()
    }

    /// With only its first patches.
    pub fn up_to(&self, patches: usize) -> Self {
        Self { patches: self.patches[..patches].to_vec(), ..self.clone() }
    }

    pub(super) fn add_patches(&mut self, patches: &[SourcePatch]) -> Result<(), String> {
        if self.source.is_none() && self.package.is_none() {
            let fix = "give the folder that it applies to as `build.source`, or the installed Python package as `build.package`";
            self.package = Some(patches[0].package().ok_or_else(|| format!("there is nothing to patch; {fix}"))?);
        }
        // Two ideas that share a parent both bring its patch.
        let new =
            Vec::from_iter(patches.iter().filter(|it| self.patches.iter().all(|own| own.text != it.text)).cloned());
        self.patches.extend(new);
        Ok(())
    }
}
