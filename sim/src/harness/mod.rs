//! Drives the real planner through whole sessions in virtual time.

mod boot;
pub mod cases;
mod cluster;
mod table;

use warmlap_core::document::Document;
use warmlap_core::engine::Catalog;
use warmlap_core::history::{Attempt, Block, History, State};
use warmlap_core::job::{Job, JobResult, Probe, Task};
use warmlap_core::node::{Gpu, ModelFacts, Node, Vendor};
use warmlap_core::planner::{self, Step, Stop};
use warmlap_core::profile::{Profile, Share};
use warmlap_core::recipe::Recipe;
use warmlap_core::report::Report;
use warmlap_core::spec::Spec;

pub use boot::{BOOT_SECONDS, Boot, ROUND_SECONDS, Serving};
pub use cluster::Conditions;
pub use table::{Shortfall, Table};

/// One boot, and where and when it happens.
pub struct Scene<'a> {
    pub block: &'a Block,
    pub job: &'a Job,
    /// The index of its node.
    pub node: usize,
    pub seconds: f64,
    /// How many boots that node has seen before.
    pub earlier_boots: usize,
}

impl Scene<'_> {
    pub fn has(&self, flag: &str) -> bool {
        self.job.launch.argv.iter().any(|token| token.strip_prefix("--") == Some(flag))
    }

    pub fn value(&self, flag: &str) -> Option<&str> {
        let pairs = self.job.launch.argv.windows(2);
        pairs.into_iter().find(|pair| pair[0].strip_prefix("--") == Some(flag)).map(|pair| pair[1].as_str())
    }
}

struct Running {
    attempt: usize,
    node: usize,
    ends_at: f64,
    outcome: State,
}

pub struct Session {
    pub spec: Spec,
    pub nodes: Vec<Node>,
    /// What a probe finds.
    pub probe: Probe,
    pub model: Option<ModelFacts>,
    /// What a profile finds.
    pub shares: Vec<Share>,
    pub history: History,
    running: Vec<Running>,
}

impl Session {
    /// A made-up engine on one node with eight GPUs, and 1,000 hours. `settings` are as for `--set`.
    pub fn new<T: AsRef<str>>(settings: &[T]) -> Self {
        let mut document =
            Document::parse("{command: 'serve --port {port}', gpus: 2, budget: {time: 1000h}}").expect("it is YAML");
        settings.iter().for_each(|setting| document.set_from(setting.as_ref()).expect("a setting is valid"));
        let spec = Spec::from_document(&document, Catalog::built_in()).expect("the spec is valid");
        Self {
            spec,
            nodes: Vec::new(),
            probe: Probe::default(),
            model: None,
            shares: Vec::new(),
            history: History::default(),
            running: Vec::new(),
        }
        .on_nodes(1)
    }

    pub fn on_nodes(self, count: usize) -> Self {
        let (model, arch) = ("MI355X".to_owned(), "gfx950".to_owned());
        let gpu =
            Gpu { index: 0, vendor: Vendor::Amd, model, arch, uuid: String::new(), pci: String::new(), memory_mib: 0 };
        let gpus: Vec<Gpu> = (0..8).map(|index| Gpu { index, ..gpu.clone() }).collect();
        let node = |number| Node { name: format!("node-{number}"), gpus: gpus.clone(), ..Node::default() };
        Self { nodes: (0..count).map(node).collect(), ..self }
    }

    /// Runs to the stop, asking `world` what each boot does.
    pub fn run(&mut self, mut world: impl FnMut(&Scene<'_>) -> Boot) -> Report {
        loop {
            if let Some(stop) = self.step(&mut world) {
                return Report::build("simulated", &self.spec, &self.history, Some(&stop));
            }
        }
    }

    pub fn recipe(&self) -> Option<Recipe> {
        Recipe::of("simulated", String::new(), &self.spec, &self.history)
    }

    fn is_free(&self, node: usize) -> bool {
        self.running.iter().all(|running| running.node != node)
    }

    /// Starts a block, or else waits for the next to end.
    pub fn step(&mut self, world: &mut impl FnMut(&Scene<'_>) -> Boot) -> Option<Stop> {
        let free = (0..self.nodes.len()).find(|&node| self.is_free(node));
        match planner::plan(&self.spec, &self.history, free.map(|node| self.nodes[node].name.as_str())) {
            Step::Stop(stop) => {
                for Running { attempt, .. } in std::mem::take(&mut self.running) {
                    self.history.attempts[attempt].state = State::Lost { jobs_started: 1, seconds: 0.0 };
                }
                return Some(stop);
            }
            Step::Start(block) => {
                let preferred = self.nodes.iter().position(|node| Some(&node.name) == block.preferred_node.as_ref());
                self.start(
                    block,
                    preferred.filter(|&node| self.is_free(node)).or(free).expect("a node is free"),
                    world,
                );
            }
            Step::Wait => {
                self.running.sort_by(|a, b| b.ends_at.total_cmp(&a.ends_at));
                let next = self.running.pop().expect("the planner waits only for a block");
                let (clock, limit) = (&mut self.history.clocks.run_seconds, self.spec.budget.time.seconds());
                *clock = next.ends_at.min(limit);
                if next.ends_at > limit {
                    self.running.push(next);
                } else {
                    self.history.attempts[next.attempt].state = next.outcome;
                }
            }
        }
        None
    }

    fn start(&mut self, block: Block, node: usize, world: &mut impl FnMut(&Scene<'_>) -> Boot) {
        let here = self.history.attempts.iter().filter(|attempt| attempt.node_name() == self.nodes[node].name);
        let earlier = here.flat_map(Attempt::results).filter(|(_, result)| result.booted).count();
        let (mut results, mut ends_at) = (Vec::new(), self.history.clocks.run_seconds);
        let mut lost = None;
        for (index, job) in block.jobs.iter().enumerate() {
            let Task::Measure(measurement) = &job.task else {
                results.push(JobResult {
                    probe: Some(self.probe.clone()),
                    model: self.model.clone(),
                    ..JobResult::default()
                });
                continue;
            };
            let boot = world(&Scene { block: &block, job, node, seconds: ends_at, earlier_boots: earlier + index });
            let gpus = &self.nodes[node].gpus[..block.gpus.on(&self.nodes[node]) as usize];
            let profile =
                measurement.profiled.as_ref().map(|_| Profile { kinds: self.shares.clone(), ..Profile::default() });
            let result = JobResult { profile, ..boot.result(measurement, gpus) };
            ends_at += result.busy_seconds();
            lost =
                (boot == Boot::Lost).then_some(State::Lost { jobs_started: index as u32 + 1, seconds: BOOT_SECONDS });
            results.push(result);
            if lost.is_some() || block.halt.applies(&results) {
                break;
            }
        }
        let outcome = lost.unwrap_or(State::Reported(results));
        self.running.push(Running { attempt: self.history.attempts.len(), node, ends_at, outcome });
        let (node, start_seconds) = (Some(self.nodes[node].clone()), self.history.clocks.run_seconds);
        self.history.attempts.push(Attempt { block, node, state: State::Running, start_seconds });
    }
}
