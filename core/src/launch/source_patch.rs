//! A unified diff of the engine's source.

use std::collections::BTreeMap;

use diffy::Line;
use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchSet};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::text::base_name;

const MAKE_ONE: &str = "make it with `git diff` or `diff -ruN`";

/// Folders of a repository that hold its Python package.
const ABOVE_A_PACKAGE: [&str; 2] = ["python", "src"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourcePatch {
    /// Where the user keeps it, if it is a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    pub text: String,
}

/// What becomes of each file that a patch touches. `None` deletes it.
pub type PatchedFiles = BTreeMap<String, Option<PatchedFile>>;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PatchedFile {
    pub text: String,
    /// Absent if that stays as it is.
    pub is_executable: Option<bool>,
}

/// What a file is called before and after.
fn names<'a>(file: &'a FilePatch<'_, str>) -> [Option<&'a str>; 2] {
    match file.operation() {
        FileOperation::Create(path) => [None, Some(path)],
        FileOperation::Delete(path) => [Some(path), None],
        FileOperation::Modify { original: from, modified: to }
        | FileOperation::Rename { from, to }
        | FileOperation::Copy { from, to } => [Some(from), Some(to)],
    }
}

impl SourcePatch {
    pub fn name(&self) -> &str {
        self.path.as_deref().map_or("patch.diff", base_name)
    }

    /// Undoes what an editor did to the diff itself. One of a source with CRLF has none on its `@@` lines.
    pub fn tidied(mut self) -> Self {
        if self.text.split('\n').any(|line| {
            line.starts_with("@@ ") && line.ends_with("@@\r") || line.starts_with("+++ ") && line.ends_with('\r')
        }) {
            self.text = self.text.replace("\r\n", "\n");
        }
        if !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self
    }

    /// From each first hunk on, up to the next commit's message.
    fn body(&self) -> impl Iterator<Item = &str> + Clone {
        let marked = self.text.lines().scan(false, |is_body, line| {
            *is_body =
                line.starts_with("@@ ") || *is_body && !line.starts_with("From ") && !line.starts_with("commit ");
            Some(is_body.then_some(line))
        });
        marked.flatten()
    }

    fn files(&self) -> Result<Vec<FilePatch<'_, str>>, String> {
        if let Some(line) =
            self.text.lines().find(|line| line.starts_with("Only in ") || line.starts_with("Binary files "))
        {
            bail!("it leaves a file out (`{line}`); {MAKE_ONE}, or delete that line");
        }
        let is_from_git = self.text.lines().any(|line| line.starts_with("diff --git "));
        let options = if is_from_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
        let files: Vec<_> = PatchSet::parse(&self.text, options)
            .try_collect()
            .map_err(|error| format!("it is not a unified diff ({error}); {MAKE_ONE}"))?;
        ensure!(!files.is_empty(), "it changes no file; {MAKE_ONE}");
        // The parser takes whatever follows a miscounted hunk for a comment.
        let hunks =
            files.iter().filter_map(|file| file.patch().as_text()).flat_map(|patch| patch.hunks()).collect_vec();
        let added = hunks.iter().flat_map(|hunk| hunk.lines()).filter(|line| matches!(line, Line::Insert(_))).count();
        let written = |start: &str| self.body().filter(|it| it.starts_with(start) && !it.starts_with("+++ ")).count();
        ensure!(
            hunks.len() == written("@@ ") && added >= written("+"),
            "a hunk has more lines than its @@ line counts; {MAKE_ONE}"
        );
        Ok(files)
    }

    /// How many folders `patch -p` must drop from its paths. A diff without prefixes has one top folder on both sides.
    fn prefixes(files: &[FilePatch<'_, str>]) -> usize {
        let changed = files.iter().find(|file| file.operation().is_modify());
        let tops = |file| names(file).map(|path| Some(path?.split_once('/')?.0));
        usize::from(changed.map(tops).is_none_or(|[from, to]| from != to && to.is_some()))
    }

    /// The same for the folder that the patch is applied in. With a `package`, that is the folder above it.
    pub fn depth(&self, package: Option<&str>) -> usize {
        let files = self.files().unwrap_or_default();
        let mut paths = files.iter().filter(|file| !file.operation().is_rename()).flat_map(names).flatten();
        let found = paths.next().and_then(|path| path.split('/').position(|folder| Some(folder) == package));
        found.unwrap_or_else(|| Self::prefixes(&files))
    }

    /// The Python package that its first file lies in.
    pub fn package(&self) -> Option<String> {
        let files = self.files().ok()?;
        let path = names(files.first()?).into_iter().flatten().last()?.rsplit_once('/')?.0;
        path.split('/').skip(Self::prefixes(&files)).find(|folder| !ABOVE_A_PACKAGE.contains(folder)).map(str::to_owned)
    }

    /// Why it can apply to nothing.
    pub fn flaw(&self) -> Option<String> {
        self.files().err()
    }

    /// Every line of context must match, though not at its old place. `read` gives a file's text, if there is one.
    pub fn apply(&self, package: Option<&str>, read: impl Fn(&str) -> Option<String>) -> Result<PatchedFiles, String> {
        let (files, mut changed) = (self.files()?, PatchedFiles::new());
        let depth = self.depth(package);
        for file in &files {
            // Git writes the names of a moved file without their prefixes.
            let is_moved = file.operation().is_rename() || file.operation().is_copy();
            let depth = depth.saturating_sub(usize::from(is_moved));
            let [from, to] = names(file).map(|path| Some(path?.split('/').skip(depth).join("/")));
            for path in [&from, &to].into_iter().flatten() {
                let is_inside = path.split('/').all(|step| !["", ".."].contains(&step));
                ensure!(is_inside, "`{path}` is not a path within the source; {MAKE_ONE}, in the source's top folder");
                if let Some(package) = package.filter(|&package| path.split('/').next() != Some(package)) {
                    bail!("{path} is outside the installed package {package}; leave it out, or give a `build.source`");
                }
            }
            let current = |path: &String| changed.get(path).map_or_else(|| read(path), |file| Some(file.clone()?.text));
            let old = match (&from, &to) {
                (Some(from), Some(to)) if !is_moved => current(to).or_else(|| current(from)),
                (Some(from), _) => current(from),
                (None, to) => to.as_ref().and_then(current).is_none().then(String::new),
            };
            let name = to.as_ref().or(from.as_ref()).cloned().unwrap_or_default();
            let patch = file.patch().as_text().ok_or_else(|| format!("{name} is binary; send it under `files`"))?;
            // `diff -N` gives a new file a name on both sides.
            let is_new = patch.hunks().first().is_some_and(|hunk| hunk.old_range().end() == 0);
            let Some(old) = old.or_else(|| (is_new && from.is_some()).then(String::new)) else {
                bail!("the source {} {name}", if from.is_some() { "has no text file" } else { "already has" });
            };
            let new =
                diffy::apply(&old, patch).map_err(|error| format!("{name} does not match the patch ({error})"))?;
            changed.extend(from.filter(|_| file.operation().is_rename()).map(|from| (from, None)));
            // `diff -N` gives a deleted file a name on both sides too.
            let is_deleted =
                to.is_none() || new.is_empty() && patch.hunks().iter().any(|hunk| hunk.new_range().end() == 0);
            let is_executable = file.new_mode().map(|mode| *mode == FileMode::Executable);
            changed.insert(name, (!is_deleted).then_some(PatchedFile { text: new, is_executable }));
        }
        Ok(changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(text: &str, package: Option<&str>) -> Result<PatchedFiles, String> {
        let read = |path: &str| (path == "pkg/k.py").then(|| "zero\none\ntwo\n".to_owned());
        SourcePatch { path: None, text: text.to_owned() }.tidied().apply(package, read)
    }

    const HUNK: &str = "@@ -1,2 +1,2 @@\n one\n-two\n+2\n";

    #[test]
    fn a_diff_applies_whichever_tool_wrote_it() {
        for (header, package) in [
            ("diff --git a/pkg/k.py b/pkg/k.py\nindex 1..2 100644\n--- a/pkg/k.py\n+++ b/pkg/k.py\n", None),
            (
                "Subject: fuse it\n\n--- old/pkg/k.py\t2026-01-01 10:00:00\n+++ new/pkg/k.py\t2026-01-01 10:00:00\n",
                None,
            ),
            ("--- pkg/k.py\n+++ pkg/k.py\n", None),
            ("--- pkg/k.py.orig\n+++ pkg/k.py\n", None),
            ("--- a/python/pkg/k.py\n+++ b/python/pkg/k.py\n", Some("pkg")),
        ] {
            let text = format!("{header}{HUNK}");
            let new = PatchedFiles::from([(
                "pkg/k.py".to_owned(),
                Some(PatchedFile { text: "zero\none\n2\n".to_owned(), is_executable: None }),
            )]);
            for saved in [&text, text.trim_end(), &text.replace('\n', "\r\n")] {
                assert_eq!(apply(saved, package).as_ref(), Ok(&new), "{saved}");
            }
            assert_eq!(SourcePatch { path: None, text }.package().as_deref(), Some("pkg"), "{header}");
        }
    }

    #[test]
    fn files_are_made_moved_and_deleted() {
        let text = "diff --git a/pkg/k.py b/pkg/j.py\nsimilarity index 100%\nrename from pkg/k.py\nrename to pkg/j.py\n\
                    diff --git a/n b/n\nnew file mode 100755\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+new\n";
        let file = |text: &str, is_executable| PatchedFile { text: text.to_owned(), is_executable };
        let changed = serde_json::json!(apply(text, None).unwrap());
        assert_eq!(
            changed,
            serde_json::json!({"n": file("new\n", Some(true)), "pkg/j.py": file("zero\none\ntwo\n", None), "pkg/k.py": null})
        );
        let emptied = apply("--- a/pkg/k.py\n+++ b/pkg/k.py\n@@ -1,3 +0,0 @@\n-zero\n-one\n-two\n", None);
        assert_eq!(emptied, Ok([("pkg/k.py".to_owned(), None)].into()));
    }

    #[test]
    fn a_series_of_commits_applies_in_order() {
        let commit = |hunk: &str| {
            let header = "diff --git a/pkg/k.py b/pkg/k.py\n--- a/pkg/k.py\n+++ b/pkg/k.py";
            format!(
                "From 1234 Mon Sep 17 00:00:00 2001\nSubject: faster\n\n+3% on decode\n---\n{header}\n{hunk}-- \n2.43.0\n\n"
            )
        };
        let changed = apply(&(commit(HUNK) + &commit("@@ -3 +3 @@\n-2\n+II\n")), None).unwrap();
        assert_eq!(changed["pkg/k.py"].as_ref().unwrap().text, "zero\none\nII\n");
    }

    #[test]
    fn no_part_of_a_diff_is_dropped_or_lands_outside() {
        let with = |path: &str, hunk: &str| format!("--- a/{path}\n+++ b/{path}\n{hunk}");
        for (text, package, cause) in [
            ("make it faster\n".to_owned(), None, "git diff"),
            (with("pkg/k.py", &format!("{HUNK}+three\n")), None, "git diff"),
            (with("pkg/k.py", &format!("{HUNK}and then\n@@ -9 +9 @@\n-a\n")), None, "git diff"),
            (with("pkg/k.py", &HUNK.replace("one", "1")), None, "pkg/k.py does not match the patch"),
            (with("pkg/other.py", HUNK), None, "has no text file pkg/other.py"),
            (format!("Only in b: new.py\n{}", with("pkg/k.py", HUNK)), None, "leaves a file out"),
            (with("../k.py", HUNK), None, "not a path within the source"),
            (with("pkg/k.py", HUNK) + &with("csrc/k.cu", HUNK), Some("pkg"), "outside the installed package"),
        ] {
            assert!(
                apply(&text, package).is_err_and(|error| error.contains(cause)),
                "{text}: {:?}",
                apply(&text, package)
            );
        }
    }
}
