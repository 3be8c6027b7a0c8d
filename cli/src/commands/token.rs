//! `token`: works on the server's data folder, so whoever can write there decides who gets in.

use serde_json::json;
use warmlap_core::api::Role;
use warmlap_server::{DataDir, Store};

use crate::exit::bad_input;
use crate::options::{Data, read_secret};
use crate::render::{Output, Table};

#[derive(clap::Args)]
pub struct Token {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token. It is not shown again
    Create {
        /// view, submit (which can run any command on the nodes), agent or admin
        #[arg(long)]
        role: Role,
        /// To tell it from others in `token list`
        #[arg(long, default_value = "")]
        name: String,
    },
    /// Take a token that was made elsewhere, such as a Kubernetes secret. It replaces an earlier one of this name and role
    Import {
        /// It holds the token
        file: std::path::PathBuf,
        #[arg(long)]
        role: Role,
        #[arg(long)]
        name: String,
    },
    /// List the tokens that work
    List,
    /// Stop a token from working, at once
    Revoke {
        /// From `token list`
        id: String,
    },
}

impl Token {
    pub async fn run(self) -> anyhow::Result<()> {
        let store = Store::open(&DataDir::create(&self.data.dir())?).await?;
        match self.action {
            Action::Create { role, name } => {
                let (token, secret) = store.create_token(&name, role).await?;
                self.output.print(&json!({"id": token.id, "role": role, "token": secret}), |_| secret.clone())
            }
            Action::Import { file, role, name } => {
                let token = store.import_token(&name, role, &read_secret(&file)?).await.map_err(bad_input)?;
                self.output.print(&token, |token| format!("imported as {}", token.id))
            }
            Action::List => self.output.print(&store.tokens().await?, |tokens| {
                let mut table = Table::new(["id", "role", "name", "created"]);
                tokens.iter().for_each(|token| {
                    table.row([token.id.clone(), token.role.to_string(), token.name.clone(), token.created_at.clone()])
                });
                table.to_string()
            }),
            Action::Revoke { id } if store.revoke_token(&id).await? => {
                self.output.print(&json!({"revoked": id}), |_| format!("revoked {id}"))
            }
            Action::Revoke { id } => {
                Err(bad_input(format!("there is no token with the id {id}; `warmlap token list` shows them")))
            }
        }
    }
}
