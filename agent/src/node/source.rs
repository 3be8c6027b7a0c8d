//! A copy of an engine's source on disk.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use walkdir::WalkDir;
use warmlap_core::launch::{PatchedFile, SourcePatch};

use super::files::unpack;

/// Makes `folder` a copy of the folder that was uploaded. A single file is put within it.
pub fn unpack_source(archive: impl io::Read, folder: &Path) -> io::Result<()> {
    let draft = folder.with_extension("unpacked");
    fs::create_dir(&draft)?;
    match unpack(archive, &draft)? {
        top if top != draft && top.is_dir() => fs::rename(top, folder).and_then(|()| fs::remove_dir(draft))?,
        _ => fs::rename(draft, folder)?,
    }
    let now = SystemTime::now();
    for entry in WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let (mut file, mut start) = (fs::File::open(entry.path())?, Vec::new());
        file.by_ref().take(8000).read_to_end(&mut start)?;
        if entry.file_name() == ".git" && (entry.depth() == 1 || start.starts_with(b"gitdir: /")) {
            // That of a worktree leads to the user's own repository, which a checkout here would change.
            fs::remove_file(entry.path())?;
        } else if !start.contains(&0) {
            // An upload has no times. Text must be newer than any object that came with it, or `make` would keep those.
            file.set_modified(now)?;
        }
    }
    Ok(())
}

/// The inner error says why the patch does not apply, and then nothing has changed.
pub fn apply_patch(patch: &SourcePatch, package: Option<&str>, folder: &Path) -> io::Result<Result<(), String>> {
    let changed = match patch.apply(package, |path| fs::read_to_string(folder.join(path)).ok()) {
        Ok(changed) => changed,
        Err(cause) => return Ok(Err(cause)),
    };
    let root = folder.canonicalize()?;
    // A build may have left a link in the copy, which leads back to the user's own tree.
    let leads_out = |path: &&String| {
        let parent = folder.join(path).ancestors().skip(1).find_map(|it| it.canonicalize().ok());
        !parent.is_some_and(|parent| parent.starts_with(&root))
    };
    if let Some(path) = changed.keys().find(leads_out) {
        return Ok(Err(format!(
            "{path} is behind a symbolic link that points outside the source; patch only files inside it"
        )));
    }
    for (path, file) in changed.into_iter().map(|(path, file)| (folder.join(path), file)) {
        let permissions = path.metadata().ok().map(|old| old.permissions());
        permissions.iter().try_for_each(|_| fs::remove_file(&path))?;
        // Python trusts its compiled copy if the size and the second are the same.
        compiled_copies(&path).try_for_each(fs::remove_file)?;
        if let Some(PatchedFile { text, is_executable }) = file {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(&path, text)?;
            let given = is_executable
                .map(|is_executable| fs::Permissions::from_mode(if is_executable { 0o755 } else { 0o644 }));
            given.or(permissions).into_iter().try_for_each(|permissions| fs::set_permissions(&path, permissions))?;
        }
    }
    Ok(Ok(()))
}

/// What Python opens in place of a module's source.
pub fn compiled_copies(path: &Path) -> impl Iterator<Item = std::path::PathBuf> {
    let module = path.file_name().and_then(|name| name.to_str()?.strip_suffix("py")).filter(|stem| stem.ends_with('.'));
    let all = module.into_iter().flat_map(|_| fs::read_dir(path.with_file_name("__pycache__"))).flatten().flatten();
    all.filter(move |it| it.file_name().to_str().zip(module).is_some_and(|(name, module)| name.starts_with(module)))
        .map(|it| it.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_newer_than_its_old_objects_and_leads_to_no_repository() {
        let (mut archive, dir) = (tar::Builder::new(Vec::new()), tempfile::tempdir().unwrap());
        for (name, content) in [("src/k.c", "int k;"), ("src/k.o", "\x7fELF\0"), ("src/.git", "gitdir: /home/me/.git")]
        {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, name, content.as_bytes()).unwrap();
        }
        let copy = dir.path().join("source");
        unpack_source(archive.into_inner().unwrap().as_slice(), &copy).unwrap();
        let time = |name| copy.join(name).metadata().unwrap().modified().unwrap();
        assert!(time("k.c") > time("k.o") && !copy.join(".git").exists());
    }
}
