//! `cancel`, `pause`, `resume`, `priority` and `delete`.

use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;
use warmlap_core::api::{Action, PriorityChange, Session};
use warmlap_core::base::document::Document;
use warmlap_core::base::text::count;
use warmlap_server::{InUse, retention};

use super::local::{Local, Work};
use crate::client::Client;
use crate::exit::{bad_input, refuse};
use crate::options::Remote;
use crate::place::{Place, Sessions, is_server, refused};
use crate::render::{self, Output};
use crate::spec_source::read_resumption;

#[derive(clap::Args)]
pub struct Steer {
    /// A session's id, or its first characters
    id: String,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    output: Output,
}

impl Steer {
    pub async fn cancel(self) -> anyhow::Result<()> {
        let session = Client::remote(&self.remote)?.cancel(&self.id).await?;
        self.output.print(&session, |session| match session.stop_reason {
            Some(reason) => format!("{} has finished: {reason}", session.id),
            None => format!("{} will finish as soon as its engine is down", session.id),
        })
    }

    pub async fn pause(self) -> anyhow::Result<()> {
        let session: Session = Client::remote(&self.remote)?.post(&["sessions", &self.id, "pause"], &()).await?;
        let rest = if session.jobs.is_empty() { "" } else { "; what is running finishes first" };
        self.output.print(&session, |session| format!("{} is paused{rest}", session.id))
    }
}

#[derive(clap::Args)]
pub struct Resume {
    /// A session's id, or its first characters. A session from this machine goes on here, as with `tune`
    id: String,
    /// The new total time budget, including the time already spent, like 24h
    #[arg(long, value_name = "TIME")]
    budget: Option<String>,
    /// Set the total of another budget, like --set budget.boots=120; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    local: Local,
}

impl Resume {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { id, budget, set, remote, mut local } = self;
        let mut document = Document::from(json!({}));
        for setting in budget.map(|time| format!("budget.time={time}")).into_iter().chain(set) {
            document.set_from(&setting).map_err(bad_input)?;
        }
        let resumption = read_resumption(&document)?;
        if !is_server(&remote, &local.data)? {
            let id = local.go_to(Some(&id)).await?;
            return local.run(Work::Resumed(id, resumption)).await;
        }
        let session: Session = Client::remote(&remote)?.post(&["sessions", &id, "resume"], &resumption).await?;
        let goes_on = |it: &Session| format!("{} goes on, with a budget of {}", it.id, it.summary.budget);
        local.output.print(&session, goes_on).map(|()| ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Priority {
    /// A session's id, or its first characters
    id: String,
    /// From -100 to 100. The session with the highest priority gets the next free node
    #[arg(allow_negative_numbers = true)]
    priority: i32,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Priority {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { id, priority, place, output } = self;
        let session: Session = match place.open().await? {
            Sessions::Server(client) => {
                client.post(&["sessions", &id, "priority"], &PriorityChange { priority }).await?
            }
            Sessions::Folders(folders) => {
                let (folder, session) = folders.get(Some(&id)).await?;
                // A server would not notice the change.
                let _lock = match folder.data.lock() {
                    Err(error) if error.is::<InUse>() => refuse!(
                        "a server is using that folder; set WARMLAP_TOKEN and drop --data-dir, to ask that server"
                    ),
                    lock => lock?,
                };
                let id = session.id.parse()?;
                folder.store.set_priority(id, None, priority).await.map_err(refused)?;
                folder.store.view(id).await?.context("the session is gone")?
            }
        };
        output.print(&session, |session| format!("{} has priority {}", session.id, session.summary.priority))
    }
}

#[derive(clap::Args)]
pub struct Delete {
    /// A finished session's id, or its first characters
    id: String,
    /// Delete without asking for confirmation
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Delete {
    pub async fn run(self) -> anyhow::Result<()> {
        let sessions = self.place.open().await?;
        let session = sessions.session(&self.id).await?;
        if !self.yes && session.actions.contains(&Action::Delete) {
            render::confirm(&format!("{}\nDelete it, with its report and logs?", render::session_line(&session)))?;
        }
        let deleted = match &sessions {
            Sessions::Server(client) => client.delete(&session.id).await?,
            Sessions::Folders(folders) => {
                let (folder, _) = folders.get(Some(&session.id)).await?;
                retention::delete(&folder.store, &folder.data, session.id.parse()?, None).await.map_err(refused)?
            }
        };
        self.output
            .print(&deleted, |it| format!("deleted {} and {}", session.id_and_name(), count(it.uploads, "upload")))
    }
}
