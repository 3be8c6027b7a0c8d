//! The keeper: a small process between the agent and an engine.
//!
//! As a subreaper it becomes the parent of every orphan, so no descendant can leave its tree by forking twice or
//! starting a session. It ends the tree when its standard input closes, which also happens when the agent is killed.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{self as sys, WaitOptions};

use super::journal::Journal;
use super::tree::{self, Process};
use super::{Event, MARKER, Orders};
use crate::user::as_user;

const POLL: Duration = Duration::from_millis(20);
const JOURNAL_INTERVAL: Duration = Duration::from_secs(1);

/// The whole life of the hidden `warmlap keeper` command.
pub fn main() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let Orders { exec, user, journal: path } = serde_json::from_str(&line)?;
    let (program, arguments) = exec.argv.split_first().ok_or_else(|| io::Error::other("there is nothing to run"))?;
    sys::set_child_subreaper(Some(sys::getpid()))?;
    let myself =
        Process::find(sys::getpid().as_raw_nonzero().get()).ok_or_else(|| io::Error::other("/proc is not mounted"))?;
    let mut journal = Journal::begin(&path, exec.cleanup.clone())?;

    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .envs(&exec.env)
        .env(MARKER, journal.marker())
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(io::stderr());
    let engine = match as_user(user.as_ref(), || command.spawn()).flatten() {
        Ok(child) => child.id() as i32,
        Err(error) => {
            tell(&Event::CannotStart(error.to_string()));
            return journal.end();
        }
    };
    journal.record(tree::descendants(&[myself]));
    tell(&Event::Started);

    let (alive, lifeline) = mpsc::channel::<()>();
    std::thread::spawn(move || drop((io::copy(&mut io::stdin(), &mut io::sink()), alive)));
    let mut recorded_at = Instant::now();
    while lifeline.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
        collect_children(engine);
        if recorded_at.elapsed() >= JOURNAL_INTERVAL {
            journal.record(tree::descendants(&[myself]));
            recorded_at = Instant::now();
        }
    }

    let survivors = journal.clean_up(&exec.env, || {
        collect_children(engine);
        tree::descendants(&[myself])
    });
    collect_children(engine);
    if survivors.is_empty() { journal.end() } else { Ok(()) }
}

fn collect_children(engine: i32) {
    while let Ok(Some((pid, status))) = sys::wait(WaitOptions::NOHANG) {
        if pid.as_raw_nonzero().get() == engine {
            tell(&Event::Exited { wait_status: status.as_raw() });
        }
    }
}

/// The agent may be dead, and the tree must be ended all the same.
fn tell(event: &Event) {
    if let Ok(line) = serde_json::to_string(event) {
        drop(writeln!(io::stdout(), "{line}"));
    }
}
