//! Docker, Compose and Kubernetes. Each gives the engine the GPUs and the shared memory that it had when it was measured.

use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::holes::{HERE, HOLE, fill, hole, word};
use super::launch::{Export, OF_THE_POD, Server};
use super::options;
use super::servers::on_port;
use crate::base::node::Vendor;
use crate::launch::{Container, Entrypoint, File, Launch, RuntimeOption};

const AMD_DEVICES: [&str; 2] = ["/dev/kfd", "/dev/dri"];

/// What replaces the image's entrypoint, and the arguments.
fn split<'a>(container: &Container, argv: &'a [String]) -> (Option<&'a String>, &'a [String]) {
    match container.entrypoint {
        Entrypoint::Replaced => (argv.first(), &argv[1..]),
        Entrypoint::Supplies(count) => (None, &argv[count.min(argv.len())..]),
    }
}

fn escape_dollars(text: &str) -> String {
    text.replace('$', "$$")
}

/// Without the keys that have nothing to say.
fn tidy(mut section: Value) -> Value {
    let is_empty = |value: &Value| value.is_null() || *value == json!([]) || *value == json!({});
    section.as_object_mut().into_iter().for_each(|section| section.retain(|_, value| !is_empty(value)));
    section
}

impl Export<'_> {
    pub(super) fn docker_tokens(index: usize, Server { launch, gpus, .. }: &Server) -> Vec<String> {
        let container = launch.container.clone().unwrap_or_default();
        let amd_devices = AMD_DEVICES.map(|device| format!("--device={device}"));
        let gpus = match gpus {
            Some((Vendor::Nvidia, count)) => vec![format!("--gpus={count}")],
            Some((Vendor::Amd, _)) => amd_devices.into_iter().chain(["--group-add=video".to_owned()]).collect(),
            None => Vec::new(),
        };
        // A secret goes by its name, which keeps it off the command line.
        let variable =
            |name: &str, value: &str| if value == hole(name) { name.to_owned() } else { format!("{name}={value}") };
        let mounts = container.mounts.iter().flat_map(|mount| ["-v".to_owned(), mount.clone()]);
        let env = launch.env.iter().flat_map(|(name, value)| ["-e".to_owned(), variable(name, value)]);
        let joined =
            |it: RuntimeOption<'_>| if it.value.is_empty() { it.name } else { format!("{}={}", it.name, it.value) };
        let network = options::network(&container, index).into_iter().map(joined);
        let (run, ipc) = (["docker", "run", "--rm"].map(str::to_owned), ["--ipc=host".to_owned()]);
        let invocation = container.invocation(&container.image, &launch.argv);
        chain!(run, network, ipc, gpus, container.options.clone(), mounts, env, invocation).collect()
    }

    pub(super) fn docker_run(&self) -> Result<String, String> {
        ensure!(
            !self.is_spread(),
            "a deployment of several parts or nodes cannot be written as a single line; export it as sh or compose"
        );
        let line = |(index, server)| {
            let mut tokens = Self::docker_tokens(index, server);
            tokens.splice(2..2, (self.instances() > 1).then(|| "--detach".to_owned()));
            tokens.iter().map(|token| word(&token.replace(&hole(HERE), &hole("PWD")))).join(" ")
        };
        Ok(self.servers(|launch| self.in_container(launch))?.iter().enumerate().map(line).join("\n"))
    }

    pub(super) fn compose(&self) -> Result<String, String> {
        let servers = self.servers(|launch| self.in_container(launch))?;
        let services = servers.iter().enumerate().map(|(index, server)| (&server.name, self.service(index, server)));
        Ok(File::yaml(&json!({"services": Value::from_iter(services)})))
    }

    fn service(&self, index: usize, Server { node, launch, gpus, awaits, .. }: &Server) -> Value {
        let container = launch.container.clone().unwrap_or_default();
        let variable = |name: &str| if name == HERE { ".".to_owned() } else { format!("${{{name}:?}}") };
        let text = |text: &String| fill(text, escape_dollars, variable);
        let ((program, arguments), gpus) = (split(&container, &launch.argv), *gpus);
        let is_amd = gpus.is_some_and(|(vendor, _)| vendor == Vendor::Amd);
        let reservation = |(_, count)| json!({"resources": {"reservations": {"devices": [{"driver": "nvidia", "count": count, "capabilities": ["gpu"]}]}}});
        let mut service = json!({
            "image": text(&container.image),
            "entrypoint": program.map(|program| [text(program)]),
            "command": arguments.iter().map(text).collect::<Vec<_>>(),
            "environment": launch.env.iter().map(|(name, value)| (name.clone(), text(value).into())).collect::<serde_json::Map<_, _>>(),
            "volumes": container.mounts.iter().map(text).collect::<Vec<_>>(),
            "network_mode": null,
            "ipc": "host",
            "devices": is_amd.then_some(AMD_DEVICES),
            "group_add": is_amd.then_some(["video"]),
            "deploy": gpus.filter(|_| !is_amd).map(reservation),
            "profiles": (self.nodes() > 1).then(|| [format!("node-{node}")]),
            // Its workers may be on other nodes, where `depends_on` cannot see them.
            "restart": (!awaits.is_empty()).then_some("on-failure"),
        });
        for option in chain(options::network(&container, index), RuntimeOption::all(&container.options)) {
            options::add_to_service(&mut service, &option.name, &text(&option.value));
        }
        tidy(service)
    }

    pub(super) fn pod_spec(&self, launch: &Launch, gpus: Option<(Vendor, usize)>) -> Result<Value, String> {
        let container = launch.container.clone().unwrap_or_default();
        let variable = |name: &str| if name == "HOME" { "/root".to_owned() } else { format!("$({name})") };
        let text = |text: &String| fill(text, escape_dollars, variable);
        let secrets = self.variables(launch);
        let reference = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "engine", "key": name}}});
        let plain = launch.env.iter().filter(|(name, _)| !secrets.contains(*name));
        let plain = plain.map(|(name, value)| json!({"name": name, "value": text(value)}));
        let address = json!({"name": OF_THE_POD[0], "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
        let address = launch.texts().any(|text| text.contains(&hole(OF_THE_POD[0]))).then_some(address);
        let mut volumes = vec![json!({"name": "shm", "emptyDir": {"medium": "Memory"}})];
        let mut mounts = vec![json!({"name": "shm", "mountPath": "/dev/shm"})];
        for (index, mount) in container.mounts.iter().enumerate() {
            let (name, parts) = (format!("mount-{index}"), mount.split(':').collect::<Vec<_>>());
            let source =
                parts[0].replace(&hole(HERE), "/opt/warmlap-export").replace(&hole("HOME"), "/root").replace(HOLE, "");
            volumes.push(match source.starts_with('/') {
                true => json!({"name": name, "hostPath": {"path": source}}),
                false => json!({"name": name, "persistentVolumeClaim": {"claimName": source}}),
            });
            let is_read_only = parts.get(2).is_some_and(|options| options.split(',').any(|option| option == "ro"));
            mounts.push(json!({"name": name, "mountPath": parts.get(1), "readOnly": is_read_only}));
        }
        let (program, arguments) = split(&container, &launch.argv);
        let mut engine = tidy(json!({
            "name": "engine",
            "image": container.image,
            "command": program.map(|program| [text(program)]),
            "args": arguments.iter().map(text).collect::<Vec<_>>(),
            "env": chain!(address, secrets.iter().map(reference), plain).collect::<Vec<_>>(),
            "resources": gpus.map(|(vendor, count)| json!({"limits": {format!("{vendor}.com/gpu"): count}})),
            "volumeMounts": mounts,
        }));
        for option in RuntimeOption::all(&container.options) {
            options::add_to_pod(&mut engine, &option.name, &option.value)?;
        }
        Ok(json!({"containers": [engine], "volumes": volumes}))
    }

    /// Several instances are the replicas of a deployment.
    pub(super) fn pod(&self) -> Result<String, String> {
        let launch = on_port(&self.in_container(&self.report.best.exact.launch)?, self.port);
        let (spec, labels) = (self.pod_spec(&launch, self.gpus())?, json!({"app": "engine"}));
        let pod = match self.instances() {
            1 => json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "engine"}, "spec": spec}),
            replicas => json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "engine"},
                "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
            }),
        };
        Ok(File::yaml(&pod))
    }
}
