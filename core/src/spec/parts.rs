//! Reads what a spec starts, which is its one command or its `parts`, into a deployment.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::commands::{check_image, read_command, read_expectations, read_files, with_spec_env};
use super::file::{PartFile, SpecFile};
use super::size;
use super::slips::check_quotes_in_env;
use crate::base::document::{Document, Problem, Within};
use crate::base::node::GpuNeed;
use crate::base::text;
use crate::base::units::Count;
use crate::deployed::Service;
use crate::launch::engine::{Catalog, Engine};
use crate::launch::{self, Deployment, Dialect, Edit, Launch, PORT, Part, RESERVED_NAMES, Readiness, Unwrapped};

const MOST_PARTS: usize = 16;

/// A deployment, with what reading it brought up.
pub(super) struct Described {
    pub deployment: Deployment,
    /// That of its main part first.
    pub engines: Vec<Engine>,
    pub secrets: Vec<String>,
    /// What was skipped or changed in reading it.
    pub notes: Vec<String>,
}

/// A part with its engine, the names of its secrets, and its notes.
type ReadPart = (Part, Engine, Vec<String>, Vec<String>);

impl SpecFile {
    pub(super) fn baseline(&self, catalog: &Catalog) -> Result<Described, Problem> {
        let mut described = self.without_build(catalog)?;
        self.build.attach(&mut described.deployment).map(|()| described)
    }

    pub(super) fn without_build(&self, catalog: &Catalog) -> Result<Described, Problem> {
        if let Some(from) = self.provenance()? {
            let services = from.read(catalog).and_then(|it| it.into_parts(catalog));
            return self.read_services(services.within("from")?, catalog);
        }
        if self.parts.is_empty() {
            if self.front.is_some() {
                bail_at!("front", "this names one of `parts`, and there are none; remove it");
            }
            ensure!(
                self.command.is_some(),
                "`command` is required; give the line that starts your server, or its file as `from`"
            );
            return assemble(vec![self.read_part(Deployment::PLAIN_PART, &self.only_part(), catalog)?], None);
        }
        let of_one_command = [
            ("command", self.command.is_some()),
            ("engine", self.engine.is_some()),
            ("image", self.image.is_some()),
            ("mounts", !self.mounts.is_empty()),
            ("expect_log", self.expect_log.is_some()),
            ("instances", self.instances.is_some()),
            ("nodes", self.nodes.is_some()),
        ];
        if let Some((key, _)) = of_one_command.into_iter().find(|(_, is_given)| *is_given) {
            let own = if key == "instances" { "replicas" } else { key };
            bail_at!(key, "with `parts`, this is set for each part; write it inside the part as `{own}`");
        }
        self.read_parts(&self.parts, self.front.as_deref(), catalog)
    }

    fn only_part(&self) -> PartFile {
        let Self { command, engine, image, mounts, expect_log, instances: replicas, nodes, .. } = self.clone();
        PartFile { command, engine, image, mounts, expect_log, replicas, nodes, ..PartFile::default() }
    }

    /// One service is a plain command, whose replicas are alike and so are measured one at a time.
    fn read_services(&self, services: Vec<Service>, catalog: &Catalog) -> Result<Described, Problem> {
        let is_alone = services.len() == 1;
        ensure!(services.len() <= MOST_PARTS, "choose at most {MOST_PARTS} services");
        let read = |service: Service| {
            let (name, mut file) = match is_alone {
                true => (Deployment::PLAIN_PART.to_owned(), self.only_part()),
                false => (
                    service.part_name(),
                    PartFile { replicas: service.replicas.map(|it| Count(it.max(1))), ..PartFile::default() },
                ),
            };
            check_name(&name).within("from")?;
            file.nodes = file.nodes.or(service.nodes.filter(|&nodes| nodes > 1).map(Count));
            let unwrapped = with_spec_env(service.read, &self.env, &[]).within("from")?;
            let (mut part, engine, secrets, notes) =
                self.part_of(&name, &file, unwrapped, catalog).map_err(of_the_file)?;
            // The flags decide where they can, so that a variant may ask for other GPUs.
            let is_open = engine.gpus.is_empty() && !engine.router
                || Dialect::new(&engine).meaning(&part.launch).gpus() == GpuNeed::All;
            part.gpus =
                service.gpus.filter(|_| is_open && self.gpus.is_none()).map(|each| each.saturating_mul(part.nodes));
            Ok::<_, Problem>((part, engine, secrets, notes))
        };
        assemble(services.into_iter().map(read).try_collect()?, self.front.as_deref())
    }

    pub(super) fn read_parts(
        &self,
        parts: &IndexMap<String, PartFile>,
        front: Option<&str>,
        catalog: &Catalog,
    ) -> Result<Described, Problem> {
        if !(1..=MOST_PARTS).contains(&parts.len()) {
            bail_at!("parts", "give 1 to {MOST_PARTS} parts");
        }
        let read = |(name, part): (&String, &PartFile)| {
            check_name(name).map_err(Problem::new).and_then(|()| self.read_part(name, part, catalog)).within(name)
        };
        assemble(parts.iter().map(read).try_collect().within("parts")?, front)
    }

    /// The spec's own `env` and `files` reach every part.
    fn read_part(&self, name: &str, file: &PartFile, catalog: &Catalog) -> Result<ReadPart, Problem> {
        let command = file
            .command
            .as_ref()
            .ok_or_else(|| Problem::new("`command` is required; give the line that starts this part"))?;
        check_quotes_in_env(&file.env).within("env")?;
        let env = self.env.clone().into_iter().chain(file.env.clone()).collect();
        let unwrapped = read_command(command, &env, &self.secrets, catalog).within("command")?;
        self.part_of(name, file, unwrapped, catalog)
    }

    fn part_of(
        &self,
        name: &str,
        file: &PartFile,
        unwrapped: Unwrapped,
        catalog: &Catalog,
    ) -> Result<ReadPart, Problem> {
        let mut launch = unwrapped.launch;
        file.image.iter().try_for_each(|image| check_image(image)).within("image")?;
        file.mounts.iter().try_for_each(|mount| launch::check_mount(mount)).within("mounts")?;
        launch.set_container(file.image.as_deref(), &file.mounts)?;
        launch.files.extend(read_files(&self.files).within("files")?);
        launch.files.extend(read_files(&file.files).within("files")?);
        launch.expect_log = read_expectations(file.expect_log.as_ref()).within("expect_log")?;
        let engine = choose_engine(file, &launch, catalog)?;
        let dialect = Dialect::new(&engine);
        if !file.config.is_empty() {
            if let Some(path) = dialect.unread_config(&launch) {
                bail_at!("config", "the command names {path} already; move its keys here, and remove it there");
            }
            launch = dialect.apply(&Edit { config: file.config.clone(), ..Edit::default() }, &launch)?.launch;
        }
        size::of_launch(&launch).within("command")?;
        let [replicas, nodes] = [file.replicas, file.nodes].map(|count| count.map_or(1, |count| count.0));
        let mut part = Part { replicas, nodes, gpus: file.gpus, ready: file.ready, ..Part::new(name, launch) };
        dialect.take_nodes(&mut part).within("command")?;
        if file.nodes.is_some() && part.nodes != nodes {
            bail_at!("nodes", "the command's own flag says {}; remove that flag, or this key", part.nodes);
        }
        Ok((part, engine, unwrapped.secrets, unwrapped.notes.into_iter().map(|note| note.message).collect()))
    }
}

/// A spec with `from` has no `command` to point at.
fn of_the_file(problem: Problem) -> Problem {
    if problem.path == ["command"] { Problem { path: vec!["from".to_owned()], ..problem } } else { problem }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.len() <= 40 && name.chars().all(is_plain);
    ensure!(is_name, "a part's name starts with a letter, and has at most 40 letters, digits, `-` and `_`");
    ensure!(!RESERVED_NAMES.contains(&name), "`{name}` is reserved for placeholders; choose another name");
    Ok(())
}

fn assemble(read: Vec<ReadPart>, front: Option<&str>) -> Result<Described, Problem> {
    let (mut behind, mut engines, secrets, notes): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = read.into_iter().multiunzip();
    behind.iter_mut().zip(&engines).for_each(|(part, engine)| part.engine = Some(engine.name.clone()));
    if let Some([one, _]) = engines.iter().array_combinations().find(|[a, b]| a.name == b.name && a != b) {
        bail_at!("parts", "two different engine descriptions are called {}; rename one", one.name);
    }
    let names = behind.iter().map(|part| part.name.as_str()).collect_vec();
    for part in behind.iter().filter(|_| names.len() > 1) {
        part.launch.check_part_names(&names).within(&part.name).within("parts")?;
    }
    let front = behind.remove(find_front(&behind, front).within("front")?);
    if !front.ready.is_completion() {
        bail_at!("front", "{} takes the requests, so it must answer completions; remove its `ready`", front.name);
    }
    let mut deployment = Deployment { front, behind };
    let main = deployment.main().engine.clone();
    deployment.parts_mut().for_each(|part| drop(part.engine.take_if(|name| Some(&*name) == main.as_ref())));
    engines.sort_by_key(|engine| Some(&engine.name) != main.as_ref());
    let engines = engines.into_iter().unique_by(|engine| engine.name.clone()).collect();
    Ok(Described {
        deployment,
        engines,
        secrets: secrets.concat(),
        notes: notes.concat().into_iter().unique().collect(),
    })
}

/// The one that is named, or else the only one whose address no other is given.
fn find_front(parts: &[Part], named: Option<&str>) -> Result<usize, String> {
    let names = || parts.iter().map(|part| part.name.as_str());
    let is_called = |name: &str| parts.iter().any(|other| other.launch.named_parts().contains(name));
    match named {
        Some(named) => names()
            .position(|name| name == named)
            .ok_or_else(|| format!("there is no part `{named}`; {}", text::suggest(named, names()))),
        None if parts.len() == 1 => Ok(0),
        None => names().positions(|name| !is_called(name)).exactly_one().map_err(|_| {
            let fix =
                "a router finds its workers by a placeholder like {NAME.urls}, since their ports change with each \
                 boot";
            format!("say which of {} takes the requests; {fix}", names().join(", "))
        }),
    }
}

fn choose_engine(file: &PartFile, launch: &Launch, catalog: &Catalog) -> Result<Engine, Problem> {
    match (&file.engine, catalog.recognise(&launch.argv)) {
        (Some(Value::String(name)), _) => {
            let engine = catalog.named(name).within("engine")?;
            let Some(Engine { name: other, .. }) = catalog.rival(engine, &launch.argv) else {
                return Ok(engine.clone());
            };
            bail_at!("engine", "this is a {other} command, not {name}; correct `engine` or leave it out")
        }
        (Some(description), _) => catalog.describe(&Document::from(description.clone())).within("engine"),
        (None, Some(recognised)) => Ok(recognised.clone()),
        _ if file.ready == Readiness::Started || launch.texts().any(|text| text.contains(PORT)) => {
            catalog.named("custom").cloned().within("engine")
        }
        _ => {
            let real = catalog.iter().filter(|engine| !engine.simulated && !engine.roles.model.is_empty());
            let (program, known) = (&launch.argv[0], real.map(|engine| &engine.name).join(", "));
            bail_at!(
                "command",
                "`{program}` is not an engine that warmlap recognises. If it passes its flags on to one, set \
                 `engine` to one of {known}; for any other OpenAI-compatible server, write {PORT} where it takes \
                 its port"
            )
        }
    }
}
