//! What a pull request is told of its session.

use std::time::SystemTime;

use warmlap_core::api::{Session, Status};
use warmlap_core::failure::FailureClass;
use warmlap_core::job::Stage;
use warmlap_core::planner::{StopReason, Verdict};
use warmlap_core::report::{JobEvidence, Report};
use warmlap_core::text::count;
use warmlap_core::units::clock;

use super::context::Context;
use crate::render::{activity, markdown};

/// GitHub's limit is 65,536 characters.
const LONGEST_BYTES: usize = 60_000;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Running,
    Succeeded,
    Failed,
    Timeout,
    Cancelled,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, formatter)
    }
}

impl Outcome {
    pub fn commit_state(self) -> &'static str {
        match self {
            Self::Running => "pending",
            Self::Succeeded => "success",
            Self::Failed => "failure",
            Self::Timeout | Self::Cancelled => "error",
        }
    }
}

/// A session as CI sees it.
pub struct Standing {
    pub session: Session,
    pub report: Option<Report>,
    pub outcome: Outcome,
    /// In a line.
    pub reason: String,
    pub log_tail: Vec<String>,
}

/// The last job, if it hung or was cut short.
pub fn stuck_job(report: &Report) -> Option<&JobEvidence> {
    report
        .evidence
        .jobs
        .last()
        .filter(|job| matches!(job.failure_class, Some(FailureClass::Hang | FailureClass::Cancelled)))
}

fn where_stuck(job: &JobEvidence) -> Option<String> {
    let (stage, seconds) = job.seconds.iter().rfind(|(stage, _)| **stage != Stage::Teardown)?;
    Some(format!("stuck in {} on {} for {}", stage.in_words(), job.node.as_ref()?, clock(*seconds)))
}

impl Standing {
    pub fn going(session: Session) -> Self {
        Self { reason: activity(&session), session, report: None, outcome: Outcome::Running, log_tail: Vec::new() }
    }

    /// `condition` is a `--fail-on` condition that holds.
    pub fn finished(session: Session, report: Report, condition: Option<&str>) -> Self {
        let (stop, detail) =
            (report.stop_reason.unwrap_or(StopReason::InternalError), report.stop_detail.clone().unwrap_or_default());
        let found = [Some(markdown::verdict(&report)), markdown::gain(&report)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": ");
        let is_fruitless = report.verdict == Verdict::Unvalidated;
        let (outcome, reason) = match (stop, stuck_job(&report).and_then(where_stuck), condition) {
            (StopReason::Cancelled, ..) => (Outcome::Cancelled, detail),
            (StopReason::QueueTimeout, ..) => {
                (Outcome::Timeout, format!("queued {}, {detail}", clock(report.spent.queued_seconds)))
            }
            (StopReason::TimeExhausted | StopReason::BaselineFailed, Some(stuck), _) if is_fruitless => {
                (Outcome::Timeout, stuck)
            }
            _ if !stop.is_orderly() => (Outcome::Failed, detail),
            (.., Some(condition)) => (Outcome::Failed, format!("--fail-on {condition} holds; {found}")),
            (_, Some(stuck), _) if report.verdict == Verdict::Flagged => (Outcome::Timeout, stuck),
            _ => (Outcome::Succeeded, found),
        };
        Self { session, report: Some(report), outcome, reason, log_tail: Vec::new() }
    }

    /// For a session that CI has stopped waiting for.
    pub fn cut_short(session: Session, why: &str, outcome: Outcome) -> Self {
        let state = match (&session.job, session.status) {
            (Some(job), _) => {
                format!("stuck in {} on {} for {}", job.stage.in_words(), job.node, clock(job.stage_seconds))
            }
            (None, Status::Paused) => "paused".to_owned(),
            (None, _) => format!(
                "queued {}, {}",
                clock(session.summary.spent.queued_seconds),
                session.waiting_reason.as_deref().unwrap_or("between jobs")
            ),
        };
        let reason = if outcome == Outcome::Timeout { format!("{state}; {why}") } else { why.to_owned() };
        Self { reason, outcome, ..Self::going(session) }
    }

    fn resources(&self) -> Option<String> {
        let evidence = &self.report.as_ref()?.evidence;
        let node = evidence.node.as_ref()?;
        let share = if evidence.gpus.is_empty() { String::new() } else { format!("{} × ", evidence.gpus.len()) };
        Some(format!(
            "{share}{} on {}, {}",
            node.hardware(),
            node.name,
            count(self.session.summary.spent.boots, "boot")
        ))
    }

    /// Sections that do not fit are left out whole, from the end.
    pub fn comment(&self, head: &str, key: &str, context: &Context, link: &str) -> String {
        let (session, summary) = (&self.session, &self.session.summary);
        let since_submission = |time: &Option<String>| {
            let time = time.as_ref().map_or(Ok(SystemTime::now()), |time| humantime::parse_rfc3339(time)).ok()?;
            Some(clock(time.duration_since(humantime::parse_rfc3339(&session.created_at).ok()?).ok()?.as_secs_f64()))
        };
        let dispatch = if session.started_at.is_some() {
            since_submission(&session.started_at)
        } else {
            Some("not dispatched".to_owned())
        };
        let texts = [
            ("Model", Some(format!("{} on {}", summary.model.as_ref().unwrap_or(&summary.name), summary.engine))),
            ("Resources", self.resources()),
            ("PR branch", context.branch.clone()),
            ("Commit", context.commit.clone()),
            ("Session", Some(session.id.clone())),
            ("Queue → dispatch", dispatch),
            ("Run time", Some(clock(summary.spent.run_seconds))),
            ("Total", since_submission(&session.finished_at)),
            ("Reason", Some(self.reason.clone())),
            ("Detail", session.stop_detail.clone()),
        ];
        let rows = [["Result".to_owned(), format!("**{}**", self.outcome)]]
            .into_iter()
            .chain(texts.map(|(name, value)| [name.to_owned(), markdown::text(value.as_deref().unwrap_or("none"))]))
            .chain([["Details".to_owned(), format!("[dashboard](<{link}>)")]])
            .chain(self.report.iter().flat_map(markdown::findings));
        let simulated = if summary.simulated { " (simulated)" } else { "" };
        let title = format!("{head}\n### warmlap {}: {}{simulated}", markdown::text(key), self.outcome);
        let log = Some(&self.log_tail).filter(|lines| !lines.is_empty());
        let log =
            log.map(|lines| format!("The last lines of the log:\n\n{}", markdown::fenced("text", &lines.join("\n"))));
        let sections = [markdown::table(["", ""], rows)]
            .into_iter()
            .chain(log)
            .chain(self.report.iter().flat_map(markdown::evidence));
        sections.fold(title, |body, section| {
            if body.len() + section.len() < LONGEST_BYTES { format!("{body}\n\n{section}") } else { body }
        })
    }
}
