//! `agents` and `audit`.

use crate::client::Client;
use crate::options::Remote;
use crate::render::{self, Output};

#[derive(clap::Args)]
pub struct Agents {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give a node no new work. What is running on it finishes
    Drain { node: String },
    /// Give work again to a node that was drained or quarantined
    Resume { node: String },
}

impl Agents {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = Client::remote(&self.remote)?;
        let agents = match &self.action {
            None => client.agents().await?,
            Some(Action::Drain { node }) => client.post(&["agents", node, "drain"], &()).await?,
            Some(Action::Resume { node }) => client.post(&["agents", node, "resume"], &()).await?,
        };
        self.output.print(&agents, |page| render::agents(&page.items))
    }
}

#[derive(clap::Args)]
pub struct Audit {
    /// Only entries about this session, token or node. Give an id, its first characters, or a node's name [default:
    /// all]
    target: Option<String>,
    /// How many entries to show, up to 1,000
    #[arg(long, default_value_t = 50, value_name = "N")]
    limit: u32,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    output: Output,
}

impl Audit {
    pub async fn run(self) -> anyhow::Result<()> {
        let query = serde_json::json!({"target": self.target, "limit": self.limit});
        self.output.print(&Client::remote(&self.remote)?.get(&["audit"], &query).await?, render::audit)
    }
}
