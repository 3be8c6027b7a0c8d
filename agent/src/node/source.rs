//! A copy of an engine's source on disk.

use std::fs;
use std::io;
use std::path::Path;

use warmlap_core::launch::SourcePatch;

use super::files::unpack;

/// Makes `folder` a copy of the folder that was uploaded. A single file is put within it.
pub fn unpack_source(archive: impl io::Read, folder: &Path) -> io::Result<()> {
    let draft = folder.with_extension("unpacked");
    fs::create_dir(&draft)?;
    match unpack(archive, &draft)? {
        top if top != draft && top.is_dir() => fs::rename(top, folder).and_then(|()| fs::remove_dir(draft)),
        _ => fs::rename(draft, folder),
    }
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
        return Ok(Err(format!("{path} lies behind a link that leaves the source")));
    }
    for (path, text) in changed.into_iter().map(|(path, text)| (folder.join(path), text)) {
        let permissions = path.metadata().ok().map(|old| old.permissions());
        permissions.iter().try_for_each(|_| fs::remove_file(&path))?;
        // Python trusts its compiled copy if the size and the second are the same.
        compiled_copies(&path).try_for_each(fs::remove_file)?;
        if let Some(text) = text {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(&path, text)?;
            permissions.into_iter().try_for_each(|permissions| fs::set_permissions(&path, permissions))?;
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
