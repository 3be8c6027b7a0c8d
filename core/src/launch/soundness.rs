//! Mistakes in how a deployment's parts fit together, found before they cost a boot.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::command::{Launch, PORT};
use super::deployment::{Deployment, Part, Readiness};
use super::dialect::Dialect;
use super::engine::Operands;
use super::placeholders::{Listing, Placeholder};
use super::process::{PortSet, Post};
use super::scope::{Facts, Scope};
use super::wiring::Surroundings;
use crate::base::node::GpuNeed;
use crate::base::text::{base_name, count};

const MOST_REPLICAS: u32 = 64;
const MOST_NODES: u32 = 64;
pub const MOST_PROCESSES: u32 = 256;

impl Deployment {
    pub fn check_size(&self) -> Result<(), String> {
        for Part { replicas, nodes, .. } in self.parts() {
            ensure!(*replicas <= MOST_REPLICAS, "give at most {MOST_REPLICAS} instances");
            ensure!(*nodes <= MOST_NODES, "give at most {MOST_NODES} nodes for one replica");
        }
        let processes: u32 = self.parts().map(|part| part.replicas * part.nodes).sum();
        ensure!(processes <= MOST_PROCESSES, "it has {processes} processes; give at most {MOST_PROCESSES}");
        Ok(())
    }
}

impl Dialect<'_> {
    /// Warnings about a deployment, or the reason why it cannot work.
    pub fn lint_whole(&self, deployment: &Deployment, facts: Facts<'_>) -> Result<Vec<String>, String> {
        deployment.check_size()?;
        let mut warnings = Vec::new();
        for part in deployment.parts() {
            let named = |text| if deployment.behind.is_empty() { text } else { format!("{}: {text}", part.name) };
            warnings.extend(self.lint_part(deployment, part, facts).map_err(named)?.into_iter().map(named));
        }
        warnings.extend(self.check_routes(deployment)?);
        deployment.waves().map(|_| warnings)
    }

    /// Whether requests can reach every server. An unknown front may find its workers by itself, which gets a warning.
    fn check_routes(&self, deployment: &Deployment) -> Result<Option<String>, String> {
        let (Part { name, .. }, front) = (deployment.main(), &deployment.front);
        ensure!(
            deployment.behind.is_empty() || !self.of(deployment.main()).engine.router,
            "{name} is a router, which holds no model; make it the `front`, with its workers behind it"
        );
        let is_named = |part: &Part| deployment.launches().any(|launch| launch.named_parts().contains(&part.name));
        let is_lost = |it: &&Part| it.name != front.name && !is_named(it) && it.launch.named_parts().is_empty();
        let Some(Part { name, .. }) = deployment.servers().find(is_lost) else { return Ok(None) };
        let problem = format!(
            "no part is given the address of {name}, whose port changes with each boot; write {{{name}.urls}} in \
             the command of {}",
            front.name
        );
        if self.of(front).engine.router { Err(problem) } else { Ok(Some(problem)) }
    }

    fn lint_part(&self, deployment: &Deployment, part: &Part, facts: Facts<'_>) -> Result<Vec<String>, String> {
        let is_behind = part.name != deployment.front.name;
        let (dialect, facts) = (self.of(part), Facts { nodes: Some(part.nodes), is_behind, ..facts });
        if !dialect.engine.refusals.is_empty() {
            let scope = Scope { launch: &dialect.meaning(&part.launch), facts };
            dialect.engine.refusals.iter().find(|it| scope.holds(&it.when)).map_or(Ok(()), |it| Err(it.say.clone()))?;
        }
        if deployment.is_plain() {
            return dialect.lint(&part.launch, facts);
        }
        let is_mpi = |token: &String| ["mpirun", "mpiexec", "trtllm-llmapi-launch"].contains(&base_name(token));
        ensure!(
            part.nodes == 1 || !part.launch.argv.iter().any(is_mpi),
            "warmlap starts each node's process itself; remove MPI's launcher, and keep the server's own command"
        );
        let wired = dialect.wire(part, 0);
        ensure!(
            part.ready == Readiness::Started || wired.has(|it| it == Placeholder::Port),
            "warmlap must choose the port; write {PORT} where the command takes it, like --port {PORT}"
        );
        self.check_references(deployment, &part.launch)?;
        ensure!(
            part.nodes == 1 || wired.has(|it| it == Placeholder::Rank),
            "warmlap does not know how {} spans nodes; write {{rank}}, {{nodes}} and {{leader}} where the command takes them",
            dialect.engine.name
        );
        dialect.lint_flags(&self.rehearse(deployment, part), facts)
    }

    fn check_references(&self, deployment: &Deployment, launch: &Launch) -> Result<(), String> {
        launch.check_part_names(&deployment.parts().map(|part| part.name.as_str()).collect_vec())?;
        let checked = launch.placeholders(|placeholder| {
            let Placeholder::Of(name, listing) = placeholder else { return None };
            Some(deployment.part(name).and_then(|other| match listing {
                Listing::Ports(port) if !self.of(other).wire(other, 0).port_names().contains(port) => {
                    Err(format!("{name} has no port `{port}`; write {{port.{port}}} in its command"))
                }
                _ => Ok(()),
            }))
        });
        checked.into_iter().try_collect()
    }

    /// Whether each replica has the GPUs that its flags ask for, and they can be divided among its nodes.
    pub fn check_spans(&self, deployment: &Deployment) -> Result<(), String> {
        for (part, given) in deployment.parts().filter_map(|part| Some((part, part.gpus.filter(|&it| it > 0)?))) {
            if let GpuNeed::Count(needed) = self.of(part).meaning(&part.launch).gpus() {
                let (name, fix) = (&part.name, "raise `gpus`, or remove it so that the flags decide");
                ensure!(needed <= given, "the flags of {name} need {needed} GPUs, and its `gpus` is {given}; {fix}");
            }
        }
        for part @ Part { name, nodes, .. } in deployment.parts().filter(|part| part.nodes > 1) {
            let of_flags = || self.of(part).meaning(&part.launch).gpus();
            // Without flags for its ranks, an engine's rules tell of one node only.
            let whole =
                part.gpus.map(GpuNeed::Count).or_else(|| self.of(part).engine.spanning.as_ref().map(|_| of_flags()));
            if let Some(GpuNeed::Count(gpus)) = whole {
                let fix = "change its parallel size, or `nodes`";
                ensure!(
                    gpus.is_multiple_of(*nodes),
                    "{nodes} nodes cannot share the {} of {name} evenly; {fix}",
                    count(gpus, "GPU")
                );
            }
        }
        Ok(())
    }

    /// A part's launch with made-up addresses, since JSON that holds a placeholder is no JSON yet.
    fn rehearse(&self, deployment: &Deployment, part: &Part) -> Launch {
        let post = |part: &Part| {
            let named = self.of(part).wire(part, 0).port_names().into_iter().map(|name| (name, 1)).collect();
            Post::on_loopback(PortSet { main: 1, named })
        };
        let heads = BTreeMap::from_iter(deployment.parts().map(|it| (it.name.clone(), vec![post(it)])));
        let own = &post(part);
        let around = Surroundings { own, rank: "0".to_owned(), leader: own, heads: &heads };
        self.of(part).fill(deployment, part, &part.launch, &around)
    }
}
