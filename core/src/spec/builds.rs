//! Reads `build`, and a variant's `patch` and `build`.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::commands::read_files;
use super::file::{BuildFile, OtherBuild, Patches, SpecFile, VariantFile};
use super::settings::Kind;
use super::text_or::TextOr;
use crate::base::document::{Problem, Within};
use crate::base::shell;
use crate::launch::{BUILD_DIR, BUILD_NAME, BUILD_SOURCE, Build, Deployment, Edit, File, Launch, SourcePatch};

pub const MOST_BUILDS: usize = 1000;

/// It may stand in a `sh -c` or be taken for an option, so it holds nothing that means anything there.
fn check_name(name: &str) -> Result<(), String> {
    let is_name = name.starts_with(|c: char| c.is_alphanumeric() || "/._".contains(c))
        && name.len() <= 200
        && name.chars().all(|c| c.is_alphanumeric() || "._-+/:@=~^".contains(c));
    ensure!(
        is_name,
        "`{name}` cannot name a build; give a tag, a version or a commit, using only letters, digits and ._-+/:@"
    );
    Ok(())
}

fn named(text: &str, name: Option<&str>) -> String {
    name.map_or_else(|| text.to_owned(), |name| text.replace(BUILD_NAME, name))
}

fn with_name(launch: &Launch, name: Option<&str>) -> Launch {
    let mut launch = launch.map_every_text(|text| named(text, name));
    launch.container.iter_mut().for_each(|container| container.image = named(&container.image, name));
    launch
}

impl BuildFile {
    /// Those of its command, with the variables before them.
    pub fn words(&self) -> Result<(Vec<String>, BTreeMap<String, String>), String> {
        self.command.as_ref().map_or(Ok(Default::default()), TextOr::words)
    }

    /// `None` if it only gives a name.
    fn read(&self) -> Result<Option<Build>, Problem> {
        let ((argv, env), usual) = (self.words().within("command")?, Build::default());
        let source = self.source.as_ref().map(TextOr::uploaded).transpose().within("source")?;
        if source.is_some() && self.package.is_some() {
            bail_at!("package", "a patch applies to `source` or to an installed `package`; give one of them");
        }
        if self.package.as_ref().is_some_and(|name| !shell::is_variable_name(name)) {
            bail_at!("package", "give the name that Python imports, like vllm");
        }
        if source.is_none() && self.package.is_none() && argv.iter().any(|word| word.contains(BUILD_SOURCE)) {
            bail_at!(
                "source",
                "the command uses {BUILD_SOURCE}, but `build.source` is not set; give the folder that holds \
                     the source"
            );
        }
        let build = Build {
            name: self.name.clone(),
            files: read_files(&self.files).within("files")?,
            source: source.map(|it| File::Bundle { digest: it.digest, path: it.path }),
            package: self.package.clone(),
            patches: Vec::new(),
            is_incremental: self.incremental.unwrap_or(usual.is_incremental),
            timeout: self.timeout.unwrap_or(usual.timeout),
            argv,
            env,
        };
        Ok(Some(build).filter(|it| !it.argv.is_empty() || it.source.is_some() || it.package.is_some()))
    }

    /// Gives it to the parts that name its folders, and to the main one in any case.
    pub(super) fn attach(&self, deployment: &mut Deployment) -> Result<(), Problem> {
        self.name.iter().try_for_each(|name| check_name(name)).within("name").within("build")?;
        let (build, main) = (self.read().within("build")?, deployment.main().name.clone());
        for part in deployment.parts_mut() {
            part.launch = with_name(&part.launch, self.name.as_deref());
            part.launch.build = build.clone().filter(|_| part.name == main || part.launch.runs_a_build()).map(Box::new);
        }
        Ok(())
    }

    pub(super) fn other(&self, other: &TextOr<OtherBuild>) -> Self {
        let (name, source) = match other.clone() {
            TextOr::Text(name) => (name, None),
            TextOr::Structure(OtherBuild { name, source }) => (name, source),
        };
        Self { name: Some(name), source: source.or(self.source.clone()), ..self.clone() }
    }
}

/// Whether another build would be another server. `deployment` still has its `{build}`.
pub(super) fn check_is_used(deployment: &Deployment) -> Result<(), String> {
    let names_it =
        |launch: &Launch| launch.texts().map(String::as_str).chain(launch.image()).any(|it| it.contains(BUILD_NAME));
    ensure!(
        deployment.launches().any(|launch| launch.runs_a_build() || names_it(launch)),
        "every build would run the same command; start the engine from {BUILD_DIR}, or write {BUILD_NAME} where \
         the command, the image or `env` names it"
    );
    Ok(())
}

/// Whether every placeholder of a build has something to stand for.
pub(super) fn check_placeholders(deployment: &Deployment) -> Result<(), String> {
    for launch in deployment.launches() {
        let (compiler, build) = (launch.compiler(), launch.build.as_deref());
        compiler.iter().try_for_each(Launch::check_file_names).map_err(|problem| format!("in `build`, {problem}"))?;
        let texts = launch.texts().chain(compiler.iter().flat_map(Launch::texts)).map(String::as_str);
        for text in texts.chain(launch.image()) {
            ensure!(
                !text.contains(BUILD_NAME),
                "{BUILD_NAME} has no value; give it with --build NAME, or as `build.name`"
            );
            let rest = text.replace(BUILD_DIR, "").replace(BUILD_SOURCE, "");
            ensure!(
                !rest.contains("{build."),
                "`{text}` has an unknown placeholder; write {BUILD_DIR} or {BUILD_SOURCE}"
            );
        }
        let is_made = build.is_some_and(|build| !build.argv.is_empty() || build.source.is_some());
        ensure!(
            is_made || !launch.runs_a_build(),
            "the command uses a build's folder, but nothing builds it; add `build.command`"
        );
        let is_patched = build.is_some_and(|build| build.source.is_some() && !build.patches.is_empty());
        ensure!(
            !is_patched || deployment.launches().any(Launch::runs_a_build),
            "the command would not run the patch; start the engine from {BUILD_DIR} or {BUILD_SOURCE}"
        );
    }
    Ok(())
}

/// A text of one line is a path, which only the submitter can read.
pub(super) fn read_patches(patches: &Patches) -> Result<Vec<SourcePatch>, String> {
    let all = match patches.clone() {
        TextOr::Text(text) => vec![TextOr::Text(text)],
        TextOr::Structure(all) => all,
    };
    let each = all.into_iter().map(|patch| match patch {
        TextOr::Structure(patch) => Ok(patch.tidied()),
        TextOr::Text(text) if text.trim().contains('\n') => Ok(SourcePatch { path: None, text }.tidied()),
        TextOr::Text(path) => {
            Err(format!("the warmlap server does not read paths; use `warmlap submit`, or give the text of {path}"))
        }
    });
    each.try_collect()
}

/// For a problem with a variant that stands for a build, and that the user never wrote.
pub(super) fn without_variants(mut problem: Problem) -> Problem {
    if problem.path.first().is_some_and(|key| key == "variants") {
        problem.path.clear();
    }
    problem
}

impl Edit {
    /// With a build's name in place of `{build}`.
    pub(super) fn for_build(mut self, name: Option<&str>) -> Self {
        self.add.iter_mut().chain(self.env.values_mut()).chain(&mut self.image).for_each(|it| *it = named(it, name));
        self.command = self.command.map(|command| with_name(&command, name));
        self.others = self.others.into_iter().map(|edit| edit.for_build(name)).collect();
        self
    }
}

impl SpecFile {
    /// The same with one build as its baseline, and the others as its only variants.
    pub(super) fn with_builds(
        &self,
        first: OtherBuild,
        others: Vec<OtherBuild>,
        command: &str,
    ) -> Result<Self, Problem> {
        if !self.variants.is_empty() {
            bail_at!(
                "variants",
                "`{command}` compares builds of one command and takes no variants; remove them, or run `tune`"
            );
        }
        if self.optimiser.is_some() {
            bail_at!("optimiser", "`{command}` takes no variants from an optimiser; remove it, or run `tune`");
        }
        let variant = |build: OtherBuild| VariantFile {
            name: Some(build.name.clone()),
            build: Some(TextOr::Structure(build)),
            ..VariantFile::default()
        };
        let (build, variants) =
            (self.build.other(&TextOr::Structure(first)), others.into_iter().map(variant).collect());
        Ok(Self { build, variants, series: None, ..self.clone() })
    }

    pub(super) fn with_listed_builds(&self) -> Result<Self, Problem> {
        if self.kind != Kind::Bisect {
            bail_at!(
                "builds",
                "only `warmlap bisect` takes a list of builds; to try another build, give a variant a `build`"
            );
        }
        if !(2..=MOST_BUILDS).contains(&self.builds.len()) {
            bail_at!("builds", "give 2 to {MOST_BUILDS} builds, from the oldest to the newest, like --builds v1,v2,v3");
        }
        if let Some(twice) = self.builds.iter().duplicates().next() {
            bail_at!("builds", "{twice} is listed twice; list each build once");
        }
        self.builds.iter().try_for_each(|name| check_name(name)).within("builds")?;
        let mut all = self.builds.iter().map(|name| OtherBuild { name: name.clone(), source: None }).collect_vec();
        self.with_builds(all.remove(0), all, "bisect")
    }
}
