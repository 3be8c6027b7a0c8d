//! What outlives a boot. A set of compiled code serves launches with the same files and image, one job at a time.
//! A set of downloads serves all containers with the same model.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;
use warmlap_core::base::digest::Digest;

use super::host::Host;

/// Of the file beside a set, which its job locks and whose time tells its last use.
const MARK: &str = "used";
const DISCARDED: &str = "discarded";

/// A session may go back and forth between two models, of which each is over the limit.
const MODELS_STAY: Duration = Duration::from_secs(24 * 3600);

pub struct CacheSet {
    pub root: PathBuf,
    _mark: File,
}

pub fn folder(host: &Host) -> PathBuf {
    host.dir.join("caches")
}

pub fn models_folder(host: &Host) -> PathBuf {
    host.dir.join("models")
}

fn open_mark(root: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(root.with_extension(MARK))
}

/// `None` if a job holds the set.
fn lock(root: &Path) -> io::Result<Option<File>> {
    let mark = open_mark(root)?;
    match mark.try_lock() {
        Ok(()) => Ok(Some(mark)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

impl CacheSet {
    /// The first set for this key that no other job holds.
    pub fn take(caches: &Path, key: &Digest) -> io::Result<Self> {
        fs::create_dir_all(caches)?;
        let (mut root, mut number) = (caches.join(key.short()), 1);
        loop {
            if let Some(mark) = lock(&root)? {
                return Self::held(root, mark);
            }
            number += 1;
            root = caches.join(format!("{}-{number}", key.short()));
        }
    }

    /// The one set for this key, which other jobs may hold too.
    pub fn share(folder: &Path, key: &Digest) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let root = folder.join(key.short());
        let mark = open_mark(&root)?;
        mark.lock_shared().and_then(|()| Self::held(root, mark))
    }

    fn held(root: PathBuf, mark: File) -> io::Result<Self> {
        mark.set_modified(SystemTime::now())?;
        fs::create_dir_all(&root).map(|()| Self { root, _mark: mark })
    }

    /// Removes what a boot must not find: the results of timing kernels, by parts of their paths, and the locks of a
    /// killed compiler, for which it would wait for ever. Returns those that it may not remove.
    pub fn clear(&self, tunings: &[String]) -> Vec<PathBuf> {
        let is_stale = |path: &PathBuf| {
            let within = format!("/{}", path.strip_prefix(&self.root).unwrap_or(path).display());
            // AITER calls its locks `lock_MODULE`.
            let name = within.rsplit('/').next().unwrap_or_default();
            let is_lock = name == "lock" || name.ends_with(".lock") || name.starts_with("lock_") && !name.contains('.');
            is_lock || tunings.iter().any(|part| within.contains(part))
        };
        let files = WalkDir::new(&self.root).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
        files.map(walkdir::DirEntry::into_path).filter(is_stale).filter(|path| fs::remove_file(path).is_err()).collect()
    }
}

pub(super) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

/// Those that do not fit in `most_bytes`, when the latest are counted first.
fn excess(mut paths: Vec<PathBuf>, last_use: impl Fn(&Path) -> Option<SystemTime>, most_bytes: u64) -> Vec<PathBuf> {
    paths.sort_by_cached_key(|path| std::cmp::Reverse(last_use(path)));
    let mut total = 0;
    paths.retain(|path| {
        let entries = WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
        total += entries.filter(fs::Metadata::is_file).map(|file| file.len()).sum::<u64>();
        total > most_bytes
    });
    paths
}

/// Removes the sets that were used longest ago. Returns those that it may not remove, as what a container's root wrote.
pub fn prune(caches: &Path, most_bytes: u64) -> Vec<PathBuf> {
    prune_older(caches, most_bytes, Duration::ZERO)
}

/// The same, but for those that were used lately.
pub fn prune_models(models: &Path, most_bytes: u64) -> Vec<PathBuf> {
    prune_older(models, most_bytes, MODELS_STAY)
}

/// Leaves a set for the next pruning. Under another name, half a set cannot be taken for a whole one.
pub(super) fn discard(root: &Path) -> io::Result<()> {
    fs::rename(root, root.with_file_name(format!("{}.{DISCARDED}", uuid::Uuid::new_v4())))
}

fn prune_older(caches: &Path, most_bytes: u64, least_age: Duration) -> Vec<PathBuf> {
    let sets = children(caches).filter(|path| path.extension().is_none()).collect();
    let last_use = |root: &Path| modified(&root.with_extension(MARK));
    let is_old = |root: &PathBuf| last_use(root).is_none_or(|at| at.elapsed().unwrap_or_default() >= least_age);
    for root in excess(sets, last_use, most_bytes).into_iter().filter(is_old) {
        if let Ok(Some(_mark)) = lock(&root) {
            drop(discard(&root));
        }
    }
    let discarded = children(caches).filter(|path| path.extension().is_some_and(|ending| ending == DISCARDED));
    discarded.filter(|path| fs::remove_dir_all(path).is_err()).collect()
}

/// Removes the uploads that were used longest ago, but none that is `needed`. No block may be running.
pub fn prune_uploads(host: &Host, needed: &[PathBuf]) {
    drop(fs::remove_dir_all(host.dir.join("files")));
    needed.iter().for_each(|blob| drop(File::open(blob).and_then(|it| it.set_modified(SystemTime::now()))));
    let excess = excess(children(&host.dir.join("blobs")).collect(), modified, host.options.most_cache_bytes);
    excess.into_iter().filter(|blob| !needed.contains(blob)).for_each(|blob| drop(fs::remove_file(blob)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(set: &CacheSet, name: &str) -> PathBuf {
        let path = set.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, [0; 100]).unwrap();
        path
    }

    #[test]
    fn a_boot_finds_compiled_code_but_no_tunings_or_locks() {
        let dir = tempfile::tempdir().unwrap();
        let set = CacheSet::take(&dir.path().join("autotune"), &Digest::of(&1)).unwrap();
        let files = ["T/k/gemm.cubin", "T/k/gemm.autotune.json", "F/autotune/a/rank0.json", "A/build/lock_module_gemm"];
        let files = files.map(|name| write(&set, name));
        assert!(set.clear(&[".autotune.json", "/autotune/"].map(str::to_owned)).is_empty());
        assert_eq!(files.map(|file| file.exists()), [true, false, false, false]);
    }

    #[test]
    fn jobs_that_run_at_once_share_no_set() {
        let dir = tempfile::tempdir().unwrap();
        let [first, second] = [(); 2].map(|()| CacheSet::take(dir.path(), &Digest::of(&1)).unwrap());
        assert_ne!(first.root, second.root);
    }

    #[test]
    fn an_old_model_goes_unless_it_fits_or_a_job_holds_it() {
        let dir = tempfile::tempdir().unwrap();
        let share = |hours: u64| CacheSet::share(dir.path(), &Digest::of(&hours)).unwrap();
        let beside = share(90);
        let files = [1, 2, 30, 60, 90].map(|hours| {
            let set = share(hours);
            set._mark.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
            set._mark.unlock().unwrap();
            write(&set, "weights")
        });
        assert!(files[4].starts_with(&beside.root));
        for (most_bytes, kept) in [(300, [true, true, true, false, true]), (0, [true, true, false, false, true])] {
            assert!(prune_models(dir.path(), most_bytes).is_empty());
            assert_eq!(files.each_ref().map(|file| file.exists()), kept);
        }
    }

    #[test]
    fn the_oldest_sets_go_unless_a_job_holds_them() {
        let dir = tempfile::tempdir().unwrap();
        let sets = [1, 2, 3, 4].map(|age| {
            let set = CacheSet::take(dir.path(), &Digest::of(&age)).unwrap();
            set._mark.set_modified(SystemTime::now() - Duration::from_secs(age * 60)).unwrap();
            (write(&set, "kernel"), set)
        });
        // Closing would not do, while another test's child process has a copy of the file.
        sets[..3].iter().for_each(|(_, set)| set._mark.unlock().unwrap());
        assert!(prune(dir.path(), 250).is_empty());
        assert_eq!(sets.each_ref().map(|(file, _)| file.exists()), [true, true, false, true]);
        assert_eq!(children(dir.path()).filter(|path| path.is_dir()).count(), 3);
    }
}
