//! A server and an agent in this process, talking as they would across a network.

use std::io::IsTerminal;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;
use warmlap_agent::{Agent, Shift};
use warmlap_core::api::{Resumption, Role};
use warmlap_core::base::node::Node;
use warmlap_core::base::text;
use warmlap_core::report::Report;
use warmlap_core::spec::Spec;
use warmlap_server::{DataDir, Server, Webhook};

use super::serve::DEFAULT_LEASE;
use crate::client::Client;
use crate::exit::{self, bad_input, refuse};
use crate::options::{self, Data};
use crate::place::{Folders, LOCAL_USER};
use crate::render::{self, Output};
use crate::submission::Submission;
use crate::telemetry::Telemetry;
use crate::{follow, signals};

/// For a dashboard to fetch the final report.
const LAST_LOOK: Duration = Duration::from_secs(2);

const LAST_DELIVERIES: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
pub struct Local {
    /// Serve the dashboard on this port of 127.0.0.1 [default: any free port]
    #[arg(long, value_name = "PORT")]
    dashboard_port: Option<u16>,
    #[command(flatten)]
    pub fail_on: exit::FailOn,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub data: Data,
    #[command(flatten)]
    node: options::Node,
    #[command(flatten)]
    advisor: options::Advisor,
}

pub enum Work {
    New(Box<Submission>),
    Resumed(Uuid, Resumption),
    Repeated(Uuid),
}

impl Local {
    /// Takes the data folder that has this session, or the latest.
    pub async fn go_to(&mut self, wanted: Option<&str>) -> anyhow::Result<Uuid> {
        let folders = Folders::open(self.data.tune_dirs()).await?;
        let Some((folder, session)) = folders.find(wanted).await? else {
            refuse!(
                "no such session is in {}; give the same --data-dir as you gave `tune`; for a server's session, set WARMLAP_TOKEN and use `warmlap resume` or `warmlap rerun`",
                self.data.dir().display()
            );
        };
        self.data = Data::at(folder.data.path().to_owned());
        Ok(session.id.parse()?)
    }

    pub async fn run(self, work: Work) -> anyhow::Result<ExitCode> {
        let (report, saved) =
            self.host(&work, Vec::new(), async |client, stop| follow(client, &work, stop).await).await?;
        self.output.print(&report, render::report)?;
        tell_where(&saved);
        Ok(self.fail_on.exit_code(&report))
    }

    /// Serves for as long as `job` takes, with an agent that suits `work`. Returns the report's folder too.
    pub async fn host(
        &self,
        work: &Work,
        webhooks: Vec<Webhook>,
        job: impl AsyncFnOnce(&Client, &CancellationToken) -> anyhow::Result<Report>,
    ) -> anyhow::Result<(Report, PathBuf)> {
        let (interrupted, telemetry) = (signals::interruption()?, Telemetry::start("warmlap")?);
        let (data_dir, server) = self.bind(&telemetry, &webhooks, work).await?;
        let (url, store) = (format!("http://{}", server.address()?), server.store().clone());
        let spec = match work {
            Work::New(submission) => submission.spec.clone(),
            Work::Resumed(id, _) | Work::Repeated(id) => store.spec(*id).await?.context("the session is gone")?,
        };
        let mut options = self.node.agent(data_dir.clone());
        options.labels.clone_from(&spec.placement.labels);
        let agent = Agent::start(options).await.map_err(bad_input)?;
        check_fit(&spec, agent.node())?;

        // The ids are fixed, so that the agent of a later `tune --resume` can deliver what this one could not.
        let (submit_token, submit_secret) = store.issue_token("tune", LOCAL_USER, Role::Submit).await?;
        let (agent_token, agent_secret) = store.issue_token("tune-agent", LOCAL_USER, Role::Agent).await?;
        // What is not a terminal may be a log that others read, and whoever may submit may run commands here.
        let (id, role) =
            if std::io::stderr().is_terminal() { ("tune-user", Role::Submit) } else { ("tune-viewer", Role::View) };
        let (page_token, page_secret) = store.issue_token(id, LOCAL_USER, role).await?;
        render::say(format_args!("Dashboard: {url}/#token={page_secret}"));
        let with = |token| warmlap_agent::Server { url: url.clone(), token, ca_certificate: None };
        let (client, link) = (Client::new(&with(submit_secret))?, with(agent_secret));
        let (finished, was_watched) = (CancellationToken::new(), server.was_watched());
        let mut serving = tokio::spawn(server.run());
        let shift = Shift { stop: finished.clone(), ..Shift::default() };
        let mut working = tokio::spawn(async move { agent.serve(&link, shift).await });
        let report = tokio::select! {
            report = job(&client, &interrupted) => report,
            ended = &mut serving => Err(stopped("server", ended)),
            ended = &mut working => return Err(stopped("agent", ended)),
        };
        finished.cancel();
        working.await??;
        let delivering = async {
            while !webhooks.is_empty() && !store.has_tried_deliveries().await.unwrap_or(true) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        // What is still owed then is sent by the next run.
        drop(tokio::time::timeout(LAST_DELIVERIES, delivering).await);
        if was_watched.load(Ordering::Relaxed) {
            tokio::time::sleep(LAST_LOOK).await;
        }
        for token in [submit_token, agent_token, page_token] {
            store.revoke_token(&token.id).await?;
        }

        let report = report?;
        let saved = DataDir::at(&data_dir).session(report.id.parse()?);
        if let Err(error) = std::fs::write(saved.join("report.html"), warmlap_web::standalone(&json!(report))) {
            render::warn(&format!("cannot write report.html: {error}"));
        }
        Ok((report, saved))
    }

    /// In the first data folder that no other warmlap holds.
    async fn bind(
        &self,
        telemetry: &Telemetry,
        webhooks: &[Webhook],
        work: &Work,
    ) -> anyhow::Result<(PathBuf, Server)> {
        let mut refusal = None;
        // A series is in one folder, and would start afresh in another.
        let has_series = matches!(work, Work::New(submission) if submission.spec.watching.is_some());
        for data_dir in self.data.tune_dirs().into_iter().take(if has_series { 1 } else { usize::MAX }) {
            let options = warmlap_server::Options {
                data_dir: data_dir.clone(),
                listen: (Ipv4Addr::LOCALHOST, self.dashboard_port.unwrap_or_default()).into(),
                lease: DEFAULT_LEASE.0,
                tls: None,
                min_free_bytes: u64::from(options::USUAL_MIN_FREE_MIB) << 20,
                rate_limit: 0,
                accepts_new_key: false,
                is_embedded: true,
                webhooks: webhooks.to_vec(),
                advisor: self.advisor.endpoint()?,
                registry: telemetry.registry.clone(),
            };
            match Server::bind(options).await {
                Ok(server) => {
                    let risk = "another `warmlap tune` is running here, and the two may disturb each other's numbers";
                    refusal.inspect(|_| render::warn(risk));
                    return Ok((data_dir, server));
                }
                Err(error) if error.is::<warmlap_server::InUse>() => refusal = Some(error),
                Err(error) => return Err(error),
            }
        }
        Err(bad_input(refusal.expect("there is at least one folder")))
    }
}

pub fn tell_where(saved: &std::path::Path) {
    let saved = saved.display();
    render::say(format_args!(
        "\nThe report (final.json, report.html) and each boot's log and per-request records are in {saved}"
    ));
}

/// Nothing else will connect, so a session that this machine cannot serve would wait for ever.
fn check_fit(spec: &Spec, node: &Node) -> anyhow::Result<()> {
    let (need, widest) =
        (spec.gpus_for(spec.dialect(), &spec.baseline), spec.baseline.parts().map(|it| it.nodes).max());
    if let Some(nodes @ 2..) = widest {
        let fix = "run `warmlap serve`, start `warmlap agent --advertise HOST` on each node, and use `warmlap submit`";
        refuse!("a replica spans {nodes} nodes, and `tune` has only this one; {fix}");
    }
    if spec.placement.admits(node, need) {
        return Ok(());
    }
    let found = node.gpus.first().map_or("none".to_owned(), |gpu| text::count(node.gpus.len(), &gpu.model));
    let fix = "run it on a node that has them, or add --set gpus=0 if the engine runs on the CPU";
    refuse!("the command needs {}, and this machine offers {found}; {fix}", spec.placement.describe(need))
}

pub async fn follow(client: &Client, work: &Work, interrupted: &CancellationToken) -> anyhow::Result<Report> {
    let session = match work {
        Work::New(submission) => submission.send(client).await?,
        Work::Resumed(id, resumption) => client.post(&["sessions", &id.to_string(), "resume"], resumption).await?,
        Work::Repeated(id) => client.rerun(&id.to_string()).await?,
    };
    let optimiser = if let Work::New(submission) = work { submission.optimiser.as_ref() } else { None };
    let mut progress = render::Progress::start(&session);
    let watching = follow::with_optimiser(client, &session.id, optimiser, &mut progress);
    if let Some(report) = interrupted.run_until_cancelled(watching).await {
        return report;
    }
    progress.note("interrupted: stopping the engine, then reporting what was measured");
    client.cancel(&session.id).await?;
    follow::until_finished(client, &session.id, &mut progress).await
}

fn stopped(part: &str, ended: Result<anyhow::Result<()>, tokio::task::JoinError>) -> anyhow::Error {
    let cause = ended.map_err(anyhow::Error::from).flatten().err().unwrap_or_else(|| anyhow!("it gave no reason"));
    cause.context(format!("the built-in {part} stopped early (`warmlap resume ID` continues the session)"))
}
