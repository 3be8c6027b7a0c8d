//! Tells a launch file's format, and chooses among what it starts.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::file::Provenance;
use super::service::{Listed, Service};
use super::{compose, kubernetes, script, unit, yaml};
use crate::base::text;
use crate::base::traced::{Remark, SourceFile, SourceFiles, Spot};
use crate::launch::engine::Catalog;
use crate::launch::{Launch, Unwrapper};

static OF_YAML: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^\u{FEFF}?(\{\s*|\s+"|)"?(services|apiVersion|kind)"?:"#).expect("the pattern is valid")
});
static OF_A_TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{\{-? *(\.(Values|Release|Chart)|include |if |range |with |template |define |\$)")
        .expect("the pattern is valid")
});

/// What a launch file starts.
#[derive(Clone)]
pub struct Deployed {
    /// Those that were chosen. Each has its notes placed.
    pub services: Vec<Service>,
    /// The file itself, and then those that it named.
    pub files: Vec<SourceFile>,
    /// What the others start, which a patch must leave as it is.
    pub(super) bystanders: Vec<(String, Option<Launch>)>,
}

impl Provenance {
    pub fn read(&self, catalog: &Catalog) -> Result<Deployed, String> {
        self.read_with(catalog, &|name| self.file.beside.get(name).cloned())
    }

    /// `text_of` gives another file's text, by its path from this one's folder.
    pub fn read_with(&self, catalog: &Catalog, text_of: &dyn Fn(&str) -> Option<String>) -> Result<Deployed, String> {
        let name = &self.file.name;
        let is_name = !name.is_empty() && !name.contains(|c: char| c == '/' || c.is_control());
        ensure!(is_name, "give the file's name without its folder, like compose.yaml");
        let fetch = |path: &str| {
            let name = self.file.name_of(path);
            text_of(&name).map(|text| SourceFile { name, text })
        };
        let mut files = SourceFiles::new(SourceFile { name: name.clone(), text: self.file.text.clone() }, &fetch);
        let engine = self.engine.as_ref().and_then(|name| catalog.named(name).ok());
        let listed = self.list(&mut Unwrapper { catalog, files: &mut files, engine });
        let (chosen, others) =
            listed.and_then(|listed| self.choose(listed, catalog)).map_err(|remark| files.refusal(remark))?;
        let placed = |it: Service| Service { read: it.read.with_notes_placed(&files), ..it };
        let mut services = chosen.into_iter().map(placed).collect_vec();
        if !self.file.variables.is_empty() {
            let note = format!(
                "{name} takes {} from the shell that warmlap was started in",
                self.file.variables.keys().join(", ")
            );
            services[0].read.notes.push(note.into());
        }
        let bystanders =
            others.into_iter().map(|it| (it.definition, it.service.ok().map(|service| service.read.launch))).collect();
        Ok(Deployed { services, bystanders, files: files.all })
    }

    fn list(&self, unwrapper: &mut Unwrapper<'_, '_>) -> Result<Vec<Listed>, Remark> {
        let (name, text) = (self.file.name.to_lowercase(), &self.file.text);
        unwrapper.files.traced(0)?;
        let is_named = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let is_script =
            text.trim_start_matches('\u{FEFF}').starts_with("#!") || is_named(&[".sh", ".bash", ".sbatch", ".slurm"]);
        if !is_script
            && (is_named(&[".service"]) || text.lines().any(|line| ["[Service]", "[Container]"].contains(&line.trim())))
        {
            return unit::read(self, unwrapper);
        } else if is_script || !is_named(&[".yaml", ".yml", ".json"]) && !OF_YAML.is_match(text) {
            return script::read(self, unwrapper);
        }
        ensure!(self.arguments.is_empty(), "only a script takes arguments; remove what follows `--`");
        if let Some(found) =
            OF_A_TEMPLATE.find(text).filter(|_| !text.lines().any(|line| line.starts_with("services:")))
        {
            let message = "this is a Helm template; render it first, with `helm template CHART > manifest.yaml`";
            return Err(Remark::at(Spot::new(0, found.range()), message));
        }
        let documents = yaml::parse(unwrapper.files)?;
        match documents.iter().find(|document| document.get("services").is_some() && document.get("kind").is_none()) {
            Some(_) if let Some(second) = documents.iter().filter(|it| it.is_map()).nth(1) => Err(Remark::at(
                second.spot,
                format!("Compose merges this second document into the first; {}", compose::MERGE),
            )),
            Some(root) => compose::read(self, root, unwrapper),
            None => Ok(kubernetes::read(self, &documents, unwrapper)),
        }
    }

    /// Those that the spec names. Without a name it is the only engine, or all of them if a router names the others.
    fn choose(&self, listed: Vec<Listed>, catalog: &Catalog) -> Result<(Vec<Service>, Vec<Listed>), Remark> {
        ensure!(
            !listed.is_empty(),
            "it has no `services` and no pod; give a Compose file, a manifest, a unit or a script"
        );
        let engine_of = |it: &Listed| catalog.recognise(&it.service.as_ref().ok()?.read.launch.argv);
        let serves = |it: &Listed| if it.service.is_ok() { engine_of(it).is_some() } else { it.may_serve };
        let has_urls = |it: &Service| it.read.launch.argv.iter().any(|token| token.contains("http://"));
        let is_a_front =
            |it: &Listed| engine_of(it).is_some_and(|engine| engine.router) && it.service.as_ref().is_ok_and(has_urls);
        let engines = listed.iter().filter(|it| serves(it)).collect_vec();
        let names = |all: &mut dyn Iterator<Item = &Listed>| all.map(|it| it.name.clone()).collect_vec();
        let wanted = match (&self.services[..], &engines[..]) {
            ([], []) if listed.len() == 1 => names(&mut listed.iter()),
            ([], []) => bail!(
                "none of its services starts an engine that warmlap knows; choose one of {} with --service",
                names(&mut listed.iter()).join(", ")
            ),
            ([], [_, _, ..]) if !engines.iter().any(|it| is_a_front(it)) => {
                bail!(
                    "it starts several servers; choose one of {} with --service",
                    names(&mut engines.into_iter()).join(", ")
                )
            }
            ([], _) => names(&mut engines.into_iter()),
            (asked, _) => {
                let find = |asked: &String| {
                    let by_alias = || listed.iter().filter(|it| it.alias.as_ref() == Some(asked)).exactly_one().ok();
                    let found = listed.iter().find(|it| it.name == *asked).or_else(by_alias).map(|it| it.name.clone());
                    found.ok_or_else(|| {
                        format!(
                            "it has no service `{asked}`; {}",
                            text::suggest(asked, listed.iter().map(|it| it.name.as_str()))
                        )
                    })
                };
                asked.iter().map(find).try_collect()?
            }
        };
        let (chosen, others): (Vec<_>, Vec<_>) = listed.into_iter().partition(|it| wanted.contains(&it.name));
        if let Some(name) = chosen.iter().map(|it| &it.name).duplicates().next() {
            bail!("it starts several servers as {name}; start only one there");
        }
        Ok((chosen.into_iter().map(|it| it.service).try_collect()?, others))
    }
}
