//! Reads `variants` and `space` into ideas, and checks each against the baseline.

use itertools::Itertools;

use super::builds::{check_is_used, check_placeholders};
use super::checks::{NAME_RULE, is_name};
use super::commands::check_secrets;
use super::edits::EditReader;
use super::file::{BuildFile, LayoutFile, SpecFile, VariantFile};
use super::gpus::check_total;
use super::idea::{BASELINE, Idea, Position, Source};
use super::settings::Kind;
use super::size::{self, TotalSize};
use super::slips::check_quotes_in_env;
use super::stored::{Additions, Terms};
use crate::base::document::{Problem, Within};
use crate::base::text;
use crate::job::IdeaId;
use crate::launch::engine::Catalog;
use crate::launch::{BUILD_NAME, Deployment, Dialect, Edit, Facts, Secrets, Warning};

const MOST_IDEAS: usize = 1000;
const MOST_KNOBS: usize = 64;

pub struct Reader<'a> {
    pub dialect: Dialect<'a>,
    pub catalog: &'a Catalog,
    pub facts: Facts<'a>,
    pub baseline: &'a Deployment,
    pub file: &'a SpecFile,
    /// The ideas that the session has already.
    pub earlier: &'a [Idea],
    /// Whether the session has begun, so that `file` has only what a variant needs of it.
    pub is_later: bool,
}

/// What is kept from one idea to the next.
struct SoFar {
    total: TotalSize,
    /// Found once, since most of each idea's launch is the baseline's.
    baseline_keys: Secrets,
}

/// Checks a variant of `parent` as if it had been listed from the start, after the `earlier` ideas and `secrets`.
pub fn read_later_variant(
    terms: &Terms,
    (earlier, secrets): (&[Idea], &[String]),
    parent: &Deployment,
    variant: &VariantFile,
) -> Result<Additions, Problem> {
    ensure!(earlier.len() < MOST_IDEAS, "a session holds at most {MOST_IDEAS} variants; submit a new session");
    let build = BuildFile { name: terms.build.clone(), ..BuildFile::default() };
    let file = &SpecFile { secrets: secrets.to_vec(), gpus: terms.gpus, build, ..SpecFile::default() };
    let (dialect, facts) = (terms.dialect(), terms.workload.facts());
    let reader =
        Reader { dialect, catalog: Catalog::built_in(), facts, baseline: parent, file, earlier, is_later: true };
    let mut added = Additions::default();
    let (name, edit) = reader.variant(variant, &mut added.secrets)?;
    reader.admit(name, edit, None, &mut added, &mut reader.so_far(1)?)?;
    added.secrets.retain(|secret| !secrets.contains(secret));
    check_secrets(&added.secrets).within("command").map(|()| added)
}

impl Reader<'_> {
    pub fn read(&self, listed: &mut Additions) -> Result<(), Problem> {
        let file = self.file;
        check_quotes_in_env(&file.env).within("env")?;
        if file.space.len() > MOST_KNOBS {
            bail_at!("space", "a space may have at most {MOST_KNOBS} settings; list fewer");
        }
        let space = file.space.iter().map(|(key, values)| Ok((key, values.expand().within(key).within("space")?)));
        let space = space.collect::<Result<Vec<_>, Problem>>()?;
        let ideas = file.variants.len() + space.iter().map(|(_, values)| values.len()).sum::<usize>();
        ensure!(
            ideas <= MOST_IDEAS,
            "`variants` and `space` hold more than {MOST_IDEAS} variants and values; list fewer"
        );
        let plays = self.dialect.engine.playbook.len();
        let so_far = &mut self.so_far(ideas + plays)?;
        for (index, variant) in file.variants.iter().enumerate() {
            if variant.parent.is_some() {
                let path = format!("variants.{index}.parent");
                bail_at!(&path, "only a variant that is added to a running session can have a `parent`; remove it");
            }
            let read = self.variant(variant, &mut listed.secrets);
            read.and_then(|(name, edit)| self.admit(name, edit, None, listed, so_far))
                .within(index)
                .within("variants")?;
        }
        for (key, values) in space {
            for (value, number) in values {
                let position = Some(Position { knob: key.clone(), number });
                let name = one_line(&format!("{key}={}", value.as_deref().unwrap_or("null")));
                let edit = self.edits(self.baseline).of_knob(key, value.as_deref()).map_err(Problem::new);
                let admitted = edit.and_then(|edit| self.admit(name, edit, position, listed, so_far));
                admitted.map_err(|problem| Problem::new(problem.message)).within(key).within("space")?;
            }
        }
        Ok(())
    }

    fn so_far(&self, ideas: usize) -> Result<SoFar, Problem> {
        let (total, mut baseline_keys) = (TotalSize::new(self.baseline, self.earlier, ideas)?, Secrets::default());
        self.baseline.parts().for_each(|part| baseline_keys.collect(self.dialect.of(part), &part.launch));
        Ok(SoFar { total, baseline_keys })
    }

    fn edits<'b>(&'b self, deployment: &'b Deployment) -> EditReader<'b> {
        let Self { dialect, catalog, file, .. } = *self;
        EditReader { dialect, catalog, file, deployment, part: deployment.main() }
    }

    fn variant(&self, variant: &VariantFile, secrets: &mut Vec<String>) -> Result<(String, Edit), Problem> {
        let build = variant.build.as_ref().map_or(self.file.build.clone(), |other| self.file.build.other(other));
        let mut layout = match (&variant.layout, &variant.build) {
            (_, Some(_)) if self.is_later => {
                bail_at!("build", "a build cannot be added to a running session; list it in a new spec")
            }
            (Some(layout), _) => Some(self.layout(layout, secrets).within("layout")?),
            (None, Some(_)) => Some(self.file.without_build(self.catalog)?.deployment),
            (None, None) => None,
        };
        if variant.build.is_some() && variant.command.is_none() && variant.image.is_none() {
            layout.iter().try_for_each(check_is_used)?;
        }
        layout.iter_mut().try_for_each(|layout| build.attach(layout))?;
        if variant.patch.is_some() && variant.part.is_some() {
            bail_at!("patch", "a patch reaches every part that runs the build; put this part's changes under `parts`");
        }
        let reader = self.edits(layout.as_ref().unwrap_or(self.baseline));
        let mut edit = reader.at(variant.part.as_deref()).within("part")?.of_variant(variant, secrets)?;
        edit.part.clone_from(&variant.part);
        for (name, change) in &variant.parts {
            let VariantFile { name: None, parent: None, part: None, layout: None, build: None, patch: None, .. } =
                change
            else {
                bail_at!(&format!("parts.{name}"), "give only what changes in this part");
            };
            ensure!(change.parts.is_empty(), "`parts` cannot hold `parts`; list each part beside the others");
            let own = reader.at(Some(name)).map_err(Problem::new).and_then(|it| it.of_variant(change, secrets));
            edit.others.push(Edit { part: Some(name.clone()), ..own.within(name).within("parts")? });
        }
        let mut edit = edit.for_build(build.name.as_deref());
        (edit.layout, edit.build) = (layout.map(Box::new), build.name.filter(|_| variant.build.is_some()));
        let name = match &variant.name {
            Some(name) if !is_name(name) => return Err(Problem::at("name", NAME_RULE)),
            Some(name) => name.clone(),
            None if edit.summary().is_empty() => {
                bail!("this variant is empty; give it `add`, `remove`, `env` or `patch`")
            }
            None => one_line(&edit.summary()),
        };
        Ok((name, edit))
    }

    fn layout(
        &self,
        LayoutFile { parts, front }: &LayoutFile,
        secrets: &mut Vec<String>,
    ) -> Result<Deployment, Problem> {
        let read = self.file.read_parts(parts, front.as_deref(), self.catalog)?;
        let (own, engine) = (&read.engines[0].name, &self.dialect.engine.name);
        ensure!(own == engine, "this variant runs {own} in a {engine} session; to compare engines, make both `custom`");
        if let Some(new) = read.engines[1..].iter().find(|it| !self.dialect.others.contains(it)) {
            bail!(
                "the session was started without this description of {}; list this variant in the spec of a \
                     new session",
                new.name
            );
        }
        secrets.extend(read.secrets);
        Ok(read.deployment)
    }

    /// A name goes into every event, table and trace, so it never holds a key. Without their keys, two may be alike.
    fn public_name(
        &self,
        name: &str,
        deployment: &Deployment,
        listed: &Additions,
        baseline_keys: &Secrets,
    ) -> Result<String, Problem> {
        let is_taken =
            |name: &str| name == BASELINE || self.earlier.iter().chain(&listed.ideas).any(|it| it.name == name);
        let mut secrets = baseline_keys.clone();
        deployment.parts().for_each(|part| secrets.collect(self.dialect.of(part), &part.launch));
        let masked = secrets.mask(name);
        match is_taken(&masked) {
            false => Ok(masked),
            true if masked != name => Ok(format!("{masked} ({})", self.earlier.len() + listed.ideas.len() + 1)),
            true => bail_at!("name", "`{name}` is taken; give each variant its own name, and list each value once"),
        }
    }

    /// Checks an idea on the baseline, and adds it.
    fn admit(
        &self,
        name: String,
        edit: Edit,
        place: Option<Position>,
        listed: &mut Additions,
        SoFar { total, baseline_keys }: &mut SoFar,
    ) -> Result<(), Problem> {
        let (dialect, original) = (self.dialect, self.baseline);
        size::of_edit(&edit)?;
        let (deployment, doubts) = dialect.with_edit(&edit, original.clone())?;
        deployment.check_size()?;
        check_placeholders(&deployment)?;
        total.add_idea(&edit, &deployment)?;
        let name = self.public_name(&name, &deployment, listed, baseline_keys)?;
        if let Some(fake) = dialect.new_speed_fake(original, &deployment) {
            bail!("`{fake}` fakes speed by skipping work, so it cannot be a variant; remove it");
        }
        let known = dialect.lint_whole(original, self.facts)?;
        let linted = dialect.lint_whole(&deployment, self.facts)?;
        let mut warnings = Vec::from_iter(linted.into_iter().filter(|it| !known.contains(it)).map(Warning::from));
        // A space naturally lists the baseline's own value, and `null` for a flag that is absent.
        if place.is_none() {
            // A value of the space that is too large alone may fit beside another knob's.
            dialect.check_spans(&deployment).and_then(|()| check_total(dialect, &deployment, self.file.gpus))?;
            let is_same = dialect.id(&deployment) == dialect.id(self.baseline);
            ensure!(
                !is_same || self.file.kind != Kind::Bisect,
                "{name} would run the same command as the first build; list each build once, and write {BUILD_NAME} \
                 where the command, the image or `env` names it"
            );
            warnings.extend(
                edit.patches.iter().filter_map(|it| Some(format!("{} cannot apply: {}", it.name(), it.flaw()?).into())),
            );
            if is_same && doubts.is_empty() && (edit.build.is_none() || edit.build != self.file.build.name) {
                let outcome =
                    if self.file.kind == Kind::Tune { "it will not be booted" } else { "any difference is noise" };
                warnings.push(format!("it means the same as the baseline, so {outcome}").into());
            }
            warnings.extend(doubts.into_iter().unique_by(|doubt| doubt.text.clone()));
        }
        let named = |warning: Warning| Warning { text: format!("{name}: {}", warning.text), ..warning };
        listed.warnings.extend(warnings.into_iter().map(named));
        let source = if place.is_some() { Source::Space } else { Source::Variant };
        let id = IdeaId::Own(self.earlier.len() + listed.ideas.len());
        listed.ideas.push(Idea { position: place, ..Idea::new(id, name, source, edit) });
        Ok(())
    }
}

fn one_line(text: &str) -> String {
    text::shorten(&text.replace(char::is_control, " "), 200)
}
