//! `agent`: one node's worker.

use crate::exit::bad_input;
use crate::options::{Data, Node, Remote};
use crate::signals;

#[derive(clap::Args)]
pub struct Agent {
    #[command(flatten)]
    remote: Remote,
    /// What the server calls this node [default: its host name]
    #[arg(long)]
    name: Option<String>,
    /// For a spec's placement.labels; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    node: Node,
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write KEY=VALUE, like rack=a")
}

impl Agent {
    pub async fn run(self) -> anyhow::Result<()> {
        let (token, interrupted) = (self.remote.token()?, signals::interruption()?);
        let options = warmlap_agent::Options {
            name: self.name,
            labels: self.label.into_iter().collect(),
            ..self.node.agent(self.data.dir())
        };
        warmlap_agent::Agent::start(options)
            .await
            .map_err(bad_input)?
            .serve(&self.remote.url(), token, interrupted)
            .await
    }
}
