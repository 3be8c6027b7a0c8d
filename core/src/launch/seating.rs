//! Which node each process of a deployment runs on, which of the node's GPUs it gets, and where it listens.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::command::Launch;
use super::deployment::{Deployment, Part};
use super::dialect::Dialect;
use super::placeholders::Placeholder;
use super::process::{LOOPBACK, PortSet, Post, ProcessId};
use super::wiring::Surroundings;
use crate::base::node::GpuNeed;
use crate::base::text;

/// One for each process, in the order of [`Deployment::processes`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seating(pub Vec<Seat>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seat {
    pub process: ProcessId,
    /// Among the block's nodes. The first runs the load.
    pub node: u32,
    /// Absent if it takes a share of those that the node's other processes leave.
    pub gpus: Option<u32>,
}

/// What a deployment takes of a fleet.
#[derive(Clone, Debug, PartialEq)]
pub struct Footprint {
    pub nodes: u32,
    /// On each node.
    pub gpus: GpuNeed,
    pub seating: Seating,
}

impl Dialect<'_> {
    /// Packs the processes onto as few nodes of `node_gpus` GPUs as it can. `total` is the spec's `gpus`.
    ///
    /// It depends on nothing else, so two boots of one layout give each node the same role.
    pub fn seat(&self, deployment: &Deployment, total: Option<u32>, node_gpus: u32) -> Footprint {
        let mut seats = Vec::new();
        for part in deployment.parts() {
            let gpus = match self.gpus_of_a_rank(part) {
                GpuNeed::Count(0) if part.gpus.is_none() && deployment.is_server(part) => None,
                GpuNeed::Count(count) => Some(count.min(total.unwrap_or(count))),
                GpuNeed::All => None,
            };
            seats.extend(part.processes().map(|process| Seat { process, node: 0, gpus }));
        }
        let counted = seats.iter().filter_map(|seat| seat.gpus).fold(0, u32::saturating_add);
        let sharers = seats.iter().filter(|seat| seat.gpus.is_none()).count().max(1) as u32;
        let share = total.unwrap_or_default().saturating_sub(counted) / sharers;
        let loads = pack(&mut seats, |seat| seat.gpus.unwrap_or(share), node_gpus);
        let fullest = GpuNeed::Count(loads.iter().copied().max().unwrap_or_default());
        let gpus = match total {
            Some(total) if loads.len() == 1 && total <= node_gpus => GpuNeed::Count(total),
            None if self.gpus(deployment) == GpuNeed::All => GpuNeed::All,
            _ => fullest,
        };
        Footprint { nodes: loads.len() as u32, gpus, seating: Seating(seats) }
    }
}

/// First fit, the largest first, and no two ranks of a replica together. Returns the GPUs in use on each node.
fn pack(seats: &mut [Seat], size: impl Fn(&Seat) -> u32, node_gpus: u32) -> Vec<u32> {
    // The main part's first process stays beside the load generator, which reads its model and its image there.
    let order = (0..seats.len()).sorted_by_key(|&at| (at > 0, Reverse(size(&seats[at])))).collect_vec();
    let mut loads: Vec<u32> = Vec::new();
    for (placed, &at) in order.iter().enumerate() {
        let (own, gpus) = (&seats[at].process, size(&seats[at]));
        let siblings = order[..placed].iter().map(|&other| &seats[other]);
        let siblings = siblings.filter(|it| it.process.part == own.part && it.process.replica == own.replica);
        let taken = siblings.map(|seat| seat.node as usize).collect_vec();
        let fits =
            |&node: &usize| !taken.contains(&node) && (gpus == 0 || loads[node].saturating_add(gpus) <= node_gpus);
        let node = (0..loads.len()).find(fits).unwrap_or(loads.len());
        loads.resize(loads.len().max(node + 1), 0);
        (loads[node], seats[at].node) = (loads[node] + gpus, node as u32);
    }
    loads
}

impl Seating {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn nodes(&self) -> u32 {
        self.0.iter().map(|seat| seat.node + 1).max().unwrap_or(1)
    }

    /// With their numbers.
    pub fn on(&self, node: u32) -> impl Iterator<Item = (usize, &Seat)> + Clone {
        self.0.iter().enumerate().filter(move |(_, seat)| seat.node == node)
    }

    /// For each process on a node, its part of the GPUs that are reserved there.
    pub fn shares(&self, node: u32, reserved: u32) -> Result<Vec<Range<usize>>, String> {
        let wanted = self.on(node).map(|(_, seat)| seat.gpus).collect_vec();
        let (counted, sharers) =
            (wanted.iter().flatten().sum::<u32>(), wanted.iter().filter(|it| it.is_none()).count());
        // A spec's `gpus` can know better than the flags do, so what is reserved is divided in proportion.
        let for_counted = if sharers == 0 { reserved } else { counted.min(reserved) };
        let size = |wanted: &Option<u32>| match wanted {
            Some(count) => (for_counted * count / counted.max(1)) as usize,
            None => (reserved - for_counted) as usize / sharers,
        };
        let users = wanted.iter().filter(|&&it| it != Some(0));
        ensure!(
            reserved == 0 || users.clone().all(|it| size(it) > 0),
            "{} cannot share {}; give more GPUs, or use fewer instances",
            text::count(users.count(), "instance"),
            text::count(reserved, "GPU")
        );
        let ranges = wanted.iter().scan(0, |end, it| Some(std::mem::replace(end, *end + size(it))..*end));
        Ok(ranges.collect())
    }

    fn nodes_of<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = u32> {
        self.0.iter().filter(|seat| seat.process.part == part.name).map(|seat| seat.node)
    }

    /// Where each process listens. It leaves loopback only if something on another node must reach it.
    pub fn posts(
        &self,
        dialect: Dialect<'_>,
        deployment: &Deployment,
        addresses: &[String],
        ports: Vec<PortSet>,
    ) -> Result<Vec<Post>, String> {
        let post = |(Seat { process, node, .. }, ports): (&Seat, PortSet)| {
            let part = deployment.part(&process.part)?;
            // Servers of different parts hand KV caches to each other.
            let is_peer = |other: &Part| deployment.is_server(part) && deployment.is_server(other) && other != part;
            let mut callers =
                deployment.parts().filter(|it| is_peer(it) || it.launch.named_parts().contains(&part.name));
            let is_called = self.nodes() > 1 && callers.any(|caller| self.nodes_of(caller).any(|it| it != *node));
            let is_reached = process.rank == 0 && (*node > 0 || is_called);
            let address = |leaves: bool| if leaves { addresses[*node as usize].clone() } else { LOOPBACK.to_owned() };
            let (host, dialect) = (address(is_reached || is_called || part.nodes > 1), dialect.of(part));
            let listens_on = match &dialect.engine.roles.host {
                Some(_) => address(is_reached),
                None if dialect.wire(part, process.rank).has(|it| it == Placeholder::Host) => host.clone(),
                None if is_reached && part.ready.is_completion() => {
                    let label = deployment.label(process);
                    bail!("another node must reach {label}; write {{host}} where its command takes its address")
                }
                None => address(is_reached),
            };
            Ok(Post { host, reached_at: listens_on.clone(), listens_on, ports })
        };
        self.0.iter().zip(ports).map(post).collect()
    }

    /// The command of the process with this number, from its wired launch.
    pub fn fill(
        &self,
        dialect: Dialect<'_>,
        deployment: &Deployment,
        (number, wired): (usize, &Launch),
        posts: &[Post],
    ) -> Launch {
        let ProcessId { part, rank, .. } = &self.0[number].process;
        let mut heads = BTreeMap::<String, Vec<Post>>::new();
        for (seat, post) in self.0.iter().zip(posts).filter(|(seat, _)| seat.process.rank == 0) {
            heads.entry(seat.process.part.clone()).or_default().push(post.clone());
        }
        let (own, leader) = (&posts[number], &posts[number - *rank as usize]);
        let around = Surroundings { own, rank: rank.to_string(), leader, heads: &heads };
        deployment.part(part).map_or_else(|_| wired.clone(), |it| dialect.of(it).fill(deployment, it, wired, &around))
    }
}
