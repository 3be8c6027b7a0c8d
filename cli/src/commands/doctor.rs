//! `doctor`: whether this node is fit to be an agent.

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use console::style;
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use warmlap_agent::Agent;
use warmlap_core::api::{Caller, Role};
use warmlap_core::base::text::count;

use crate::client::Client;
use crate::exit::success_if;
use crate::options::{Data, Node, Remote};
use crate::render::{Output, Table};

/// For JIT caches, bundles and logs.
const AMPLE_DISK_GIB: u64 = 10;

/// A stream takes a file in the agent and another in the engine.
const AMPLE_FILES: u64 = 8192;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    node: Node,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Level,
    detail: String,
}

type Diagnosis = (Level, String);

/// `None` if the program is not installed, and else whether it succeeded.
async fn works(command: &[&str]) -> Option<bool> {
    let mut child = tokio::process::Command::new(command[0]);
    child.args(&command[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = child.kill_on_drop(true).spawn().ok()?;
    Some(matches!(tokio::time::timeout(CALL_TIMEOUT, child.wait()).await, Ok(Ok(status)) if status.success()))
}

async fn runtimes() -> Diagnosis {
    let (mut usable, mut broken) = (Vec::new(), Vec::new());
    for command in [["docker", "info"], ["podman", "info"], ["apptainer", "--version"]] {
        match works(&command).await {
            Some(true) => usable.push(format!("{} works", command[0])),
            Some(false) => {
                broken.push(format!("`{} info` fails; start its daemon, or add this user to its group", command[0]))
            }
            None => {}
        }
    }
    let level = if usable.is_empty() { Level::Warning } else { Level::Ok };
    let detail = [usable, broken].concat().join("; ");
    let none = "none is installed; specs with an `image` need Docker, Podman or Apptainer";
    (level, if detail.is_empty() { none.to_owned() } else { detail })
}

async fn engines() -> Diagnosis {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_on_path = |program: &&str| std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    let mut found: Vec<&str> = ["vllm", "llama-server", "trtllm-serve"].into_iter().filter(is_on_path).collect();
    for module in ["sglang", "atom"] {
        let look = format!("import importlib.util, sys; sys.exit(importlib.util.find_spec('{module}') is None)");
        found.extend((works(&["python3", "-c", &look]).await == Some(true)).then_some(module));
    }
    let none = "none is on the PATH; activate its environment, or run engines from an `image`";
    match found.is_empty() {
        true => (Level::Warning, none.to_owned()),
        false => (Level::Ok, format!("{}; `warmlap check SPEC --probe` tries a command's flags", found.join(", "))),
    }
}

fn disk(dir: &Path) -> Diagnosis {
    let existing = dir.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    let free = tempfile::tempfile_in(existing).and_then(|_| Ok(rustix::fs::statvfs(existing)?));
    let (existing, dir) = (existing.display(), dir.display());
    match free.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >> 20) {
        Err(error) => (Level::Failed, format!("cannot write to {existing}: {error}; choose another --data-dir")),
        Ok(mib) if mib >= AMPLE_DISK_GIB << 10 => (Level::Ok, format!("{} GiB are free for {dir}", mib >> 10)),
        Ok(mib) => {
            let level = if mib < crate::options::USUAL_MIN_FREE_MIB.into() { Level::Failed } else { Level::Warning };
            (level, format!("only {mib} MiB are free for {dir}; JIT caches can take {AMPLE_DISK_GIB} GiB"))
        }
    }
}

fn open_files() -> Diagnosis {
    let fix = "for a high concurrency, run `ulimit -n 65536` first";
    match getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) {
        limit if limit >= AMPLE_FILES => (Level::Ok, format!("the limit is {limit}")),
        limit => (Level::Warning, format!("the limit is {limit}, which engines inherit; {fix}")),
    }
}

impl Doctor {
    /// In a folder of its own, so that an agent which is running is not disturbed.
    async fn gpus(&self) -> anyhow::Result<Diagnosis> {
        let scratch = tempfile::tempdir()?;
        let agent = Agent::start(self.node.agent(scratch.path().to_owned())).await?;
        let (node, busy) = (agent.node(), agent.busy_gpus());
        let gpus = count(node.gpus.len(), &format!("{} GPU", node.hardware()));
        let found = format!("{gpus}, driver {}", node.driver.as_deref().unwrap_or("unknown"));
        let none = "none is visible, so only CPU engines can run; check the driver and any *_VISIBLE_DEVICES";
        Ok(match (node.gpus.len(), busy.is_empty()) {
            (0, _) => (Level::Warning, none.to_owned()),
            (_, true) => (Level::Ok, found),
            _ => (Level::Warning, format!("{found}; {}", busy.join(", "))),
        })
    }

    async fn server(&self) -> anyhow::Result<Diagnosis> {
        if !self.remote.has_token() {
            let why = "not checked, since WARMLAP_TOKEN is not set; `warmlap tune` needs no server";
            return Ok((Level::Warning, why.to_owned()));
        }
        let client = Client::remote(&self.remote)?;
        let asking = tokio::time::timeout(CALL_TIMEOUT, client.get(&["me"], &serde_json::Value::Null));
        let (Caller { name, role, .. }, url) = (asking.await??, &client.url);
        Ok(match role.allows(Role::Agent) {
            true => (Level::Ok, format!("{url} accepts the token {name}")),
            false => {
                (Level::Failed, format!("{url} answers, but this is a {role} token; create one with --role agent"))
            }
        })
    }

    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let or_failed =
            |look: anyhow::Result<Diagnosis>| look.unwrap_or_else(|error| (Level::Failed, format!("{error:#}")));
        let (gpus, runtimes, engines, server) = tokio::join!(self.gpus(), runtimes(), engines(), self.server());
        let looks = [
            ("gpus", or_failed(gpus)),
            ("runtime", runtimes),
            ("engine", engines),
            ("server", or_failed(server)),
            ("disk", disk(&self.data.dir())),
            ("open_files", open_files()),
        ];
        let findings = looks.map(|(check, (status, detail))| Finding { check, status, detail });
        self.output.print(&findings, |findings| {
            let status = |level| match level {
                Level::Ok => style("ok").green().to_string(),
                Level::Warning => style("warning").yellow().to_string(),
                Level::Failed => style("failed").red().to_string(),
            };
            let rows =
                findings.iter().map(|found| [found.check.to_owned(), status(found.status), found.detail.clone()]);
            Table::of(["check", "status", "detail"], rows).to_string()
        })?;
        Ok(success_if(findings.iter().all(|finding| finding.status != Level::Failed)))
    }
}
