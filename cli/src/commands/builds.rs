//! `watch` and `bisect`, on this machine or on a server.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use warmlap_core::api::BuildSeries;
use warmlap_core::base::document::Document;
use warmlap_core::history::StopReason;
use warmlap_core::report::Report;
use warmlap_core::spec::{SeriesFile, TextOr};

use super::local::{self, Local, Work};
use super::sessions::report_of;
use crate::client::{Client, patiently};
use crate::exit::{bad_input, refuse};
use crate::options::{Remote, Webhooks};
use crate::spec_source::SpecSource;
use crate::submission::Submission;
use crate::{place, render, signals, uploads};

/// A limit, and rarely spent: a proof can take a dozen pairs, for which the usual two hours are too few.
const USUAL_BUDGET: &str = "16h";

#[derive(clap::Args)]
struct Venue {
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    local: Local,
}

#[derive(clap::Args)]
#[command(mut_arg("build", |it| it.required(true)))]
#[command(mut_arg("budget", |it| it.help("How long the session may run, like 45m [default: 16h]")))]
pub struct Watch {
    #[command(flatten)]
    source: SpecSource,
    /// The name of the series, the history of builds that this one joins. A new name starts a new series
    #[arg(long, value_name = "NAME")]
    series: String,
    /// The earlier build to compare with. Give the same ID as --build to start afresh from this build [default: the
    /// reference build, the latest that was a regression, an improvement or a fresh start]
    #[arg(long, value_name = "ID")]
    against: Option<String>,
    #[command(flatten)]
    venue: Venue,
    #[command(flatten)]
    webhooks: Webhooks,
}

#[derive(clap::Args)]
#[command(mut_arg("build", |it| it.hide(true).conflicts_with("builds")))]
#[command(mut_arg("budget", |it| it.help("How long the session may run, like 45m [default: 16h]")))]
pub struct Bisect {
    #[command(flatten)]
    source: SpecSource,
    /// The builds to search, from a good one to a bad one: a list like v1,v2,v3, or a git range like v1..main [default:
    /// the spec's `builds`]
    #[arg(long, value_name = "LIST")]
    builds: Option<String>,
    /// The git repository that holds the range [default: the spec's `build.source`, or else the current folder]
    #[arg(long, value_name = "DIR", requires = "builds")]
    repo: Option<PathBuf>,
    #[command(flatten)]
    venue: Venue,
}

fn set(document: &mut Document, path: &[&str], value: Value) -> Result<()> {
    document.set(path, value.into()).map_err(bad_input)
}

/// Returns the spec as it was written. What is wrong with it is told when it is read.
fn give_usual_budget(document: &mut Document) -> Result<Value> {
    let written: Value = document.read().unwrap_or_default();
    if written["budget"]["time"].is_null() {
        set(document, &["budget", "time"], json!(USUAL_BUDGET))?;
    }
    Ok(written)
}

impl Venue {
    /// `again` may change the submission for another try, once it has seen a report.
    async fn run(
        &self,
        submission: Submission,
        webhooks: Vec<warmlap_server::Webhook>,
        again: impl AsyncFn(&Client, &Report) -> Result<Option<Submission>>,
    ) -> Result<(Report, Option<PathBuf>)> {
        let (is_server, first) = (place::is_server(&self.remote, &self.local.data)?, Work::New(submission.into()));
        let job = async |client: &Client, interrupted: &CancellationToken| {
            let mut later = None;
            loop {
                let report = match later.as_ref().unwrap_or(&first) {
                    Work::New(new) if is_server => {
                        report_of(client, &patiently(|| new.send(client)).await?, None, interrupted).await?
                    }
                    work => local::follow(client, work, interrupted).await?,
                };
                match again(client, &report).await? {
                    Some(next) => later = Some(Work::New(next.into())),
                    None => return Ok(report),
                }
            }
        };
        if is_server {
            if !webhooks.is_empty() {
                render::warn("a server sends its own webhooks, so --webhook is not used; give it to `warmlap serve`");
            }
            return Ok((job(&Client::remote(&self.remote)?, &signals::interruption()?).await?, None));
        }
        self.local.host(&first, webhooks, job).await.map(|(report, saved)| (report, Some(saved)))
    }

    /// With `--json` it prints the finding, and without it the whole report.
    fn conclude(&self, (report, saved): (Report, Option<PathBuf>), finding: Option<Value>) -> Result<ExitCode> {
        let is_judged = finding.is_some();
        let mut finding = finding.unwrap_or_else(|| json!({"result": null, "detail": report.stop_detail}));
        (finding["session"], finding["spent"]) = (json!(report.id), json!(report.spent));
        (finding["stop_reason"], finding["warnings"]) = (json!(report.stop_reason), json!(report.warnings));
        finding.as_object_mut().and_then(|fields| fields.shift_remove("carried"));
        self.local.output.print(&finding, |_| render::report(&report))?;
        saved.as_deref().map(local::tell_where);
        if !is_judged && report.stop_reason != Some(StopReason::QueueTimeout) {
            let outcome = if report.bisection.is_some() {
                "the bisection has no result"
            } else {
                "the build was not judged, so its series is unchanged"
            };
            bail!("{outcome}: {}", report.stop_detail.unwrap_or_default());
        }
        Ok(self.local.fail_on.exit_code(&report))
    }
}

impl Watch {
    pub async fn run(self) -> Result<ExitCode> {
        let submission = self.source.load_with(|document, _| {
            give_usual_budget(document)?;
            set(document, &["series"], json!({"name": self.series, "against": self.against}))
        });
        let submission = submission?.with_downloads().await?;
        let (spec, file) = (submission.spec.clone(), submission.file.clone());
        let again = async |client: &Client, report: &Report| {
            let Some(against) = self.substitute(client, report).await? else { return Ok(None) };
            let mut file = file.clone();
            file.series = Some(TextOr::Structure(SeriesFile { name: self.series.clone(), against: Some(against) }));
            Ok(Some(Submission {
                spec: spec.clone(),
                file,
                bundles: Vec::new(),
                optimiser: None,
                key: uuid::Uuid::new_v4(),
            }))
        };
        let ended = self.venue.run(submission, self.webhooks.all()?, again).await?;
        let finding = ended.0.watch.as_ref().map(|build| json!(build));
        self.venue.conclude(ended, finding)
    }

    /// Old images get deleted. So if the earlier build no longer runs, the latest that did is tried, and then none.
    async fn substitute(&self, client: &Client, report: &Report) -> Result<Option<String>> {
        use StopReason::{BaselineArgError, BaselineFailed};
        let has_failed =
            matches!(report.stop_reason, Some(BaselineFailed | BaselineArgError)) && report.evidence.pairs.is_empty();
        let failed = report.evidence.spec["watching"]["against"]["build"].as_str();
        let Some(failed) = failed.filter(|_| has_failed && self.against.is_none()) else { return Ok(None) };
        let BuildSeries { builds, .. } = client.get(&["series", &self.series], &Value::Null).await?;
        let latest = builds.into_iter().rev().find_map(|build| build.carried.own).map(|it| it.build);
        let next = latest.filter(|latest| latest != failed).or(self.source.build.clone());
        let instead = match next == self.source.build {
            true => "the series starts a new segment from this build, with nothing to compare it with".to_owned(),
            false => format!("this build is compared with {}", next.as_deref().unwrap_or_default()),
        };
        render::warn(&format!("the earlier build {failed} no longer runs, so {instead}"));
        Ok(next)
    }
}

/// The first of the range, and each commit after it along the first parents.
fn commits(range: &str, repository: &Path) -> Result<Vec<String>> {
    let git = |arguments: &[&str]| {
        let output = Command::new("git").arg("-C").arg(repository).args(arguments).output();
        let output =
            output.map_err(|error| bad_input(format!("cannot run git: {error}; install it, or list the builds")))?;
        if !output.status.success() {
            let cause = String::from_utf8_lossy(&output.stderr);
            let fix = "give its repository with --repo, or list the builds with commas";
            refuse!(
                "git cannot read {range} in {}: {}; {fix}",
                repository.display(),
                cause.lines().next().unwrap_or_default()
            );
        }
        Ok(Vec::from_iter(String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned)))
    };
    let good = range.split("..").next().filter(|good| !good.is_empty() && !range.contains("..."));
    let Some(good) = good else { refuse!("write the range as GOOD..BAD, like v0.11.0..main") };
    let later = git(&["rev-list", "--first-parent", "--reverse", "--end-of-options", range, "--"])?;
    if later.is_empty() {
        refuse!("{range} holds no commit; put the older, good one first");
    }
    Ok([git(&["rev-parse", "--verify", "--end-of-options", &format!("{good}^{{commit}}")])?, later].concat())
}

impl Bisect {
    pub async fn run(self) -> Result<ExitCode> {
        let submission = self.source.load_with(|document, folder| {
            let source =
                give_usual_budget(document)?["build"]["source"].as_str().map(|path| uploads::in_folder(folder, path));
            let listed = self.builds.iter().flat_map(|list| list.split([',', ';', ' ', '\t', '\r', '\n']));
            let builds = match Vec::from_iter(listed.filter(|name| !name.is_empty()).map(str::to_owned)).as_slice() {
                [range] if range.contains("..") => commits(range, &self.repo.clone().or(source).unwrap_or(".".into()))?,
                names => names.to_vec(),
            };
            self.builds.iter().try_for_each(|_| set(document, &["builds"], json!(builds)))?;
            set(document, &["kind"], json!("bisect"))
        });
        let ended = self.venue.run(submission?.with_downloads().await?, Vec::new(), async |_, _| Ok(None)).await?;
        let finding = ended.0.bisection.as_ref().map(|bisection| json!(bisection));
        self.venue.conclude(ended, finding)
    }
}
