//! Reads launches by one engine's rules.

use std::collections::BTreeMap;

use serde_json::Value;

use super::args::{self, Arg};
use super::command::Launch;
use super::engine::Engine;
use super::inherited::{Environment, Inherited, unsetting};
use crate::base::digest::Digest;

/// The content of config files on the node, by [pinned](Launch::pin_files) path.
pub type Configs = BTreeMap<String, Value>;

/// An engine's rules, and what is known so far of its config files and environment: all that is needed to read and edit launches.
#[derive(Clone, Copy)]
pub struct Dialect<'a> {
    pub engine: &'a Engine,
    /// Those of the parts that do not run the session's engine.
    pub others: &'a [Engine],
    pub configs: &'a Configs,
    pub inherited: &'a Inherited,
}

impl<'a> Dialect<'a> {
    /// For when no node has been looked at.
    pub fn new(engine: &'a Engine) -> Self {
        static CONFIGS: Configs = Configs::new();
        static INHERITED: Inherited = Inherited::new();
        Self { engine, others: &[], configs: &CONFIGS, inherited: &INHERITED }
    }

    /// The settings where a launch runs.
    pub(super) fn settings_around(&self, launch: &Launch) -> &'a Environment {
        static NONE: Environment = Environment::new();
        self.inherited.get(&launch.image().map(str::to_owned)).unwrap_or(&NONE)
    }

    /// Equal for launches that run the same build of the engine, and so have the same flags.
    pub fn installation(&self, launch: &Launch) -> Digest {
        const LOADER_PATHS: [&str; 4] = ["PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD"];
        let pinned = launch.map_texts(|text| launch.pin_files(text));
        let container = pinned.container.as_ref().map(|container| (&container.image, &container.mounts));
        let program = &self.engine.head(&pinned.argv)[unsetting(&pinned.argv).len()..];
        let installed = Digest::of(&(program, container, LOADER_PATHS.map(|name| pinned.env.get(name))));
        launch.build.iter().fold(installed, |installed, build| Digest::of(&(installed, build.digest())))
    }

    /// The launch's arguments after its head.
    pub fn args(&self, launch: &Launch) -> Vec<Arg<'a>> {
        args::parse(self.engine, &launch.argv[self.engine.head(&launch.argv).len()..])
    }
}
