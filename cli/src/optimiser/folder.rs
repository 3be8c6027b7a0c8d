//! The folder that an optimiser gets for one run, and what it leaves there.

use std::collections::BTreeSet;
use std::fs;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use serde_json::Value;
use similar::TextDiff;
use warmlap_agent::source_files;
use warmlap_core::launch::Launch;
use warmlap_core::spec::{SpecFile, TextOr, VariantFile};

use crate::bundle::Bundle;
use crate::files::read_document;
use crate::render::OptimiserTask;
use crate::uploads;

const FACTS: &str = "task.json";

/// Each costs a build and a boot.
const MOST_OFFERS: usize = 16;

pub struct TaskFolder {
    pub path: PathBuf,
    /// The source as the optimiser got it, to see what it has changed.
    untouched: Option<tempfile::TempDir>,
}

/// A variant with the uploads that it needs, or why it cannot be read.
pub struct Leaving {
    pub path: PathBuf,
    pub variant: Result<(VariantFile, Vec<Bundle>)>,
}

fn copy_source(source: &Bundle, best: &Launch, folder: &Path) -> Result<()> {
    warmlap_agent::unpack_source(BufReader::new(fs::File::open(&source.archive)?), folder)?;
    for patch in best.patches() {
        let applied = warmlap_agent::apply_patch(patch, None, folder)?;
        applied
            .map_err(|cause| anyhow!("{} of the best launch does not apply to its source: {cause}", patch.name()))?;
    }
    Ok(())
}

/// What `git diff` would print for the text files, with those that are new.
fn differences(old: &Path, new: &Path) -> String {
    let files = [old, new].into_iter().flat_map(|root| {
        source_files(root).filter_map(move |it| Some(it.path().strip_prefix(root).ok()?.to_str()?.to_owned()))
    });
    let each = BTreeSet::from_iter(files).into_iter().filter_map(|name| {
        let texts = [old, new].map(|root| fs::read(root.join(&name)).ok().map(String::from_utf8).transpose());
        let [Ok(before), Ok(after)] = texts else { return None };
        let end = if name.contains(' ') { "\t" } else { "" };
        let [from, to] = [("a", &before), ("b", &after)]
            .map(|(side, text)| text.as_ref().map_or("/dev/null".to_owned(), |_| format!("{side}/{name}{end}")));
        let [before, after] = [before, after].map(Option::unwrap_or_default);
        (before != after).then(|| TextDiff::from_lines(&before, &after).unified_diff().header(&from, &to).to_string())
    });
    each.collect()
}

impl TaskFolder {
    pub fn create(path: PathBuf, task: &OptimiserTask<'_>, source: Option<&Bundle>) -> Result<Self> {
        let write = || {
            warmlap_disk::create_private_folder(&path)?;
            fs::write(path.join(FACTS), format!("{:#}\n", task.json()))?;
            fs::write(path.join("README.md"), task.markdown())?;
            let untouched = source.map(|source| {
                let untouched = tempfile::tempdir_in(path.parent().unwrap_or(&path))?;
                [&path, untouched.path()]
                    .iter()
                    .try_for_each(|it| copy_source(source, &task.report.best.exact.launch, &it.join("source")))?;
                anyhow::Ok(untouched)
            });
            untouched.transpose()
        };
        let untouched = write().with_context(|| format!("cannot prepare {}", path.display()))?;
        Ok(Self { path, untouched })
    }

    fn with_endings(&self, endings: &[&str]) -> Result<Vec<PathBuf>> {
        let paths: Vec<_> = fs::read_dir(&self.path)?.map_ok(|entry| entry.path()).try_collect()?;
        let has_ending =
            |path: &PathBuf| path.extension().is_some_and(|own| endings.iter().any(|it| own.eq_ignore_ascii_case(it)));
        Ok(paths.into_iter().filter(|path| has_ending(path) && !path.ends_with(FACTS)).sorted().collect())
    }

    fn leaving(&self, path: &Path, mut variant: VariantFile) -> Leaving {
        variant.name = variant.name.or_else(|| Some(path.file_stem()?.to_string_lossy().into_owned()));
        let mut file = SpecFile { variants: vec![variant], ..SpecFile::default() };
        let bundles = uploads::attach(&mut file, &self.path).map_err(|problem| anyhow!(problem.message));
        Leaving { path: path.to_owned(), variant: bundles.map(|bundles| (file.variants.remove(0), bundles)) }
    }

    /// Its variants, and then the patches that none of those names.
    pub fn leavings(&self) -> Result<Vec<Leaving>> {
        let mut all = Vec::new();
        for path in self.with_endings(&["yaml", "yml", "json"])? {
            let variants = read_document(&path).and_then(|document| match document.read::<Value>()?.is_array() {
                true => Ok(document.read()?),
                false => Ok(vec![document.read()?]),
            });
            match variants {
                Ok(variants) => all.extend(variants.into_iter().map(|variant| self.leaving(&path, variant))),
                Err(error) => all.push(Leaving { path, variant: Err(error) }),
            }
        }
        let mut patches = self.with_endings(&["diff", "patch"])?;
        if let Some(untouched) =
            self.untouched.as_ref().filter(|_| all.iter().all(|it| it.variant.is_err()) && patches.is_empty())
        {
            let diff = differences(&untouched.path().join("source"), &self.path.join("source"));
            if !diff.is_empty() {
                fs::write(patches.push_mut(self.path.join("edits.diff")), diff)?;
            }
        }
        // A file that a variant names is a part of that variant.
        let named =
            all.iter().flat_map(|it| &it.variant).map(|(variant, _)| serde_json::json!(variant).to_string()).join("");
        let is_named = |path: &PathBuf| named.contains(&serde_json::json!(path.to_string_lossy()).to_string());
        all.retain(|leaving| !is_named(&leaving.path));
        for path in patches.into_iter().filter(|path| !is_named(path)) {
            let patch = Some(TextOr::Text(path.to_string_lossy().into_owned()));
            all.push(self.leaving(&path, VariantFile { patch, ..VariantFile::default() }));
        }
        for extra in all.iter_mut().skip(MOST_OFFERS) {
            extra.variant = Err(anyhow!("one run may leave at most {MOST_OFFERS} variants; leave the most promising"));
        }
        Ok(all)
    }
}

impl Drop for TaskFolder {
    /// The rest is small, and the report's commands name the patches in it.
    fn drop(&mut self) {
        drop(fs::remove_dir_all(self.path.join("source")));
    }
}
