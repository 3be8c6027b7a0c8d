//! Where sessions stand.

use warmlap_core::api::Session;
use warmlap_core::text;
use warmlap_core::units::clock;

use super::Table;

/// What the session is doing or waiting for, or why it stopped.
pub fn activity(session: &Session) -> String {
    match (&session.stop_reason, &session.waiting_reason, &session.job) {
        (Some(reason), _, _) => format!("{reason}: {}", session.stop_detail.as_deref().unwrap_or_default()),
        (_, Some(reason), _) => format!("waiting: {reason}"),
        (_, _, Some(job)) if job.detail.is_empty() => {
            format!("job {} {}: {}", job.number, job.name, job.stage.in_words())
        }
        (_, _, Some(job)) => format!("job {} {}: {}, {}", job.number, job.name, job.stage.in_words(), job.detail),
        _ => "starting a job".to_owned(),
    }
}

pub fn budget_left(session: &Session) -> String {
    let (budget, spent) = (&session.budget, &session.spent);
    let boots = budget.boots.map(|boots| text::count(boots.saturating_sub(spent.boots), "boot"));
    let gpu_hours =
        budget.gpu_hours.map(|hours| format!("{:.1} GPU hours", (hours - spent.gpu_seconds / 3600.0).max(0.0)));
    let parts: Vec<String> =
        [clock(budget.time.seconds() - spent.run_seconds)].into_iter().chain(boots).chain(gpu_hours).collect();
    format!("{} left", parts.join(", "))
}

pub fn session(session: &Session) -> String {
    let spent = &session.spent;
    let phase = session.phase.map(|phase| format!(", in the {phase} phase")).unwrap_or_default();
    let node = session.job.as_ref().map(|job| format!(" on {}", job.node)).unwrap_or_default();
    [
        format!("{}  {}", session.name, session.id),
        format!("status    {}{phase}{node}", session.status),
        format!("          {}", activity(session)),
        format!(
            "spent     {} in {}, after {} in the queue",
            text::count(spent.boots, "boot"),
            clock(spent.run_seconds),
            clock(spent.queued_seconds)
        ),
        format!("budget    {}", budget_left(session)),
        format!("progress  last at {}", session.last_progress_at),
    ]
    .join("\n")
}

pub fn sessions(sessions: &[Session]) -> String {
    if sessions.is_empty() {
        return "There are no sessions yet. Start one with `warmlap submit SPEC`.".to_owned();
    }
    let mut table = Table::new(["id", "name", "status", "boots", "now"]);
    for session in sessions {
        let (name, now) = (text::shorten(&session.name, 30), text::shorten(&activity(session), 70));
        table.row([session.id.clone(), name, session.status.to_string(), session.spent.boots.to_string(), now]);
    }
    table.to_string()
}
