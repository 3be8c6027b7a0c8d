//! The job that drives the engine's profiler. It is never timed, and its launch is no trial.

use super::{Situation, Stop, StopReason};
use crate::digest::derive_seed;
use crate::history::{Block, Purpose};
use crate::job::{JobResult, Measurement, Task};
use crate::profile::Profile;
use crate::spec::Mode;

impl<'a> Situation<'a> {
    pub fn profiled(&self) -> Option<&'a JobResult> {
        let attempt = self.counted.iter().find(|attempt| attempt.block.purpose == Purpose::Profile)?;
        attempt.results().next().map(|(_, result)| result)
    }

    pub fn profile(&self) -> Option<&'a Profile> {
        self.profiled()?.profile.as_ref()
    }

    pub(super) fn profile_block(&self) -> Option<Block> {
        let profiler = self.spec.engine.profiler.as_ref().filter(|_| self.spec.profile && self.profiled().is_none())?;
        let launch = self.dialect().apply(&profiler.edit(), &self.spec.baseline).ok()?.launch;
        let usual =
            self.measurement(Mode::WarmServer, &launch, derive_seed(self.spec.seed, "profile", 0)).without_eval();
        let most_seconds = (!self.trials.is_empty()).then(|| self.seconds_before_reserve());
        let measurement =
            Measurement { rounds: Vec::new(), profiled: Some(self.spec.workload.for_profile()), most_seconds, ..usual };
        let reason = "record where the baseline's GPU time goes".to_owned();
        Some(self.block(Purpose::Profile, reason, [("profile", &launch, Task::Measure(measurement.into()))]))
    }

    /// The whole of a session that only profiles.
    pub(super) fn lone_profile(&self) -> Result<Block, Stop> {
        match (self.profile_block(), self.profiled().and_then(|result| result.failure.as_ref())) {
            (Some(block), _) => self.ledger().afford_boots(1).map(|()| block),
            (None, Some(failure)) => Err(super::baseline_failure(failure.class, &failure.cause)),
            (None, None) if self.profile().is_some() => Err(StopReason::Completed.because("the profile is complete")),
            (None, None) => {
                Err(StopReason::BaselineArgError.because("the profiler's flags cannot be added to this command"))
            }
        }
    }
}
