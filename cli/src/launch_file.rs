//! The user's launch file on this machine, with the files and variables that it refers to.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use warmlap_core::base::digest::Digest;
use warmlap_core::base::document::{MAX_BYTES, Problem, Within};
use warmlap_core::base::inherited;
use warmlap_core::base::keys::may_be_key;
use warmlap_core::base::shell::{names_a_key, secret_placeholder};
use warmlap_core::deployed::{DeployFile, Patch};
use warmlap_core::launch::engine::Catalog;
use warmlap_core::spec::{SpecFile, TextOr};

use crate::exit::refuse;
use crate::render;

/// Byte for byte, since a patch must match it.
fn read(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(MAX_BYTES as u64).read_to_end(&mut bytes)? == MAX_BYTES {
        return Err(std::io::Error::other("it is too long; put large values in files of their own"));
    }
    String::from_utf8(bytes).map_err(|_| std::io::Error::other("it is not UTF-8; save it as UTF-8"))
}

fn cannot_read(path: &Path) -> impl Fn(std::io::Error) -> Problem {
    move |error| Problem::at("from", format!("cannot read {}: {error}", path.display()))
}

/// A unit does not name its drop-ins, so their folders are listed.
fn drop_ins(file: &DeployFile, folder: &Path) -> Result<BTreeMap<String, String>, Problem> {
    let mut texts = BTreeMap::new();
    for name in file.drop_in_folders().into_iter().filter(|name| folder.join(name).is_dir()) {
        let within = folder.join(&name);
        for entry in within.read_dir().map_err(cannot_read(&within))? {
            let path = entry.map_err(cannot_read(&within))?.path();
            if let Some(own) = path.file_name().and_then(|it| it.to_str()).filter(|it| it.ends_with(".conf")) {
                texts.insert(format!("{name}/{own}"), read(&path).map_err(cannot_read(&path))?);
            }
        }
    }
    Ok(texts)
}

fn path_of(folder: &Path, name: &str) -> PathBuf {
    folder.join(inherited::fill(name, |name| std::env::var(name).unwrap_or_default()))
}

/// Puts the file at `path` into the spec, so that a server can read it in the same way.
pub fn attach(spec: &mut SpecFile, path: &Path, catalog: &Catalog) -> Result<(), Problem> {
    let text = read(path).map_err(cannot_read(path))?;
    // A patch goes to the file itself, and not to a link.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let (folder, shown) = (path.parent().unwrap_or(&path), |path: &Path| path.to_string_lossy().into_owned());
    let mut file = DeployFile {
        name: shown(Path::new(path.file_name().unwrap_or_default())),
        text,
        folder: Some(shown(folder)),
        started_in: std::env::current_dir().ok().map(|folder| shown(&folder)),
        ..DeployFile::default()
    };
    let exported =
        file.variable_names().into_iter().filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
    // The file may ask whether a key is set, but its value stays here.
    let without_key = |(name, value): (String, String)| {
        let is_key = names_a_key(&name) || may_be_key(&name, &value);
        (name.clone(), if is_key { secret_placeholder(&name) } else { inherited::literal(&value) })
    };
    file.variables = exported.filter(|(name, _)| !name.starts_with("WARMLAP_")).map(without_key).collect();
    file.beside = drop_ins(&file, folder)?;
    spec.from = Some(TextOr::Structure(file.clone()));

    let (beside, unreadable) = (RefCell::new(BTreeMap::new()), OnceCell::new());
    let text_of = |name: &str| {
        let path = Some(path_of(folder, name)).filter(|path| path.is_file())?;
        let text = read(&path).map_err(|error| unreadable.set(cannot_read(&path)(error))).ok()?;
        beside.borrow_mut().insert(name.to_owned(), text.clone());
        Some(text)
    };
    let read = spec.provenance()?.map(|from| from.read_with(catalog, &text_of)).transpose().within("from");
    unreadable.into_inner().map_or(read, Err)?;
    spec.from = Some(TextOr::Structure(DeployFile { beside: beside.into_inner(), ..file }));
    Ok(())
}

/// A patch was measured against the files as they were, also where it would still apply.
pub fn check_unchanged(patch: &Patch, moved_to: Option<&Path>) -> anyhow::Result<()> {
    let folders = patch.folder.iter().map(PathBuf::from).chain([PathBuf::new()]);
    let Some(file) =
        moved_to.map(Path::to_owned).or_else(|| folders.map(|it| it.join(&patch.file)).find(|it| it.exists()))
    else {
        render::warn(&format!(
            "cannot find {}, so the patch may no longer apply; give its path with --from to check",
            patch.file
        ));
        return Ok(());
    };
    for (name, digest) in &patch.digests {
        let path = if *name == patch.file { file.clone() } else { path_of(file.parent().unwrap_or(&file), name) };
        match read(&path) {
            Ok(text) if Digest::of_bytes(text.as_bytes()) == *digest => {}
            Ok(_) => refuse!(
                "{} has changed since it was tuned. Unless you have applied this patch already, tune it again, or \
                 make the changes that `warmlap report` shows by hand",
                path.display()
            ),
            Err(error) => refuse!("cannot read {}, which the session was read from: {error}", path.display()),
        }
    }
    Ok(())
}
