//! What a pull request is told of its session.

use std::time::SystemTime;

use itertools::{Itertools, chain};
use warmlap_core::api::{Session, Status};
use warmlap_core::base::text::count;
use warmlap_core::base::units::clock;
use warmlap_core::history::{StopReason, Verdict};
use warmlap_core::job::Stage;
use warmlap_core::launch::failure::FailureClass::{Cancelled, Hang};
use warmlap_core::report::{JobEvidence, Report};

use super::context::CiJob;
use crate::render::{activity, after, finding, in_brief, markdown, simulated, verdict_name};

/// GitHub's limit is 65,536 characters.
const LONGEST_BYTES: usize = 60_000;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CiResult {
    Running,
    Succeeded,
    Failed,
    Timeout,
    Cancelled,
}

impl std::fmt::Display for CiResult {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, formatter)
    }
}

impl CiResult {
    pub fn commit_state(self) -> &'static str {
        match self {
            Self::Running => "pending",
            Self::Succeeded => "success",
            Self::Failed => "failure",
            Self::Timeout | Self::Cancelled => "error",
        }
    }
}

pub struct CiSession {
    pub session: Session,
    pub report: Option<Report>,
    pub result: CiResult,
    /// In a line.
    pub reason: String,
    pub log_tail: Vec<String>,
}

/// The last job, if it hung or was cut short.
pub fn stuck_job(report: &Report) -> Option<&JobEvidence> {
    report.evidence.jobs.last().filter(|job| matches!(job.failure_class, Some(Hang | Cancelled)))
}

fn stuck_in(stage: Stage, node: &str, seconds: f64) -> String {
    format!("stuck in {} on {node} for {}", stage.in_words(), clock(seconds))
}

fn where_stuck(job: &JobEvidence) -> Option<String> {
    let (stage, seconds) = job.seconds.iter().rfind(|(stage, _)| **stage != Stage::Teardown)?;
    Some(stuck_in(*stage, job.node.as_ref()?, *seconds))
}

impl CiSession {
    pub fn going(session: Session) -> Self {
        Self { reason: activity(&session), session, report: None, result: CiResult::Running, log_tail: Vec::new() }
    }

    /// `condition` is a `--fail-on` condition that holds.
    pub fn finished(session: Session, report: Report, condition: Option<&str>) -> Self {
        let stop = report.stop_reason.unwrap_or(StopReason::InternalError);
        let (detail, queued) = (report.stop_detail.clone().unwrap_or_default(), clock(report.spent.queued_seconds));
        let found = verdict_name(&report) + &after(": ", markdown::gain(&report));
        let found = chain([found], in_brief(&report)).join("; ");
        let found = finding(&report).map_or(found, |lines| lines[..2].join("; "));
        let is_fruitless = report.verdict == Some(Verdict::Unvalidated);
        let (result, reason) = match (stop, stuck_job(&report).and_then(where_stuck), condition) {
            (StopReason::Cancelled, ..) => (CiResult::Cancelled, detail),
            (StopReason::QueueTimeout, ..) => (CiResult::Timeout, format!("queued {queued}, {detail}")),
            (StopReason::TimeExhausted | StopReason::BaselineFailed, Some(stuck), _) if is_fruitless => {
                (CiResult::Timeout, stuck)
            }
            _ if !stop.is_orderly() => (CiResult::Failed, detail),
            (_, stuck, Some(condition)) => {
                (CiResult::Failed, format!("--fail-on {condition} holds; {found}{}", after("; ", stuck)))
            }
            (_, Some(stuck), _) if report.verdict == Some(Verdict::Flagged) => (CiResult::Timeout, stuck),
            _ => (CiResult::Succeeded, found),
        };
        Self { session, report: Some(report), result, reason, log_tail: Vec::new() }
    }

    /// For a session that CI has stopped waiting for.
    pub fn cut_short(session: Session, why: &str, result: CiResult) -> Self {
        let queued = clock(session.summary.spent.queued_seconds);
        let state = match (&session.job, session.status) {
            (Some(job), _) => stuck_in(job.stage, &job.node, job.stage_seconds),
            (None, Status::Paused) => "paused".to_owned(),
            (None, _) => format!("queued {queued}, {}", session.waiting_reason.as_deref().unwrap_or("between jobs")),
        };
        let reason = if result == CiResult::Timeout { format!("{state}; {why}") } else { why.to_owned() };
        Self { reason, result, ..Self::going(session) }
    }

    fn resources(&self) -> Option<String> {
        let evidence = &self.report.as_ref()?.evidence;
        let node = evidence.node.as_ref()?;
        let share = if evidence.gpus.is_empty() { String::new() } else { format!("{} × ", evidence.gpus.len()) };
        let boots = count(self.session.summary.spent.boots, "boot");
        Some(format!("{share}{} on {}, {boots}", node.hardware(), node.name))
    }

    /// Sections that do not fit are left out whole, from the end.
    pub fn comment(&self, head: &str, key: &str, context: &CiJob, link: &str) -> String {
        let (session, summary) = (&self.session, &self.session.summary);
        let since_submission = |time: &Option<String>| {
            let time = time.as_ref().map_or(Ok(SystemTime::now()), |time| humantime::parse_rfc3339(time)).ok()?;
            Some(clock(time.duration_since(humantime::parse_rfc3339(&session.created_at).ok()?).ok()?.as_secs_f64()))
        };
        let dispatch = match session.started_at {
            Some(_) => since_submission(&session.started_at),
            None => Some("not dispatched".to_owned()),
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
            ("Stop reason", session.stop_reason.map(|reason| reason.to_string())),
            ("Detail", session.stop_detail.clone()),
        ];
        let rows = [["Result".to_owned(), format!("**{}**", self.result)]]
            .into_iter()
            .chain(texts.map(|(name, value)| [name.to_owned(), markdown::text(value.as_deref().unwrap_or("none"))]))
            .chain([["Details".to_owned(), format!("[dashboard](<{link}>)")]]);
        let simulated = simulated(summary.simulated);
        let title = format!("{head}\n### warmlap {}: {}{simulated}", markdown::text(key), self.result);
        let log = format!("The last lines of the log:\n\n{}", markdown::fenced("text", &self.log_tail.join("\n")));
        // The report does not know why a check failed or timed out.
        let cause = (self.result != CiResult::Succeeded && self.report.is_some()).then(|| markdown::text(&self.reason));
        let sections = chain!(
            cause,
            self.report.iter().flat_map(markdown::opening),
            (!self.log_tail.is_empty()).then_some(log),
            self.report.as_ref().map(|_| markdown::DETAILS.to_owned()),
            [markdown::table(["", ""], rows)],
            self.report.iter().flat_map(markdown::details),
        );
        sections.fold(title, |body, section| {
            if body.len() + section.len() < LONGEST_BYTES { format!("{body}\n\n{section}") } else { body }
        })
    }
}
