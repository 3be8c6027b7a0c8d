//! A session as it runs: one line per finished job, and on a terminal a live status below them.

use std::collections::HashSet;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use warmlap_core::api::Session;
use warmlap_core::history::Phase;
use warmlap_core::planner::{Outcome, Verdict};
use warmlap_core::report::{Entry, JobEvidence, Report};
use warmlap_core::spec::Source;
use warmlap_core::text::{abridge, shorten};
use warmlap_core::units::clock;

use super::session::{activity, budget_left};
use super::{harmless, say, warn};

pub struct Progress {
    bar: ProgressBar,
    /// The lines that are already on the screen.
    said: HashSet<String>,
    jobs_shown: HashSet<u32>,
    best: String,
}

impl Progress {
    pub fn start(session: &Session) -> Self {
        say(format_args!(
            "{} {}, with {}",
            style(&session.summary.name).bold().for_stderr(),
            session.id,
            budget_left(session)
        ));
        session.summary.warnings.iter().for_each(|warning| warn(warning));
        let layout =
            ProgressStyle::with_template("\n{spinner} {wide_msg}\n  {prefix:.dim}").expect("the template is valid");
        let said = session.summary.warnings.iter().cloned().collect();
        Self {
            bar: ProgressBar::new_spinner().with_style(layout),
            said,
            jobs_shown: HashSet::new(),
            best: "none yet".to_owned(),
        }
    }

    pub fn note(&self, line: &str) {
        self.bar.suspend(|| say(line));
    }

    /// Without a terminal, each reason for waiting is said once.
    pub fn wait(&mut self, reason: &str) {
        self.bar.set_message(format!("waiting: {reason}"));
        if self.bar.is_hidden() && self.said.insert(reason.replace(char::is_numeric, "")) {
            say(format_args!("waiting: {reason}"));
        }
    }

    pub fn update(&mut self, session: &Session, report: Option<&Report>) {
        if let Some(report) = report {
            self.take(report);
        }
        // An agent that is just starting is no news.
        if let Some(reason) = session
            .waiting_reason
            .as_ref()
            .filter(|_| session.summary.spent.queued_seconds + session.summary.spent.run_seconds > 1.0)
        {
            self.wait(reason);
        }
        let phase =
            session.summary.phase.map(|phase| format!("{} ", style(phase).cyan().for_stderr())).unwrap_or_default();
        self.bar.set_message(harmless(&format!("{phase}{}", activity(session))));
        self.bar.set_prefix(format!("{}; best so far: {}", budget_left(session), self.best));
    }

    fn take(&mut self, report: &Report) {
        for warning in report.warnings.iter().filter(|warning| self.said.insert(warning.to_string())) {
            self.bar.suspend(|| warn(warning));
        }
        for job in report.evidence.jobs.iter().filter(|job| self.jobs_shown.insert(job.number)) {
            self.bar.suspend(|| say(job_line(report, job)));
        }
        let unbooted = report.variants.iter().filter(|entry| entry.outcome == Outcome::Failed && entry.job.is_none());
        for line in unbooted
            .map(|entry| format!("     not booted {}: {}", entry.name, entry.reason.as_deref().unwrap_or_default()))
        {
            if self.said.insert(line.clone()) {
                self.note(&line);
            }
        }
        let best = report.candidate.as_ref().and_then(|candidate| match report.verdict {
            Verdict::ValidatedWin => {
                Some(format!("{} {:+.1}%, validated", abridge(&candidate.name, 40), report.gain_pct?))
            }
            Verdict::Unvalidated => {
                Some(format!("{} {:+.1}%, not validated", abridge(&candidate.name, 40), candidate.search_gain_pct?))
            }
            _ => None,
        });
        self.best = best.unwrap_or_else(|| "the baseline".to_owned());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn job_line(report: &Report, job: &JobEvidence) -> String {
    let entry: Option<&Entry> =
        report.variants.iter().chain([&report.baseline]).find(|entry| entry.job == Some(job.number));
    let score = job.score.map(|score| report.metric.show(score));
    let gain = entry.and_then(|entry| entry.search_gain_pct).map(|gain| format!("{gain:+.1}%"));
    let trouble = match (entry.filter(|entry| entry.outcome != Outcome::Measured), &job.cause) {
        (Some(entry), _) => Some(format!("{}: {}", entry.outcome, entry.reason.as_deref().unwrap_or_default())),
        (None, Some(cause)) if job.counted => Some(format!("failed: {cause}")),
        (None, Some(cause)) => Some(format!("not counted: {cause}")),
        (None, None) => None,
    };
    let trouble =
        trouble.map(|trouble| style(format!("\n     {}", shorten(&trouble, 200))).yellow().for_stderr().to_string());
    let change = entry
        .filter(|entry| entry.source == Some(Source::Combination))
        .map(|entry| style(shorten(&entry.change, 100)).dim().for_stderr().to_string());
    let findings: Vec<String> = [score, gain, change].into_iter().flatten().collect();
    let name = if job.phase == Phase::Probe { report.evidence.engine.clone() } else { abridge(&job.name, 28) };
    format!(
        "{:>3}  {:<8}  {name:<28} {:>7}  {}",
        job.number,
        job.phase,
        clock(job.seconds.values().sum()),
        findings.join("  ")
    )
    .trim_end()
    .to_owned()
        + &trouble.unwrap_or_default()
}
