//! Kubernetes manifests: whatever has a pod's template, and LeaderWorkerSets.

use std::rc::Rc;

use itertools::Itertools;

use super::file::Provenance;
use super::pod_variables::{Manifests, PodVariables, fill};
use super::service::{Listed, Service, mentions_an_engine};
use super::yaml::Yaml;
use crate::base::shell::Command;
use crate::base::text::join_path;
use crate::base::traced::{Remark, Token};
use crate::launch::{ContainerRun, Unwrapped, Unwrapper};

/// The pods within a document, wherever its kind keeps them.
fn pods(node: &Yaml) -> Vec<&Yaml> {
    match node.get("containers") {
        Some(_) => vec![node],
        None if node.is_list() => node.items().into_iter().flat_map(pods).collect(),
        None => node.entries().into_iter().flat_map(|(_, value)| pods(value)).collect(),
    }
}

/// A quantity such as `500m` or `16Gi`, as `docker run` takes it.
fn quantity(text: &str) -> Option<String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let binary = unit.strip_suffix('i').map(|unit| (1024_f64, unit));
    let (base, letter) = binary.unwrap_or((1000.0, unit));
    let power =
        ["m", "", "K", "M", "G", "T"].iter().position(|known| *known == letter || letter == "k" && *known == "K")?;
    Some((number.parse::<f64>().ok()? * base.powi(power as i32 - 1)).to_string())
}

struct Pod<'a> {
    manifests: &'a Manifests<'a>,
    workload: &'a Yaml,
    spec: &'a Yaml,
    /// For a LeaderWorkerSet.
    nodes: Option<u32>,
}

impl Pod<'_> {
    fn field(&self, path: &str) -> Option<String> {
        Some(match path {
            "metadata.name" => self.workload.text_at("metadata/name") + "-0",
            "metadata.namespace" => self.workload.get("metadata/namespace").map_or("default".to_owned(), Yaml::text),
            "status.podIP" | "status.hostIP" | "spec.nodeName" => "{host}".to_owned(),
            _ if path.ends_with("index']") => "0".to_owned(),
            _ => return None,
        })
    }

    fn take_volumes(&self, container: &Yaml, run: &mut ContainerRun, notes: &mut Vec<Remark>) -> Result<(), Remark> {
        for mount in container.items_at("volumeMounts") {
            let (name, target) = (mount.text_at("name"), mount.text_at("mountPath"));
            let filled =
                mount.get("subPathExpr").map(|path| path.token(|text| fill(text, &run.command.env))).transpose()?;
            let below = filled.map_or_else(|| mount.text_at("subPath"), |path| path.text);
            let volume = self.spec.items_at("volumes").into_iter().find(|volume| volume.text_at("name") == name);
            let of = |path: &str| volume.and_then(|volume| volume.get(path));
            let mode = if mount.text_at("readOnly") == "true" { ":ro" } else { "" };
            if let Some(path) = of("hostPath/path") {
                run.container.mounts.push(format!("{}:{target}{mode}", join_path(&path.text(), &below)));
            } else if let Some(data) =
                of("configMap/name").and_then(|name| self.manifests.data("ConfigMap", &name.text()))
            {
                let path = |key: String| if key == below { target.clone() } else { join_path(&target, &key) };
                let items = of("configMap/items").map(Yaml::items);
                let renamed = |key: String| match &items {
                    Some(items) => Some(items.iter().find(|item| item.text_at("key") == key)?.text_at("path")),
                    None => Some(key),
                };
                let files =
                    data.into_iter().filter_map(|(key, value)| Some((path(renamed(key.text())?), Ok(value.text()))));
                run.command.written.extend(files);
            } else if volume.is_none_or(|volume| volume.entries().iter().all(|(key, _)| key.text() != "emptyDir")) {
                let claim = of("persistentVolumeClaim/claimName").map_or(name, Yaml::text);
                run.container.mounts.push(format!("{claim}:{target}{mode}"));
                let fix = format!("to use a folder on the node instead, add --set mounts=[FOLDER:{target}]");
                notes.push(Remark::at(
                    mount.spot,
                    format!("the cluster's volume becomes the container volume {claim}, which may be empty; {fix}"),
                ));
            }
        }
        Ok(())
    }

    fn take_options(&self, container: &Yaml, run: &mut ContainerRun) {
        let security =
            |key: &str| [container, self.spec].into_iter().find_map(|it| it.get("securityContext")?.get(key));
        let limit = |key: &str| quantity(&container.text_at(&format!("resources/limits/{key}")));
        let values = [
            ("--workdir", container.get("workingDir").map(Yaml::text)),
            ("--user", security("runAsUser").map(Yaml::text)),
            ("--privileged", security("privileged").filter(|it| it.text() == "true").map(|_| String::new())),
            ("--cpus", limit("cpu")),
            ("--memory", limit("memory")),
        ];
        values
            .into_iter()
            .filter_map(|(option, value)| Some((option, value?)))
            .for_each(|(option, value)| run.set(option, &value));
        security("capabilities/add").into_iter().flat_map(Yaml::items).for_each(|it| run.set("--cap-add", &it.text()));
        let ports = container.items_at("ports").into_iter().map(|port| port.text_at("containerPort"));
        ports.for_each(|port| run.set("--publish", &format!("{port}:{port}")));
    }

    fn read(&self, container: &Yaml, unwrapper: &mut Unwrapper<'_, '_>) -> Result<Unwrapped, Remark> {
        let of_the_group = self.nodes.map(|nodes| {
            [
                ("LWS_GROUP_SIZE", nodes.to_string().as_str()),
                ("LWS_WORKER_INDEX", "0"),
                ("LWS_LEADER_ADDRESS", "{leader.host}"),
            ]
            .map(|(name, value)| (name.to_owned(), Token::from(value)))
        });
        let (added, mut notes) = (PodVariables::from_iter(of_the_group.into_iter().flatten()), Vec::new());
        let mut given = Command::given(self.manifests.given);
        given.extend(added.clone());
        let env = self.manifests.variables(container, given, &|path| self.field(path), &mut notes)?;
        let tokens = |key: &str| {
            container
                .items_at(key)
                .into_iter()
                .map(|item| item.token(|text| fill(text, &env)))
                .try_collect::<_, Vec<_>, _>()
        };
        let image = container
            .get("image")
            .ok_or_else(|| Remark::at(container.spot, "this container has no `image`; add it"))?;
        let mut run = ContainerRun::new(Token {
            writings: vec![image.writing(false).alone()],
            ..image.token(|text| Ok(text.clone()))?
        });
        (run.program, run.command.argv) =
            (Some(tokens("command")?).filter(|program| !program.is_empty()), tokens("args")?);
        run.command.env = env;
        let is_gpu = |(key, _): &(&Yaml, &Yaml)| key.text().ends_with("/gpu");
        if let Some((_, count)) =
            container.get("resources/limits").and_then(|limits| limits.entries().into_iter().find(is_gpu))
        {
            run.set("--gpus", &count.text());
        }
        self.take_volumes(container, &mut run, &mut notes)?;
        self.take_options(container, &mut run);
        let first = self.spec.items_at("initContainers").into_iter();
        run.command
            .skipped
            .extend(first.map(|it| Remark::at(it.spot, format!("the init container {}", it.text_at("name")))));

        let files = &*unwrapper.files;
        run.command.env_openings.extend(container.end_of_list("env", files).map(|(mut opening, indent)| {
            let is_flow = !opening.before.contains('\n');
            opening.before += if is_flow { "{name: " } else { "name: " };
            opening.after.insert_str(0, if is_flow { "}" } else { "" });
            opening.parted_by(&if is_flow { ", value: ".to_owned() } else { format!("\n{indent}value: ") })
        }));
        run.trace.argument_opening = container.new_list("args", files);
        run.trace.copies =
            ["command", "args", "env", "image"].iter().filter_map(|key| container.own_copy(key, files)).collect();
        let mut read = unwrapper.container(run)?;
        read.launch.env.retain(|name, _| !added.contains_key(name));
        let unfilled = read.trace.argv.iter().find(|token| token.text.contains("$(") && token.text.ends_with(')'));
        if let Some(token) = unfilled {
            return Err(Remark::at(
                token.spot(),
                "this names no variable of the container, so the engine would get it as it is; add it under `env`",
            ));
        }
        read.notes.extend(notes);
        Ok(read)
    }
}

pub fn read(from: &Provenance, documents: &[Rc<Yaml>], unwrapper: &mut Unwrapper<'_, '_>) -> Vec<Listed> {
    let (whole, mut listed) = (Manifests { documents, namespace: String::new(), given: &from.env }, Vec::new());
    for workload in whole.all() {
        let manifests = &Manifests { namespace: workload.text_at("metadata/namespace"), ..whole };
        let group = workload.get("spec/leaderWorkerTemplate");
        let nodes = group.map(|group| group.text_at("size").parse().unwrap_or(1));
        let [leader, worker] = ["leaderTemplate/spec", "workerTemplate/spec"].map(|path| group?.get(path));
        let all = group.map_or_else(|| pods(workload), |_| Vec::from_iter(leader.or(worker)));
        let containers = all
            .iter()
            .flat_map(|spec| spec.items_at("containers").into_iter().map(move |it| (*spec, it)))
            .collect_vec();
        let engines = containers.iter().filter(|(_, it)| mentions_an_engine(it, unwrapper.catalog)).count();
        for (spec, container) in containers.iter().copied() {
            let (own, may_serve) = (container.text_at("name"), mentions_an_engine(container, unwrapper.catalog));
            let is_the_one = containers.len() == 1 || may_serve && engines == 1;
            let name = workload.text_at("metadata/name") + &if is_the_one { String::new() } else { format!("-{own}") };
            let service = Pod { manifests, workload, spec, nodes }.read(container, unwrapper).and_then(|read| {
                let workers = worker.filter(|_| leader.is_some() && may_serve).into_iter();
                let mut workers =
                    workers.flat_map(|spec| spec.items_at("containers").into_iter().map(move |it| (spec, it)));
                let follower = workers.find(|(_, it)| mentions_an_engine(it, unwrapper.catalog));
                let follower = follower
                    .map(|(spec, it)| Pod { manifests, workload, spec, nodes }.read(it, unwrapper))
                    .transpose()?;
                let options = read.launch.container.as_ref().map_or(&[][..], |it| &it.wrapper);
                Ok(Service {
                    name: name.clone(),
                    spot: Some(container.spot),
                    replicas: workload.text_at("spec/replicas").parse().ok(),
                    nodes,
                    gpus: options.windows(2).find(|pair| pair[0] == "--gpus").and_then(|pair| pair[1].parse().ok()),
                    hosts: hosts(manifests, workload),
                    follower: follower.map(Box::new),
                    read,
                })
            });
            listed.push(Listed {
                name,
                alias: Some(own),
                may_serve,
                definition: manifests.definition(container),
                service,
            });
        }
    }
    listed
}

/// Its own name, and those of the Services that select its pods.
fn hosts(manifests: &Manifests<'_>, workload: &Yaml) -> Vec<String> {
    let labels = ["spec/template/metadata/labels", "metadata/labels"].into_iter().find_map(|path| workload.get(path));
    let labels = labels
        .map(Yaml::entries)
        .unwrap_or_default()
        .into_iter()
        .map(|(key, it)| (key.text(), it.text()))
        .collect_vec();
    let selects = |service: &&Yaml| {
        let selector = service.get("spec/selector").filter(|_| service.text_at("kind") == "Service");
        selector.is_some_and(|it| it.entries().iter().all(|(key, value)| labels.contains(&(key.text(), value.text()))))
    };
    manifests.all().filter(selects).chain([workload]).map(|it| it.text_at("metadata/name")).collect()
}
