//! A launch as the user takes it home.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::command::{File, Launch, PORT, USUAL_PORT};
use super::deployment::{Deployment, Part};
use super::dialect::Dialect;
use super::process::LOOPBACK;
use super::secrets::Secrets;
use crate::base::node::GpuNeed;
use crate::base::text::{base_name, count};
use crate::base::{inherited, shell};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Printed {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Where it runs, if that matters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// Runs as it is in sh, bash or zsh. It reads its keys from variables.
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<String>,
    /// How many copies of the command to run, if more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
    /// Files that the command writes before it starts the server, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub written_files: BTreeMap<String, String>,
    /// For a deployment of several parts or nodes. The fields above are then those of its first server.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub parts: IndexMap<String, PrintedPart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PrintedPart {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// With its placeholders. `warmlap export` fills them in.
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    pub engine: String,
    pub replicas: u32,
    /// For each replica.
    pub nodes: u32,
    /// For each replica, if that is known.
    pub gpus: Option<u32>,
    /// Whether it takes the requests.
    pub front: bool,
    /// The parts whose addresses it is given.
    pub calls: Vec<String>,
}

impl Printed {
    /// Its command, or each part's under a comment that says how it runs.
    pub fn listing(&self) -> String {
        let each = self.parts.iter().map(|(name, part)| format!("# {name}: {}\n{}", part.shape(), part.command));
        if self.parts.is_empty() { self.command.clone() } else { each.collect_vec().join("\n") }
    }
}

impl PrintedPart {
    /// Such as "2 replicas, each on 2 nodes with 16 GPUs".
    fn shape(&self) -> String {
        let words = [
            Some(
                count(self.replicas, "replica")
                    + if self.replicas > 1 && (self.nodes > 1 || self.gpus > Some(0)) { ", each" } else { "" },
            ),
            (self.nodes > 1).then(|| format!("on {} nodes", self.nodes)),
            self.gpus.filter(|&gpus| gpus > 0).map(|gpus| format!("with {}", count(gpus, "GPU"))),
            self.image.as_ref().map(|image| format!("in {image}")),
        ];
        words.into_iter().flatten().join(" ") + if self.front { "; it takes the requests" } else { "" }
    }
}

impl Dialect<'_> {
    pub fn print(&self, deployment: &Deployment, secrets: &Secrets) -> Printed {
        let print = |part: &Part| secrets.mask_launch(&part.launch).print();
        let of_part = |part: &Part| {
            let (Printed { argv, env, command, image, .. }, replicas, nodes) = (print(part), part.replicas, part.nodes);
            let gpus = match self.gpus_of_a_rank(part) {
                GpuNeed::Count(0) if deployment.is_server(part) && !self.knows_gpus(deployment) => None,
                GpuNeed::Count(each) => Some(each.saturating_mul(nodes)),
                GpuNeed::All => None,
            };
            let (engine, front) = (self.of(part).engine.name.clone(), part.name == deployment.front.name);
            let calls = part.launch.named_parts().into_iter().collect();
            (part.name.clone(), PrintedPart { argv, env, command, image, engine, replicas, nodes, gpus, front, calls })
        };
        match deployment.is_plain() {
            true => {
                let launch = secrets.mask_launch(&deployment.front.launch);
                let runnable =
                    launch.map_texts(|text| text.replace(PORT, &USUAL_PORT.to_string()).replace("{host}", LOOPBACK));
                Printed { instances: deployment.front.instances(), command: runnable.script(), ..launch.print() }
            }
            false => Printed { parts: deployment.parts().map(of_part).collect(), ..print(deployment.main()) },
        }
    }
}

impl File {
    /// A config file's keys. Engines read it with PyYAML, to which `yes` and `on` are booleans, as they are here.
    pub fn read_yaml(text: &str) -> Option<Value> {
        let entries: Option<serde_json::Map<String, Value>> = serde_saphyr::from_str(text).ok()?;
        Some(entries.unwrap_or_default().into())
    }

    /// The text of an edited config.
    pub fn yaml(content: &Value) -> String {
        // A block or a fold would not keep every text as it is.
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(&NumericKeys(content), options).unwrap_or_else(|_| format!("{content}\n"))
    }
}

/// JSON has made text of numeric keys, which engines want as numbers.
struct NumericKeys<'a>(&'a Value);

impl Serialize for NumericKeys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let key = |key: &String| {
            let number = key.parse::<u64>().ok().filter(|number| number.to_string() == *key);
            number.map_or_else(|| key.as_str().into(), Value::from)
        };
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            Value::Object(entries) => serializer.collect_map(entries.iter().map(|(name, it)| (key(name), Self(it)))),
            scalar => scalar.serialize(serializer),
        }
    }
}

impl Launch {
    fn written_files(&self) -> BTreeMap<String, String> {
        self.files.values().filter_map(|file| Some((file.shown_path(), file.text()?))).collect()
    }

    /// With whatever must come before it.
    pub fn script(&self) -> String {
        let words = |text: &str| text.lines().map(shell::quote).join(" ");
        let writes =
            self.written_files().into_iter().map(|(name, it)| format!("printf '%s\\n' {} > {name}", words(&it)));
        let change = self.folder.iter().map(|folder| format!("cd {}", shell::quote(folder)));
        change.chain(writes).chain([self.command_line()]).join(" && ")
    }

    /// Its `command` keeps its placeholders.
    pub fn print(&self) -> Printed {
        let (command, starred) = (self.script(), self.starred());
        let written_files = starred.written_files();
        let Self { argv, env, folder, container, .. } =
            starred.map_texts(|text| inherited::shown(&starred.fill_files(text, File::shown_path)));
        let (image, mounts) = container.map(|container| (Some(container.image), container.mounts)).unwrap_or_default();
        Printed { argv, env, folder, command, image, mounts, instances: None, written_files, parts: IndexMap::new() }
    }

    fn command_line(&self) -> String {
        let Some(pasted) = self.container.as_ref().filter(|container| !container.wrapper.is_empty()) else {
            let launch = self.map_texts(|text| self.fill_files(text, File::shown_path));
            return shell::command_line(&launch.env, &launch.argv);
        };
        let inside = |file: &File| format!("/warmlap/{}/{}", file.digest().short(), base_name(&file.shown_path()));
        let outside = |file: &File| {
            let path = file.shown_path();
            if path.starts_with(['/', '.']) { path } else { format!("./{path}") }
        };
        let launch = self.map_texts(|text| self.fill_files(text, inside));
        let mounts = (pasted.mounts.iter().map(|mount| self.fill_files(mount, outside)))
            .chain(self.files.values().map(|file| format!("{}:{}", outside(file), inside(file))));
        let tokens = pasted.as_pasted(mounts, &launch.env, &launch.argv);
        shell::command_line(&BTreeMap::new(), &tokens)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::launch;

    #[test]
    fn numeric_keys_of_a_config_stay_numbers() {
        let text = "schedule:\n  1: 4\nname: \"2\"\n";
        assert_eq!(super::File::yaml(&super::File::read_yaml(text).unwrap()), text);
    }

    #[test]
    fn a_pasted_wrapper_comes_back_with_the_command() {
        let line = "docker run --rm --gpus all -p 8000:8000 -v \"$HOME\"/m:/m -e 'A=b c' vllm/vllm-openai /m -tp 8";
        let printed = launch(line).print();
        assert_eq!(printed.command, line);
        assert_eq!(printed.mounts, ["~/m:/m"]);
    }
}
