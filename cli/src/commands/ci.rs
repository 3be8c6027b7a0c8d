//! `ci`: one session for one CI job, reported where the pull request's people look.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;
use warmlap_core::api::Session;
use warmlap_core::base::digest::Digest;
use warmlap_core::base::text::shorten;
use warmlap_core::base::units::Span;

use crate::ci::comment::{CiResult, CiSession, stuck_job};
use crate::ci::context::{self, CiJob};
use crate::ci::github::{GitHub, Uncertain};
use crate::client::{Client, Process, patiently};
use crate::exit::{self, FailOn};
use crate::options::Remote;
use crate::render::{self, Output, Progress};
use crate::spec_source::SpecSource;
use crate::{follow, signals};

/// A runner kills a cancelled step after 7.5 seconds, and the comment must be out by then.
const LAST_WAIT: Duration = Duration::from_secs(3);
const FIRST_POST: Duration = Duration::from_secs(30);
const LOG_LINES: usize = 20;

#[derive(clap::Args)]
pub struct Ci {
    #[command(flatten)]
    source: SpecSource,
    /// A name for this check, if a pull request has several. Each name gets its own comment and commit status [default:
    /// the spec's path, with any --set]
    #[arg(long)]
    key: Option<String>,
    /// Cancel the session if it has not finished after this long, including time in the queue, like 2h [default: no
    /// limit]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Also write the report here, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// The dashboard's address, for links in the comment and the status [default: the server's address]
    #[arg(long, value_name = "URL")]
    details_url: Option<reqwest::Url>,
    /// Post no comment; only set the commit status and the job summary
    #[arg(long)]
    no_comment: bool,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    output: Output,
}

struct Reporter {
    context: CiJob,
    github: Option<GitHub>,
    key: String,
    link: String,
    comments: bool,
}

impl Reporter {
    fn marker(&self) -> String {
        format!("<!-- warmlap {} ", Digest::of(&self.key).short())
    }

    fn body(&self, standing: &CiSession) -> String {
        standing.comment(&format!("{}{} -->", self.marker(), standing.session.id), &self.key, &self.context, &self.link)
    }

    /// Returns the comment of a later session, which is left as it is.
    async fn comment(&self, github: &GitHub, number: u64, standing: &CiSession) -> Result<Option<String>> {
        let (marker, id) = (self.marker(), &standing.session.id);
        let existing = github.find_comment(number, &marker).await?;
        // Ids sort by time.
        if existing.as_ref().is_some_and(|comment| comment.body.get(marker.len()..marker.len() + id.len()) > Some(id)) {
            return Ok(existing.map(|later| later.body));
        }
        github.save_comment(number, existing.map(|comment| comment.id), &self.body(standing)).await.map(|()| None)
    }

    /// A failure is a warning, since the result is also in the log, the job summary and the exit code.
    async fn post(&self, standing: &CiSession) {
        let Some(github) = &self.github else { return };
        let mut later = None;
        if let Some(number) = self.context.pull_request.filter(|_| self.comments) {
            let posted = match self.comment(github, number, standing).await {
                // It may have been created, so it is looked for before it is sent again.
                Err(error) if error.is::<Uncertain>() => self.comment(github, number, standing).await,
                posted => posted,
            };
            later = or_warn(posted, "the comment was not posted").flatten();
        }
        let commit = self.context.commit.as_ref().filter(|commit| later.is_none_or(|body| !body.contains(*commit)));
        if let Some(commit) = commit {
            let set = github.set_status(commit, &self.key, standing, &self.link).await;
            or_warn(set, "the commit status was not set");
        }
    }
}

fn or_warn<T>(outcome: Result<T>, consequence: &str) -> Option<T> {
    outcome.inspect_err(|error| render::warn(&format!("{consequence}: {error:#}"))).ok()
}

impl Ci {
    pub async fn run(mut self) -> Result<ExitCode> {
        self.fail_on.add_defaults_of_ci();
        let (mut context, interrupted, client) =
            (CiJob::from_env(), signals::interruption()?, Client::remote(&self.remote)?);
        let mut submission = self.source.load()?.with_downloads().await?;
        let github = context.repository.as_deref().map(GitHub::from_env);
        let github = github.and_then(|github| or_warn(github, "nothing will be posted"));
        if let Some((github, head)) = github.as_ref().zip(context.unnumbered_head.as_ref()) {
            context.pull_request = interrupted.run_until_cancelled(github.pull_request_from(head)).await.flatten();
            if context.pull_request.is_none() {
                render::warn(&format!("no open pull request from {head} was found, so no comment will be posted"));
            }
        }
        let mut is_outdated = false;
        if let Some((github, number)) = github.as_ref().zip(context.pull_request)
            && let Some((branch, commit)) = interrupted.run_until_cancelled(github.head(number)).await.flatten()
        {
            is_outdated = *context.commit.get_or_insert(commit.clone()) != commit;
            context.branch = Some(branch);
        }
        if is_outdated {
            render::warn(
                "the pull request has a later commit, so this run cancels no earlier session and posts no comment",
            );
        }
        let key = self.key.clone().or_else(|| self.source.shown()).unwrap_or_else(|| submission.spec.name.clone());
        let line = context.line_of_work().map(|line| format!("ci {}", Digest::of(&(line, &key)).short()));
        submission.file.supersede = submission.file.supersede.take().or(line).filter(|_| !is_outdated);
        submission.file.labels = context.labels().chain(submission.file.labels).collect();
        let session = interrupted.run_until_cancelled(patiently(|| submission.send(&client))).await;
        let session = session.ok_or_else(|| anyhow::anyhow!("interrupted before the server took the session"))??;

        let base = self.details_url.as_ref().map_or(client.url.as_str(), |url| url.as_str()).trim_end_matches('/');
        let link = format!("{base}/#/sessions/{}", session.id);
        let reporter = Reporter { link, context, github, key, comments: !self.no_comment && !is_outdated };

        let follow = async {
            let mut progress = Progress::start(&session);
            let submitted = CiSession { reason: "submitted".to_owned(), ..CiSession::going(session.clone()) };
            let announcing = tokio::time::timeout(FIRST_POST, reporter.post(&submitted));
            tokio::join!(
                announcing,
                follow::with_optimiser(&client, &session.id, submission.optimiser.as_ref(), &mut progress)
            )
            .1
        };
        let patience = self.timeout.map_or(Duration::MAX, |timeout| timeout.0);
        let mut standing = match interrupted.run_until_cancelled(tokio::time::timeout(patience, follow)).await {
            Some(Ok(Ok(report))) => {
                let condition = self.fail_on.holding(&report);
                CiSession::finished(client.session(&session.id).await.unwrap_or(session), report, condition.as_deref())
            }
            Some(Ok(Err(error))) => {
                abandon(&client, session, &format!("CI lost track of the session: {error:#}"), CiResult::Failed).await
            }
            Some(Err(_)) => abandon(&client, session, "--timeout ran out", CiResult::Timeout).await,
            None => abandon(&client, session, "the CI job was cancelled", CiResult::Cancelled).await,
        };
        if matches!(standing.result, CiResult::Timeout | CiResult::Failed) {
            standing.log_tail = log_tail(&client, &standing).await.unwrap_or_default();
        }
        if let Some(withheld) = standing.report.as_ref().map(|report| report.withheld()) {
            standing.reason = withheld.mask(&standing.reason);
            standing.session.stop_detail = standing.session.stop_detail.map(|detail| withheld.mask(&detail));
        }
        self.conclude(&reporter, &standing, &interrupted).await
    }

    async fn conclude(&self, reporter: &Reporter, standing: &CiSession, stop: &CancellationToken) -> Result<ExitCode> {
        let (report, id) = (standing.report.as_ref(), &standing.session.id);
        let printed = report.map(|report| self.output.print(report, render::report));
        render::say(format_args!("\nResult    {}: {}\nDetails   {}", standing.result, standing.reason, reporter.link));
        context::append_to("GITHUB_STEP_SUMMARY", &reporter.body(standing));
        let verdict = render::or_blank(report.and_then(|report| report.verdict));
        let gain = render::decimal(report.and_then(|report| report.gain_pct), 2);
        let outputs = format!("session={id}\nresult={}\nverdict={verdict}\ngain_pct={gain}", standing.result);
        context::append_to("GITHUB_OUTPUT", &outputs);
        if let Some((path, report)) = self.junit.as_ref().zip(report)
            && let Err(error) = render::junit::report(report, self.fail_on.holding(report).as_deref())
                .and_then(|xml| Ok(std::fs::write(path, xml)?))
        {
            render::warn(&format!("cannot write {}: {error}", path.display()));
        }
        tokio::select! {
            () = reporter.post(standing) => {}
            () = async { stop.cancelled().await; tokio::time::sleep(LAST_WAIT).await } => render::warn("the result was not posted in time"),
        }
        printed.transpose()?;
        Ok(match (standing.result, report) {
            (CiResult::Timeout, _) => exit::TIMED_OUT.into(),
            (CiResult::Succeeded | CiResult::Failed, Some(report)) => self.fail_on.exit_code(report),
            _ => ExitCode::FAILURE,
        })
    }
}

/// Cancels the session, so that no GPU works for a job that nobody waits for.
async fn abandon(client: &Client, known: Session, why: &str, result: CiResult) -> CiSession {
    let (id, mut standing) = (known.id.clone(), CiSession::cut_short(known, why, result));
    let mut is_cancelled = false;
    let wind_up = async {
        standing = CiSession::cut_short(client.session(&id).await?, why, result);
        standing.session = client.cancel(&id).await?;
        is_cancelled = true;
        while standing.session.stop_reason.is_none() {
            tokio::time::sleep(Duration::from_millis(100)).await;
            standing.session = client.session(&id).await?;
        }
        standing.report = Some(client.report(&id).await?);
        anyhow::Ok(())
    };
    drop(tokio::time::timeout(if result == CiResult::Timeout { LAST_WAIT * 10 } else { LAST_WAIT }, wind_up).await);
    if !is_cancelled {
        render::warn(&format!("the session could not be cancelled; run `warmlap cancel {id}`"));
    }
    standing
}

async fn log_tail(client: &Client, standing: &CiSession) -> Option<Vec<String>> {
    let report = standing.report.as_ref()?;
    let job = stuck_job(report).or_else(|| report.evidence.jobs.last().filter(|job| job.failure_class.is_some()))?;
    let culprit = job.culprit.as_ref().and_then(|it| it.process.clone()).map(Process::from).unwrap_or_default();
    let log = client.log(&report.id, job.number, &culprit, 0).await.ok()?;
    let lines = report.published_log(job, String::from_utf8_lossy(&log).lines().tail(LOG_LINES));
    Some(lines.iter().map(|line| shorten(line, 300)).collect())
}
