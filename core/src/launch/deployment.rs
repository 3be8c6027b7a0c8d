//! What one boot starts. A plain command is a deployment of one part, whose replicas are its `instances`.

use itertools::{Itertools, chain};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::command::Launch;
use super::process::ProcessId;
use crate::base::digest::Digest;
use crate::base::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deployment {
    /// The part that takes the requests.
    pub front: Part,
    pub behind: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub name: String,
    pub launch: Launch,
    /// Servers that share the load, each on GPUs of its own.
    pub replicas: u32,
    /// For each replica.
    pub nodes: u32,
    /// Its engine's name, unless that is the session's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    /// For each replica, over all its nodes, where the flags do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    #[serde(default, skip_serializing_if = "Readiness::is_completion")]
    pub ready: Readiness,
}

/// What shows that a replica is ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Readiness {
    /// It answers a real completion.
    #[default]
    Completion,
    /// Its port takes a connection, as that of a KV store does.
    Port,
    /// Nothing is asked of it.
    Started,
}

impl Readiness {
    pub fn is_completion(&self) -> bool {
        *self == Self::Completion
    }
}

/// Equal for deployments that mean the same. Reports call it the digest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct DeploymentId(pub Digest);

impl Part {
    pub fn new(name: &str, launch: Launch) -> Self {
        let name = name.to_owned();
        Self { name, launch, replicas: 1, nodes: 1, engine: None, gpus: None, ready: Readiness::Completion }
    }

    /// The replicas, if there is more than one.
    pub fn instances(&self) -> Option<u32> {
        Some(self.replicas).filter(|&count| count > 1)
    }

    pub fn processes(&self) -> impl Iterator<Item = ProcessId> {
        let places = (0..self.replicas).cartesian_product(0..self.nodes);
        places.map(|(replica, rank)| ProcessId { part: self.name.clone(), replica, rank })
    }
}

impl Deployment {
    pub const PLAIN_PART: &str = "server";

    pub fn plain(launch: Launch, replicas: u32) -> Self {
        Self { front: Part { replicas, ..Part::new(Self::PLAIN_PART, launch) }, behind: Vec::new() }
    }

    /// Whether it is one command that needs no other to run.
    pub fn is_plain(&self) -> bool {
        self.behind.is_empty() && self.front.nodes == 1
    }

    /// The parts that hold the model: those behind the front that answer completions, or else the front.
    pub fn servers(&self) -> impl Iterator<Item = &Part> {
        let behind = self.behind.iter().filter(|part| part.ready.is_completion());
        behind.clone().chain(behind.take(1).next().is_none().then_some(&self.front))
    }

    pub fn is_server(&self, part: &Part) -> bool {
        self.servers().any(|server| server.name == part.name)
    }

    /// The first server. It runs the session's engine, and tells the model and its tokenizer.
    pub fn main(&self) -> &Part {
        self.servers().next().unwrap_or(&self.front)
    }

    /// That of the main part.
    pub fn launch(&self) -> &Launch {
        &self.main().launch
    }

    /// The servers that run the session's engine, which an edit changes unless it names a part.
    pub fn workers(&self) -> impl Iterator<Item = &Part> {
        self.servers().filter(|part| part.engine.is_none())
    }

    /// The main part first, and the front last.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        let main = self.main();
        chain([main], chain(&self.behind, [&self.front]).filter(|part| part.name != main.name))
    }

    pub fn parts_mut(&mut self) -> impl Iterator<Item = &mut Part> {
        chain(&mut self.behind, [&mut self.front])
    }

    pub fn part(&self, name: &str) -> Result<&Part, String> {
        let names = || self.parts().map(|part| part.name.as_str()).collect_vec();
        let found = self.parts().find(|part| part.name == name);
        found.ok_or_else(|| format!("there is no part `{name}`; {}", text::suggest(name, names().into_iter())))
    }

    /// What a part of another deployment is compared with.
    pub fn counterpart(&self, part: &Part) -> &Part {
        self.parts().find(|own| own.name == part.name && own.engine == part.engine).unwrap_or_else(|| self.main())
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.parts().map(|part| &part.launch)
    }

    /// A process's place in this list is its number.
    pub fn processes(&self) -> impl Iterator<Item = ProcessId> {
        self.parts().flat_map(Part::processes)
    }

    /// Without a part's name, it is of the main part.
    pub fn number_of(&self, part: Option<&str>, replica: u32, rank: u32) -> Result<usize, String> {
        let Part { name, replicas, nodes, .. } = part.map_or(Ok(self.main()), |name| self.part(name))?;
        let wanted = ProcessId { part: name.clone(), replica, rank };
        self.processes().position(|process| process == wanted).ok_or_else(|| {
            let [replicas, ranks] = [text::count(*replicas, "replica"), text::count(*nodes, "rank")];
            format!("there is no such process: {name} has {replicas} of {ranks}; count both from 0")
        })
    }

    /// Such as "decode (replica 1, rank 0)", without the numbers that have no alternative.
    pub fn label(&self, ProcessId { part, replica, rank }: &ProcessId) -> String {
        let (replicas, nodes) = self.part(part).map_or((1, 1), |part| (part.replicas, part.nodes));
        let numbers =
            [(replicas > 1).then(|| format!("replica {replica}")), (nodes > 1).then(|| format!("rank {rank}"))];
        match numbers.into_iter().flatten().join(", ") {
            numbers if numbers.is_empty() => part.clone(),
            numbers => format!("{part} ({numbers})"),
        }
    }

    /// Such as "prefill, 3 × decode on 2 nodes each, router".
    pub fn outline(&self) -> String {
        let each = |part: &Part| {
            let (count, each) = part.instances().map_or((String::new(), ""), |count| (format!("{count} × "), " each"));
            let nodes = if part.nodes > 1 { format!(" on {} nodes{each}", part.nodes) } else { String::new() };
            format!("{count}{}{nodes}", part.name)
        };
        self.parts().map(each).join(", ")
    }

    /// Its outline, unless it is one process.
    pub fn layout(&self) -> Option<String> {
        (!self.is_plain() || self.front.instances().is_some()).then(|| self.outline())
    }
}
