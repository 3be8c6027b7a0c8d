//! `tune`, `compare`, `sweep`, `profile` and `demo`.

use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use warmlap_core::launch::engine::Catalog;
use warmlap_core::spec::Kind;

use super::local::{Local, Work};
use crate::spec_source::SpecSource;
use crate::submission::Submission;

#[derive(clap::Args)]
pub struct Tune {
    #[command(flatten)]
    source: SpecSource,
    /// Continue an earlier session on this machine. Add --budget to give it more time [default: the latest session]
    #[arg(long, value_name = "ID", num_args = 0..=1)]
    resume: Option<Option<String>>,
    #[command(flatten)]
    local: Local,
}

#[derive(clap::Args)]
pub struct Sweep {
    /// The concurrency levels to measure, like 1,8,64,1k [default: 1, 2, 4… up to --concurrency]
    #[arg(long, value_name = "LIST")]
    levels: Option<String>,
    #[command(flatten)]
    tune: Tune,
}

#[derive(clap::Args)]
pub struct Demo {
    #[command(flatten)]
    local: Local,
}

impl Tune {
    /// Without a `kind`, the spec's own holds.
    pub async fn run(mut self, kind: Option<Kind>) -> anyhow::Result<ExitCode> {
        if let Some(id) = self.resume {
            let id = self.local.go_to(id.as_deref()).await?;
            return self.local.run(Work::Resumed(id, self.source.resumption()?)).await;
        }
        self.source.set.extend(kind.map(|kind| format!("kind={kind}")));
        self.local.run(Work::New(self.source.load()?.with_downloads().await?.into())).await
    }
}

impl Sweep {
    pub async fn run(mut self) -> anyhow::Result<ExitCode> {
        self.tune.source.set.extend(self.levels.map(|levels| format!("sweep={{concurrency: [{levels}]}}")));
        self.tune.run(Some(Kind::Sweep)).await
    }
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let spec = json!({
            "name": "demo",
            "command": [std::env::current_exe()?, "sim-engine", "--eager", "--max-batch", "4", "--noise", "1.6", "--boot-ms", "200"],
            "workload": {"isl": 256, "osl": 32, "concurrency": 8, "requests": 16},
            "budget": {"time": "5m"},
            "recipes": false,
        });
        let submission = Submission::new(&spec.into(), Path::new(""), Catalog::built_in().clone())?;
        self.local.run(Work::New(submission.into())).await
    }
}
