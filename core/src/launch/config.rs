//! An engine's YAML config file, which can set the same things as its flags.

use serde_json::Value;

use super::command::{Launch, file_placeholder};
use super::dialect::Dialect;
use super::file::File;
use super::{args, json};

/// The name of an edited config among a launch's files. The dot keeps it apart from users' names.
const EDITED: &str = "engine.config";

impl<'a> Dialect<'a> {
    /// The path of the launch's config file, as written.
    pub fn config_path(&self, launch: &Launch) -> Option<String> {
        let name = self.engine.config_flag()?;
        self.args(launch).into_iter().rfind(|arg| arg.name == name)?.values.pop()
    }

    /// The content of the launch's config file, if it has one that has been read.
    pub fn config<'b>(&'b self, launch: &'b Launch) -> Option<&'b Value> {
        let path = self.config_path(launch)?;
        match launch.files.get(EDITED) {
            Some(File::Config(content)) if path == file_placeholder(EDITED) => Some(content),
            _ => self.configs.get(&launch.pin_files(&path)),
        }
    }

    /// The path of a config file that only the node can read.
    pub fn unread_config(&self, launch: &Launch) -> Option<String> {
        self.config_path(launch).filter(|_| self.config(launch).is_none())
    }

    /// Points the launch at a config file with this content.
    pub(super) fn set_config(&self, launch: &mut Launch, content: Value) {
        let Some(flag) = &self.engine.config.flag else { return };
        let mut all = self.args(launch);
        let name = self.engine.flag_name(flag);
        if content.as_object().is_some_and(serde_json::Map::is_empty) {
            all.retain(|arg| arg.name != name);
        } else {
            let spelling = all.iter().rfind(|arg| arg.name == name).map_or(flag, |arg| &arg.spelling).clone();
            let added = args::parse(self.engine, &[spelling, file_placeholder(EDITED)]);
            added.into_iter().for_each(|arg| args::replace(&mut all, arg));
            launch.files.insert(EDITED.to_owned(), File::Config(content));
        }
        launch.argv = args::render(self.engine.head(&launch.argv), all);
    }

    /// Forgets an edited config that the command no longer names.
    pub(super) fn drop_unused_config(&self, launch: &mut Launch) {
        if !launch.argv.contains(&file_placeholder(EDITED)) {
            launch.files.remove(EDITED);
        }
    }

    /// The name of the flag that sets the same thing as a config key.
    pub(super) fn flag_for_key(&self, path: &str) -> Option<String> {
        let engine = self.engine;
        let mapped = engine.config.keys.iter().find(|(_, key)| *key == path).map(|(flag, _)| engine.flag_name(flag));
        mapped.or_else(|| {
            let spelling = engine.normalise(&format!("--{path}"));
            let (flag, _) = engine.resolve(&spelling)?;
            flag.spellings.contains(&spelling).then(|| flag.name().to_owned())
        })
    }

    /// Takes out of `config` whatever sets the flag called `name`.
    pub(super) fn take_config_flag(&self, config: &mut Value, name: &str) -> Option<Value> {
        let top_level = config.as_object().filter(|entries| !entries.is_empty())?.keys();
        let paths = top_level.chain(self.engine.config.keys.values());
        let paths: Vec<_> = paths.filter(|path| self.flag_for_key(path).as_deref() == Some(name)).cloned().collect();
        paths.iter().filter_map(|path| json::take(config, path)).last()
    }
}
