//! Makes a job's builds, unless this node has them, and puts them in place. It runs before anything is timed.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tokio_util::sync::CancellationToken;
use warmlap_core::base::digest::Digest;
use warmlap_core::base::node::Gpu;
use warmlap_core::job::{Stage, Task};
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_core::launch::{Build, Launch, Part, SourcePatch};
use warmlap_proto::JobFile;

use super::container::{LocalContainer, on_host};
use super::engines::cancelled;
use super::folders::Folders;
use super::launcher::{Launcher, Output};
use super::loading::LoadWatch;
use crate::node::builds::{self, Bench};
use crate::node::caches::{self, CacheSet};
use crate::node::source::{apply_patch, unpack_source};
use crate::node::user::as_user;
use crate::node::{Host, node_fault};
use crate::recorder::Recorder;

/// Of each step's output, for the job's log.
const MOST_LOG_BYTES: usize = 2 << 20;

/// With no more rights than the job has, since its own commands write in these folders.
fn on_disk<T: Send>(host: &Host, work: impl FnOnce() -> io::Result<T> + Send) -> Result<T, Failure> {
    tokio::task::block_in_place(|| as_user(host.user.as_ref(), work)).flatten().map_err(node_fault("keep a build"))
}

/// For a launch that is patched, it returns the means to see that the patch is loaded.
pub async fn build(
    main: &Launcher<'_>,
    gpus: &[Gpu],
    cancel: &CancellationToken,
    recorder: &mut Recorder,
) -> Result<Option<LoadWatch>, Failure> {
    let Launcher { host, assignment, job, .. } = *main;
    let parts = job.deployment.parts().filter(|part| part.launch.made().is_some());
    let parts = parts.unique_by(|part| part.launch.image()).collect_vec();
    let Some(patches) = parts.first().map(|part| part.launch.patches()) else { return Ok(None) };
    let (folder, mut changed, mut held) = (builds::folder(host), Vec::new(), Vec::new());
    host.create_job_folder(&folder).map_err(node_fault("keep a build"))?;
    on_disk(host, || builds::clear_benches(&folder))?;
    for part @ Part { launch, .. } in parts {
        let container = match launch.image() {
            Some(image) => Some(LocalContainer::find(host, image, job.pin_of(image).map(String::as_str)).await?),
            None => None,
        };
        // The engine's own launcher must not take a compiler's caches for its own.
        let (launcher, bench) = (Launcher::new(host, assignment, job, part), Bench::of(host, launch));
        let build = launch.made().expect("only such parts are left");
        let mut builder =
            Builder { launcher, build, container, bench, gpus, cancel, recorder, held: &mut held, log: String::new() };
        let made = builder.make().await;
        builder.keep_log(made.is_err());
        changed.extend(made?);
    }
    match patches.last() {
        Some(last) if changed.is_empty() => {
            Err(Failure::unloaded(last.name(), "the build is identical with and without the patch"))
        }
        Some(_) => on_disk(host, || LoadWatch::start(&changed)).map(Some),
        None => Ok(None),
    }
}

struct Builder<'a> {
    launcher: Launcher<'a>,
    build: &'a Build,
    container: Option<LocalContainer>,
    bench: Bench,
    gpus: &'a [Gpu],
    cancel: &'a CancellationToken,
    recorder: &'a mut Recorder,
    /// The builds that this job rests on, which no pruning may remove.
    held: &'a mut Vec<CacheSet>,
    log: String,
}

impl Builder<'_> {
    /// Each patch gives a build of its own, on top of the one before. Returns the files that the last one changed.
    async fn make(&mut self) -> Result<Vec<PathBuf>, Failure> {
        let (host, build, launch) = (self.launcher.host, self.build, &self.launcher.part.launch);
        drop(self.recorder.enter_quietly(Stage::Build));
        let image = self.container.as_ref().map(|it| &it.image.digest);
        let mut key = Digest::of(&(build.up_to(0).digest(), image, &self.bench.root, self.scripts()));
        if self.lacks(&key).await? {
            self.start_afresh()?;
            self.compile("compiling").await?;
            on_disk(host, || self.bench.finish(&key, None))?;
        }
        if let Some(package) = build.overlaid() {
            on_disk(host, || self.bench.take(&key))?;
            let (installed, below) = (self.find(package).await?, key);
            key = Digest::of(&(&below, installed));
            if self.lacks(&key).await? {
                on_disk(host, || self.bench.start_from(&below))?;
                self.run(&launch.package_copier(package), &format!("copying {package}")).await?;
                on_disk(host, || self.bench.finish(&key, None))?;
            }
        }
        for (at, patch) in build.patches.iter().enumerate() {
            let below = key;
            key = Digest::of(&(&below, &patch.text));
            if self.lacks(&key).await? {
                self.patch(&build.patches[..=at], &below).await?;
                on_disk(host, || self.bench.finish(&key, Some(&below)))?;
            }
        }
        on_disk(host, || self.bench.take(&key))
    }

    /// A script on the node is a part of the content too.
    fn scripts(&self) -> Vec<Digest> {
        let (host, launch) = (self.launcher.host, &self.launcher.part.launch);
        let words = self.build.argv.iter().take(2).map(|word| self.launcher.fill_variables(&self.build.named(word)));
        let paths =
            words.filter(|it| it.starts_with('/')).filter_map(|it| on_host(host, launch, Path::new(&it))).collect_vec();
        host.as_job(|| {
            paths.iter().filter(|it| it.is_file()).flat_map(fs::read).map(|it| Digest::of_bytes(&it)).collect()
        })
    }

    /// If so, it makes room.
    async fn lacks(&mut self, key: &Digest) -> Result<bool, Failure> {
        let (Launcher { host, dialect, .. }, folder) = (&self.launcher, &builds::folder(self.launcher.host));
        self.held.push(on_disk(host, || CacheSet::share(folder, key))?);
        if on_disk(host, || self.bench.clear_and_find(key))? {
            return Ok(false);
        }
        let left = on_disk(host, || Ok(caches::prune(folder, host.options.most_cache_bytes)))?;
        let folders = Folders {
            host,
            engine: dialect.engine,
            container: self.container.as_ref(),
            inherited: &Default::default(),
        };
        if let Err(error) = folders.remove_as_root(folder, &left).await {
            tracing::warn!("cannot delete an old build: {error}");
        }
        Ok(true)
    }

    fn start_afresh(&self) -> Result<(), Failure> {
        let (host, bench) = (self.launcher.host, &self.bench);
        let archive = self.build.source.as_ref().map(|source| fs::File::open(host.blob(&source.digest())));
        let archive = archive.transpose().map_err(node_fault("read the source's upload"))?;
        on_disk(host, || {
            bench.start_empty()?;
            archive.map_or_else(
                || fs::create_dir(bench.source()),
                |it| unpack_source(io::BufReader::new(it), &bench.source()),
            )
        })
    }

    /// Adds the last of these to the build `below`, which has the others.
    async fn patch(&mut self, patches: &[SourcePatch], below: &Digest) -> Result<(), Failure> {
        let (host, package, last) = (self.launcher.host, self.build.overlaid(), patches.len() - 1);
        let new = match self.build.is_incremental || package.is_some() {
            true => on_disk(host, || self.bench.start_from(below)).map(|()| &patches[last..])?,
            false => self.start_afresh().map(|()| patches)?,
        };
        for patch in new {
            let applied = on_disk(host, || apply_patch(patch, package, &self.bench.source()))?;
            applied.map_err(|cause| {
                Failure::new(FailureClass::Patch, format!("{} does not apply: {cause}", patch.name()))
            })?;
        }
        if package.is_some() { Ok(()) } else { self.compile(&format!("compiling with {}", patches[last].name())).await }
    }

    /// What tells one installation of a package from another.
    async fn find(&mut self, package: &str) -> Result<(String, Option<Digest>), Failure> {
        let (host, launch) = (self.launcher.host, &self.launcher.part.launch);
        let found = self.capture(&launch.package_finder(package), &format!("looking for {package}")).await?;
        let Some(path) = found.text.lines().next_back().filter(|_| found.is_success()) else {
            let fix = "name the installed package as `build.package`, or give a `build.source`";
            let cause = format!("the engine's Python has no package {package} to patch; {fix}");
            return Err(Failure { log_tail: found.tail, ..Failure::new(FailureClass::Patch, cause) });
        };
        let seen = on_host(host, &self.launcher.fill(launch).await?, Path::new(path));
        Ok((path.to_owned(), on_disk(host, || Ok(seen.as_deref().map(builds::fingerprint)))?))
    }

    async fn compile(&mut self, doing: &str) -> Result<(), Failure> {
        let Some(mut compiler) = self.launcher.part.launch.compiler() else { return Ok(()) };
        // The data folder may lie within a checkout of the user's, which git must not take for the source's.
        compiler.env.insert("GIT_CEILING_DIRECTORIES".to_owned(), self.bench.root.to_string_lossy().into_owned());
        self.run(&compiler, doing).await
    }

    async fn run(&mut self, program: &Launch, doing: &str) -> Result<(), Failure> {
        if self.container.is_some() {
            on_disk(self.launcher.host, || self.bench.open_to_all())?;
        }
        let output = self.capture(program, doing).await?;
        // Paths within the source, as a patch has them.
        let text = output.text.replace(&format!("{}/", self.bench.source().display()), "");
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(MOST_LOG_BYTES))..];
        self.log += &format!("[warmlap] {doing}\n{end}");
        match output.exit {
            _ if output.is_success() => Ok(()),
            Some(exit) => Err(Failure::of_build(&exit.to_string(), &text)),
            None => Err(Failure::of_build(
                &format!("was stopped after its `build.timeout` of {}", self.build.timeout),
                &text,
            )),
        }
    }

    async fn capture(&mut self, program: &Launch, doing: &str) -> Result<Output, Failure> {
        self.recorder.enter_quietly(Stage::Build)(doing.to_owned());
        let prepared = self.launcher.prepare(program, self.gpus, self.recorder).await?;
        let timeout = self.cancel.run_until_cancelled(tokio::time::sleep(self.build.timeout.0));
        let output = self.launcher.capture(&prepared.exec, timeout).await?;
        if self.cancel.is_cancelled() { Err(cancelled()) } else { Ok(output) }
    }

    /// A job that goes on to boot has the engine's output for its log.
    fn keep_log(&mut self, has_failed: bool) {
        if !self.log.is_empty() && (has_failed || matches!(self.launcher.job.task, Task::Probe { .. })) {
            let file = fs::File::options().create(true).append(true).open(self.recorder.path(JobFile::log_of(0)));
            if let Err(error) = file.and_then(|mut file| file.write_all(self.log.as_bytes())) {
                self.recorder.warn(format!("the build's output was not kept: {error}"));
            }
        }
    }
}
