//! A launch as the user takes it home.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::command::{Launch, PORT, USUAL_PORT};
use super::deployment::{Deployment, Part};
use super::dialect::Dialect;
use super::file::File;
use super::process::LOOPBACK;
use super::secrets::Secrets;
use super::source_patch::SourcePatch;
use crate::base::digest::Digest;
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

fn here() -> String {
    inherited::placeholder("PWD").unwrap_or_default()
}

impl Launch {
    fn written_files(&self) -> BTreeMap<String, String> {
        self.files.values().filter_map(|file| Some((file.shown_path(), file.text()?))).collect()
    }

    /// With whatever must come before it.
    pub fn script(&self) -> String {
        let (here, words) = (here(), |text: &str| text.lines().map(shell::quote).join(" "));
        let file_of = |SourcePatch { path, text }: &SourcePatch| match path.clone() {
            Some(path) => File::Bundle { digest: Digest::of(text), path },
            None => File::Text { name: "patch.diff".to_owned(), text: text.clone() },
        };
        let and = if self.made().is_some() { " &&\n  " } else { " && " };
        let lines = self.build_steps(&here, file_of).into_iter().chain([self.built_in(&here)]).flat_map(|step| {
            let write = |(name, text): (String, String)| format!("printf '%s\\n' {} > {name}", words(&text));
            step.written_files().into_iter().map(write).chain([step.command_line()])
        });
        self.folder.iter().map(|folder| format!("cd {}", shell::quote(folder))).chain(lines).join(and)
    }

    /// Its `command` keeps its placeholders.
    pub fn print(&self) -> Printed {
        let (command, starred) = (self.script(), self.built_in(&here()).starred());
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
    fn a_pasted_wrapper_comes_back_with_the_command() {
        let line = "docker run --rm --gpus all -p 8000:8000 -v \"$HOME\"/m:/m -e 'A=b c' vllm/vllm-openai /m -tp 8";
        let printed = launch(line).print();
        assert_eq!(printed.command, line);
        assert_eq!(printed.mounts, ["~/m:/m"]);
    }
}
