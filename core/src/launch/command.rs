//! A launch is everything that starts one server. It is parsed once and stays tokens until `exec`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::build::Build;
use super::container::Container;
use super::file::File;
use crate::base::digest::Digest;
use crate::base::document::Problem;
use crate::base::keys::MASK;
use crate::base::shell::{self, SECRET_START};

/// Stands for the port that a job picks.
pub const PORT: &str = "{port}";

/// What a printed or exported command has in its place, unless another is asked for.
pub const USUAL_PORT: u16 = 8000;

pub const FILE_START: &str = "{files.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Launch {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Where it runs on the host, if not where the agent does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    /// What `{files.NAME}` stands for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, File>,
    /// Text that the log must contain, as proof that a change took effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect_log: Vec<String>,
    /// What `{build.dir}` and `{build.source}` hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<Box<Build>>,
}

pub(crate) fn map_strings(value: &mut Value, change: &mut impl FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_strings(item, change)),
        Value::Object(entries) => entries.values_mut().for_each(|item| map_strings(item, change)),
        _ => {}
    }
}

pub fn file_placeholder(name: &str) -> String {
    format!("{FILE_START}{name}}}")
}

impl Launch {
    /// Every text in which a placeholder may stand.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let mounts = self.container.iter().flat_map(|container| &container.mounts);
        self.argv.iter().chain(self.env.values()).chain(&self.folder).chain(mounts)
    }

    pub fn map_texts(&self, mut change: impl FnMut(&str) -> String) -> Self {
        let mut launch = self.clone();
        let mounts = launch.container.iter_mut().flat_map(|container| &mut container.mounts);
        for text in launch.argv.iter_mut().chain(launch.env.values_mut()).chain(&mut launch.folder).chain(mounts) {
            *text = change(text);
        }
        launch
    }

    /// The options of the container's runtime, as they were pasted.
    pub(super) fn runtime_tokens(&self) -> impl Iterator<Item = &[String]> {
        self.container.iter().flat_map(|container| [&container.wrapper[..], &container.options])
    }

    /// As [`Self::map_texts`], and also the runtime's options, the build's command and the texts of edited configs: wherever a key may stand.
    pub fn map_every_text(&self, mut change: impl FnMut(&str) -> String) -> Self {
        let mut launch = self.map_texts(&mut change);
        let tokens = launch.container.iter_mut().flat_map(|it| it.wrapper.iter_mut().chain(&mut it.options));
        let of_build = launch.build.iter_mut().flat_map(|it| it.argv.iter_mut().chain(it.env.values_mut()));
        tokens.chain(of_build).for_each(|token| *token = change(token));
        for file in launch.files.values_mut() {
            match file {
                File::Config(content) => map_strings(content, &mut change),
                File::Text { text, .. } => *text = change(text),
                File::Bundle { .. } => {}
            }
        }
        launch
    }

    /// With `***` for each `{secrets.NAME}`, as people are shown it.
    pub fn starred(&self) -> Self {
        self.map_every_text(|text| shell::fill_secrets(text, |_| MASK.to_owned()))
    }

    /// `text` with each `{files.NAME}` replaced.
    pub fn fill_files(&self, text: &str, path_of: impl Fn(&File) -> String) -> String {
        let fill = |text: String, (name, file): (&String, &File)| text.replace(&file_placeholder(name), &path_of(file));
        self.files.iter().fold(text.to_owned(), fill)
    }

    /// `text` with each file named by its content, so that equal texts mean equal things.
    pub fn pin_files(&self, text: &str) -> String {
        self.fill_files(text, |file| file.digest().to_string())
    }

    pub fn check_file_names(&self) -> Result<(), String> {
        for text in self.texts() {
            if let Some((_, rest)) = text.split_once(SECRET_START) {
                let name = rest.split('}').next().unwrap_or(rest);
                return Err(format!(
                    "{SECRET_START}{name}}} stands for a secret that was left out; put the secret's value there"
                ));
            }
            if let Some((_, rest)) = self.pin_files(text).split_once(FILE_START) {
                let name = rest.split('}').next().unwrap_or(rest);
                return Err(format!("{{files.{name}}} names no file; add `{name}` under `files`"));
            }
        }
        Ok(())
    }

    /// With those of its build.
    pub fn all_files(&self) -> impl Iterator<Item = &File> {
        self.files.values().chain(self.build.iter().flat_map(|build| build.files.values().chain(&build.source)))
    }

    pub fn bundles(&self) -> impl Iterator<Item = &Digest> {
        self.all_files().filter_map(|file| if let File::Bundle { digest, .. } = file { Some(digest) } else { None })
    }

    pub(crate) fn set_container(&mut self, image: Option<&str>, mounts: &[String]) -> Result<(), Problem> {
        if let Some(image) = image {
            self.container.get_or_insert_default().set_image(image);
        }
        match &mut self.container {
            Some(container) => container.add_mounts(mounts),
            None if mounts.is_empty() => {}
            None => bail_at!("mounts", "mounts need a container; set `image`"),
        }
        Ok(())
    }

    pub fn image(&self) -> Option<&str> {
        self.container.as_ref().map(|container| container.image.as_str())
    }
}
