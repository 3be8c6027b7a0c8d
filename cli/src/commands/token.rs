//! `token`: works on the server's data folder, so whoever can write there decides who gets in.

use itertools::Itertools;
use serde_json::json;
use warmlap_core::api::Role;
use warmlap_core::base::units::Age;
use warmlap_server::{DataDir, Store, UnfinishedWork};

use crate::exit::{bad_input, refuse};
use crate::files::read_secret;
use crate::options::{Data, open_or_create};
use crate::render::{self, Output, Table};

#[derive(clap::Args)]
pub struct Token {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
struct Expiry {
    /// The token stops working after this long, like 90d or 1y [default: never]
    #[arg(long, value_name = "TIME")]
    expires_in: Option<Age>,
}

impl Expiry {
    fn life(&self) -> Option<std::time::Duration> {
        self.expires_in.map(|age| age.0)
    }
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token. It is not shown again
    Create {
        /// What the token may do: view, submit, agent or admin. A submit token can run any command on the nodes
        #[arg(long)]
        role: Role,
        /// The token's owner. Tokens with the same name share their sessions, so one can replace another
        #[arg(long, default_value = "")]
        name: String,
        #[command(flatten)]
        expiry: Expiry,
    },
    /// Add a token that was made elsewhere, such as a Kubernetes secret. It replaces any with the same name and role
    Import {
        /// A file that holds the token
        file: std::path::PathBuf,
        /// What the token may do: view, submit, agent or admin
        #[arg(long)]
        role: Role,
        /// The token's owner
        #[arg(long)]
        name: String,
        #[command(flatten)]
        expiry: Expiry,
    },
    /// List the tokens that are not revoked, with their last use
    List,
    /// Revoke a token at once, and list its sessions that are still running
    Revoke {
        /// The token's id, from `warmlap token list`
        id: String,
    },
}

impl Token {
    pub async fn run(self) -> anyhow::Result<()> {
        let dir = self.data.dir();
        let store = match self.action {
            Action::Create { .. } | Action::Import { .. } => open_or_create(&dir).await?,
            Action::List | Action::Revoke { .. } => Store::open_existing(&DataDir::at(&dir)).await?,
        };
        match self.action {
            Action::Create { role, name, expiry } => {
                let (token, secret) = store.create_token(name.trim(), role, expiry.life()).await?;
                let created = json!({"id": token.id, "role": role, "expires_at": token.expires_at, "token": secret});
                self.output.print(&created, |_| secret.clone())
            }
            Action::Import { file, role, name, expiry } => {
                let token = store.import_token(&name, role, &read_secret(&file)?, expiry.life()).await;
                self.output.print(&token.map_err(bad_input)?, |token| format!("imported as {}", token.id))
            }
            Action::List => self.output.print(&store.tokens().await?, |tokens| listed(tokens)),
            Action::Revoke { id } => {
                if !store.revoke_token(&id).await? {
                    refuse!("there is no token with the id {id}; `warmlap token list` shows them");
                }
                let work = store.unfinished_work(&id).await?;
                let revoked = json!({"revoked": id, "sessions": work.sessions, "interrupted": work.interrupted});
                self.output.print(&revoked, |_| format!("revoked {id}{}", left_behind(&work)))
            }
        }
    }
}

fn listed(tokens: &[warmlap_server::Token]) -> String {
    let rows = tokens.iter().cloned().map(|it| {
        let ending = if it.has_expired() { " (expired)" } else { "" };
        let (expiry, last_use) =
            (render::or_blank(it.expires_at) + ending, it.last_used_at.unwrap_or("never".to_owned()));
        [it.id, it.role.to_string(), it.name, it.created_at, last_use, expiry]
    });
    Table::of(["id", "role", "name", "created", "last used", "expires"], rows).to_string()
}

fn left_behind(UnfinishedWork { sessions, interrupted }: &UnfinishedWork) -> String {
    let lists = [
        ("These sessions were submitted with it, and keep running; `warmlap cancel ID` stops one", sessions),
        ("Its agents were running these sessions, whose unfinished work will move to other nodes", interrupted),
    ];
    let lists = lists.into_iter().filter(|(_, sessions)| !sessions.is_empty());
    lists
        .map(|(lead, sessions)| format!("\n{lead}:\n  {}", sessions.iter().map(render::session_line).join("\n  ")))
        .join("")
}
