//! A session as it runs: one line per finished job, and on a terminal a live status below them.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use warmlap_core::api::Session;
use warmlap_core::base::text::{abridge, shorten};
use warmlap_core::base::units::clock;
use warmlap_core::fleet::RunningJob;
use warmlap_core::history::{Outcome, Phase, Verdict};
use warmlap_core::job::Stage;
use warmlap_core::measure::workload::rate::RateStep;
use warmlap_core::report::{JobEvidence, Report};
use warmlap_core::spec::Source;
use warmlap_render::{activity, budget_left, estimate, or_blank};

use super::output::{harmless, say, warn};

/// Where there is no live status, as in a CI log, a longer silence looks like a hang.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub struct Progress {
    bar: ProgressBar,
    /// The lines that are already on the screen.
    said: HashSet<String>,
    jobs_shown: HashSet<u32>,
    silent_since: Instant,
    best: String,
}

impl Progress {
    pub fn start(session: &Session) -> Self {
        let name = style(&session.summary.name).bold().for_stderr();
        say(format_args!("{name} {}, with {}", session.id, budget_left(session)));
        session.summary.warnings.iter().for_each(|warning| warn(warning));
        let layout = ProgressStyle::with_template("\n{spinner} {wide_msg}\n  {prefix:.dim}");
        let bar = ProgressBar::new_spinner().with_style(layout.expect("the template is valid"));
        let said = session.summary.warnings.iter().cloned().collect();
        Self { bar, said, jobs_shown: HashSet::new(), silent_since: Instant::now(), best: "none yet".to_owned() }
    }

    pub fn note(&self, line: &str) {
        self.bar.suspend(|| say(line));
    }

    /// For whatever runs beside it.
    pub fn notes(&self) -> impl Fn(&str) + use<> {
        let bar = self.bar.clone();
        move |line| bar.suspend(|| say(line))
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
        let age = session.summary.spent.queued_seconds + session.summary.spent.run_seconds;
        if let Some(reason) = session.waiting_reason.as_ref().filter(|_| age > 1.0) {
            self.wait(reason);
        }
        if self.bar.is_hidden() {
            signs_of_life(&session.jobs, &mut self.silent_since, Instant::now()).into_iter().for_each(say);
        }
        let phase = or_blank(session.summary.phase.map(|phase| format!("{} ", style(phase).cyan().for_stderr())));
        self.bar.set_message(harmless(&format!("{phase}{}", activity(session))));
        self.bar.set_prefix(format!("{}; best so far: {}", budget_left(session), self.best));
    }

    fn take(&mut self, report: &Report) {
        for warning in report.warnings.iter().filter(|warning| self.said.insert(warning.to_string())) {
            self.bar.suspend(|| warn(warning));
        }
        for job in report.evidence.jobs.iter().filter(|job| self.jobs_shown.insert(job.number)) {
            self.bar.suspend(|| say(job_line(report, job)));
            self.silent_since = Instant::now();
        }
        let unbooted = report.variants.iter().filter(|entry| entry.job.or(entry.failed_job).is_none());
        for entry in unbooted.filter(|entry| entry.outcome == Outcome::Failed) {
            let line = format!("     not booted {}: {}", entry.name, or_blank(entry.reason.as_ref()));
            if self.said.insert(line.clone()) {
                self.note(&line);
            }
        }
        let best = report.candidate.as_ref().and_then(|candidate| {
            let name = abridge(&candidate.name, 40);
            match report.verdict {
                Some(Verdict::ValidatedWin) => {
                    Some(format!("{name}{}, validated", or_blank(report.gain_pct.map(|gain| format!(" {gain:+.1}%")))))
                }
                None | Some(Verdict::Unvalidated) => {
                    Some(format!("{name} {}, not validated", estimate(Some(candidate.search_gain_pct?))))
                }
                _ => None,
            }
        });
        self.best = best.unwrap_or_else(|| "the baseline".to_owned());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// How far each job is, if nothing has been said for too long.
fn signs_of_life(jobs: &[RunningJob], silent_since: &mut Instant, now: Instant) -> Vec<String> {
    if jobs.is_empty() || now - *silent_since < LONGEST_SILENCE {
        return Vec::new();
    }
    *silent_since = now;
    let line = |RunningJob { number, stage, detail, .. }: &RunningJob| {
        let detail = if detail.is_empty() { String::new() } else { format!(": {}", shorten(detail, 100)) };
        format!("     job {number} is in {}{detail}", stage.in_words())
    };
    jobs.iter().map(line).collect()
}

/// How a boot's search for its highest rate ended.
fn found_rate(steps: &[RateStep]) -> Option<String> {
    let held = steps.iter().filter(|step| step.miss.is_none()).map(|step| step.rate).reduce(f64::max);
    let none = || Some(format!("even {:.2} req/s was too fast", steps.last()?.rate));
    held.map(|rate| format!("met the SLOs at {rate:.2} req/s")).or_else(none)
}

fn job_line(report: &Report, job: &JobEvidence) -> String {
    let entry = report.variants.iter().chain([&report.baseline]).find(|entry| entry.job == Some(job.number));
    let score = match job.phase {
        Phase::Capacity => found_rate(&job.rate_steps),
        _ => job.score.map(|score| report.metric.show(score)),
    };
    let gain = entry.and_then(|entry| entry.search_gain_pct).map(|gain| estimate(Some(gain)));
    let trouble = match (entry.filter(|entry| entry.outcome != Outcome::Measured), &job.cause) {
        (Some(entry), _) => Some(format!("{}: {}", entry.outcome, entry.reason.as_deref().unwrap_or_default())),
        (None, Some(cause)) if job.counted => Some(format!("failed: {cause}")),
        (None, Some(cause)) => Some(format!("not counted: {cause}")),
        (None, None) => None,
    };
    let trouble = trouble.map(|trouble| style(format!("\n     {}", shorten(&trouble, 200))).yellow().for_stderr());
    let combination = entry.filter(|entry| entry.source == Some(Source::Combination));
    let change = combination.map(|entry| style(shorten(&entry.change, 100)).dim().for_stderr().to_string());
    let findings = [score, gain, change].into_iter().flatten().join("  ");
    let name = match job.phase {
        Phase::Probe if job.seconds.contains_key(&Stage::Build) => format!("build {}", report.evidence.engine),
        Phase::Probe => report.evidence.engine.clone(),
        _ => abridge(&report.name_of(job), 28),
    };
    let time = clock(job.seconds.values().sum());
    let line = format!("{:>3}  {:<8}  {name:<28} {time:>7}  {findings}", job.number, job.phase);
    format!("{}{}", line.trim_end(), or_blank(trouble))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_job_says_how_far_it_is_once_a_minute_however_short_its_stages() {
        let start = Instant::now();
        let mut silent_since = start;
        let after = |seconds| {
            let ((name, node, nodes), detail) = (Default::default(), format!("{seconds}/200 questions"));
            let job = RunningJob { number: 2, name, node, nodes, stage: Stage::Eval, stage_seconds: 1.0, detail };
            signs_of_life(&[job], &mut silent_since, start + Duration::from_secs(seconds)).pop()
        };
        let line = |done| Some(format!("     job 2 is in the accuracy check: {done}/200 questions"));
        assert_eq!([5, 61, 119, 122].map(after), [None, line(61), None, line(122)]);
    }

    #[test]
    fn a_search_for_the_rate_ends_with_the_highest_that_held_or_the_lowest_that_did_not() {
        let step = |rate, holds: bool| RateStep { rate, miss: (!holds).then(String::new), is_saturated: false };
        let found = found_rate(&[step(4.0, false), step(2.0, true), step(2.8, true), step(3.4, false)]);
        assert_eq!(found.unwrap(), "met the SLOs at 2.80 req/s");
        assert_eq!(found_rate(&[step(4.0, false), step(2.0, false)]).unwrap(), "even 2.00 req/s was too fast");
    }
}
