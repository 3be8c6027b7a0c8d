//! `cancel`, `pause`, `priority` and `delete`.

use anyhow::Context;
use warmlap_core::api::{Action, PriorityChange, Session};
use warmlap_core::base::text::count;
use warmlap_server::{InUse, retention};

use crate::client::Client;
use crate::exit::refuse;
use crate::options::Remote;
use crate::place::{Place, Sessions, refused};
use crate::render::{self, Output};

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
