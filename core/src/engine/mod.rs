//! Engines as data: the description of one engine, and what can be read with it.

mod catalog;
mod condition;
mod failure;
mod flags;
pub mod help;
mod playbook;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use catalog::Catalog;
pub use condition::{Clause, Expression, Facts, Scope};
pub use flags::{Arity, Flag, FlagTable, Repetition, ValueKind};
pub use playbook::PlaybookIdea;

use crate::failure::FailureClass;
use crate::launch::Edit;
use crate::text::base_name;

/// See `docs/engine-descriptions.md` for what each key means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Engine {
    pub name: String,
    pub extends: Option<String>,
    pub recognise: Vec<Vec<String>>,
    pub images: IndexMap<String, Vec<String>>,
    pub simulated: bool,
    pub grammar: Grammar,
    pub roles: Roles,
    pub config: ConfigFile,
    pub gpus: Vec<GpuRule>,
    pub api: Api,
    pub probe: Probing,
    pub profiler: Option<Profiler>,
    pub env_prefixes: Vec<String>,
    pub caches: Vec<String>,
    pub bundle_caches: Vec<String>,
    pub failures: IndexMap<FailureClass, Vec<String>>,
    pub fakes_speed: Vec<Clause>,
    pub advice: Vec<Advice>,
    pub playbook: IndexMap<String, Option<PlaybookIdea>>,
    pub flags: FlagTable,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grammar {
    pub equals: bool,
    pub abbreviations: bool,
    pub underscores: bool,
    pub dotted_keys: bool,
    pub attached_values: bool,
    pub greedy_values: bool,
    pub truncates_numbers: bool,
    pub positional: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Roles {
    pub host: Option<String>,
    pub port: Option<String>,
    pub internal_ports: Vec<String>,
    pub port_offsets: Vec<u16>,
    pub model: Vec<String>,
    pub api_key: Option<String>,
    pub path_prefix: Option<String>,
}

impl Roles {
    /// The flags that every job sets for itself.
    pub fn set_by_job(&self) -> impl Iterator<Item = &String> {
        self.host.iter().chain(&self.port).chain(&self.internal_ports)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigFile {
    pub flag: Option<String>,
    pub two_tokens: bool,
    pub keys: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GpuRule {
    #[serde(default)]
    pub when: Vec<Clause>,
    pub count: Expression,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Api {
    pub ready_path: String,
    pub version: Option<Endpoint>,
    pub tokenize: Option<Endpoint>,
    pub failed_finish_reasons: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    pub path: String,
    pub field: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Probing {
    pub help: Vec<String>,
    pub confirms: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profiler {
    pub add: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub request: serde_json::Map<String, serde_json::Value>,
}

impl Profiler {
    pub fn edit(&self) -> Edit {
        Edit { add: self.add.clone(), env: self.env.clone(), ..Edit::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Advice {
    pub when: Vec<Clause>,
    pub say: String,
}

impl Engine {
    /// Where the engine's own arguments start, if this is its command.
    pub fn recognises(&self, argv: &[String]) -> Option<usize> {
        let matches_at = |run: &[String], start: usize| {
            argv.get(start..start + run.len()).is_some_and(|window| {
                run.first().is_some_and(|first| base_name(&window[0]) == first) && window[1..] == run[1..]
            })
        };
        (0..argv.len()).find_map(|start| {
            self.recognise.iter().filter(|run| matches_at(run, start)).map(|run| start + run.len()).max()
        })
    }

    /// The program and what selects the engine within it, such as `python -m sglang.launch_server`.
    pub fn head<'a>(&self, argv: &'a [String]) -> &'a [String] {
        let unrecognised = || {
            let is_python = argv.first().is_some_and(|program| base_name(program).starts_with("python"));
            let script = argv.iter().skip(1).position(|token| !token.starts_with('-')).filter(|_| is_python);
            let from = script.map_or(1, |position| position + 2).min(argv.len());
            from + argv[from..].iter().take_while(|token| !token.starts_with('-')).count()
        };
        &argv[..self.recognises(argv).unwrap_or_else(unrecognised)]
    }

    /// The flag that a spelling means, and whether the spelling negates it.
    pub fn resolve(&self, spelling: &str) -> Option<(&Flag, bool)> {
        self.flags.resolve(&self.normalise(spelling), self.grammar.abbreviations)
    }

    /// One name for all spellings of a flag, known or not.
    pub fn flag_name(&self, spelling: &str) -> String {
        self.resolve(spelling).map_or_else(|| self.normalise(spelling), |(flag, _)| flag.name().to_owned())
    }

    /// A spelling as the engine's parser looks it up.
    pub fn normalise(&self, spelling: &str) -> String {
        if self.grammar.underscores && spelling.starts_with("--") {
            spelling.replace('_', "-")
        } else {
            spelling.to_owned()
        }
    }
}
