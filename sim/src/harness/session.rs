//! One session on nodes of its own.

use warmlap_core::base::document::Document;
use warmlap_core::base::node::{Gpu, ModelFacts, Node, Vendor};
use warmlap_core::beliefs::recipe_of;
use warmlap_core::evidence::Evidence;
use warmlap_core::history::{Attempt, AttemptState, History, Stop};
use warmlap_core::job::{Job, JobResult, Probe, Task};
use warmlap_core::launch::engine::Catalog;
use warmlap_core::measure::profile::{Kernel, Profile, Share};
use warmlap_core::plan::{self, Step};
use warmlap_core::report::Report;
use warmlap_core::spec::Spec;
use warmlap_core::spec::recipe::Recipe;

use super::boot::{BOOT_SECONDS, Boot};
use super::scene::Scene;

struct Running {
    attempt: usize,
    node: usize,
    ends_at: f64,
    ends_as: AttemptState,
}

pub struct Session {
    pub spec: Spec,
    pub nodes: Vec<Node>,
    /// What a probe finds.
    pub probe: Probe,
    pub model: Option<ModelFacts>,
    /// What a profile finds.
    pub shares: Vec<Share>,
    pub kernels: Vec<Kernel>,
    pub history: History,
    running: Vec<Running>,
}

impl Session {
    /// A made-up engine on one node with eight GPUs, and 1,000 hours. `settings` are as for `--set`.
    pub fn new<T: AsRef<str>>(settings: &[T]) -> Self {
        let mut document =
            Document::parse("{command: 'serve --port {port}', gpus: 2, budget: {time: 1000h}}").expect("it is YAML");
        settings.iter().for_each(|setting| document.set_from(setting.as_ref()).expect("a setting is valid"));
        Self::of(&document)
    }

    pub fn of(document: &Document) -> Self {
        Self::with_spec(Spec::from_document(document, Catalog::built_in()).expect("the spec is valid"))
    }

    pub fn with_spec(spec: Spec) -> Self {
        let (nodes, probe, model, shares, kernels, history, running) = Default::default();
        Self { spec, nodes, probe, model, shares, kernels, history, running }.on_nodes(1)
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
        recipe_of("simulated", String::new(), &self.spec, &self.history)
    }

    /// As the server does once results have come.
    pub fn store_judgements(&mut self) {
        for (id, judgement) in Evidence::of(&self.spec, &self.history).new_judgements {
            self.history.attempts[id.0].judgement = Some(judgement);
        }
    }

    fn is_free(&self, node: usize) -> bool {
        self.running.iter().all(|running| running.node != node)
    }

    /// Stores the planner's step, as the server does. The caller ends the blocks that a stop finds running.
    pub fn carry_out(&mut self, step: Step) -> Option<Stop> {
        match step {
            Step::Wait => {}
            Step::Start(block) => self.history.attempts.push(Attempt::queued(block)),
            Step::Stop(stop) => {
                let queued = self.history.attempts.last_mut().filter(|attempt| attempt.state == AttemptState::Queued);
                queued.into_iter().for_each(|attempt| attempt.state = AttemptState::Withdrawn);
                return Some(stop);
            }
        }
        None
    }

    /// What an agent would report of a job on these GPUs. A probe asks for no `boot`.
    pub fn result(&self, job: &Job, gpus: &[Gpu], boot: impl FnOnce() -> Boot) -> JobResult {
        let Task::Measure(procedure) = &job.task else {
            return JobResult { probe: Some(self.probe.clone()), model: self.model.clone(), ..JobResult::default() };
        };
        let profile = |_| Profile { kinds: self.shares.clone(), kernels: self.kernels.clone(), ..Profile::default() };
        let profile = procedure.profiled.as_ref().map(profile);
        JobResult { profile, ..boot().result(procedure, gpus) }
    }

    /// Starts a block, or else waits for the next to end.
    pub fn step(&mut self, world: &mut impl FnMut(&Scene<'_>) -> Boot) -> Option<Stop> {
        let free = (0..self.nodes.len()).find(|&node| self.is_free(node));
        let step = plan::plan(&self.spec, &self.history, free.map(|node| self.nodes[node].name.as_str()));
        if step == Step::Wait {
            self.await_block();
        } else if let Some(stop) = self.carry_out(step) {
            for Running { attempt, .. } in std::mem::take(&mut self.running) {
                self.history.attempts[attempt].state = AttemptState::Lost { jobs_started: 1, seconds: 0.0 };
            }
            return Some(stop);
        } else if let Some(Attempt { block, .. }) = self.history.queued() {
            let preferred = self.nodes.iter().position(|node| Some(&node.name) == block.preferred_node.as_ref());
            self.start_queued(preferred.filter(|&node| self.is_free(node)).or(free).expect("a node is free"), world);
        }
        None
    }

    fn await_block(&mut self) {
        self.running.sort_by(|a, b| b.ends_at.total_cmp(&a.ends_at));
        let next = self.running.pop().expect("the planner waits only for a block");
        let limit = self.spec.budget.time.seconds();
        self.history.clocks.run_seconds = next.ends_at.min(limit);
        if next.ends_at > limit {
            self.running.push(next);
        } else {
            self.history.attempts[next.attempt].state = next.ends_as;
            self.store_judgements();
        }
    }

    fn start_queued(&mut self, node: usize, world: &mut impl FnMut(&Scene<'_>) -> Boot) {
        let here = self.history.attempts.iter().filter(|attempt| attempt.node_name() == self.nodes[node].name);
        let earlier = here.flat_map(Attempt::results).filter(|(_, result)| result.booted).count();
        let (attempt, start_seconds) = (self.history.attempts.len() - 1, self.history.clocks.run_seconds);
        let block = &self.history.attempts[attempt].block;
        let gpus = &self.nodes[node].gpus[..block.gpus.on(&self.nodes[node]) as usize];
        let (mut results, mut ends_at, mut lost) = (Vec::new(), start_seconds, None);
        for (index, job) in block.jobs.iter().enumerate() {
            let result = self.result(job, gpus, || {
                let boot = world(&Scene { block, job, node, seconds: ends_at, earlier_boots: earlier + index });
                lost = (boot == Boot::Lost)
                    .then_some(AttemptState::Lost { jobs_started: index as u32 + 1, seconds: BOOT_SECONDS });
                boot
            });
            ends_at += result.busy_seconds();
            results.push(result);
            if lost.is_some() || block.halt.applies(&results) {
                break;
            }
        }
        self.running.push(Running { attempt, node, ends_at, ends_as: lost.unwrap_or(AttemptState::Reported(results)) });
        let attempt = &mut self.history.attempts[attempt];
        (attempt.nodes, attempt.state, attempt.start_seconds) =
            (vec![self.nodes[node].clone()], AttemptState::Running, start_seconds);
    }
}
