//! The agent's side of a keeper.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use warmlap_core::launch::failure::{Failure, FailureClass};

use super::journal;
use super::keeper::{Exec, KeeperEvent, Orders};
use super::log::Log;
use super::tree::{Process, descendants};
use crate::node::{Host, node_fault};

/// A survivor could hold the log's pipe open for ever.
const LOG_DRAIN: Duration = Duration::from_secs(2);

pub struct Supervised {
    keeper: Child,
    /// Closing it, by choice or by dying, tells the keeper to end everything.
    lifeline: ChildStdin,
    events: Lines<BufReader<ChildStdout>>,
    exit: Option<Exit>,
    orders: Orders,
    pump: JoinHandle<()>,
}

/// How the program ended; `None` if its keeper was killed first.
#[derive(Clone, Copy, Debug)]
pub struct Exit(pub Option<ExitStatus>);

impl std::fmt::Display for Exit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.map(|status| (status, status.code())) {
            Some((_, Some(code))) => write!(formatter, "exited with status {code}"),
            // The standard library writes "signal: 11 (SIGSEGV)".
            Some((status, None)) => write!(formatter, "was killed by {}", status.to_string().replacen(':', "", 1)),
            None => formatter.write_str("lost the warmlap process that supervised it"),
        }
    }
}

pub fn cannot_run(program: &str, host: &Host, error: &str) -> Failure {
    let cause = format!("cannot run `{program}` on {}: {error}", host.node.name);
    Failure::new(FailureClass::Program, format!("{cause}; install it there, or give its full path"))
}

impl Supervised {
    pub async fn spawn(host: &Host, exec: &Exec, log: Log) -> Result<Self, Failure> {
        let journal = host.journals().join(uuid::Uuid::new_v4().to_string());
        let orders = Orders { exec: exec.clone(), user: host.user.clone(), journal };
        let mut supervised = Self::start_keeper(orders, log).await.map_err(node_fault("start a process"))?;
        let failure = match supervised.next_event().await {
            Some(KeeperEvent::Started) => return Ok(supervised),
            Some(KeeperEvent::CannotStart(error)) => {
                let place = exec.folder.as_ref().map(|folder| format!("in {folder}, ")).unwrap_or_default();
                cannot_run(&exec.argv[0], host, &(place + &error))
            }
            _ => node_fault("start a process")("warmlap's supervising process failed"),
        };
        supervised.stop().await;
        Err(failure)
    }

    async fn start_keeper(orders: Orders, log: Log) -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        // Its own process group, so that a terminal's Ctrl-C reaches only the agent.
        command.arg0("warmlap").arg("keeper").env_clear().process_group(0);
        let mut keeper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = keeper.stdin.take().zip(keeper.stdout.take()).zip(keeper.stderr.take());
        let ((mut lifeline, events), output) = pipes.expect("all three are piped");
        lifeline.write_all(format!("{}\n", serde_json::to_string(&orders)?).as_bytes()).await?;
        let (events, pump) = (BufReader::new(events).lines(), tokio::spawn(log.pump(output)));
        Ok(Self { keeper, lifeline, events, exit: None, orders, pump })
    }

    async fn next_event(&mut self) -> Option<KeeperEvent> {
        serde_json::from_str(&self.events.next_line().await.ok()??).ok()
    }

    /// Waits for the program to end. Safe to cancel and call again.
    pub async fn exited(&mut self) -> Exit {
        if self.exit.is_none() {
            self.exit = Some(match self.next_event().await {
                Some(KeeperEvent::Exited { wait_status }) => Exit(Some(ExitStatus::from_raw(wait_status))),
                _ => Exit(None),
            });
        }
        self.exit.unwrap_or(Exit(None))
    }

    pub fn keeper(&self) -> Option<Process> {
        Process::find(self.keeper.id()? as i32)
    }

    /// Whether the program has ended, and something that it started has not.
    pub fn has_left_processes(&self) -> bool {
        self.exit.is_some() && !descendants(self.keeper().as_slice()).is_empty()
    }

    /// Ends every descendant, and returns the ids of any that even SIGKILL did not end.
    pub async fn stop(mut self) -> Vec<i32> {
        drop(self.lifeline);
        drop(self.keeper.wait().await);
        // The journal is still there only if the keeper was killed or gave up.
        let reap = move || journal::reap(&self.orders.journal, &self.orders.exec.env);
        let survivors = tokio::task::spawn_blocking(reap).await.unwrap_or_default();
        drop(tokio::time::timeout(LOG_DRAIN, &mut self.pump).await);
        self.pump.abort();
        survivors
    }
}
