//! The patch as people get it.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::aim::Aim;
use super::draft::Draft;
use crate::base::digest::Digest;
use crate::base::keys::{self, MASK, SHORTEST_DISTINCT};
use crate::base::node::GpuNeed;
use crate::base::text::base_name;
use crate::base::traced::SourceFile;
use crate::deployed::file::Provenance;
use crate::launch::engine::Catalog;
use crate::launch::{Deployment, Dialect, File, Launch, Part, Secrets, unsetting};

const CONTEXT_LINES: usize = 3;
/// As long as the last group of a UUID.
const SHORTEST_RANDOM: usize = 12;
const INSTEAD: &str = "make that change by hand, or export the whole launch in another format";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// The launch file's name.
    pub file: String,
    /// Where it was, if that is known.
    pub folder: Option<String>,
    /// For `patch -p1` in that folder. It is empty if nothing changes.
    pub diff: String,
    /// Why there is no diff that can be applied.
    pub refusal: Option<String>,
    /// What the diff does not change, and you must.
    pub notes: Vec<String>,
    /// Of each file that was read, by its name.
    pub digests: BTreeMap<String, Digest>,
}

impl Patch {
    /// The files that the diff edits or makes, such as "serve.env". They may be others than the launch file.
    pub fn edited_files(&self) -> String {
        self.diff.lines().filter_map(|line| line.strip_prefix("+++ b/")).map(str::trim_end).join(" and ")
    }

    /// Whether the file may stay as it is.
    pub fn is_empty(&self) -> bool {
        self.diff.is_empty() && self.refusal.is_none() && self.notes.is_empty()
    }
}

fn unified(name: &str, old: Option<&str>, new: &str, context: usize) -> String {
    let [before, after] = [old.unwrap_or_default(), new].map(|text| text.split_inclusive('\n').collect_vec());
    // A tab ends a name that has spaces.
    let end = if name.contains(' ') { "\t" } else { "" };
    let header = [old.map_or("/dev/null".to_owned(), |_| format!("a/{name}{end}")), format!("b/{name}{end}")];
    let diff = TextDiff::configure().newline_terminated(true).diff_slices(&before, &after);
    diff.unified_diff().context_radius(context).header(&header[0], &header[1]).to_string()
}

fn masked(diff: &str, secrets: &Secrets) -> String {
    keys::within(diff).fold(secrets.mask(diff), |diff, key| diff.replace(key, MASK))
}

/// Whatever its name. Leaving a neighbouring line out costs nothing, so any long run that looks random counts.
fn may_hide_a_key(line: &str) -> bool {
    let looks_random = |word: &str| {
        let changes_of_case = word.chars().tuple_windows().filter(|(a, b)| a.is_lowercase() && b.is_uppercase());
        word.contains(char::is_numeric) && word.contains(char::is_alphabetic) || changes_of_case.count() > 3
    };
    line.split(|c: char| !c.is_alphanumeric()).any(|word| word.len() >= SHORTEST_RANDOM && looks_random(word))
}

/// The winner's launch with paths for the files that the baseline lacks. Its configs go into `new_files`.
fn with_paths(from: &Provenance, baseline: &Launch, best: &Launch, new_files: &mut BTreeMap<String, String>) -> Launch {
    let mut launch = best.clone();
    launch.files.retain(|name, file| baseline.files.get(name) != Some(file));
    let outside = |file: &File| from.file.path_of(&file.shown_path());
    let inside = |file: &File| format!("/warmlap/{}", base_name(&file.shown_path()));
    for file in launch.files.values() {
        new_files.extend(file.text().map(|text| (file.shown_path(), text)));
        launch.container.iter_mut().for_each(|it| it.mounts.push(format!("{}:{}:ro", outside(file), inside(file))));
    }
    launch.map_texts(|text| {
        launch.fill_files(text, |file| if launch.container.is_some() { inside(file) } else { outside(file) })
    })
}

impl Provenance {
    /// What turns this file's `baseline` into `best`. `dialect` is the session's.
    pub fn patch(&self, dialect: Dialect<'_>, baseline: &Deployment, best: &Deployment, secrets: &Secrets) -> Patch {
        let Self { file, .. } = self;
        let texts = chain([(&file.name, &file.text)], &file.beside);
        let digests = texts.map(|(name, text)| (name.clone(), Digest::of_bytes(text.as_bytes()))).collect();
        let mut patch = Patch { file: file.name.clone(), folder: file.folder.clone(), digests, ..Patch::default() };
        match self.changed_files(dialect, baseline, best, &mut patch.notes) {
            Ok(changed) => changed.iter().for_each(|it| self.add_diff(&mut patch, it, secrets)),
            Err(cause) => {
                patch.refusal = Some(masked(&format!("{} cannot be patched: {cause}; {INSTEAD}", file.name), secrets))
            }
        }
        patch
    }

    /// With as many lines around each change as show no key. A file of variables shows none.
    fn add_diff(&self, patch: &mut Patch, SourceFile { name, text }: &SourceFile, secrets: &Secrets) {
        let is_main = *name == self.file.name;
        let old = if is_main { Some(&self.file.text) } else { self.file.beside.get(name) };
        let with_context = |context| unified(name, old.map(String::as_str), text, context);
        // The name that gives a key away may stand just outside the lines that are shown.
        let mut secrets = secrets.clone();
        keys::within(text).filter(|key| key.len() >= SHORTEST_DISTINCT).for_each(|key| secrets.insert(key));
        let secrets = &secrets;
        let mut diffs = (0..=if is_main { CONTEXT_LINES } else { 0 }).rev().map(with_context);
        let is_safe = |diff: &String| {
            masked(diff, secrets) == *diff && !diff.lines().any(|line| line.starts_with(' ') && may_hide_a_key(line))
        };
        patch.diff += &diffs.find(is_safe).unwrap_or_else(|| {
            let fix = "make the change that the report shows by hand, or first move the key to a variable or a line of its own";
            patch.refusal =
                Some(format!("a line of {name} that changes holds a key, and warmlap never writes secrets; {fix}"));
            masked(&with_context(0), secrets)
        });
    }

    fn changed_files(
        &self,
        dialect: Dialect<'_>,
        baseline: &Deployment,
        best: &Deployment,
        notes: &mut Vec<String>,
    ) -> Result<Vec<SourceFile>, String> {
        let shape = |deployment: &Deployment| {
            deployment.parts().map(|it| (it.name.clone(), it.replicas, it.nodes)).collect_vec()
        };
        ensure!(shape(baseline) == shape(best), "the winner has another layout ({})", best.outline());
        let catalog = &Catalog::built_in().with(chain([dialect.engine], dialect.others));
        let deployed = self.read(catalog)?;
        let services = deployed.services.clone();
        let (mut draft, mut server) = (Draft { from: self.clone(), catalog, engine: dialect.engine, deployed }, 0);
        let mut new_files = BTreeMap::new();
        for service in &services {
            let of = |deployment| {
                if services.len() == 1 {
                    Ok(Deployment::main(deployment))
                } else {
                    deployment.part(&service.part_name())
                }
            };
            let (before, after): (&Part, &Part) = (of(baseline)?, of(best)?);
            let is_same_place = before.launch.folder == after.launch.folder
                && before.launch.container.is_some() == after.launch.container.is_some();
            ensure!(is_same_place, "the winner is started in another way");
            let (wanted, engine) =
                (with_paths(self, &before.launch, &after.launch, &mut new_files), dialect.of(before).engine);
            for _ in 0..1 + usize::from(service.follower.is_some()) {
                let aim = Aim::of(engine, &draft.deployed.servers()[server].launch, &before.launch, &wanted)?;
                draft.take_arguments(server, engine, &aim.phrases)?;
                draft.take_settings(server, &aim)?;
                server += 1;
            }
            let unset = unsetting(&after.launch.argv)
                .iter()
                .skip(2)
                .step_by(2)
                .filter(|name| !before.launch.argv.contains(name));
            notes.extend(unset.map(|name| {
                format!(
                    "The winner ran without {name}, which this file does not set. Unset it where the server starts."
                )
            }));
            if let (GpuNeed::Count(had), GpuNeed::Count(needs)) =
                (dialect.gpus_of_a_rank(before), dialect.gpus_of_a_rank(after))
                && needs > had
            {
                notes.push(format!(
                    "The winner uses {needs} GPUs on each node, and the baseline {had}. Give the \
                             deployment the extra GPUs."
                ));
            }
            if before.nodes > 1 && service.follower.is_none() && before.launch.env != after.launch.env {
                notes.push("Give the other nodes the same variables.".to_owned());
            }
        }
        let new_files = new_files.into_iter().map(|(name, text)| SourceFile { name, text });
        Ok(draft.deployed.files.into_iter().chain(new_files).collect())
    }
}
