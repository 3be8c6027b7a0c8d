//! Where sessions stand.

use itertools::{Itertools, chain};
use warmlap_core::api::{Page, Session, Status};
use warmlap_core::base::text;
use warmlap_core::base::units::clock;
use warmlap_core::fleet::RunningJob;

use super::table::Table;
use super::words::{after, gain, or_blank, simulated};

fn doing(job: &RunningJob) -> String {
    format!("job {} {}: {}", job.number, job.name, job.stage.in_words())
}

/// What the session is doing or waiting for, or why it stopped.
pub fn activity(session: &Session) -> String {
    match (&session.stop_reason, &session.waiting_reason, &session.job) {
        (Some(reason), _, _) => format!("{reason}: {}", session.stop_detail.as_deref().unwrap_or_default()),
        (_, Some(reason), _) => format!("waiting: {reason}"),
        (_, _, Some(job)) if job.detail.is_empty() => doing(job),
        (_, _, Some(job)) => format!("{}, {}", doing(job), job.detail),
        _ if session.status == Status::Paused => "paused; `warmlap resume` goes on".to_owned(),
        _ => "starting a job".to_owned(),
    }
}

pub fn budget_left(session: &Session) -> String {
    let (budget, spent) = (&session.summary.budget, &session.summary.spent);
    let boots = budget.boots.map(|boots| text::count(boots.saturating_sub(spent.boots), "boot"));
    let gpu_hours =
        budget.gpu_hours.map(|hours| format!("{:.1} GPU hours", (hours - spent.gpu_seconds / 3600.0).max(0.0)));
    chain!([clock(budget.time.seconds() - spent.run_seconds)], boots, gpu_hours).join(", ") + " left"
}

/// A data folder does not tell what an unfinished session is doing, and its summary is that of its start.
fn is_current(session: &Session, is_live: bool) -> bool {
    is_live || session.status == Status::Finished
}

fn known_activity(session: &Session, is_live: bool) -> String {
    if is_current(session, is_live) { activity(session) } else { "see `warmlap report`".to_owned() }
}

/// Enough to know it by before it is deleted.
pub fn session_line(session: &Session) -> String {
    let state = session.finished_at.as_ref().map_or(session.status.to_string(), |time| format!("finished {time}"));
    format!("{}  {}, by {}, {state}", session.id, text::shorten(&session.summary.name, 40), session.submitted_by)
}

pub fn session(session: &Session, is_live: bool) -> String {
    let spent = &session.summary.spent;
    let phase = session.summary.phase.map(|phase| format!(", in the {phase} phase")).unwrap_or_default();
    let nodes = |job: &RunningJob| if job.nodes.is_empty() { job.node.clone() } else { job.nodes.join(", ") };
    let node = after(" on ", session.job.as_ref().map(nodes));
    let others = session.jobs.iter().skip(1).map(|job| format!("\n          {} on {}", doing(job), nodes(job)));
    let reason = or_blank(session.summary.verdict_reason.map(|reason| format!(" ({reason})")));
    let verdict = session
        .summary
        .verdict
        .map(|verdict| format!("{verdict}{reason}{}", after(", ", session.summary.gain_pct.map(|it| gain(Some(it))))));
    let verdict = session.summary.finding.clone().or(verdict);
    let [run, queued] = [spent.run_seconds, spent.queued_seconds].map(clock);
    let progress = [
        format!("spent     {} in {run}, and {queued} in the queue", text::count(spent.boots, "boot")),
        format!("budget    {}", budget_left(session)),
        format!("progress  last at {}", session.last_progress_at),
    ];
    let elsewhere = "`warmlap report` shows what it has measured, and `warmlap logs -f` what its engine is doing";
    let activity = if is_current(session, is_live) { activity(session) } else { elsewhere.to_owned() };
    let standing = [
        format!("{}  {}", session.summary.name, session.id),
        format!("status    {}{phase}{node}", session.status),
        format!("          {activity}{}", others.collect::<String>()),
        format!("verdict   {}", verdict.unwrap_or_else(|| "none yet".to_owned())),
        format!("by        {}, with priority {}", session.submitted_by, session.summary.priority),
    ];
    chain(standing, progress.into_iter().filter(|_| is_current(session, is_live))).join("\n")
}

pub fn sessions(Page { items: sessions, .. }: &Page<Session>, is_live: bool) -> String {
    if sessions.is_empty() {
        return "No sessions were found. Start one with `warmlap tune`, or on a server with `warmlap submit`."
            .to_owned();
    }
    // On one person's machine the column would only repeat itself.
    let tells_who = is_live || !sessions.iter().map(|session| &session.submitted_by).all_equal();
    let mut table = Table::new(["id", "name", "by", "status", "verdict", "gain", "boots", "activity or stop reason"])
        .dropping(&[2, 6]);
    for session in sessions {
        let summary = &session.summary;
        table.row([
            session.id.clone(),
            text::shorten(&summary.name, 30) + simulated(summary.simulated),
            or_blank(tells_who.then(|| text::shorten(&session.submitted_by, 16))),
            session.status.to_string(),
            summary.finding.clone().unwrap_or_else(|| or_blank(summary.verdict)),
            gain(summary.gain_pct),
            or_blank(is_current(session, is_live).then_some(summary.spent.boots)),
            session
                .stop_reason
                .map_or_else(|| text::shorten(&known_activity(session, is_live), 70), |reason| reason.to_string()),
        ]);
    }
    table.to_string()
}
