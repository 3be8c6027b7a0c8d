//! Packs a file or folder for upload. The same content gives the same digest, whatever its times and owners.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use warmlap_core::api::MAX_BLOB_BYTES;
use warmlap_core::base::digest::{Digest, Hasher};

/// Links are followed, so a loop of them ends here.
const DEEPEST: usize = 32;

pub struct Bundle {
    pub digest: Digest,
    pub archive: tempfile::TempPath,
}

impl Bundle {
    /// Data that is uploaded as it is, and not as an archive.
    pub fn of_bytes(bytes: &[u8]) -> io::Result<Self> {
        let archive = tempfile::NamedTempFile::new()?.into_temp_path();
        std::fs::write(&archive, bytes).map(|()| Self { digest: Digest::of_bytes(bytes), archive })
    }

    pub fn pack(path: &Path) -> io::Result<Self> {
        Self::pack_without(path, &HashSet::new())
    }

    /// What git ignores is left out. It is mostly an earlier build, which would pass for a new one or lead back here.
    pub fn of_source(path: &Path) -> io::Result<Self> {
        if !path.join(".git").exists() {
            return Self::pack(path);
        }
        let (path, ignored) =
            (path.canonicalize()?, ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
        let listed = Command::new("git").arg("-C").arg(&path).args(ignored).output();
        let listed = listed.map_err(|error| {
            io::Error::other(format!("it is a git checkout, and git cannot be run: {error}; install git"))
        })?;
        let names = listed.stdout.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        Self::pack_without(&path, &names.map(|name| path.join(OsStr::from_bytes(name))).collect())
    }

    fn pack_without(path: &Path, left_out: &HashSet<PathBuf>) -> io::Result<Self> {
        let whole = if path.file_name().is_some() { path.to_owned() } else { path.canonicalize()? };
        let mut entries = Vec::new();
        list(&whole, Path::new(whole.file_name().unwrap_or("root".as_ref())), left_out, &mut entries, &mut 0)?;

        let (file, archive) = tempfile::NamedTempFile::new()?.into_parts();
        let mut builder = tar::Builder::new(BufWriter::new(file));
        for (source, name) in entries {
            let meta = source.metadata()?;
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(if meta.is_dir() { tar::EntryType::Directory } else { tar::EntryType::Regular });
            header.set_mode(if meta.is_dir() || meta.permissions().mode() & 0o100 != 0 { 0o755 } else { 0o644 });
            header.set_size(if meta.is_dir() { 0 } else { meta.len() });
            if meta.is_dir() {
                builder.append_data(&mut header, name, io::empty())?;
            } else {
                builder.append_data(&mut header, name, File::open(&source)?)?;
            }
        }
        builder.into_inner()?.into_inner()?;
        Self::of_file(archive)
    }

    pub fn of_file(archive: tempfile::TempPath) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        io::copy(&mut File::open(&archive)?, &mut hasher)?;
        Ok(Self { digest: hasher.finish(), archive })
    }
}

/// Each path with its name in the archive, in sorted order.
fn list(
    source: &Path,
    name: &Path,
    left_out: &HashSet<PathBuf>,
    entries: &mut Vec<(PathBuf, PathBuf)>,
    bytes: &mut u64,
) -> io::Result<()> {
    let meta = source.metadata().map_err(|error| match source.is_symlink() {
        true => io::Error::other(format!("the link {} leads nowhere; remove it", source.display())),
        false => error,
    })?;
    *bytes += meta.len() + 1024;
    let refuse = |message: String| Err(io::Error::other(message));
    if *bytes > MAX_BLOB_BYTES {
        return refuse(format!("it is over the limit of {} MiB; keep large files on the nodes", MAX_BLOB_BYTES >> 20));
    } else if name.components().count() > DEEPEST {
        return refuse(format!("{} is nested too deep; remove any link that loops", source.display()));
    } else if !meta.is_dir() && !meta.is_file() {
        return refuse(format!("{} is neither a file nor a folder; remove it", source.display()));
    }
    entries.push((source.to_owned(), name.to_owned()));
    if meta.is_dir() {
        let children: Vec<_> = std::fs::read_dir(source)?.map_ok(|child| child.file_name()).try_collect()?;
        let mut kept = children.iter().sorted().filter(|child| !left_out.contains(&source.join(child)));
        kept.try_for_each(|child| list(&source.join(child), &name.join(child), left_out, entries, bytes))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_follows_the_content_alone() {
        let digest = |files: &[(&str, &str)]| {
            let dir = tempfile::tempdir().unwrap();
            let root = dir.path().join("kernels");
            std::fs::create_dir(&root).unwrap();
            files.iter().for_each(|(name, content)| std::fs::write(root.join(name), content).unwrap());
            Bundle::pack(&root).unwrap().digest
        };
        assert_eq!(digest(&[("a", "1"), ("b", "2")]), digest(&[("b", "2"), ("a", "1")]));
        assert_ne!(digest(&[("a", "1"), ("b", "2")]), digest(&[("a", "2"), ("b", "1")]));
    }
}
