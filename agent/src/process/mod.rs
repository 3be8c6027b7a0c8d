//! Runs a program under a [`keeper`], which owns every descendant.

mod journal;
pub mod keeper;
mod log;
pub mod port;
mod tree;

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

pub use journal::reap_all;
pub use log::{Log, LogSummary};
pub use tree::Process;

use crate::user::User;

/// Every descendant inherits it, which finds one that was born after the journal's last update.
const MARKER: &str = "WARMLAP_KEEPER";

/// A survivor could hold the log's pipe open for ever.
const LOG_DRAIN: Duration = Duration::from_secs(2);

/// What to run. It travels to the keeper as JSON, so no token is ever split or quoted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exec {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Ends what is not a descendant, such as a container that a daemon runs.
    pub cleanup: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Orders {
    exec: Exec,
    user: Option<User>,
    journal: PathBuf,
}

#[derive(Serialize, Deserialize)]
enum Event {
    Started,
    CannotStart(String),
    Exited { wait_status: i32 },
}

pub enum SpawnError {
    /// The program itself cannot be run.
    Program(String),
    Agent(io::Error),
}

impl From<io::Error> for SpawnError {
    fn from(error: io::Error) -> Self {
        Self::Agent(error)
    }
}

pub struct Supervised {
    keeper: Child,
    /// Closing it, by choice or by dying, tells the keeper to end everything.
    lifeline: ChildStdin,
    events: Lines<BufReader<ChildStdout>>,
    exit: Option<Exit>,
    journal: PathBuf,
    env: BTreeMap<String, String>,
    pump: JoinHandle<()>,
}

/// How the program ended; `None` if its keeper was killed first.
#[derive(Clone, Copy, Debug)]
pub struct Exit(pub Option<ExitStatus>);

impl Exit {
    pub fn is_success(self) -> bool {
        self.0.is_some_and(|status| status.success())
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.map(|status| (status, status.code())) {
            Some((_, Some(code))) => write!(formatter, "exited with status {code}"),
            // The standard library writes "signal: 11 (SIGSEGV)".
            Some((status, None)) => write!(formatter, "was killed by {}", status.to_string().replacen(':', "", 1)),
            None => formatter.write_str("lost its keeper process"),
        }
    }
}

impl Supervised {
    pub async fn spawn(exec: &Exec, user: Option<&User>, journals: &Path, log: Log) -> Result<Self, SpawnError> {
        // Its own process group, so that a terminal's Ctrl-C reaches only the agent.
        let mut keeper = Command::new("/proc/self/exe")
            .arg0("warmlap")
            .arg("keeper")
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (Some(mut lifeline), Some(events), Some(output)) =
            (keeper.stdin.take(), keeper.stdout.take(), keeper.stderr.take())
        else {
            unreachable!("all three are piped");
        };
        let journal = journals.join(uuid::Uuid::new_v4().to_string());
        let orders =
            serde_json::to_string(&Orders { exec: exec.clone(), user: user.cloned(), journal: journal.clone() })
                .map_err(io::Error::other)?;
        lifeline.write_all(format!("{orders}\n").as_bytes()).await?;
        let (events, pump) = (BufReader::new(events).lines(), tokio::spawn(log.pump(output)));
        let mut supervised = Self { keeper, lifeline, events, exit: None, journal, env: exec.env.clone(), pump };
        let error = match supervised.next_event().await {
            Some(Event::Started) => return Ok(supervised),
            Some(Event::CannotStart(error)) => SpawnError::Program(error),
            _ => SpawnError::Agent(io::Error::other("the keeper process failed")),
        };
        supervised.stop().await;
        Err(error)
    }

    async fn next_event(&mut self) -> Option<Event> {
        serde_json::from_str(&self.events.next_line().await.ok()??).ok()
    }

    /// Waits for the program to end. Safe to cancel and call again.
    pub async fn exited(&mut self) -> Exit {
        if self.exit.is_none() {
            self.exit = Some(match self.next_event().await {
                Some(Event::Exited { wait_status }) => Exit(Some(ExitStatus::from_raw(wait_status))),
                _ => Exit(None),
            });
        }
        self.exit.unwrap_or(Exit(None))
    }

    pub fn keeper(&self) -> Option<Process> {
        Process::find(self.keeper.id()? as i32)
    }

    /// Ends every descendant, and returns the ids of any that even SIGKILL did not end.
    pub async fn stop(mut self) -> Vec<i32> {
        drop(self.lifeline);
        drop(self.keeper.wait().await);
        // The journal is still there only if the keeper was killed or gave up.
        let survivors =
            tokio::task::spawn_blocking(move || journal::reap(&self.journal, &self.env)).await.unwrap_or_default();
        drop(tokio::time::timeout(LOG_DRAIN, &mut self.pump).await);
        self.pump.abort();
        survivors
    }
}
