//! Puts what a spec's paths name in their place, so that no server has to open one.

use std::path::{Path, PathBuf};

use warmlap_core::base::digest::Digest;
use warmlap_core::base::document::{Problem, Within};
use warmlap_core::base::text;
use warmlap_core::launch::{SourcePatch, file_placeholder};
use warmlap_core::measure::workload::Uploaded;
use warmlap_core::spec::{BuildFile, LARGEST_LAUNCH, SpecFile, TextOr};

use crate::bundle::Bundle;

pub fn uploaded(path: &Path, digest: Digest) -> TextOr<Uploaded> {
    TextOr::Structure(Uploaded { digest, path: path.to_string_lossy().into_owned() })
}

pub fn in_folder(folder: &Path, path: &str) -> PathBuf {
    match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => folder.join(path),
    }
}

/// The printed command must work from any folder.
fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path).components().collect()
}

/// For the spec's files, its build's source and its patches. Paths are relative to `folder`.
pub fn attach(file: &mut SpecFile, folder: &Path) -> Result<Vec<Bundle>, Problem> {
    take_script(&mut file.build, folder);
    for (index, patches) in file.variants.iter_mut().enumerate().filter_map(|(at, it)| Some((at, it.patch.as_mut()?))) {
        let all = match patches.clone() {
            TextOr::Text(only) => vec![TextOr::Text(only)],
            TextOr::Structure(all) => all,
        };
        let read = all.into_iter().map(|patch| read_patch(patch, folder)).collect::<Result<_, _>>();
        *patches = TextOr::Structure(read.within("patch").within(index).within("variants")?);
    }
    let is_compiled = file.build.command.is_some();
    let mut bundles = Vec::new();
    for (key, entry) in file.files_mut() {
        if let TextOr::Text(written) = entry {
            let path = in_folder(folder, written);
            let pack = if is_compiled && key.ends_with("build.source") { Bundle::of_source } else { Bundle::pack };
            let bundle =
                pack(&path).map_err(|error| Problem::at(&key, format!("cannot read {}: {error}", path.display())))?;
            *entry = uploaded(&absolute(path), bundle.digest.clone());
            bundles.push(bundle);
        }
    }
    Ok(bundles)
}

fn read_patch(patch: TextOr<SourcePatch>, folder: &Path) -> Result<TextOr<SourcePatch>, String> {
    let path = match &patch {
        TextOr::Text(path) if !path.trim().contains('\n') => absolute(in_folder(folder, path.trim())),
        _ => return Ok(patch),
    };
    let shown = path.to_string_lossy().into_owned();
    if path.metadata().is_ok_and(|it| it.len() > LARGEST_LAUNCH as u64) {
        return Err(format!(
            "{shown} is over the limit of {} KiB; leave generated files out, or make it a `build` of its own",
            LARGEST_LAUNCH >> 10
        ));
    }
    let text = std::fs::read(&path).map_err(|error| error.to_string()).and_then(|bytes| text::decode(&bytes));
    let text = text.map_err(|error| format!("cannot read {shown}: {error}"))?;
    Ok(TextOr::Structure(SourcePatch { path: Some(shown), text }))
}

/// A script beside the spec, as in `./build.sh` or `sh build.sh`, is on no other node. So it travels with the build.
fn take_script(build: &mut BuildFile, folder: &Path) {
    let source = build.source.as_ref().and_then(TextOr::written_path).map(|source| in_folder(folder, source));
    let is_beside = |(at, word): &(usize, String)| {
        (*at > 0 || word.contains('/'))
            && !word.starts_with('/')
            && folder.join(word).is_file()
            && source.as_ref().is_none_or(|source| !source.join(word).exists() || word.starts_with(".."))
    };
    let words = build.words().unwrap_or_default().0.into_iter().enumerate();
    let Some((_, script)) = words.take(2).find(is_beside) else { return };
    let placeholder = file_placeholder("script");
    match &mut build.command {
        Some(TextOr::Structure(words)) => {
            words.iter_mut().filter(|word| **word == script).for_each(|word| word.clone_from(&placeholder))
        }
        Some(TextOr::Text(line)) => {
            let is_word = |start: &usize| {
                line[..*start].trim_end_matches(['"', '\'']).chars().next_back().is_none_or(char::is_whitespace)
            };
            let start = line.match_indices(&script).map(|(start, _)| start).find(is_word);
            start.into_iter().for_each(|start| line.replace_range(start..start + script.len(), &placeholder));
        }
        None => {}
    }
    build.files.insert("script".to_owned(), TextOr::Text(script));
}
