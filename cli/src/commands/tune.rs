//! `tune`, `compare`, `sweep` and `demo`: a server and an agent in this process, talking as they would across a network.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use warmlap_agent::Agent;
use warmlap_core::api::Role;
use warmlap_core::engine::Catalog;
use warmlap_core::launch::Dialect;
use warmlap_core::node::Node;
use warmlap_core::report::Report;
use warmlap_core::spec::{Kind, Spec};
use warmlap_core::text;
use warmlap_server::{DataDir, Server};

use super::serve::DEFAULT_LEASE;
use crate::client::Client;
use crate::exit::{self, bad_input};
use crate::options::{self, Data};
use crate::render::{self, Output, Progress};
use crate::submission::{SpecSource, Submission};
use crate::{signals, watch};

#[derive(clap::Args)]
pub struct Tune {
    #[command(flatten)]
    source: SpecSource,
    #[command(flatten)]
    local: Local,
}

#[derive(clap::Args)]
pub struct Sweep {
    /// Concurrency levels, like 1,8,64,1k [default: 1, 2, 4… up to the workload's]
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

#[derive(clap::Args)]
struct Local {
    #[command(flatten)]
    fail_on: exit::FailOn,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    node: options::Node,
}

impl Tune {
    /// Without a `kind`, the spec's own holds.
    pub async fn run(mut self, kind: Option<Kind>) -> anyhow::Result<ExitCode> {
        self.source.set.extend(kind.map(|kind| format!("kind={kind}")));
        self.local.run(self.source.load()?.with_downloads().await?).await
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
        });
        self.local.run(Submission::new(&spec.into(), Path::new(""), Catalog::built_in().clone())?).await
    }
}

impl Local {
    async fn run(self, submission: Submission) -> anyhow::Result<ExitCode> {
        let interrupted = signals::interruption()?;
        let (data_dir, server) = self.bind().await?;
        let labels = submission.spec.placement.labels.clone();
        let agent = Agent::start(warmlap_agent::Options { labels, ..self.node.agent(data_dir.clone()) })
            .await
            .map_err(bad_input)?;
        check_fit(&submission.spec, agent.node())?;

        let (url, store) = (format!("http://{}", server.address()?), server.store().clone());
        let (submit_token, submit_secret) = store.create_token("tune", Role::Submit).await?;
        let (agent_token, agent_secret) = store.create_token("tune", Role::Agent).await?;
        let client = Client::new(&url, &submit_secret)?;
        let finished = CancellationToken::new();
        let mut serving = tokio::spawn(server.run());
        let mut working = tokio::spawn({
            let finished = finished.clone();
            async move { agent.serve(&url, &agent_secret, finished).await }
        });
        let report = tokio::select! {
            report = follow(&client, &submission, &interrupted) => report,
            ended = &mut serving => Err(anyhow!("the built-in server stopped: {ended:?}")),
            ended = &mut working => return Err(anyhow!("the built-in agent stopped: {ended:?}")),
        };
        finished.cancel();
        working.await??;
        for token in [submit_token, agent_token] {
            store.revoke_token(&token.id).await?;
        }

        let report = report?;
        self.output.print(&report, render::report)?;
        let saved = DataDir::at(&data_dir).session(report.id.parse()?);
        render::say(format_args!(
            "\nThe report (final.json) and each job's log and records are in {}",
            saved.display()
        ));
        Ok(self.fail_on.exit_code(&report))
    }

    /// In the first data folder that no other warmlap holds.
    async fn bind(&self) -> anyhow::Result<(PathBuf, Server)> {
        let mut refusal = None;
        for data_dir in self.data.tune_dirs() {
            let options = warmlap_server::Options {
                data_dir: data_dir.clone(),
                listen: (Ipv4Addr::LOCALHOST, 0).into(),
                lease: DEFAULT_LEASE.0,
                resumes: false,
            };
            match Server::bind(options).await {
                Ok(server) => {
                    if refusal.is_some() {
                        render::warn(
                            "another `warmlap tune` is running here, and the two may disturb each other's numbers",
                        );
                    }
                    return Ok((data_dir, server));
                }
                Err(error) if error.is::<warmlap_server::InUse>() => refusal = Some(error),
                Err(error) => return Err(error),
            }
        }
        Err(bad_input(refusal.expect("there is at least one folder")))
    }
}

/// Nothing else will connect, so a session that this machine cannot serve would wait for ever.
fn check_fit(spec: &Spec, node: &Node) -> anyhow::Result<()> {
    let need = spec.gpus_for(Dialect::new(&spec.engine), &spec.baseline);
    if spec.placement.admits(node, need) {
        return Ok(());
    }
    let found = node.gpus.first().map_or("none".to_owned(), |gpu| text::count(node.gpus.len(), &gpu.model));
    Err(bad_input(format!(
        "the command needs {}, and this machine offers {found}; run it on a node that has them, or add --set gpus=0 if the engine runs on the CPU",
        spec.placement.describe(need)
    )))
}

async fn follow(client: &Client, submission: &Submission, interrupted: &CancellationToken) -> anyhow::Result<Report> {
    let session = client.submit(submission).await?;
    let mut progress = Progress::start(&session);
    if let Some(report) =
        interrupted.run_until_cancelled(watch::until_finished(client, &session.id, &mut progress)).await
    {
        return report;
    }
    progress.note("interrupted: stopping the engine, then reporting what was measured");
    client.cancel(&session.id).await?;
    watch::until_finished(client, &session.id, &mut progress).await
}
