//! `rerun` and `resume`, which run a session again where it ran: on a server, or on this machine.

use std::process::ExitCode;

use serde_json::json;
use warmlap_core::api::Session;
use warmlap_core::base::document::Document;

use super::local::{Local, Work};
use super::sessions::wait;
use crate::client::Client;
use crate::exit::{bad_input, refuse};
use crate::options::Remote;
use crate::place::is_on_server;
use crate::spec_source::read_resumption;

#[derive(clap::Args)]
pub struct Again {
    /// A session's id, or its first characters. A session from this machine runs here, as with `tune`
    id: String,
    /// On a server, show progress until the session ends, then print its report
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    local: Local,
}

#[derive(clap::Args)]
pub struct Resume {
    /// The new total time budget, including the time already spent, like 24h
    #[arg(long, value_name = "TIME")]
    budget: Option<String>,
    /// Set the total of another budget, like --set budget.boots=120; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    session: Again,
}

impl Again {
    pub async fn rerun(mut self) -> anyhow::Result<ExitCode> {
        let Some(client) = self.server().await? else {
            let id = self.local.go_to(Some(&self.id)).await?;
            return self.local.run(Work::Repeated(id)).await;
        };
        let session = client.rerun(&self.id).await?;
        self.tell(&client, &session, session.id.clone()).await
    }

    /// Absent for a session of this machine.
    async fn server(&self) -> anyhow::Result<Option<Client>> {
        if !is_on_server(Some(&self.id), &self.remote, &self.local.data).await? {
            return Ok(None);
        }
        if self.local.fail_on.is_given() && !self.wait {
            refuse!("--fail-on needs the session's result; add --wait");
        }
        Client::remote(&self.remote).map(Some)
    }

    async fn tell(&self, client: &Client, session: &Session, line: String) -> anyhow::Result<ExitCode> {
        if self.wait {
            return wait(client, session, &self.local.output, &self.local.fail_on).await;
        }
        self.local.output.print(session, |_| line).map(|()| ExitCode::SUCCESS)
    }
}

impl Resume {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (mut again, mut document) = (self.session, Document::from(json!({})));
        for setting in self.budget.map(|time| format!("budget.time={time}")).into_iter().chain(self.set) {
            document.set_from(&setting).map_err(bad_input)?;
        }
        let resumption = read_resumption(&document)?;
        let Some(client) = again.server().await? else {
            let id = again.local.go_to(Some(&again.id)).await?;
            return again.local.run(Work::Resumed(id, resumption)).await;
        };
        let session: Session = client.post(&["sessions", &again.id, "resume"], &resumption).await?;
        let line = format!("{} goes on, with a budget of {}", session.id, session.summary.budget);
        again.tell(&client, &session, line).await
    }
}
