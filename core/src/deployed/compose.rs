//! Compose files.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::file::Provenance;
use super::service::{Listed, Service, mentions_an_engine};
use super::words;
use super::yaml::Yaml;
use crate::base::dotenv::{self, EnvFile};
use crate::base::inherited;
use crate::base::shell::names_a_key;
use crate::base::text::{base_name, join_path};
use crate::base::traced::{Notation, Remark, SourceFiles, Token, Traced};
use crate::launch::{ContainerRun, Unwrapper, check_mount};

/// Each key with the option of `docker run` that says the same.
const OPTIONS: [(&str, &str); 22] = [
    ("cap_add", "--cap-add"),
    ("cap_drop", "--cap-drop"),
    ("cpus", "--cpus"),
    ("cpuset", "--cpuset-cpus"),
    ("deploy/resources/limits/cpus", "--cpus"),
    ("deploy/resources/limits/memory", "--memory"),
    ("devices", "--device"),
    ("dns", "--dns"),
    ("extra_hosts", "--add-host"),
    ("group_add", "--group-add"),
    ("ipc", "--ipc"),
    ("mem_limit", "--memory"),
    ("network_mode", "--network"),
    ("pid", "--pid"),
    ("ports", "--publish"),
    ("runtime", "--runtime"),
    ("security_opt", "--security-opt"),
    ("shm_size", "--shm-size"),
    ("tmpfs", "--tmpfs"),
    ("ulimits", "--ulimit"),
    ("user", "--user"),
    ("working_dir", "--workdir"),
];

pub const MERGE: &str = "give warmlap the output of `docker compose config`";

struct Project<'a> {
    from: &'a Provenance,
    root: &'a Yaml,
    dotenv: BTreeMap<String, Token>,
}

impl Project<'_> {
    /// Those that come before `.env`.
    fn outer(&self, name: &str) -> Option<Traced> {
        let file = &self.from.file;
        let given = self.from.env.get(name).or(file.variables.get(name)).cloned();
        let folder = file.folder.clone().filter(|_| name == "PWD");
        given.or(folder).or_else(|| inherited::placeholder(name)).map(|value| value.as_str().into())
    }

    fn variable(&self, name: &str) -> Option<Traced> {
        self.outer(name).or_else(|| Some(self.dotenv.get(name)?.traced.clone()))
    }

    fn token(&self, node: &Yaml) -> Result<Token, Remark> {
        node.token(|text| dotenv::interpolate(text, &|name| self.variable(name)))
    }

    fn text(&self, node: &Yaml, path: &str) -> Result<Option<String>, Remark> {
        node.get(path).map(|node| Ok(self.token(node)?.text)).transpose()
    }

    fn name(&self) -> Result<String, Remark> {
        let named =
            self.variable("COMPOSE_PROJECT_NAME").map(|name| name.to_string()).or(self.text(self.root, "name")?);
        let name =
            named.unwrap_or_else(|| base_name(self.from.file.folder.as_deref().unwrap_or("compose")).to_lowercase());
        Ok(name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c), ""))
    }

    fn command(&self, service: &Yaml, key: &str) -> Result<Option<Vec<Token>>, Remark> {
        let read = |node: &Yaml| match node.is_list() {
            true => node.items().into_iter().map(|item| self.token(item)).collect(),
            false => match words::split(&self.token(node)?.traced, Notation::Words)? {
                words if words.is_empty() && node.text().contains('$') => Err(Remark::at(
                    node.spot,
                    "this is empty, since its variable is not set; put that in .env, or export it",
                )),
                words => Ok(words),
            },
        };
        service.get(key).map(read).transpose()
    }

    fn take_variables(
        &self,
        service: &Yaml,
        run: &mut ContainerRun,
        files: &mut SourceFiles<'_>,
    ) -> Result<(), Remark> {
        for item in service.items_at("env_file") {
            let path = self.from.file.path_of(&self.token(item.get("path").unwrap_or(item))?.text);
            let kind = if item.text_at("format") == "raw" { EnvFile::Docker } else { EnvFile::Compose };
            match files.open(&path)? {
                Some(text) => {
                    let known =
                        |name: &str| self.variable(name).or_else(|| Some(run.command.env.get(name)?.traced.clone()));
                    let variables = dotenv::read(&text, kind, &known)?;
                    run.command.env.extend(variables);
                }
                None if item.text_at("required") == "false" => {}
                None => {
                    return Err(Remark::at(
                        item.spot,
                        "this env_file is not here; put it there, or use --from where it is",
                    ));
                }
            }
        }
        let Some(all) = service.get("environment") else { return Ok(()) };
        let mut entries = Vec::new();
        for (key, value) in all.entries() {
            let token = value.scalar().map(|_| self.token(value)).transpose()?;
            let token = token.map(|it| Token {
                writings: vec![value.writing(true).alone()],
                ..value.as_typed().as_deref().map_or(it, Token::from)
            });
            entries.push((key.text(), token, key.spot.through(value.spot).unwrap_or(key.spot)));
        }
        for item in all.items().into_iter().filter(|_| all.is_list()) {
            let token = self.token(item)?;
            let (name, value) = token.as_assignment().map_or((token.text, None), |(name, value)| (name, Some(value)));
            entries.push((name, value, item.spot));
        }
        for (name, value, entry) in entries {
            match value.or_else(|| Some(Token::new(self.variable(&name)?.brought_by(Some(&name), None), Vec::new()))) {
                Some(value) => drop(
                    run.command.env.insert(name, Token { entries: service.removal("environment", entry), ..value }),
                ),
                None if names_a_key(&name) => run.pass_on(&name),
                // Compose leaves it out too.
                None => run.command.skipped.push(Remark::at(entry, format!("the unset variable {name}"))),
            }
        }
        Ok(())
    }

    fn mount(&self, item: &Yaml) -> Result<Option<String>, Remark> {
        let short = match item.is_map() {
            true if item.text_at("type") == "tmpfs" => return Ok(None),
            true if item.get("volume/subpath").is_some() => {
                return Err(Remark::at(
                    item.spot,
                    "warmlap cannot mount a part of a volume; mount all of it, or a folder",
                ));
            }
            true => {
                let mode = (item.text_at("read_only") == "true").then(|| "ro".to_owned());
                [self.text(item, "source")?, self.text(item, "target")?, mode].into_iter().flatten().join(":")
            }
            false => self.token(item)?.text,
        };
        // One without a source starts empty, as the container's own files do.
        let Some((source, rest)) = short.split_once(':') else { return Ok(None) };
        let declared =
            self.root.get("volumes").and_then(|all| all.entries().into_iter().find(|(key, _)| key.text() == source));
        let source = match (source.strip_prefix('~'), declared) {
            (Some(below), _) => format!("{}{below}", inherited::HOME),
            (_, Some((_, it)))
                if let Some(folder) =
                    self.text(it, "driver_opts/device")?.filter(|it| !it.contains(':') && it.contains('/')) =>
            {
                self.from.file.path_of(&folder)
            }
            (_, Some((_, it))) if let Some(name) = self.text(it, "name")? => name,
            (_, Some((_, it))) if it.text_at("external") == "true" => source.to_owned(),
            (_, Some(_)) => format!("{}_{source}", self.name()?),
            _ => self.from.file.path_of(source),
        };
        let mount = format!("{source}:{rest}");
        check_mount(&mount).map(|()| Some(mount)).map_err(|message| Remark::at(item.spot, message))
    }

    /// The files of `secrets` and `configs`, which Compose mounts.
    fn take_files(&self, service: &Yaml, run: &mut ContainerRun) -> Result<(), Remark> {
        for (key, folder) in [("secrets", "/run/secrets"), ("configs", "/")] {
            for item in service.items_at(key) {
                let name = item.get("source").unwrap_or(item).text();
                let target = join_path(folder, &item.get("target").map_or(name.clone(), Yaml::text));
                match self.text(self.root, &format!("{key}/{name}/file"))? {
                    Some(path) => run.container.mounts.push(format!("{}:{target}:ro", self.from.file.path_of(&path))),
                    None => {
                        return Err(Remark::at(
                            item.spot,
                            format!("warmlap can mount only {key} that have a `file`; give it one"),
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn take_options(&self, service: &Yaml, run: &mut ContainerRun) -> Result<(), Remark> {
        for (key, option) in OPTIONS {
            let Some(node) = service.get(key) else { continue };
            let pair = |item: &Yaml, keys: [&str; 2]| {
                Ok(keys
                    .map(|key| self.text(item, key))
                    .into_iter()
                    .flatten_ok()
                    .try_collect::<_, Vec<_>, Remark>()?
                    .join(":"))
            };
            let values: Result<Vec<String>, Remark> = match node.is_map() {
                true => {
                    let of_entry = |(name, value): (&Yaml, &Yaml)| {
                        let value = if value.is_map() {
                            pair(value, ["soft", "hard"])
                        } else {
                            self.token(value).map(|it| it.text)
                        };
                        Ok(format!("{}={}", name.text(), value?))
                    };
                    node.entries().into_iter().map(of_entry).collect()
                }
                false => {
                    let keys = if key == "ports" { ["published", "target"] } else { ["source", "target"] };
                    node.items()
                        .into_iter()
                        .map(|it| if it.is_map() { pair(it, keys) } else { Ok(self.token(it)?.text) })
                        .collect()
                }
            };
            // A job publishes no port, so one whose variable is not set is no obstacle.
            let values = if key == "ports" { values.unwrap_or_default() } else { values? };
            values.iter().filter(|value| !value.is_empty()).for_each(|value| run.set(option, value));
        }
        for (key, option) in [("privileged", "--privileged"), ("read_only", "--read-only"), ("init", "--init")] {
            if self.text(service, key)?.is_some_and(|value| value == "true") {
                run.set(option, "");
            }
        }
        Ok(())
    }

    fn gpus(&self, service: &Yaml, run: &mut ContainerRun) -> Result<Option<u32>, Remark> {
        let requests = [service.items_at("deploy/resources/reservations/devices"), service.items_at("gpus")].concat();
        let Some(request) = requests.first() else { return Ok(None) };
        let ids: Vec<_> =
            request.items_at("device_ids").into_iter().map(|id| Ok::<_, Remark>(self.token(id)?.text)).try_collect()?;
        let ids = ids.iter().flat_map(|id| id.split(',')).filter(|id| !id.ends_with("all")).collect_vec();
        let count = self.text(request, "count")?.and_then(|count| count.parse().ok());
        run.set(
            "--gpus",
            &if ids.is_empty() {
                count.map_or("all".to_owned(), |it: u32| it.to_string())
            } else {
                format!("\"device={}\"", ids.join(","))
            },
        );
        Ok(count.or((!ids.is_empty()).then_some(ids.len() as u32)))
    }

    fn service(&self, key: &Yaml, node: &Yaml, unwrapper: &mut Unwrapper<'_, '_>) -> Result<Service, Remark> {
        let name = key.text();
        if let Some(refused) = ["extends", "volumes_from"].into_iter().find_map(|key| node.get(key)) {
            return Err(Remark::at(refused.spot, format!("warmlap does not follow this to another service; {MERGE}")));
        }
        let image = match (node.get("image"), node.get("build")) {
            (Some(image), _) => Token { writings: vec![image.writing(true).alone()], ..self.token(image)? },
            (None, Some(_)) => format!("{}-{name}", self.name()?).as_str().into(),
            (None, None) => {
                return Err(Remark::at(
                    key.spot,
                    format!("this service has no `image`, so this may be an override file; {MERGE}"),
                ));
            }
        };
        let mut run = ContainerRun::new(image);
        (run.program, run.command.argv) =
            (self.command(node, "entrypoint")?, self.command(node, "command")?.unwrap_or_default());
        run.command.skipped.extend(
            ["build", "depends_on", "post_start"]
                .into_iter()
                .filter_map(|key| Some(Remark::at(node.get(key)?.spot, key))),
        );
        self.take_variables(node, &mut run, unwrapper.files)?;
        run.container.mounts =
            node.items_at("volumes").into_iter().map(|item| self.mount(item)).flatten_ok().try_collect()?;
        self.take_files(node, &mut run)?;
        self.take_options(node, &mut run)?;
        let gpus = self.gpus(node, &mut run)?;

        let files = &*unwrapper.files;
        let variables = node.end_of_list("environment", files).map(|(opening, _)| opening);
        let is_a_map = node.get("environment").is_some_and(Yaml::is_map);
        run.command
            .env_openings
            .extend(variables.map(|opening| if is_a_map { opening.parted_by(": ") } else { opening }));
        run.trace.argument_opening = node.new_list("command", files);
        run.trace.mount_opening = node.end_of_list("volumes", files).map(|(opening, _)| opening);
        run.trace.copies = ["command", "entrypoint", "environment", "volumes", "image"]
            .iter()
            .filter_map(|key| node.own_copy(key, files))
            .collect();
        let replicas = self.text(node, "deploy/replicas")?.and_then(|count| count.parse().ok());
        let hosts = [
            Some(name.clone()),
            self.text(node, "container_name")?,
            self.text(node, "hostname")?,
            Some("localhost".to_owned()),
        ];
        let (hosts, spot) = (hosts.into_iter().flatten().collect(), Some(key.spot));
        Ok(Service { name, spot, read: unwrapper.container(run)?, replicas, gpus, hosts, ..Service::default() })
    }
}

pub fn read(from: &Provenance, root: &Yaml, unwrapper: &mut Unwrapper<'_, '_>) -> Result<Vec<Listed>, Remark> {
    let (file, mut project) = (&from.file, Project { from, root, dotenv: BTreeMap::new() });
    if let Some(text) = unwrapper.files.open(&file.path_of(".env"))? {
        project.dotenv = dotenv::read(&text, EnvFile::Compose, &|name| project.outer(name))?;
    }
    let stems = ["compose", "docker-compose"];
    if file.name.split_once('.').is_some_and(|(stem, ending)| stems.contains(&stem) && !ending.contains('.')) {
        for (stem, ending) in stems.into_iter().cartesian_product(["yaml", "yml"]) {
            let other = format!("{stem}.override.{ending}");
            ensure!(unwrapper.files.open(&file.path_of(&other))?.is_none(), "Compose also applies {other}; {MERGE}");
        }
    }
    if let Some(files) = project
        .variable("COMPOSE_FILE")
        .filter(|it| it.to_string().contains(':') && it.to_string().contains(&file.name))
    {
        return Err(Remark::at(files.spot(), format!("Compose merges all of these files; {MERGE}")));
    }
    let each = root.get("services").map(Yaml::entries).unwrap_or_default().into_iter().map(|(key, node)| {
        let may_serve = mentions_an_engine(node, unwrapper.catalog);
        Listed {
            name: key.text(),
            alias: node.get("container_name").map(Yaml::text),
            may_serve,
            definition: node.flat(),
            service: project.service(key, node, unwrapper),
        }
    });
    Ok(each.collect())
}
