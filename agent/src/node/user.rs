//! The user that jobs run as, when it is not the agent's own.

use std::ffi::CString;
use std::io;
use std::path::Path;

use anyhow::{Context, ensure};
use nix::unistd::{self, User as Account};
use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use serde::{Deserialize, Serialize};

use super::env::Env;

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
    /// By name or number, through the C library, so that LDAP and the like are asked too.
    pub fn find(name: &str) -> anyhow::Result<Self> {
        ensure!(
            unistd::geteuid().is_root(),
            "--run-as needs an agent that runs as root; start it as root, or drop --run-as"
        );
        let found = name.parse().map_or_else(|_| Account::from_name(name), |uid: u32| Account::from_uid(uid.into()));
        let Account { name, dir, uid, gid, .. } =
            found.ok().flatten().with_context(|| format!("there is no user {name} for --run-as; create it first"))?;
        ensure!(!uid.is_root(), "--run-as {name} would run jobs as root; name another user");
        let groups = unistd::getgrouplist(&CString::new(name.as_str())?, gid)?.into_iter().map(u32::from).collect();
        Ok(Self { name, home: dir.to_string_lossy().into_owned(), uid: uid.into(), gid: gid.into(), groups })
    }

    pub fn adjust(&self, env: &mut Env) {
        env.retain(|name, _| !name.starts_with("XDG_"));
        for (name, value) in [("HOME", &self.home), ("USER", &self.name), ("LOGNAME", &self.name)] {
            env.insert(name.to_owned(), value.clone());
        }
    }

    pub fn give(&self, path: &Path) -> io::Result<()> {
        std::os::unix::fs::lchown(path, Some(self.uid), Some(self.gid))
    }
}

/// Does `work` with a user's rights, and so do the processes that it starts. Linux keeps credentials by thread.
/// These are the bare system calls, since the C library's would change every thread.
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
