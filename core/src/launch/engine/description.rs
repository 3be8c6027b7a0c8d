//! The description of one engine.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::{Clause, DefaultRule, Expression};
use super::flags::{Flag, FlagTable};
use super::layout::{DirectRequest, Layouts, RankLauncher, Spanning};
use super::playbook::PlaybookIdea;
use super::quantities::QuantityRules;
use super::signals::SignalSources;
use crate::base::text::base_name;
use crate::launch::edit::Edit;
use crate::launch::failure::FailureClass;
use crate::launch::inherited::unsetting;

/// See `docs/reference/engine-descriptions.md` for what each key means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Engine {
    pub name: String,
    pub extends: Option<String>,
    pub recognise: Vec<Vec<String>>,
    pub images: IndexMap<String, Vec<String>>,
    pub simulated: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub router: bool,
    pub grammar: Grammar,
    pub roles: Roles,
    pub config: ConfigFile,
    pub gpus: Vec<GpuRule>,
    pub api: Endpoints,
    pub probe: Probing,
    pub profiler: Option<Profiler>,
    pub env_prefixes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setting_prefixes: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub job_env: BTreeMap<String, String>,
    pub caches: Vec<String>,
    pub bundle_caches: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub home_caches: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub model_caches: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub caches_ignore_variables: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tunings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tuning_files: BTreeMap<String, TuningFile>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub package_caches: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<Slots>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub defaults: BTreeMap<String, Vec<DefaultRule>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub removed: BTreeMap<String, Removal>,
    pub failures: IndexMap<FailureClass, Vec<String>>,
    pub fakes_speed: Vec<Clause>,
    pub advice: Vec<Advice>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<Advice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spanning: Option<Spanning>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wiring: Vec<PlaybookIdea>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub launchers: Vec<RankLauncher>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub instruments: Vec<PlaybookIdea>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layouts: Option<Layouts>,
    #[serde(skip_serializing_if = "SignalSources::is_empty")]
    pub signals: SignalSources,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub quantities: QuantityRules,
    pub playbook: IndexMap<String, Option<PlaybookIdea>>,
    pub flags: FlagTable,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Roles {
    pub host: Option<String>,
    pub port: Option<String>,
    pub internal_ports: Vec<String>,
    pub port_offsets: Vec<u16>,
    pub model: Vec<String>,
    pub api_key: Option<String>,
    pub path_prefix: Option<String>,
    /// For a router: the flags that take a worker's URL and then its port of this name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub worker_ports: BTreeMap<String, String>,
}

impl Roles {
    /// The flags that every job sets for itself.
    pub fn set_by_job(&self) -> impl Iterator<Item = &String> {
        self.host.iter().chain(&self.port).chain(&self.internal_ports)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigFile {
    pub flag: Option<String>,
    pub two_tokens: bool,
    pub keys: BTreeMap<String, String>,
    /// Whether any flag means the same as a key of the file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub takes_any_flag: bool,
}

/// A file in which an engine keeps what it has found by timing its kernels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TuningFile {
    /// Where it is if its variable is not set.
    pub usual: Option<String>,
    pub written_when: Vec<Clause>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpuRule {
    #[serde(default)]
    pub when: Vec<Clause>,
    pub count: Expression,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Removal {
    /// The first that lacks the flag.
    pub version: String,
    pub fix: String,
}

/// The flags of an engine that divides one context among its slots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slots {
    pub count: String,
    /// Without the flag. These slots share the context.
    pub usual_count: u64,
    pub context: String,
    pub shared: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Endpoints {
    pub ready_path: String,
    pub version: Option<Endpoint>,
    pub tokenize: Option<Endpoint>,
    pub failed_finish_reasons: Vec<String>,
    /// Where it tells one request's context, if not as `max_model_len` in its list of models. Dots go into sections.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Endpoint>,
    /// Whether it is safe to ask for the likeliest tokens.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub logprobs: bool,
    /// What a worker needs in a request that does not come through its router.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub direct: Vec<DirectRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    pub path: String,
    pub field: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Probing {
    pub help: Vec<String>,
    pub confirms: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Advice {
    pub when: Vec<Clause>,
    pub say: String,
}

impl Engine {
    /// Where the engine's own arguments start, if this is its command.
    pub fn recognises(&self, argv: &[String]) -> Option<usize> {
        self.place_in(argv).map(|place| place.end)
    }

    /// The tokens by which it is recognised.
    pub(crate) fn place_in(&self, argv: &[String]) -> Option<Range<usize>> {
        let opens = |rest: &[String], run: &[String]| {
            run.first().is_some_and(|first| base_name(&rest[0]) == first) && rest[1..].starts_with(&run[1..])
        };
        let length_at = |at: usize| self.recognise.iter().filter(|run| opens(&argv[at..], run)).map(Vec::len).max();
        (0..argv.len()).find_map(|start| Some(start..start + length_at(start)?))
    }

    /// The program and what selects the engine within it, such as `python -m sglang.launch_server`.
    pub fn head<'a>(&self, argv: &'a [String]) -> &'a [String] {
        let (start, command) = (unsetting(argv).len(), &argv[unsetting(argv).len()..]);
        let unrecognised = || {
            let is_python = command.first().is_some_and(|program| base_name(program).starts_with("python"));
            let script = command.iter().skip(1).position(|token| !token.starts_with('-')).filter(|_| is_python);
            let from = script.map_or(1, |position| position + 2).min(command.len());
            from + command[from..].iter().take_while(|token| !token.starts_with('-')).count()
        };
        &argv[..start + self.recognises(command).unwrap_or_else(unrecognised)]
    }

    /// Whether a variable tunes the engine or a library under it.
    pub fn is_setting(&self, name: &str) -> bool {
        let is_known = self.env_prefixes.iter().chain(&self.setting_prefixes).any(|start| name.starts_with(start));
        // Images note what they were built from in names like NCCL_VERSION.
        let is_label = name.ends_with("_VERSION") && !name.contains("OVERRIDE");
        let picks_gpus = name.ends_with("_VISIBLE_DEVICES") || name == "CUDA_DEVICE_ORDER";
        is_known && !is_label && !picks_gpus && self.caches.iter().all(|cache| cache != name)
    }

    /// The flag that a spelling means, and whether the spelling negates it.
    pub fn resolve(&self, spelling: &str) -> Option<(&Flag, bool)> {
        self.flags.resolve(&self.normalise(spelling), self.grammar.abbreviations)
    }

    /// One name for all spellings of a flag, known or not.
    pub fn flag_name(&self, spelling: &str) -> String {
        self.resolve(spelling).map_or_else(|| self.normalise(spelling), |(flag, _)| flag.name().to_owned())
    }

    /// The name of the flag that gives a config file.
    pub(crate) fn config_flag(&self) -> Option<String> {
        self.config.flag.as_ref().map(|flag| self.flag_name(flag))
    }

    /// A spelling as the engine's parser looks it up.
    pub fn normalise(&self, spelling: &str) -> String {
        let is_folded = self.grammar.underscores && spelling.starts_with("--");
        if is_folded { spelling.replace('_', "-") } else { spelling.to_owned() }
    }
}
