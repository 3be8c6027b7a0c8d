//! `ci`: one session for one CI job, reported where the pull request's people look.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use warmlap_core::api::Session;
use warmlap_core::digest::Digest;
use warmlap_core::text::shorten;
use warmlap_core::units::Span;

use crate::ci::comment::{Outcome, Standing, stuck_job};
use crate::ci::context::{self, Context};
use crate::ci::github::{GitHub, Uncertain};
use crate::client::Client;
use crate::exit::{self, FailOn};
use crate::options::Remote;
use crate::render::{self, Output, Progress};
use crate::submission::{SpecSource, Submission};
use crate::{signals, watch};

/// A runner kills a cancelled step after 7.5 seconds, and the comment must be out by then.
const LAST_WAIT: Duration = Duration::from_secs(3);
const FIRST_POST: Duration = Duration::from_secs(30);
const LOG_LINES: usize = 20;

#[derive(clap::Args)]
pub struct Ci {
    #[command(flatten)]
    source: SpecSource,
    /// Tells this check from a pull request's others. Each key has one comment and one status [default: the spec's path, with any --set]
    #[arg(long)]
    key: Option<String>,
    /// Cancel the session if it has not finished by then, queue included
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Also write the report here, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Where people reach the dashboard [default: the server's address]
    #[arg(long, value_name = "URL")]
    details_url: Option<reqwest::Url>,
    /// Set the commit status and the job summary only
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
    context: Context,
    github: Option<GitHub>,
    key: String,
    link: String,
    comments: bool,
}

impl Reporter {
    fn marker(&self) -> String {
        format!("<!-- warmlap {} ", Digest::of(&self.key).short())
    }

    fn body(&self, standing: &Standing) -> String {
        standing.comment(&format!("{}{} -->", self.marker(), standing.session.id), &self.key, &self.context, &self.link)
    }

    /// Returns the comment of a later session, which is left as it is.
    async fn comment(&self, github: &GitHub, number: u64, standing: &Standing) -> anyhow::Result<Option<String>> {
        let (marker, id) = (self.marker(), &standing.session.id);
        let existing = github.find_comment(number, &marker).await?;
        // Ids sort by time.
        if let Some(later) =
            existing.as_ref().filter(|comment| comment.body.get(marker.len()..marker.len() + id.len()) > Some(id))
        {
            return Ok(Some(later.body.clone()));
        }
        github.save_comment(number, existing.map(|comment| comment.id), &self.body(standing)).await.map(|()| None)
    }

    /// A failure is a warning, since the result is also in the log, the job summary and the exit code.
    async fn post(&self, standing: &Standing) {
        let Some(github) = &self.github else { return };
        let mut later = None;
        if let Some(number) = self.context.pull_request.filter(|_| self.comments) {
            let posted = match self.comment(github, number, standing).await {
                // It may have been created, so it is looked for before it is sent again.
                Err(error) if error.is::<Uncertain>() => self.comment(github, number, standing).await,
                posted => posted,
            };
            later = posted
                .inspect_err(|error| render::warn(&format!("the comment was not posted: {error:#}")))
                .ok()
                .flatten();
        }
        if let Some(commit) =
            self.context.commit.as_ref().filter(|commit| later.is_none_or(|body| !body.contains(*commit)))
        {
            let (name, description) =
                (format!("warmlap/{}", self.key), format!("{}: {}", standing.outcome, standing.reason));
            if let Err(error) =
                github.set_status(commit, &name, standing.outcome.commit_state(), &description, &self.link).await
            {
                render::warn(&format!("the commit status was not set: {error:#}"));
            }
        }
    }
}

async fn submit(client: &Client, submission: &Submission) -> anyhow::Result<Session> {
    let started = Instant::now();
    loop {
        match client.submit(submission).await {
            Err(error) if watch::is_passing_outage(&error, started) => {
                render::say(format_args!("{error}; trying again"))
            }
            submitted => return submitted,
        }
        tokio::time::sleep((started.elapsed() / 2).clamp(Duration::from_secs(1), Duration::from_secs(20))).await;
    }
}

impl Ci {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (mut context, interrupted, client) =
            (Context::from_env(), signals::interruption()?, Client::remote(&self.remote)?);
        let mut submission = self.source.load()?.with_downloads().await?;
        let github = context.repository.as_deref().map(GitHub::from_env).transpose();
        let github =
            github.inspect_err(|error| render::warn(&format!("nothing will be posted: {error:#}"))).ok().flatten();
        let mut is_outdated = false;
        if let Some((github, number)) = github.as_ref().zip(context.pull_request)
            && let Some((branch, commit)) = interrupted.run_until_cancelled(github.head(number)).await.flatten()
        {
            is_outdated = *context.commit.get_or_insert(commit.clone()) != commit;
            context.branch = Some(branch);
        }
        if is_outdated {
            render::warn("the pull request has a later commit, so this run supersedes nothing and posts no comment");
        }
        let key = self.key.clone().or_else(|| self.source.shown()).unwrap_or_else(|| submission.spec.name.clone());
        let line = context.line_of_work().map(|line| format!("ci {}", Digest::of(&(line, &key)).short()));
        submission.file.supersede = submission.file.supersede.take().or(line).filter(|_| !is_outdated);
        submission.file.labels = context.labels().chain(submission.file.labels).collect();
        let session = interrupted.run_until_cancelled(submit(&client, &submission)).await;
        let session = session.ok_or_else(|| anyhow::anyhow!("interrupted before the server took the session"))??;

        let base = self.details_url.as_ref().map_or(client.url.as_str(), |url| url.as_str()).trim_end_matches('/');
        let reporter = Reporter {
            link: format!("{base}/#/sessions/{}", session.id),
            context,
            github,
            key,
            comments: !self.no_comment && !is_outdated,
        };

        let follow = async {
            let mut progress = Progress::start(&session);
            let submitted = Standing { reason: "submitted".to_owned(), ..Standing::going(session.clone()) };
            tokio::join!(
                tokio::time::timeout(FIRST_POST, reporter.post(&submitted)),
                watch::until_finished(&client, &session.id, &mut progress)
            )
            .1
        };
        let patience = self.timeout.map_or(Duration::MAX, |timeout| timeout.0);
        let mut standing = match interrupted.run_until_cancelled(tokio::time::timeout(patience, follow)).await {
            Some(Ok(Ok(report))) => {
                let condition = self.fail_on.holding(&report);
                Standing::finished(client.session(&session.id).await.unwrap_or(session), report, condition.as_deref())
            }
            Some(Ok(Err(error))) => {
                abandon(&client, session, &format!("CI lost track of the session: {error:#}"), Outcome::Failed).await
            }
            Some(Err(_)) => abandon(&client, session, "--timeout ran out", Outcome::Timeout).await,
            None => abandon(&client, session, "the CI job was cancelled", Outcome::Cancelled).await,
        };
        if matches!(standing.outcome, Outcome::Timeout | Outcome::Failed) {
            standing.log_tail = log_tail(&client, &standing).await.unwrap_or_default();
        }
        self.conclude(&reporter, &standing, &interrupted).await
    }

    async fn conclude(
        &self,
        reporter: &Reporter,
        standing: &Standing,
        interrupted: &CancellationToken,
    ) -> anyhow::Result<ExitCode> {
        let (report, id) = (standing.report.as_ref(), &standing.session.id);
        let printed = report.map(|report| self.output.print(report, render::report));
        render::say(format_args!("\nResult    {}: {}\nDetails   {}", standing.outcome, standing.reason, reporter.link));
        context::append_to("GITHUB_STEP_SUMMARY", &reporter.body(standing));
        let verdict = report.map(|report| report.verdict.to_string()).unwrap_or_default();
        let gain = report.and_then(|report| report.gain_pct).map(|gain| format!("{gain:.2}")).unwrap_or_default();
        context::append_to(
            "GITHUB_OUTPUT",
            &format!("session={id}\nresult={}\nverdict={verdict}\ngain_pct={gain}", standing.outcome),
        );
        if let Some((path, report)) = self.junit.as_ref().zip(report)
            && let Err(error) =
                std::fs::write(path, render::junit::report(report, self.fail_on.holding(report).as_deref()))
        {
            render::warn(&format!("cannot write {}: {error}", path.display()));
        }
        tokio::select! {
            () = reporter.post(standing) => {}
            () = async { interrupted.cancelled().await; tokio::time::sleep(LAST_WAIT).await } => render::warn("the result was not posted in time"),
        }
        printed.transpose()?;
        Ok(match (standing.outcome, report) {
            (Outcome::Timeout, _) => exit::TIMED_OUT.into(),
            (Outcome::Succeeded | Outcome::Failed, Some(report)) => self.fail_on.exit_code(report),
            _ => ExitCode::FAILURE,
        })
    }
}

/// Cancels the session, so that no GPU works for a job that nobody waits for.
async fn abandon(client: &Client, known: Session, why: &str, outcome: Outcome) -> Standing {
    let (id, mut standing) = (known.id.clone(), Standing::cut_short(known, why, outcome));
    let mut is_cancelled = false;
    let wind_up = async {
        standing = Standing::cut_short(client.session(&id).await?, why, outcome);
        standing.session = client.cancel(&id).await?;
        is_cancelled = true;
        while standing.session.stop_reason.is_none() {
            tokio::time::sleep(Duration::from_millis(100)).await;
            standing.session = client.session(&id).await?;
        }
        standing.report = Some(client.report(&id).await?);
        anyhow::Ok(())
    };
    drop(tokio::time::timeout(if outcome == Outcome::Timeout { LAST_WAIT * 10 } else { LAST_WAIT }, wind_up).await);
    if !is_cancelled {
        render::warn(&format!("the session could not be cancelled; run `warmlap cancel {id}`"));
    }
    standing
}

async fn log_tail(client: &Client, standing: &Standing) -> Option<Vec<String>> {
    let report = standing.report.as_ref()?;
    let job = stuck_job(report).or_else(|| report.evidence.jobs.last().filter(|job| job.failure_class.is_some()))?;
    let log = client.log(&report.id, job.number, 0).await.ok()?;
    let mut lines: Vec<String> =
        String::from_utf8_lossy(&log).lines().rev().take(LOG_LINES).map(|line| shorten(line, 300)).collect();
    lines.reverse();
    Some(lines)
}
