//! The programs that make a launch's build, for an agent to run and for people to take home.

use itertools::{Itertools, chain};

use super::build::{BUILD_DIR, BUILD_SOURCE, Build};
use super::command::{Launch, file_placeholder};
use super::container::{Container, Entrypoint};
use super::file::File;
use super::source_patch::SourcePatch;
use crate::base::inherited;
use crate::base::text::base_name;

const IMPORTS: &str = "import importlib.util, shutil, sys";
const FOLDER_OF_PACKAGE: &str = "importlib.util.find_spec(sys.argv[1]).submodule_search_locations[0]";

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

/// `text` with the folders of a build that lies in `root`.
pub fn place_build(text: &str, root: &str) -> String {
    text.replace(BUILD_DIR, &format!("{root}/out")).replace(BUILD_SOURCE, &format!("{root}/source"))
}

impl Launch {
    /// Its build, if there is anything to make.
    pub fn made(&self) -> Option<&Build> {
        self.build.as_deref().filter(|build| build.is_made())
    }

    pub fn patches(&self) -> &[SourcePatch] {
        self.build.as_ref().map_or(&[], |build| &build.patches)
    }

    /// Whether it names a folder of the build.
    pub fn runs_a_build(&self) -> bool {
        self.texts().any(|text| text.contains(BUILD_DIR) || text.contains(BUILD_SOURCE))
    }

    /// Another program in the same container, which sees the same build.
    fn beside(&self, argv: Vec<String>) -> Self {
        let container = self.container.clone().map(|it| Container { entrypoint: Entrypoint::Replaced, ..it });
        let build = self.build.as_ref().map(|build| build.up_to(0).into());
        Self { argv, container, build, expect_log: Vec::new(), ..self.clone() }
    }

    /// The build's command. It has none of the engine's variables, so that a variant of those needs no build of its own.
    pub fn compiler(&self) -> Option<Self> {
        let build = self.build.as_ref().filter(|build| !build.argv.is_empty())?;
        let folder = if build.source.is_some() { BUILD_SOURCE } else { BUILD_DIR };
        let argv = chain(words(&["sh", "-c", r#"cd "$0" && exec "$@""#, folder]), build.argv.clone()).collect();
        let mut own = Self { env: build.env.clone(), folder: None, ..self.beside(argv) };
        let mounts = Vec::from_iter(own.container.iter().flat_map(|container| &container.mounts));
        own.files.retain(|name, _| mounts.iter().any(|mount| mount.contains(&file_placeholder(name))));
        own.files.extend(build.files.clone());
        Some(own.map_texts(|text| build.named(text)))
    }

    /// Runs one statement about the package with the engine's own Python.
    fn python(&self, statement: &str, arguments: &[&str]) -> Self {
        let mut head = self.argv.iter().take_while(|token| !token.starts_with('-'));
        let python = match (head.find(|token| base_name(token).starts_with("python")), self.argv[0].rsplit_once('/')) {
            (Some(python), _) => words(&[python]),
            (None, Some((folder, _))) => words(&["sh", "-c", r#"PATH=$0:$PATH exec python3 "$@""#, folder]),
            (None, None) => words(&["python3"]),
        };
        self.beside(chain!(python, words(&["-c", &format!("{IMPORTS}; {statement}")]), words(arguments)).collect())
    }

    /// Prints the folder of an installed package.
    pub fn package_finder(&self, package: &str) -> Self {
        self.python(&format!("print({FOLDER_OF_PACKAGE})"), &[package])
    }

    /// Copies it into the build's source, with what its links point to.
    pub fn package_copier(&self, package: &str) -> Self {
        let statement = format!("shutil.copytree({FOLDER_OF_PACKAGE}, sys.argv[2], ignore_dangling_symlinks=True)");
        self.python(&statement, &[package, &format!("{BUILD_SOURCE}/{package}")])
    }

    /// Puts a patched package ahead of the installed one. `usual` is the path that it would get otherwise.
    pub fn with_overlay(mut self, usual: Option<String>) -> Self {
        if self.build.as_ref().is_some_and(|build| build.overlaid().is_some()) {
            let rest = self.env.remove("PYTHONPATH").or(usual).filter(|rest| !rest.is_empty());
            self.env.insert("PYTHONPATH".to_owned(), chain([BUILD_SOURCE.to_owned()], rest).join(":"));
        }
        self
    }

    fn root_within(build: &Build, folder: &str) -> String {
        format!("{folder}/warmlap-build-{}", build.digest().short())
    }

    fn placed(&self, root: &str) -> Self {
        let mut launch = Self { build: None, ..self.map_texts(|text| place_build(text, root)) };
        launch.container.iter_mut().for_each(|container| container.mounts.push(format!("{root}:{root}")));
        launch
    }

    /// As it runs once [`Self::build_steps`] have run in the same `folder`.
    pub fn built_in(&self, folder: &str) -> Self {
        let Some(build) = self.made() else { return self.clone() };
        let usual = inherited::placeholder("PYTHONPATH").filter(|_| self.container.is_none());
        self.clone().with_overlay(usual).placed(&Self::root_within(build, folder))
    }

    /// What makes its build from nothing within `folder`, in order. The last step leaves the file `done` there.
    pub fn build_steps(&self, folder: &str, file_of: impl Fn(&SourcePatch) -> File) -> Vec<Self> {
        let Some(build) = self.made() else { return Vec::new() };
        let (root, input) = (&Self::root_within(build, folder), &file_placeholder("input"));
        let on_host = |argv: &[&str], file: Option<File>| {
            let files = file.into_iter().map(|file| ("input".to_owned(), file)).collect();
            Self { argv: words(argv), files, ..Self::default() }
        };
        let patch = |patch: &SourcePatch| {
            let depth = format!("-p{}", patch.depth(build.overlaid()));
            let run = r#"patch --batch --forward -d "$0" "$1" < "$2""#;
            on_host(&["sh", "-c", run, BUILD_SOURCE, &depth, input], Some(file_of(patch)))
        };
        let source = match build.source.clone() {
            Some(source) => on_host(&["cp", "-RL", input, BUILD_SOURCE], Some(source)),
            None => on_host(&["mkdir", BUILD_SOURCE], None),
        };
        let [early, late] = if build.overlaid().is_some() { [self.compiler(), None] } else { [None, self.compiler()] };
        let steps = chain!(
            [on_host(&["rm", "-rf", root], None), on_host(&["mkdir", "-p", BUILD_DIR], None), source],
            early,
            build.overlaid().map(|package| self.package_copier(package)),
            build.patches.iter().map(patch),
            late,
            [on_host(&["touch", &format!("{root}/done")], None)],
        );
        steps.map(|step| step.placed(root).in_a_passing_container()).collect()
    }

    /// The server's own options could detach a step, or give it the server's name and port.
    fn in_a_passing_container(mut self) -> Self {
        if let Some(wrapper) = self.container.as_mut().map(|container| &mut container.wrapper)
            && let Some(run) = wrapper.iter().position(|word| word == "run")
        {
            wrapper.splice(run + 1.., ["--rm".to_owned()]);
        }
        self
    }
}
