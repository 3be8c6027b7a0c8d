//! What ends a session before the planner would.

use crate::history::{History, MOST_ATTEMPTS, Stop, StopReason};
use crate::spec::Spec;

/// What ends a session even while a block is open.
pub fn interruption(spec: &Spec, history: &History) -> Option<Stop> {
    let budget = &spec.budget;
    // A spare agent that was taken by another session leaves a block queued, which is no wait while others run.
    let queued = history.queued().filter(|_| history.open().count() == 1);
    let losses = history.losses_in_a_row();
    let is_overdue = history.open().next().is_some() && history.clocks.run_seconds >= budget.time.seconds();
    let has_waited_too_long = queued.is_some() && history.clocks.waiting_seconds >= budget.queue.seconds();
    if let Some(detail) = &history.cancellation {
        Some(StopReason::Cancelled.because(detail))
    } else if losses >= MOST_ATTEMPTS {
        let lost = history.attempts.iter().rev().filter(|it| it.lost_in_job.is_some()).take(losses);
        let jobs = lost.filter_map(|it| it.block.jobs.iter().find(|job| Some(job.number) == it.lost_in_job));
        let names = Vec::from_iter(jobs.map(|job| job.name.as_str()));
        let is_one = names.len() == losses && names.iter().all(|name| *name == names[0]);
        let running = if is_one { format!(", each time while {} ran", names[0]) } else { String::new() };
        Some(StopReason::AgentLost.because(format!("the agent was lost {losses} times in a row{running}")))
    } else if queued.is_some() && losses > 0 && (is_overdue || has_waited_too_long) {
        Some(StopReason::AgentLost.because("the agent was lost, and no other took its place"))
    } else if let Some(attempt) = queued.filter(|_| has_waited_too_long) {
        let needs = spec.placement.describe(attempt.block.gpus);
        let needs = if needs.is_empty() { needs } else { format!(" with {needs}") };
        Some(StopReason::QueueTimeout.because(format!("no agent{needs} was free for {}", budget.queue)))
    } else {
        let attempt = history.open().next().filter(|_| is_overdue)?;
        let doing = if queued.is_some() { "while waiting for an agent" } else { "during a boot" };
        let phase = attempt.block.purpose.phase();
        let detail = format!("the time budget of {} ran out {doing}, in the {phase} phase", budget.time);
        Some(StopReason::TimeExhausted.because(detail))
    }
}
