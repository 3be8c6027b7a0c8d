//! Which settings an edit touches, to tell whether two edits can be combined.

use std::collections::BTreeSet;

use super::args::{self, Arg};
use super::dialect::Dialect;
use super::edit::Edit;
use super::engine::Repetition;
use super::meaning::split_keyed;
use crate::base::digest::Digest;

/// The flags, variables and keys that edits set, each with the part that its edit names.
pub struct Touched(BTreeSet<(Option<String>, String)>);

impl Touched {
    /// Whether the other sets nothing else, in whichever part.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(_, path)| self.0.iter().any(|(_, own)| own == path))
    }

    /// Whether both set the same thing, so that one would undo the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_within = |a: &str, b: &str| a.strip_prefix(b).is_some_and(|it| it.is_empty() || it.starts_with('.'));
        let mut pairs = self.0.iter().flat_map(|one| other.0.iter().map(move |other| (one, other)));
        pairs.any(|((ours, a), (theirs, b))| {
            (ours == theirs || ours.is_none() || theirs.is_none()) && (is_within(a, b) || is_within(b, a))
        })
    }
}

impl Dialect<'_> {
    /// Everything that any of the edits sets.
    pub fn touched<'e>(&self, edits: impl IntoIterator<Item = &'e Edit>) -> Touched {
        let edits = edits.into_iter().flat_map(Edit::with_others);
        Touched(edits.flat_map(|edit| self.paths(edit).into_iter().map(|path| (edit.part.clone(), path))).collect())
    }

    fn paths(&self, edit: &Edit) -> BTreeSet<String> {
        let path = |arg: Arg<'_>| match (&arg.key, arg.repetition()) {
            (Some(key), _) => format!("{}.{key}", arg.name),
            (_, Some(Repetition::Keyed)) if !arg.values.is_empty() => format!("{}.{}", arg.name, split_keyed(&arg).0),
            _ => arg.name,
        };
        let config_path = |key: &String| self.flag_for_key(key).unwrap_or_else(|| format!("config.{key}"));
        let (flags, keys): (Vec<_>, Vec<_>) = edit.remove.iter().partition(|target| target.starts_with('-'));
        let removed = flags.into_iter().flat_map(|flag| args::parse(self.engine, std::slice::from_ref(flag)));
        (args::parse(self.engine, &edit.add).into_iter().chain(removed).map(path))
            .chain(edit.config.keys().chain(keys).map(config_path))
            .chain(edit.env.keys().chain(&edit.unset).map(|name| format!("${name}")))
            .chain(edit.files.keys().map(|name| format!("files.{name}")))
            .chain(edit.patches.iter().map(|patch| format!("patch.{}", Digest::of(&patch.text).short())))
            .chain(edit.command.iter().map(|_| "command".to_owned()))
            .chain(edit.image.iter().map(|_| "image".to_owned()))
            .chain(edit.instances.iter().map(|_| "instances".to_owned()))
            .chain(edit.nodes.iter().map(|_| "nodes".to_owned()))
            .chain(edit.gpus.iter().map(|_| "gpus".to_owned()))
            .chain(edit.layout.iter().flat_map(|_| ["command", "instances", "nodes"].map(str::to_owned)))
            .collect()
    }
}
