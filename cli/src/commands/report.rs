//! `report`: from a server, a data folder or a file.

use std::path::Path;

use anyhow::Context;
use warmlap_server::{DataDir, Filter, Store};

use crate::client::Client;
use crate::exit::bad_input;
use crate::options::{Data, Remote};
use crate::render::{self, Format, Output};

#[derive(clap::Args)]
pub struct Report {
    /// A session's id, or the path of a final.json [default: the latest]
    id: Option<String>,
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    output: Output,
}

impl Report {
    pub async fn run(self) -> anyhow::Result<()> {
        let is_remote = self.remote.has_token();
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
                    .sessions(&Filter::default())
                    .await?
                    .items
                    .into_iter()
                    .next()
                    .ok_or_else(|| bad_input("the server has no sessions yet"))?;
                client.report(&latest.id).await?
            }
        };
        match self.format {
            Format::Text => self.output.print(&report, render::report),
            format => render::print(&format.write(&report)),
        }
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
                    None => {
                        store.list(&Filter::default()).await?.items.first().and_then(|latest| latest.id.parse().ok())
                    }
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
