//! Spells out the blocks that the planner asks for.

use super::{Outcome, Proposal, Situation};
use crate::accuracy::TaskName;
use crate::digest::derive_seed;
use crate::history::{Attempt, Block, Purpose};
use crate::job::{Halt, Job, Measurement, Stage, Task};
use crate::launch::Launch;
use crate::node::GpuNeed;
use crate::spec::{Mode, Source};

impl Situation<'_> {
    /// The probe of the first installation that the baseline or an idea uses and that has had none.
    pub fn next_probe(&self) -> Option<Block> {
        let mut launches = [&self.spec.baseline].into_iter().chain(self.singles().iter().map(|single| &single.launch));
        launches.find(|launch| self.probe_of(launch).is_none()).map(|launch| self.probe_block(launch))
    }

    /// Whether an added variant is on an installation that no probe has seen, or fails on what none was asked about.
    pub(super) fn awaits_probe(&self, proposal: &Proposal) -> bool {
        let is_added =
            matches!(&proposal.ideas[..], [name] if self.idea(name).is_some_and(|idea| idea.source == Source::Outside));
        let is_own = |attempt: &&Attempt| {
            attempt.block.purpose == Purpose::Probe && attempt.block.jobs[0].launch == proposal.launch
        };
        is_added
            && !self.counted.iter().any(is_own)
            && (self.probe_of(&proposal.launch).is_none() || self.probed_obstacle(&proposal.launch).is_some())
    }

    pub(super) fn late_probe(&self) -> Option<Block> {
        let added =
            self.spec.ideas.iter().filter(|idea| idea.source == Source::Outside && self.trial(&idea.name).is_none());
        let proposal = added.map(|idea| self.propose(&[idea])).find(|proposal| self.awaits_probe(proposal))?;
        Some(Block {
            reason: format!("check the installed engine for {}", proposal.name),
            ..self.probe_block(&proposal.launch)
        })
    }

    /// Reads the help of one installation, and the config files that its launches name.
    pub(super) fn probe_block(&self, launch: &Launch) -> Block {
        let (spec, dialect) = (self.spec, self.dialect());
        let installation = dialect.installation(launch);
        // An edit hides the file that it starts from, so only the flags of each edit are applied here.
        let unedited = spec.ideas.iter().filter_map(|idea| {
            let mut launch = dialect.apply(&idea.edit, &spec.baseline).ok()?.launch;
            let source = idea.edit.command.as_ref().unwrap_or(&spec.baseline);
            launch.argv = source.argv.iter().chain(&idea.edit.add).cloned().collect();
            Some(launch)
        });
        let mut launches: Vec<Launch> = [launch.clone()].into_iter().chain(unedited).collect();
        launches.retain(|launch| dialect.installation(launch) == installation);
        let flags = launches
            .iter()
            .flat_map(|launch| dialect.args(launch))
            .filter(|arg| !arg.is_positional())
            .map(|arg| arg.spelling)
            .collect();
        let mut paths = std::collections::BTreeSet::new();
        launches
            .retain(|launch| dialect.unread_config(launch).is_some_and(|path| paths.insert(launch.pin_files(&path))));

        let task = Task::Probe {
            reads_help: spec.probe || spec.advisor.is_some(),
            keeps_help: spec.advisor.is_some(),
            flags,
            configs_of: launches,
        };
        let reason = "check the installed engine before anything boots".to_owned();
        // Every later block goes to hardware like the first, so even a probe must suit the baseline.
        Block {
            gpus: spec.gpus_for(dialect, &spec.baseline),
            ..self.block(Purpose::Probe, reason, [("probe", launch, task)])
        }
    }

    /// One launch of the search. All of them get the same prompts.
    pub(super) fn measure_block(&self, purpose: Purpose, proposal: &Proposal, reason: String) -> Block {
        let (settings, launch) = (&self.spec.measurement, &proposal.launch);
        let mut first = self.measurement(settings.mode, launch, derive_seed(self.spec.seed, "explore", 0));
        let boots = if settings.mode == Mode::IsolatedServer { settings.repeats } else { 1 };
        match purpose {
            Purpose::Baseline => first.parity_passes *= 2,
            Purpose::Control => first = first.without_eval(),
            Purpose::Trial { .. } => first.par_seconds = self.par_seconds(launch),
            _ => {}
        }
        first.most_seconds = (purpose != Purpose::Baseline).then(|| self.seconds_before_reserve() / f64::from(boots));
        let later = std::iter::repeat_n(first.clone().without_eval(), boots as usize - 1);
        let jobs = [first]
            .into_iter()
            .chain(later)
            .map(|measurement| (proposal.name.as_str(), launch, Task::Measure(measurement.into())));
        Block { halt: Halt::AtFailure, ..self.block(purpose, reason, jobs) }
    }

    pub(super) fn measurement(&self, mode: Mode, launch: &Launch, seed: u64) -> Measurement {
        let spec = self.spec;
        let rounds = if mode == Mode::WarmServer { spec.measurement.repeats } else { 1 };
        Measurement {
            seed,
            mode,
            warmup: spec.workload.for_warmup(),
            task: spec.accuracy.task.clone(),
            slo: spec.objective.slo.clone(),
            most_seconds: None,
            par_seconds: None,
            gpus_used: self.gpus_used(launch),
            parity_passes: u8::from(spec.accuracy.name != TaskName::None),
            rounds: vec![spec.workload.clone(); rounds as usize],
            is_sweep: false,
            profiled: None,
        }
    }

    /// What the flags say, or else the spec.
    pub(super) fn gpus_used(&self, launch: &Launch) -> Option<u32> {
        match (self.dialect().gpus(launch), self.spec.gpus) {
            (GpuNeed::Count(count @ 1..), given) => Some(given.map_or(count, |given| given.min(count))),
            (_, given) => given,
        }
    }

    /// The longest that an untimed round could take if the launch were as good as the baseline.
    ///
    /// `None` where a slow launch could still win: on a latency, or by meeting an SLO that the baseline misses.
    fn par_seconds(&self, launch: &Launch) -> Option<f64> {
        let (spec, baseline) = (self.spec, &self.trials[0]);
        let metric = &spec.objective.metric;
        if metric.is_latency()
            || baseline.assessment.outcome != Outcome::Measured
            || spec.measurement.mode != Mode::WarmServer
        {
            return None;
        }
        let metrics = baseline.assessment.metrics.as_ref()?;
        let rate = if metric.is_goodput() { baseline.assessment.score } else { metrics.get("request_throughput") }?;
        let seconds = baseline.result.seconds_in(Stage::Warmup).max(f64::from(spec.workload.requests) / rate);
        if !metric.is_per_gpu() {
            return Some(seconds);
        }
        let gpus = |launch| self.gpus_used(launch).map_or(baseline.result.gpus.len() as f64, f64::from).max(1.0);
        Some(seconds * gpus(&baseline.job.launch) / gpus(launch))
    }

    pub(super) fn block<'b>(
        &self,
        purpose: Purpose,
        reason: String,
        jobs: impl IntoIterator<Item = (&'b str, &'b Launch, Task)>,
    ) -> Block {
        let jobs: Vec<Job> = (self.history.next_job_number()..)
            .zip(jobs)
            .map(|(number, (name, launch, task))| Job {
                number,
                name: name.to_owned(),
                launch: launch.clone(),
                pinned_image: self.pinned_image(launch),
                task,
            })
            .collect();
        let gpus =
            jobs.iter().map(|job| self.spec.gpus_for(self.dialect(), &job.launch)).max().unwrap_or(GpuNeed::Count(0));
        let expected_seconds = self
            .trials
            .first()
            .map_or(0.0, |baseline| jobs.iter().map(|job| self.timings(baseline).seconds_for(&job.task)).sum());
        Block { purpose, reason, gpus, jobs, halt: Halt::Never, preferred_node: None, expected_seconds }
    }

    /// A tag can move during a session, so it means what it did at its first use.
    fn pinned_image(&self, launch: &Launch) -> Option<String> {
        let image = launch.image()?;
        let mut results = self.counted.iter().flat_map(|attempt| attempt.results());
        results.find_map(|(job, result)| result.image_digest.clone().filter(|_| job.launch.image() == Some(image)))
    }
}
