//! Which of a launch's jobs shows what went wrong with it.

use crate::evidence::{Evidence, Trial, Validation};
use crate::history::{Outcome, Phase, Purpose, VerdictReason};
use crate::launch::Deployment;
use crate::spec::Kind;

/// The probe in which its patch or its build failed. That job's log has the compiler's output.
pub(super) fn failed_build(evidence: &Evidence<'_>, deployment: &Deployment) -> Option<u32> {
    let mut probed =
        deployment.launches().filter(|it| it.made().is_some()).filter_map(|it| evidence.probed.result_for(it));
    let failed = probed.find(|result| result.failure.is_some())?;
    evidence.results().filter(|(_, result)| *result == failed).map(|(job, _)| job.number).next()
}

/// A launch that has broken is not booted again, so its last block is the one that shows why.
pub(super) fn failed_job(evidence: &Evidence<'_>, trial: &Trial<'_>) -> Option<u32> {
    use VerdictReason::{Accuracy, DropIn, Unearned};
    let has_broken =
        |it: &Validation<'_>| it.rejection.is_some() || matches!(it.ending, Some(Err(Accuracy | DropIn | Unearned)));
    let is_broken = matches!(trial.assessment.outcome, Outcome::Failed | Outcome::AccuracyRejected)
        || evidence.validations_of(trial.id).any(has_broken);
    evidence.counted.iter().rev().take_while(|_| is_broken).find_map(|(_, attempt)| {
        let purpose = &attempt.block.purpose;
        let is_judged = !matches!(purpose, Purpose::Control | Purpose::Capacity { .. })
            && (purpose.phase() != Phase::Sweep || evidence.spec.kind == Kind::Sweep);
        let mut boots = attempt.results().filter(|(job, _)| job.boots(trial.id));
        let failed = boots.clone().find(|(_, result)| result.failure.is_some());
        failed.or_else(|| boots.next().filter(|_| is_judged)).map(|(job, _)| job.number)
    })
}
