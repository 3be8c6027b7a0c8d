//! `submit`, `list` and `status`.

use std::process::ExitCode;

use anyhow::anyhow;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use warmlap_core::api::Session;
use warmlap_core::base::document::Document;
use warmlap_core::report::Report;
use warmlap_server::Filter;

use crate::client::{Client, pages};
use crate::exit::{FailOn, bad_input, refuse};
use crate::optimiser::Optimiser;
use crate::options::Remote;
use crate::place::{Place, Sessions};
use crate::render::{self, Output, Progress};
use crate::spec_source::SpecSource;
use crate::{follow, signals};

#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    source: SpecSource,
    /// Show progress until the session ends, then print its report. Always on for a spec with an `optimiser`
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    output: Output,
}

impl Submit {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let submission = self.source.load()?.with_downloads().await?;
        let client = Client::remote(&self.remote)?;
        let session = submission.send(&client).await?;
        if self.wait || submission.optimiser.is_some() {
            let report = report_of(&client, &session, submission.optimiser.as_ref(), &signals::interruption()?).await?;
            return self.output.print(&report, render::report).map(|()| self.fail_on.exit_code(&report));
        }
        session.summary.warnings.iter().for_each(|warning| render::warn(warning));
        self.output.print(&session, |session| session.id.clone()).map(|()| ExitCode::SUCCESS)
    }
}

/// A server's session goes on if the wait is interrupted.
pub async fn report_of(
    client: &Client,
    session: &Session,
    optimiser: Option<&Optimiser>,
    interrupted: &CancellationToken,
) -> anyhow::Result<Report> {
    let (id, mut progress) = (&session.id, Progress::start(session));
    let report = interrupted.run_until_cancelled(follow::with_optimiser(client, id, optimiser, &mut progress)).await;
    drop(progress);
    if report.is_none() && optimiser.is_some() {
        client.close(id, Some("the optimiser was interrupted".to_owned())).await?;
    }
    report.ok_or_else(|| anyhow!("stopped waiting, and the session goes on; `warmlap cancel {id}` stops it"))?
}

pub async fn wait(client: &Client, session: &Session, output: &Output, fail_on: &FailOn) -> anyhow::Result<ExitCode> {
    let report = report_of(client, session, None, &signals::interruption()?).await?;
    output.print(&report, render::report)?;
    Ok(fail_on.exit_code(&report))
}

#[derive(clap::Args)]
pub struct Status {
    /// A session's id, or its first characters [default: list the latest sessions]
    id: Option<String>,
    /// Show progress until the session ends, then print its report
    #[arg(long, requires = "id")]
    wait: bool,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (sessions, Self { output, fail_on, .. }) = (self.place.open().await?, &self);
        let is_live = sessions.is_live();
        match (&self.id, &sessions) {
            (Some(id), Sessions::Server(client)) if self.wait => {
                return wait(client, &client.session(id).await?, output, fail_on).await;
            }
            _ if self.wait => refuse!("--wait needs a server; set WARMLAP_TOKEN, and give no --data-dir"),
            (Some(id), _) => output.print(&sessions.session(id).await?, |session| render::session(session, is_live))?,
            (None, _) => {
                output.print(&sessions.list(&Filter::default()).await?, |page| render::sessions(page, is_live))?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct List {
    /// Only sessions with this status: queued, running, paused, finished, failed or cancelled. `finished` includes the
    /// last two
    #[arg(long)]
    status: Option<String>,
    /// Only finished sessions with this verdict, like validated_win
    #[arg(long)]
    verdict: Option<String>,
    /// Only sessions with this label
    #[arg(long, value_name = "KEY=VALUE")]
    label: Option<String>,
    /// Only sessions that were submitted with the token of this name
    #[arg(long, visible_alias = "by", value_name = "NAME")]
    submitted_by: Option<String>,
    /// Only sessions whose name or id contains this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// How many to show, the newest first
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: u32,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl List {
    pub async fn run(self) -> anyhow::Result<()> {
        let asked = json!({"status": self.status, "verdict": self.verdict, "label": self.label, "q": self.search});
        let filter: Filter = Document::from(asked).read().map_err(|problem| bad_input(format!("--{problem}")))?;
        let (filter, sessions) = (Filter { submitted_by: self.submitted_by, ..filter }, self.place.open().await?);
        let page = async |after: Option<String>, limit| {
            let after = after.map(|id| id.parse()).transpose()?;
            sessions.list(&Filter { after, limit: Some(limit), ..filter.clone() }).await
        };
        self.output.print(&pages(self.limit, page).await?, |page| render::sessions(page, sessions.is_live()))
    }
}
