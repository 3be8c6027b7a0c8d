//! This node's builds, each in a folder that is named by its digest.
//!
//! Compilers write absolute paths into what they make. So a build is made and run at one path for each image, its
//! bench, and is moved aside when another's turn comes. A patch can then be built in a copy of the build before it.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use warmlap_core::base::digest::Digest;
use warmlap_core::launch::{BUILD_DIR, BUILD_SOURCE, Launch, place_build};

use super::caches;
use super::host::Host;

const BENCH: &str = "bench";

/// It is written last, so a build that was cut short is never taken for a whole one.
const LABEL: &str = "built.json";

/// No engine opens these.
const BY_PRODUCTS: [&str; 5] = ["o", "d", "a", "pyc", "log"];

/// Each takes one of the user's inotify watches, of which there may be only 8,192.
const MOST_CHANGED_FILES: usize = 2000;

#[derive(Serialize, Deserialize)]
struct Label {
    key: Digest,
    /// What differs from the build before its last patch.
    changed: Vec<PathBuf>,
}

pub fn folder(host: &Host) -> PathBuf {
    host.dir.join("builds")
}

fn label_in(root: &Path) -> Option<Label> {
    serde_json::from_slice(&fs::read(root.join(LABEL)).ok()?).ok()
}

/// Moves the build on a bench to its own folder, or else out of the way.
fn clear(bench: &Path) -> io::Result<()> {
    match label_in(bench).map(|label| bench.with_file_name(label.key.short())) {
        _ if !bench.exists() => Ok(()),
        Some(own) if fs::rename(bench, &own).is_ok() => Ok(()),
        _ => caches::discard(bench),
    }
}

pub fn clear_benches(folder: &Path) -> io::Result<()> {
    caches::children(folder).filter(|path| path.extension().is_some_and(|it| it == BENCH)).try_for_each(|it| clear(&it))
}

fn run(command: &mut Command) -> io::Result<()> {
    let output = command.output()?;
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
}

/// Every file of a source tree, without what git and Python keep there.
pub fn source_files(root: &Path) -> impl Iterator<Item = walkdir::DirEntry> {
    let entries = WalkDir::new(root).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| ![".git", "__pycache__"].iter().any(|name| entry.file_name() == *name));
    entries.flatten().filter(|entry| entry.file_type().is_file())
}

/// It changes when a package is installed again.
pub fn fingerprint(folder: &Path) -> Digest {
    let stamps = source_files(folder)
        .filter_map(|it| it.metadata().ok().map(|own| (it.into_path(), own.len(), own.mtime(), own.mtime_nsec())));
    Digest::of(&Vec::from_iter(
        stamps.map(|(path, size, seconds, nanos)| (path.to_string_lossy().into_owned(), size, seconds, nanos)),
    ))
}

pub struct Bench {
    pub root: PathBuf,
}

impl Bench {
    pub fn of(host: &Host, launch: &Launch) -> Self {
        Self { root: folder(host).join(Digest::of(&launch.image()).short()).with_extension(BENCH) }
    }

    pub fn fill(&self, text: &str) -> String {
        place_build(text, &self.root.to_string_lossy())
    }

    pub fn source(&self) -> PathBuf {
        self.fill(BUILD_SOURCE).into()
    }

    fn shelf(&self, key: &Digest) -> PathBuf {
        self.root.with_file_name(key.short())
    }

    /// A build that is still on the bench goes back to its shelf first, where it is then found.
    pub fn clear_and_find(&self, key: &Digest) -> io::Result<bool> {
        clear(&self.root).map(|()| label_in(&self.shelf(key)).is_some())
    }

    /// Puts a finished build in place, and gives the files that its last patch changed.
    pub fn take(&self, key: &Digest) -> io::Result<Vec<PathBuf>> {
        clear(&self.root)?;
        fs::rename(self.shelf(key), &self.root)?;
        Ok(label_in(&self.root).iter().flat_map(|label| &label.changed).map(|path| self.root.join(path)).collect())
    }

    /// With no source yet.
    pub fn start_empty(&self) -> io::Result<()> {
        clear(&self.root).and_then(|()| fs::create_dir_all(self.fill(BUILD_DIR)))
    }

    /// The times are kept, so that `make` and its like redo only what changes.
    pub fn start_from(&self, key: &Digest) -> io::Result<()> {
        clear(&self.root).and_then(|()| fs::create_dir(&self.root))?;
        let folders = [BUILD_DIR, BUILD_SOURCE].map(|it| place_build(it, &self.shelf(key).to_string_lossy()));
        run(Command::new("cp").args(["-a", "--reflink=auto"]).args(folders).arg(&self.root))
    }

    /// An image may run as any user. On the host, the data folder keeps others out.
    pub fn open_to_all(&self) -> io::Result<()> {
        run(Command::new("chmod").args(["-R", "a+rwX"]).arg(&self.root))
    }

    /// Marks what is on the bench as whole. `before` is the build without its last patch.
    pub fn finish(&self, key: &Digest, before: Option<&Digest>) -> io::Result<()> {
        let changed = before.map(|before| self.changed_from(&self.shelf(before))).unwrap_or_default();
        let label = serde_json::to_string(&Label { key: key.clone(), changed })?;
        // The label must not outlive a power cut that the build's own files do not.
        rustix::fs::syncfs(fs::File::open(&self.root)?)?;
        warmlap_disk::write(&self.root.join(LABEL), &label, warmlap_disk::Survives::PowerCut)
    }

    fn changed_from(&self, other: &Path) -> Vec<PathBuf> {
        let paths = source_files(&self.root).filter_map(|it| Some(it.path().strip_prefix(&self.root).ok()?.to_owned()));
        let is_changed = |path: &PathBuf| {
            let both = [self.root.join(path), other.join(path)];
            let [new, old] = both.each_ref().map(|it| it.metadata().ok().map(|own| (own.len(), own.modified().ok())));
            new != old && fs::read(&both[0]).ok() != fs::read(&both[1]).ok()
        };
        let loadable = paths.filter(|path| path.extension().is_none_or(|own| BY_PRODUCTS.iter().all(|it| own != *it)));
        loadable.filter(|path| path.to_str().is_some()).filter(is_changed).take(MOST_CHANGED_FILES).collect()
    }
}
