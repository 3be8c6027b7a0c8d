//! Spells out the blocks that the planner asks for.

use super::{Proposal, Situation};
use crate::accuracy::TaskName;
use crate::digest::derive_seed;
use crate::history::{Block, Purpose};
use crate::job::{Job, Measurement, Task};
use crate::launch::Launch;
use crate::node::GpuNeed;

impl Situation<'_> {
    /// The probe of the first installation that the baseline or an idea uses and that has had none.
    pub fn next_probe(&self) -> Option<Block> {
        let mut launches = [&self.spec.baseline].into_iter().chain(self.singles().iter().map(|single| &single.launch));
        launches.find(|launch| self.probe_of(launch).is_none()).map(|launch| self.probe_block(launch))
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

        let task = Task::Probe { reads_help: spec.probe, flags, configs_of: launches };
        let reason = "check the installed engine before anything boots".to_owned();
        // Every later block goes to hardware like the first, so even a probe must suit the baseline.
        Block {
            gpus: spec.gpus_for(dialect, &spec.baseline),
            ..self.block(Purpose::Probe, reason, [("probe", launch, task)])
        }
    }

    /// One boot of the search. All of them get the same prompts.
    pub(super) fn measure_block(&self, purpose: Purpose, proposal: &Proposal, reason: String) -> Block {
        let mut measurement = self.measurement(derive_seed(self.spec.seed, "explore", 0));
        match purpose {
            Purpose::Baseline => measurement.parity_passes *= 2,
            Purpose::Control => (measurement.parity_passes, measurement.task) = (0, None),
            _ => {}
        }
        measurement.most_seconds = (purpose != Purpose::Baseline).then(|| self.seconds_before_reserve());
        self.block(purpose, reason, [(proposal.name.as_str(), &proposal.launch, Task::Measure(measurement.into()))])
    }

    pub(super) fn measurement(&self, seed: u64) -> Measurement {
        let spec = self.spec;
        Measurement {
            seed,
            warmup: spec.workload.for_warmup(),
            task: spec.accuracy.task.clone(),
            slo: spec.objective.slo.clone(),
            most_seconds: None,
            parity_passes: u8::from(spec.accuracy.name != TaskName::None),
            rounds: vec![spec.workload.clone(); spec.measurement.repeats as usize],
            is_sweep: false,
        }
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
        Block { purpose, reason, gpus, jobs }
    }

    /// A tag can move during a session, so it means what it did at its first use.
    fn pinned_image(&self, launch: &Launch) -> Option<String> {
        let image = launch.image()?;
        let mut results = self.counted.iter().flat_map(|attempt| attempt.results());
        results.find_map(|(job, result)| result.image_digest.clone().filter(|_| job.launch.image() == Some(image)))
    }
}
