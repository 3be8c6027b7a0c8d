//! A pair of fresh boots, and what a check can say of several.

use std::sync::Arc;

use crate::history::{Assessment, Attempt, AttemptId, Check, Objection};
use crate::job::JobResult;
use crate::launch::Launch;
use crate::measure::metrics::Measurements;

/// One in which both arms were measured. In its arrays the baseline comes first.
pub struct Pair<'a> {
    pub id: AttemptId,
    pub attempt: &'a Attempt,
    pub baseline: Arc<Assessment>,
    pub candidate: Arc<Assessment>,
    pub results: [&'a JobResult; 2],
    pub log_gain: f64,
    /// Whether the gain is against no good request at all, and so has no size.
    pub is_unbounded: bool,
}

impl Pair<'_> {
    /// Says so if a variable that the arms differ in is inherited here otherwise than at the baseline's first boot.
    pub(super) fn other_baseline(&self, first_boot: &JobResult) -> Option<String> {
        let (here, there) = (&self.results[0].inherited, &first_boot.inherited);
        let [one, other] = self.attempt.block.jobs.first_chunk()?.each_ref().map(|job| job.deployment.launch());
        let value = |launch: &Launch, name: &str| {
            launch.env.get(name).cloned().or_else(|| launch.takes_from(here).remove(name))
        };
        let mut unlike = here.keys().chain(there.keys()).filter(|name| here.get(*name) != there.get(*name));
        let name = unlike.find(|name| value(one, name) != value(other, name))?;
        Some(format!(
            "{} has a different {name} in its environment than the baseline's first boot had",
            self.attempt.node_name()
        ))
    }

    pub fn measurements(&self) -> Option<[&Measurements; 2]> {
        Some([self.baseline.measurements.as_ref()?, self.candidate.measurements.as_ref()?])
    }
}

pub(super) enum Ruling {
    Held,
    /// It has nothing to go by, and stops nothing.
    Silent,
    /// It stops a win, and further pairs may settle it.
    Open(Objection),
    /// It stops a win, and no further pair could show more.
    Unproven(Objection),
    Failed(Objection),
}

impl Check {
    pub(super) fn objects(self, cause: String, accept_with: Option<String>) -> Objection {
        Objection { check: self, cause, accept_with }
    }
}
