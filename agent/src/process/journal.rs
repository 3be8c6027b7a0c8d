//! A keeper's record of its tree, for the agent to finish the work if the keeper is killed too.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::tree::{self, Process};
use crate::node::env::Env;

/// Every descendant inherits it, which finds one that was born after the journal's last update.
pub const MARKER: &str = "WARMLAP_KEEPER";

const CLEANUP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Journal {
    #[serde(skip)]
    path: PathBuf,
    /// Process ids and start times mean nothing after a reboot.
    boot_id: String,
    processes: Vec<Process>,
    cleanup: Vec<String>,
}

/// With its line end, which the journals on disk have too.
fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl Journal {
    /// Written before anything is spawned.
    pub fn begin(path: &Path, cleanup: Vec<String>) -> io::Result<Self> {
        let journal = Self { path: path.to_owned(), boot_id: boot_id(), processes: Vec::new(), cleanup };
        journal.save().map(|()| journal)
    }

    pub fn marker(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn record(&mut self, processes: Vec<Process>) {
        if processes != self.processes {
            self.processes = processes;
            // On a full disk the older list and the marker still serve.
            drop(self.save());
        }
    }

    fn save(&self) -> io::Result<()> {
        warmlap_disk::write(&self.path, serde_json::to_vec(self)?, warmlap_disk::Survives::Crash)
    }

    /// Ends the container, if any, and every process that `find` gives. Returns those that would not die.
    pub fn clean_up(&self, env: &Env, find: impl FnMut() -> Vec<Process>) -> Vec<Process> {
        self.run_cleanup(env);
        let survivors = tree::terminate(find);
        // The client may have created the container only after the first try.
        self.run_cleanup(env);
        survivors
    }

    fn run_cleanup(&self, env: &Env) {
        let Some((program, arguments)) = self.cleanup.split_first() else { return };
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(env).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let Ok(mut child) = command.spawn() else { return };
        let deadline = Instant::now() + CLEANUP_TIMEOUT;
        while matches!(child.try_wait(), Ok(None)) {
            if Instant::now() > deadline {
                return drop(child.kill());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn end(self) -> io::Result<()> {
        std::fs::remove_file(&self.path)
    }
}

/// Ends what a journal lists, what descends from that, and what carries its marker. Nothing is matched by name.
pub fn reap(path: &Path, env: &Env) -> Vec<i32> {
    let Some(journal) = std::fs::read(path).ok().and_then(|json| serde_json::from_slice::<Journal>(&json).ok()) else {
        drop(std::fs::remove_file(path));
        return Vec::new();
    };
    let journal = Journal { path: path.to_owned(), ..journal };
    let mut known = if journal.boot_id == boot_id() { journal.processes.clone() } else { Vec::new() };
    let survivors = journal.clean_up(env, || {
        known.extend(tree::with_variable(MARKER, &journal.marker()));
        known.extend(tree::descendants(&known));
        known.sort_unstable();
        known.dedup();
        known.retain(|process| process.is_alive());
        known.clone()
    });
    if survivors.is_empty() {
        drop(journal.end());
    }
    survivors.iter().map(|process| process.pid).collect()
}

/// Reaps every journal that an earlier run of the agent left.
pub async fn reap_all(journals: PathBuf, env: Env) {
    let reaped = tokio::task::spawn_blocking(move || {
        for entry in std::fs::read_dir(journals).into_iter().flatten().flatten() {
            tracing::warn!("stopping processes that an earlier run of the agent left behind");
            let survivors = reap(&entry.path(), &env);
            if !survivors.is_empty() {
                tracing::error!("processes {survivors:?} of an earlier run outlive SIGKILL; the node may need a reset");
            }
        }
    });
    drop(reaped.await);
}
