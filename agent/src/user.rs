//! The user that jobs run as, when it is not the agent's own.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    name: String,
    home: String,
    uid: u32,
    gid: u32,
    /// Such as `render` and `video`, which own the GPUs' device files.
    groups: Vec<u32>,
}

impl User {
    /// Through the system's own tools, so that LDAP and the like are asked too.
    pub fn find(name: &str) -> anyhow::Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "--run-as needs an agent that runs as root");
        let ask = |program: &str, first: &str| {
            let output = Command::new(program)
                .args([first, "--", name])
                .output()
                .ok()
                .filter(|output| output.status.success())?;
            String::from_utf8(output.stdout).ok()
        };
        let read = || {
            let entry = ask("getent", "passwd")?;
            let [name, _, uid, gid, _, home, ..] = entry.split(':').collect::<Vec<_>>()[..] else { return None };
            let groups = ask("id", "-G")?.split_whitespace().map(|group| group.parse().ok()).collect::<Option<_>>()?;
            Some(Self {
                name: name.to_owned(),
                home: home.to_owned(),
                uid: uid.parse().ok()?,
                gid: gid.parse().ok()?,
                groups,
            })
        };
        let user = read().with_context(|| format!("there is no user {name} for --run-as; create it first"))?;
        ensure!(user.uid != 0, "--run-as {name} would run jobs as root; name another user");
        Ok(user)
    }

    pub fn adjust(&self, env: &mut BTreeMap<String, String>) {
        env.retain(|name, _| !name.starts_with("XDG_"));
        env.extend(
            [("HOME", &self.home), ("USER", &self.name), ("LOGNAME", &self.name)]
                .map(|(name, value)| (name.to_owned(), value.clone())),
        );
    }

    pub fn give(&self, path: &Path) -> io::Result<()> {
        std::os::unix::fs::lchown(path, Some(self.uid), Some(self.gid))
    }
}

/// Does `work` with a user's rights, and so do the processes that it starts. Linux keeps credentials by thread.
pub fn as_user<T: Send>(user: Option<&User>, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    let Some(user) = user else { return Ok(work()) };
    let (uid, gid) = (Uid::from_raw(user.uid), Gid::from_raw(user.gid));
    let step_down = || {
        set_thread_groups(&user.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        set_thread_res_gid(gid, gid, gid)?;
        set_thread_res_uid(uid, uid, uid)?;
        Ok(work())
    };
    std::thread::scope(|scope| scope.spawn(step_down).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}
