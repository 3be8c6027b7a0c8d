//! `backup`, `restore` and `prune`, which work on a server's data folder.

use std::path::PathBuf;

use itertools::{Itertools, chain};
use serde_json::json;
use warmlap_core::base::text::count;
use warmlap_core::base::units::Age;
use warmlap_server::retention::Pruning;
use warmlap_server::{DataDir, Store, maintenance};

use crate::exit::bad_input;
use crate::options::Data;
use crate::render::{self, Output};

const MOST_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Backup {
    /// The backup's folder
    folder: PathBuf,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    output: Output,
}

impl Backup {
    pub async fn write(self) -> anyhow::Result<()> {
        maintenance::backup(&DataDir::at(&self.data.dir()), &self.folder).await.map_err(bad_input)?;
        self.output.print(&json!({"backup": self.folder}), |_| format!("the backup is in {}", self.folder.display()))
    }

    pub async fn restore(self) -> anyhow::Result<()> {
        let dir = self.data.dir();
        maintenance::restore(&self.folder, &dir).await.map_err(bad_input)?;
        let text = format!("restored to {}; start the server there", dir.display());
        self.output.print(&json!({"restored": dir}), |_| text)
    }
}

#[derive(clap::Args)]
pub struct Prune {
    /// Delete sessions that finished longer ago than this, like 90d, 3mo or 1y
    #[arg(long, value_name = "TIME")]
    older_than: Age,
    /// Only show what would be deleted
    #[arg(long)]
    dry_run: bool,
    /// Delete without asking for confirmation
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    output: Output,
}

impl Prune {
    pub async fn run(self) -> anyhow::Result<()> {
        let data = DataDir::at(&self.data.dir());
        let store = Store::open_existing(&data).await?;
        let mut pruning = Pruning::plan(&store, &data, self.older_than.0).await?;
        if !self.dry_run {
            if !self.yes && pruning.sessions.len() + pruning.uploads > 0 {
                render::confirm(&format!("{}\nGo on?", describe("This deletes", &pruning)))?;
            }
            pruning = pruning.carry_out(&store, &data).await?;
        }
        let ids = pruning.sessions.iter().map(|session| &session.id).collect_vec();
        let pruned = json!({"sessions": ids.len(), "blobs": pruning.uploads, "cutoff": pruning.cutoff(), "ids": ids});
        self.output.print(&pruned, |_| describe(if self.dry_run { "would delete" } else { "deleted" }, &pruning))
    }
}

fn describe(verb: &str, pruning: &Pruning) -> String {
    let (sessions, uploads) = (count(pruning.sessions.len(), "session"), count(pruning.uploads, "upload"));
    let summary = format!("{verb} {sessions} and {uploads}; the cut-off is {}", pruning.cutoff());
    let latest = pruning.sessions.iter().take(MOST_SHOWN).map(render::session_line);
    let older = pruning.sessions.len().checked_sub(MOST_SHOWN).filter(|&older| older > 0);
    chain!([summary], latest, older.map(|older| format!("and {older} older; --json has them all"))).join("\n  ")
}
