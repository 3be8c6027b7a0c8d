//! Gives a launch the folders that outlive its boot: compiled code, and in a container its models too.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use warmlap_core::base::digest::Digest;
use warmlap_core::base::shell::is_variable_name;
use warmlap_core::launch::engine::Engine;
use warmlap_core::launch::{Dialect, FILE_START, Launch};

use super::container::{LocalContainer, mounts};
use crate::node::caches::{self, CacheSet};
use crate::node::env::Env;
use crate::node::{Host, Runtime};

/// Prints those of its arguments that are folders with something in them.
const LIST_FILLED: &str = r#"for it; do [ -z "$(ls -A "$it" 2>/dev/null)" ] || echo "$it"; done"#;

const PATHS_PER_COMMAND: usize = 500;

pub(super) struct Folders<'a> {
    pub host: &'a Host,
    pub engine: &'a Engine,
    pub container: Option<&'a LocalContainer>,
    /// What the launch gets from the agent.
    pub inherited: &'a Env,
}

impl Folders<'_> {
    /// A set of caches for one job, with no tuning of an earlier boot in it.
    pub async fn take_set(&self, launch: &Launch) -> io::Result<CacheSet> {
        let (host, engine) = (self.host, self.engine);
        let bundles: BTreeSet<&Digest> = launch.bundles().collect();
        let program = Dialect::new(engine).installation(launch).to_string();
        let mut key = Digest::of(&(bundles, self.container.map_or(&program, |it| &it.image.digest)));
        key = launch.made().iter().fold(key, |key, build| Digest::of(&(key, build.digest())));
        if engine.caches_ignore_variables {
            let variables = launch.env.clone().into_iter().chain(launch.takes_from(self.inherited));
            key = Digest::of(&(key, Env::from_iter(variables.filter(|(name, _)| engine.is_setting(name)))));
        }
        let set = CacheSet::take(&caches::folder(host), &key)?;
        let files = engine.tuning_files.keys().map(|name| format!("/{name}/"));
        let (folder, tunings) = (caches::folder(host), Vec::from_iter(engine.tunings.iter().cloned().chain(files)));
        let (discarded, stale) = tokio::task::block_in_place(|| {
            (caches::prune(&folder, host.options.most_cache_bytes), host.as_job(|| set.clear(&tunings)))
        });
        if let Err(error) = self.remove_as_root(&folder, &discarded).await {
            tracing::warn!("cannot delete an old cache: {error}");
        }
        self.remove_as_root(&folder, &stale).await.map(|()| set)
    }

    /// The folder for what containers download for this launch's model.
    pub async fn share_downloads(&self, launch: &Launch) -> io::Result<CacheSet> {
        let (folder, model) = (caches::models_folder(self.host), Dialect::new(self.engine).meaning(launch).model());
        let set = CacheSet::share(&folder, &Digest::of(&model.as_deref().or(launch.image())))?;
        let discarded =
            tokio::task::block_in_place(|| caches::prune_models(&folder, self.host.options.most_cache_bytes));
        if let Err(error) = self.remove_as_root(&folder, &discarded).await {
            tracing::warn!("cannot delete an old model: {error}");
        }
        Ok(set)
    }

    /// What Docker's root has written in `folder`, only it can remove.
    pub async fn remove_as_root(&self, folder: &Path, paths: &[PathBuf]) -> io::Result<()> {
        let mount = [format!("{0}:{0}", folder.display())];
        for paths in paths.chunks(PATHS_PER_COMMAND) {
            let argv = Vec::from_iter(["rm", "-rf"].into_iter().chain(paths.iter().filter_map(|path| path.to_str())));
            let removed = match self.passing_container() {
                Some(container) => container.run_briefly(self.host, &mount, &argv).await,
                None => Err("it belongs to another user".to_owned()),
            };
            removed.map_err(|error| io::Error::other(format!("{} cannot be removed: {error}", paths[0].display())))?;
        }
        Ok(())
    }

    /// Under Docker and Podman, what a container writes goes with it.
    pub fn passing_container(&self) -> Option<&LocalContainer> {
        self.container.filter(|_| !self.is_under_apptainer())
    }

    fn is_under_apptainer(&self) -> bool {
        self.container.is_some_and(|container| container.runtime == Runtime::Apptainer)
    }

    pub fn create(&self, folder: PathBuf) -> io::Result<String> {
        self.host.create_job_folder(&folder)?;
        // An image may run as any user. On the host, the data folder keeps others out.
        if self.container.is_some() {
            std::fs::set_permissions(&folder, Permissions::from_mode(0o777))?;
        }
        Ok(folder.to_string_lossy().into_owned())
    }

    /// Folders of the set, by the variable that names each. A launch keeps a folder that it names only if it brings
    /// that folder along. Otherwise it would find there an earlier boot's tuning, or what was compiled without its change.
    pub fn variables(&self, set: &CacheSet, launch: &Launch) -> io::Result<Env> {
        let (engine, has_files) = (self.engine, launch.bundles().next().is_some() || launch.made().is_some());
        // A container starts with its image's own copy of these.
        let costly = engine.bundle_caches.iter().filter(|_| has_files && self.container.is_none());
        let mut names: BTreeSet<&str> = engine.caches.iter().chain(costly).map(String::as_str).collect();
        if self.is_under_apptainer() {
            // It would share the user's home, with its Python packages and the kernels of every other image.
            names.insert("HOME");
        } else if self.container.is_some() {
            names.remove("HOME");
        }
        let is_kept = |name: &str| launch.env.get(name).is_some_and(|value| value.contains(FILE_START));
        let moved = names.into_iter().filter(|name| is_variable_name(name) && !is_kept(name));
        moved.map(|name| Ok((name.to_owned(), self.create(set.root.join(name))?))).collect()
    }

    /// For a launch whose home has moved, so that it still finds the user's models and, on the host, packages.
    pub fn point_at_old_home(&self, launch: &mut Launch) {
        let of_host = |name: &str| self.host.env.get(name).cloned();
        let own_home = launch.env.get("HOME").cloned().filter(|_| self.container.is_none());
        let Some(home) = own_home.or_else(|| of_host("HOME")) else { return };
        let packages = ("PYTHONUSERBASE".to_owned(), ".local".to_owned());
        let mut shown = Vec::new();
        for (name, usual) in
            self.engine.model_caches.clone().into_iter().chain(self.container.is_none().then_some(packages))
        {
            let moved = of_host("XDG_CACHE_HOME").zip(usual.strip_prefix(".cache")).map(|(cache, rest)| cache + rest);
            let folder = of_host(&name).or(moved).unwrap_or_else(|| format!("{home}/{usual}"));
            if let Entry::Vacant(unset) = launch.env.entry(name) {
                shown.extend((!Path::new(&folder).starts_with(&home)).then(|| folder.clone()));
                unset.insert(folder);
            }
        }
        if let Some(container) = &mut launch.container {
            let shown = shown.into_iter().chain([home]).filter(|folder| Path::new(folder).is_dir());
            container.mounts.extend(shown.map(|folder| format!("{folder}:{folder}")));
        }
    }

    /// Under Docker and Podman, mounts folders of the agent's where the engine keeps models and compiled code.
    /// Nothing is mounted over what a mount or the image provides.
    pub async fn mount_home_caches(&self, set: &CacheSet, downloads: &CacheSet, launch: &mut Launch) -> io::Result<()> {
        let Some((local, container)) = self.passing_container().zip(launch.container.as_mut()) else { return Ok(()) };
        let variable =
            |name: &str| [&launch.env, self.inherited, &local.image.env].into_iter().find_map(|it| it.get(name));
        let under_home = |path: &str| format!("{}/{path}", variable("HOME").map_or("/root", String::as_str));
        let compiled =
            self.engine.home_caches.iter().map(|it| (under_home(it), set.root.join(it.replace(['/', '.'], "_"))));
        let models = self.engine.model_caches.iter().filter(|(name, _)| is_variable_name(name)).map(|(name, usual)| {
            (variable(name).cloned().unwrap_or_else(|| under_home(usual)), downloads.root.join(name))
        });
        let mut wanted: BTreeMap<String, PathBuf> =
            compiled.chain(models).filter(|(to, _)| to.starts_with('/')).collect();

        let mounted = mounts(self.host, container);
        let mounted = Vec::from_iter(mounted.iter().filter_map(|mount| Some(Path::new(mount.split(':').nth(1)?))));
        // Such an engine would load from a shared folder what another launch had compiled.
        let is_forced = |source: &Path| self.engine.caches_ignore_variables && source.starts_with(&set.root);
        wanted.retain(|target, source| {
            let overlaps =
                |it: &&Path| it.starts_with(target) || Path::new(target).starts_with(it) && !is_forced(source);
            !mounted.iter().any(overlaps)
        });
        let argv = Vec::from_iter(["sh", "-c", LIST_FILLED, "sh"].into_iter().chain(wanted.keys().map(String::as_str)));
        let filled = local.run_briefly(self.host, &[], &argv).await;
        let filled = filled.inspect_err(|error| {
            tracing::warn!("cannot list the image's cache folders, so they are not kept between boots: {error}")
        });
        for (target, source) in wanted {
            if is_forced(&source) || filled.as_ref().is_ok_and(|filled| filled.lines().all(|line| line != target)) {
                container.mounts.push(format!("{}:{target}", self.create(source)?));
            }
        }
        Ok(())
    }
}
