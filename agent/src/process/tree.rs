//! Processes as `/proc` shows them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustix::process::{self as sys, Pid, PidfdFlags, Signal};
use serde::{Deserialize, Serialize};

/// A benchmark server has nothing to save, so the wait for a clean exit is short.
const GRACE: Duration = Duration::from_secs(5);

/// Freeing hundreds of gigabytes of pinned memory is slow even after SIGKILL.
const LONGEST_DEATH: Duration = Duration::from_secs(60);

/// An id is reused, but never with the same start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    started: u64,
}

struct Stat {
    process: Process,
    parent: i32,
    is_dead: bool,
}

fn parse_stat(pid: i32, stat: &str) -> Option<Stat> {
    // The name comes first, in parentheses, and may hold anything.
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let (state, parent, threads, started) = (fields.first()?, fields.get(1)?, fields.get(17)?, fields.get(19)?);
    // A process whose main thread has ended shows as a zombie while its other threads still hold everything.
    let is_dead = ["Z", "X"].contains(state) && threads.parse::<u32>().ok()? <= 1;
    Some(Stat { process: Process { pid, started: started.parse().ok()? }, parent: parent.parse().ok()?, is_dead })
}

fn stat(pid: i32) -> Option<Stat> {
    parse_stat(pid, &String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).ok()?))
}

fn pids() -> impl Iterator<Item = i32> {
    std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

impl Process {
    pub fn find(pid: i32) -> Option<Self> {
        stat(pid).filter(|stat| !stat.is_dead).map(|stat| stat.process)
    }

    pub fn is_alive(self) -> bool {
        Self::find(self.pid) == Some(self)
    }

    pub fn with_descendants(self) -> Vec<Self> {
        [vec![self], descendants(&[self])].concat()
    }

    fn signal(self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        // Opened before the check, the descriptor cannot come to mean another process after it.
        let descriptor = sys::pidfd_open(pid, PidfdFlags::empty());
        if self.is_alive() {
            let _ = descriptor.and_then(|fd| sys::pidfd_send_signal(fd, signal)).or_else(|error| match error {
                rustix::io::Errno::SRCH => Ok(()),
                _ => sys::kill_process(pid, signal),
            });
        }
    }
}

/// The living descendants of those `roots` that still exist.
pub fn descendants(roots: &[Process]) -> Vec<Process> {
    let all: Vec<Stat> = pids().filter_map(stat).collect();
    let mut parents: Vec<i32> =
        all.iter().filter(|stat| roots.contains(&stat.process)).map(|stat| stat.process.pid).collect();
    let mut found = BTreeSet::new();
    while let Some(parent) = parents.pop() {
        for child in all.iter().filter(|stat| stat.parent == parent && !stat.is_dead) {
            if found.insert(child.process) {
                parents.push(child.process.pid);
            }
        }
    }
    found.into_iter().collect()
}

/// The processes that were started with this `NAME=value`.
pub fn with_variable(assignment: &str) -> Vec<Process> {
    let has_it = |process: &Process| {
        let environment = std::fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == assignment.as_bytes())
    };
    pids().filter_map(Process::find).filter(has_it).collect()
}

/// SIGTERM, a grace period, then SIGKILL, until `find` gives nothing. Returns those that would not die.
pub fn terminate(mut find: impl FnMut() -> Vec<Process>) -> Vec<Process> {
    let started = Instant::now();
    let mut asked = BTreeSet::new();
    let mut empty_looks = 0;
    loop {
        let living = find();
        // A process that forks and exits while /proc is being read can hide from one look.
        empty_looks = if living.is_empty() { empty_looks + 1 } else { 0 };
        if empty_looks == 2 || started.elapsed() > GRACE + LONGEST_DEATH {
            return living;
        }
        for process in living {
            if started.elapsed() > GRACE {
                process.signal(Signal::KILL);
            } else if asked.insert(process) {
                process.signal(Signal::TERM);
            }
        }
        if empty_looks == 0 {
            std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(100)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat = parse_stat(7, "7 (a) Z 1 (b) S 42 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 3 0 9001 0").unwrap();
        assert_eq!((stat.parent, stat.process.started, stat.is_dead), (42, 9001, false));
    }

    #[test]
    fn a_reused_id_is_not_signalled() {
        let mut child = std::process::Command::new("sleep").arg("30").spawn().unwrap();
        let real = Process::find(child.id() as i32).unwrap();
        Process { started: real.started - 1, ..real }.signal(Signal::KILL);
        assert_eq!(terminate(|| Vec::from_iter(Some(real).filter(|process| process.is_alive()))), []);
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()), Some(15));
    }
}
