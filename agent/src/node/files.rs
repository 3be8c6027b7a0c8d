//! Lays a launch's files out on this node.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use warmlap_core::base::digest::Digest;
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_core::launch::{File, Launch};

use super::host::{Host, node_fault};

/// The same for the same content, since some JIT caches are keyed by path.
pub fn folder(host: &Host, file: &File) -> PathBuf {
    host.dir.join("files").join(file.digest().short())
}

/// Where the file was last laid out, if it was.
pub fn laid_out(host: &Host, file: &File) -> Option<PathBuf> {
    std::fs::read_link(note_of(&folder(host, file))).ok()
}

fn note_of(folder: &Path) -> PathBuf {
    folder.with_extension("path")
}

/// The path of each file, by its digest. An engine may write to its files, so they are laid out afresh unless another
/// block could be using them.
pub async fn lay_out(host: &Host, launch: &Launch) -> Result<BTreeMap<Digest, String>, Failure> {
    let (mut paths, _turn) = (BTreeMap::new(), host.unpacking.lock().await);
    for file in launch.files.values() {
        let (folder, archive, digest) = (folder(host, file), host.blob(&file.digest()), file.digest());
        let (file, is_alone) = (file.clone(), host.is_running_one_block());
        let laid = tokio::task::spawn_blocking(move || {
            // The path is noted last, so a folder that was left half-written is not taken for a whole one.
            let note = note_of(&folder);
            if let Some(path) = std::fs::read_link(&note).ok().filter(|_| !is_alone) {
                return Ok(path);
            }
            drop(std::fs::remove_file(&note));
            let path = lay_out_one(&file, &archive, &folder)?;
            std::os::unix::fs::symlink(&path, note).map(|()| path).map_err(node_fault("write a launch's files"))
        });
        paths.insert(digest, laid.await.map_err(node_fault("unpack files"))??.to_string_lossy().into_owned());
    }
    Ok(paths)
}

fn lay_out_one(file: &File, archive: &Path, folder: &Path) -> Result<PathBuf, Failure> {
    let fault = node_fault::<io::Error>("write a launch's files");
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(fault(error)),
        _ => std::fs::create_dir_all(folder).map_err(&fault)?,
    }
    match file {
        File::Config(_) | File::Text { .. } => {
            let path = folder.join(file.shown_path());
            std::fs::write(&path, file.text().unwrap_or_default()).map(|()| path).map_err(fault)
        }
        File::Bundle { path, .. } => {
            let problem = format!("the upload of {path} is not a tar archive of plain files and folders");
            unpack(std::fs::File::open(archive).map_err(&fault)?, folder).map_err(|error| match error.kind() {
                io::ErrorKind::StorageFull => fault(error),
                _ => Failure::new(FailureClass::Argument, format!("{problem}: {error}")),
            })
        }
    }
}

/// The archive's one top-level entry, or the folder itself if there are several.
pub fn unpack(archive: impl io::Read, folder: &Path) -> io::Result<PathBuf> {
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        // Links are refused, so nothing can point out of the folder.
        if !(kind.is_file() || kind.is_dir()) || !entry.unpack_in(folder)? {
            return Err(io::Error::other(format!("{} is a link or lies outside the archive", entry.path()?.display())));
        }
    }
    let top: Vec<_> = std::fs::read_dir(folder)?.collect::<Result<_, _>>()?;
    Ok(if let [only] = top.as_slice() { only.path() } else { folder.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(name: &str, kind: tar::EntryType) -> Vec<u8> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_mode(0o644);
        header.set_cksum();
        header.as_bytes().to_vec()
    }

    #[test]
    fn nothing_is_written_outside_the_folder() {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("inner");
        std::fs::create_dir(&folder).unwrap();
        assert!(unpack(archive("../escaped", tar::EntryType::Regular).as_slice(), &folder).is_err());
        assert!(unpack(archive("link", tar::EntryType::Symlink).as_slice(), &folder).is_err());
        assert!(!dir.path().join("escaped").exists());
        assert_eq!(
            unpack(archive("a.csv", tar::EntryType::Regular).as_slice(), &folder).unwrap(),
            folder.join("a.csv")
        );
    }
}
