//! The changes that a session may take after it was submitted: a new budget or priority, and more variants.

use crate::base::document::{Problem, Within};
use crate::base::text::count;
use crate::base::units::clock;
use crate::beliefs::Ideas;
use crate::evidence::Evidence;
use crate::history::{History, StopReason};
use crate::job::TrialId;
use crate::launch::Deployment;
use crate::spec::{
    self, Additions, Amendment, BASELINE, Budget, BudgetChange, Idea, Kind, PRIORITIES, Source, Spec, VariantFile,
};

/// The budget with which a session goes on. `stop` is why it had finished, if it had.
pub fn new_budget(
    spec: &Spec,
    history: &History,
    change: &BudgetChange,
    stop: Option<StopReason>,
) -> Result<Budget, Problem> {
    let old = &spec.budget;
    let new = Budget {
        time: change.time.unwrap_or(old.time),
        boots: change.boots.or(old.boots),
        trials: change.trials.or(old.trials),
        gpu_hours: change.gpu_hours.or(old.gpu_hours),
        queue: change.queue.unwrap_or(old.queue),
    };
    new.check().within("budget")?;
    check_covers_spending(&new, &Evidence::of(spec, history)).within("budget")?;
    let (key, has_grown) = match stop {
        Some(StopReason::TimeExhausted) => ("budget.time", new.time > old.time),
        Some(StopReason::BootsExhausted) => ("budget.boots", new.boots > old.boots),
        Some(StopReason::TrialsExhausted) => ("budget.trials", new.trials > old.trials),
        Some(StopReason::GpuHoursExhausted) => ("budget.gpu_hours", new.gpu_hours > old.gpu_hours),
        _ => return Ok(new),
    };
    has_grown
        .then_some(new)
        .ok_or_else(|| Problem::at(key, "the session stopped because this budget ran out; give a larger total"))
}

/// The setting that doubles the limit at which a session stopped, if it stopped at one.
pub fn doubled_budget(evidence: &Evidence<'_>, stop: StopReason) -> Option<String> {
    let (Budget { time, boots, trials, gpu_hours, .. }, history) = (&evidence.spec.budget, evidence.history);
    let (boots_spent, gpu_seconds) = history.spent();
    // The block that was running when a limit ran out may have overdrawn it.
    let twice = |limit: f64, spent: f64| (2.0 * limit.max(spent)).ceil();
    Some(match stop {
        StopReason::TimeExhausted => match twice(time.seconds() / 60.0, history.clocks.run_seconds / 60.0) {
            minutes @ ..120.0 => format!("budget.time={minutes}m"),
            minutes => format!("budget.time={}h", (minutes / 60.0).ceil()),
        },
        StopReason::BootsExhausted => format!("budget.boots={}", twice((*boots)?.into(), boots_spent.into())),
        StopReason::TrialsExhausted => format!("budget.trials={}", (*trials)?.saturating_mul(2)),
        StopReason::GpuHoursExhausted => format!("budget.gpu_hours={}", twice((*gpu_hours)?, gpu_seconds / 3600.0)),
        _ => return None,
    })
}

/// A limit that stays as it was may be overdrawn, since the block that was running when it ran out still counts.
fn check_covers_spending(new: &Budget, evidence: &Evidence<'_>) -> Result<(), Problem> {
    let (history, trials) = (evidence.history, evidence.trials().count() as u32);
    let ((boots, gpu_seconds), seconds) = (history.spent(), history.clocks.run_seconds);
    let spent = [
        ("time", seconds, clock(seconds)),
        ("boots", boots.into(), count(boots, "boot")),
        ("trials", trials.into(), count(trials, "trial")),
        ("gpu_hours", gpu_seconds / 3600.0, format!("{:.2} GPU hours", gpu_seconds / 3600.0)),
    ];
    let limits =
        |it: &Budget| [Some(it.time.seconds()), it.boots.map(f64::from), it.trials.map(f64::from), it.gpu_hours];
    for (((key, spent, shown), old), new) in spent.into_iter().zip(limits(&evidence.spec.budget)).zip(limits(new)) {
        if new != old && new.is_some_and(|limit| limit < spent) {
            bail_at!(key, "the session has spent {shown} already; a budget is a total, so give more than that");
        }
    }
    Ok(())
}

pub fn new_priority(priority: i32) -> Result<Amendment, Problem> {
    if !PRIORITIES.contains(&priority) {
        bail_at!("priority", "out of range; give {} to {}", PRIORITIES.start(), PRIORITIES.end());
    }
    Ok(Amendment::Priority(priority))
}

/// A trial, by the digest or the name that a report gives it.
fn parent<'a>(evidence: &'a Evidence<'a>, wanted: &str) -> Result<(&'a TrialId, &'a Deployment), String> {
    let baseline = &evidence.spec.baseline;
    let is_baseline = wanted == BASELINE || evidence.dialect().id(baseline).0.to_string() == wanted;
    match evidence.variants.iter().find(|trial| trial.deployment.0.to_string() == wanted || trial.name() == wanted) {
        _ if is_baseline => Ok((TrialId::BASELINE, baseline)),
        Some(trial) => Ok((trial.id, &trial.job.deployment)),
        None => Err(format!(
            "the session has booted no launch `{wanted}`; give the name or digest of one that it has, such as \
                 `best.digest` in the report"
        )),
    }
}

/// Checks a variant as if it had been listed from the start. It is the one idea of the result.
pub fn new_variant(spec: &Spec, history: &History, file: &VariantFile, source: Source) -> Result<Additions, Problem> {
    ensure!(spec.kind == Kind::Tune, "a `{}` session takes no further variants; submit a new session", spec.kind);
    let evidence = Evidence::of(spec, history);
    let (trial, deployment) = parent(&evidence, file.parent.as_deref().unwrap_or(BASELINE)).within("parent")?;
    if file.command.is_some() && !trial.is_baseline() {
        return Err(Problem::at("parent", "a `command` replaces the whole launch; give it or a `parent`, not both"));
    }
    let mut added = spec::read_later_variant(spec, (&spec.ideas, &spec.secrets), deployment, file)?;
    let ideas = Ideas::of(&evidence);
    for idea in &mut added.ideas {
        let is_play = spec.playbook && spec.engine.playbook.contains_key(&idea.name);
        let is_trial = history.attempts.iter().flat_map(|attempt| &attempt.block.jobs).any(|job| job.name == idea.name);
        if is_play || is_trial || idea.name.starts_with("recipe: ") {
            return Err(Problem::at("name", "the session has a variant of this name; choose another name"));
        }
        idea.source = source;
        idea.inherited = ideas.in_trial(trial).into_iter().flat_map(Idea::edits).cloned().collect();
        idea.ancestors = ideas.lineage(trial).into_iter().cloned().collect();
    }
    Ok(added)
}
