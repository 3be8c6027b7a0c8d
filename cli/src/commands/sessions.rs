//! `submit`, `status`, `report` and `cancel`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use warmlap_core::api::Session;
use warmlap_server::{DataDir, Store};

use crate::client::Client;
use crate::exit::{FailOn, bad_input};
use crate::options::{Data, Remote};
use crate::render::{self, Output, Progress};
use crate::submission::SpecSource;
use crate::{signals, watch};

#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    source: SpecSource,
    /// Follow the session and print its report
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
        let session = client.submit(&submission).await?;
        if self.wait {
            return wait(&client, &session, &self.output, &self.fail_on).await;
        }
        session.warnings.iter().for_each(|warning| render::warn(warning));
        self.output.print(&session, |session| session.id.clone()).map(|()| ExitCode::SUCCESS)
    }
}

async fn wait(client: &Client, session: &Session, output: &Output, fail_on: &FailOn) -> anyhow::Result<ExitCode> {
    let id = &session.id;
    let report = signals::interruption()?
        .run_until_cancelled(watch::until_finished(client, id, &mut Progress::start(session)))
        .await;
    let report =
        report.ok_or_else(|| anyhow!("stopped waiting, and the session goes on; `warmlap cancel {id}` stops it"))??;
    output.print(&report, render::report)?;
    Ok(fail_on.exit_code(&report))
}

#[derive(clap::Args)]
pub struct Status {
    /// A session's id [default: list the latest]
    id: Option<String>,
    /// Follow the session and print its report
    #[arg(long, requires = "id")]
    wait: bool,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let client = Client::remote(&self.remote)?;
        match &self.id {
            Some(id) if self.wait => {
                return wait(&client, &client.session(id).await?, &self.output, &self.fail_on).await;
            }
            Some(id) => self.output.print(&client.session(id).await?, render::session),
            None => self.output.print(&client.sessions().await?, |page| render::sessions(&page.items)),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Cancel {
    id: String,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    output: Output,
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<()> {
        let session = Client::remote(&self.remote)?.cancel(&self.id).await?;
        self.output.print(&session, |session| match session.stop_reason {
            Some(reason) => format!("{} had already finished: {reason}", session.id),
            None => format!("{} will finish as soon as its engine is down", session.id),
        })
    }
}

#[derive(clap::Args)]
pub struct Report {
    /// A session's id, or the path of a final.json [default: the latest]
    id: Option<String>,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    output: Output,
}

impl Report {
    pub async fn run(self) -> anyhow::Result<()> {
        let is_remote = self.remote.token.is_some();
        let is_local = self.id.is_some() || self.data.data_dir.is_some() || !is_remote;
        let saved = if is_local { self.saved().await? } else { None };
        let report: warmlap_core::report::Report = match (saved, &self.id) {
            (Some(json), _) => serde_json::from_str(&json)
                .map_err(|error| bad_input(format!("that is not a warmlap report: {error}")))?,
            (None, _) if !is_remote => {
                let fix = "give the --data-dir that `tune` had, or set WARMLAP_TOKEN to ask a server";
                return Err(bad_input(format!("no such session is in {}; {fix}", self.data.dir().display())));
            }
            (None, Some(id)) => Client::remote(&self.remote)?.report(id).await?,
            (None, None) => {
                let client = Client::remote(&self.remote)?;
                let latest = client
                    .sessions()
                    .await?
                    .items
                    .into_iter()
                    .next()
                    .ok_or_else(|| bad_input("the server has no sessions yet"))?;
                client.report(&latest.id).await?
            }
        };
        self.output.print(&report, render::report)
    }

    /// The report's JSON, from a file or from a data folder on this machine, even if its `tune` was killed.
    async fn saved(&self) -> anyhow::Result<Option<String>> {
        if let Some(path) = self.id.as_ref().map(Path::new).filter(|path| path.is_file()) {
            return std::fs::read_to_string(path).map(Some).with_context(|| format!("cannot read {}", path.display()));
        }
        let mut found = Vec::new();
        for data in self.data.tune_dirs().into_iter().chain([self.data.dir()]).map(|dir| DataDir::at(&dir)) {
            if data.database().exists() {
                let store = Store::open(&data).await?;
                let id = match &self.id {
                    Some(id) => id.parse().ok(),
                    None => store.session_ids(None, 1).await?.pop(),
                };
                if let Some(id) = id {
                    found.extend(store.report_json(id).await?.map(|json| (id, json)));
                }
            }
        }
        // Ids sort by time.
        Ok(found.into_iter().max().map(|(_, json)| json))
    }
}
