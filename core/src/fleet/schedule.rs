//! Which agent gets which queued block, or why none does.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::base::node::{Capability, Gpu, GpuNeed, Node, Placement};
use crate::base::text;
use crate::base::units::clock;
use crate::history::{Block, History, Misfits};
use crate::spec::Spec;

/// After this long, a block goes ahead of all others of its priority, whatever its owner has used.
const PATIENCE_SECONDS: f64 = 30.0 * 60.0;

/// What a block asks of a machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub placement: Placement,
    /// On each node.
    pub gpus: GpuNeed,
    /// It gets all of them at once or none, so two blocks can never hold what the other waits for.
    pub nodes: usize,
    /// The numbers or UUIDs that its commands' own masks name.
    pub own_gpus: BTreeSet<String>,
    pub is_exclusive: bool,
    pub priority: i32,
    /// That of the session's earlier jobs.
    pub hardware: Option<String>,
    /// A node that has the model, the image and the JIT caches already.
    pub preferred_node: Option<String>,
    /// Those of the session's last block that had several, which have them too.
    pub earlier_crew: Vec<String>,
    pub misfits: Misfits,
    /// If it should go to one of these.
    pub trusted_nodes: Option<BTreeSet<String>>,
    pub capabilities: BTreeSet<Capability>,
    pub expected_seconds: f64,
}

impl Need {
    pub fn of(spec: &Spec, history: &History, block: &Block) -> Self {
        let (first, launches) = (history.node(), || block.jobs.iter().flat_map(|job| job.deployment.launches()));
        let is_evidence = block.purpose.phase().is_closing();
        let masks = launches().flat_map(|launch| &launch.env).filter(|(name, _)| name.ends_with("_VISIBLE_DEVICES"));
        let own_gpus =
            BTreeSet::from_iter(masks.flat_map(|(_, mask)| mask.split(',')).map(|gpu| gpu.trim().to_owned()));
        // An engine on the CPU takes all the cores, and one with its own mask chooses its GPUs.
        let cannot_share = !matches!(block.gpus, GpuNeed::Count(1..)) || !own_gpus.is_empty();
        // Its collectives and KV transfers would share the node's network cards.
        let cannot_share = cannot_share || block.nodes > 1;
        // A compiler would disturb another block's timed round, and a node holds one build in place at a time.
        let cannot_share = cannot_share || launches().any(|launch| launch.made().is_some());
        // If it goes down again, no other block can have been the cause.
        let was_lost = history.losses_of(&block.purpose).next().is_some();
        let crew = history.attempts.iter().rfind(|attempt| block.nodes > 1 && attempt.nodes.len() > 1);
        Self {
            placement: spec.placement.clone(),
            gpus: block.gpus,
            nodes: block.nodes as usize,
            own_gpus,
            is_exclusive: cannot_share || was_lost || spec.placement.exclusive.unwrap_or(is_evidence),
            priority: spec.priority,
            hardware: first.map(Node::hardware),
            preferred_node: block.preferred_node.clone().or(first.map(|node| node.name.clone())),
            earlier_crew: crew.iter().flat_map(|attempt| &attempt.nodes).map(|node| node.name.clone()).collect(),
            misfits: history.misfits(spec.dialect(), Some(block)),
            trusted_nodes: history.needs_a_proven_node(block).then(|| block.proven_nodes.clone()),
            capabilities: launches().filter_map(|launch| launch.image().map(|_| Capability::Containers)).collect(),
            expected_seconds: block.expected_seconds,
        }
    }
}

/// Requests come in the order in which their sessions were submitted.
pub struct Request<'a> {
    pub need: &'a Need,
    /// The GPU time that its owner has had lately.
    pub usage: f64,
    pub waited_seconds: f64,
}

/// An agent, as the scheduler sees it.
pub struct Machine<'a> {
    pub node: &'a Node,
    pub hardware: &'a str,
    /// Why it takes no work, as in "node-3 is draining".
    pub closed: Option<String>,
    /// By index, with the reason.
    pub quarantined_gpus: &'a BTreeMap<u32, String>,
    /// Its faults in a row.
    pub strikes: u32,
    /// Until the agent exits.
    pub seconds_left: Option<f64>,
    pub load: Occupancy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Occupancy {
    gpus: u32,
    /// By an exclusive block.
    is_taken: bool,
    /// For a block that waits for it to empty.
    is_reserved: bool,
    /// The blocks ahead in the queue that could run here.
    waiters: u32,
}

impl Occupancy {
    pub fn add(&mut self, gpus: u32, is_exclusive: bool) {
        self.gpus += gpus;
        self.is_taken |= is_exclusive;
    }

    fn is_idle(self) -> bool {
        self.gpus == 0 && !self.is_taken
    }
}

/// Why a machine could not run a block even if it were idle. A later one comes closer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mismatch {
    Placement,
    Hardware,
    Capability,
    Address,
    Misfit,
    Closed,
    QuarantinedGpus,
    Leaving,
}

impl Machine<'_> {
    fn healthy_gpus(&self) -> u32 {
        self.node.gpus.len().saturating_sub(self.quarantined_gpus.len()) as u32
    }

    fn lacks_gpus_for(&self, need: &Need) -> bool {
        let is_named = |gpu: &Gpu| need.own_gpus.contains(&gpu.index.to_string()) || need.own_gpus.contains(&gpu.uuid);
        need.gpus.on(self.node) > self.healthy_gpus()
            || self.node.gpus.iter().any(|gpu| self.quarantined_gpus.contains_key(&gpu.index) && is_named(gpu))
    }

    fn mismatch(&self, need: &Need) -> Option<Mismatch> {
        Some(match () {
            () if !need.placement.admits(self.node, need.gpus) => Mismatch::Placement,
            () if need.hardware.as_ref().is_some_and(|hardware| hardware != self.hardware) => Mismatch::Hardware,
            () if !need.capabilities.is_subset(&self.node.capabilities) => Mismatch::Capability,
            () if need.nodes > 1 && self.node.address.is_none() => Mismatch::Address,
            () if need.misfits.get(&self.node.name).is_some_and(|it| it.is_certain) => Mismatch::Misfit,
            () if self.closed.is_some() => Mismatch::Closed,
            () if self.lacks_gpus_for(need) => Mismatch::QuarantinedGpus,
            () if self.seconds_left.is_some_and(|left| left < need.expected_seconds) => Mismatch::Leaving,
            () => return None,
        })
    }

    pub fn suits(&self, need: &Need) -> bool {
        self.mismatch(need).is_none()
    }

    fn has_room(&self, need: &Need) -> bool {
        let (load, gpus) = (self.load, need.gpus.on(self.node));
        let can_share = !need.is_exclusive && !load.is_taken && load.gpus + gpus <= self.healthy_gpus();
        !load.is_reserved && (load.is_idle() || can_share)
    }
}

/// For each request, the indexes of its machines or its reason for waiting. The machines' loads are updated.
pub fn schedule(requests: &[Request<'_>], machines: &mut [Machine<'_>]) -> Vec<Result<Vec<usize>, String>> {
    let usage = |request: &Request<'_>| if request.waited_seconds > PATIENCE_SECONDS { -1.0 } else { request.usage };
    // The sort is stable, so a token's oldest session finishes first.
    let queue = requests.iter().enumerate();
    let queue =
        queue.sorted_by(|(_, a), (_, b)| b.need.priority.cmp(&a.need.priority).then(usage(a).total_cmp(&usage(b))));
    let mut answers = vec![Err(String::new()); requests.len()];
    for (index, &Request { need, .. }) in queue {
        answers[index] = best_fit(need, machines).ok_or_else(|| wait(need, machines));
        for &chosen in answers[index].iter().flatten() {
            let machine = &mut machines[chosen];
            machine.load.add(need.gpus.on(machine.node), need.is_exclusive);
        }
    }
    answers
}

/// Of the `candidates`, as many as the block needs that may work together: those with the lowest keys, from the group
/// where the highest of them is lowest.
fn choose<K: Ord + Copy>(
    need: &Need,
    machines: &[Machine<'_>],
    candidates: impl Iterator<Item = usize>,
    key: impl Fn(&Machine<'_>) -> K,
) -> Option<Vec<usize>> {
    let keyed = candidates.map(|index| (key(&machines[index]), index));
    if need.nodes == 1 {
        return keyed.min().map(|(_, index)| vec![index]);
    }
    let group = |&(_, at): &(K, usize)| (machines[at].hardware, need.placement.group_of(machines[at].node));
    let groups = keyed.into_group_map_by(group).into_values().filter(|group| group.len() >= need.nodes);
    let crews = groups.map(|group| group.into_iter().k_smallest(need.nodes).collect_vec());
    let best = crews.min_by(|one, other| one.iter().rev().cmp(other.iter().rev()))?;
    Some(best.into_iter().map(|(_, index)| index).collect())
}

/// Whether a block would go to a machine. It waits for a busy one rather than go back to where it failed.
fn wanted_by<'a>(need: &'a Need, machines: &[Machine<'_>]) -> impl Fn(&Machine<'_>) -> bool + use<'a> {
    let doubt = |machine: &Machine<'_>| {
        let name = &machine.node.name;
        (need.misfits.contains_key(name), need.trusted_nodes.as_ref().is_some_and(|trusted| !trusted.contains(name)))
    };
    let is_choosy = !need.misfits.is_empty() || need.trusted_nodes.is_some();
    let safest = is_choosy.then(|| choose(need, machines, machines.iter().positions(|it| it.suits(need)), doubt));
    let most = safest.flatten().and_then(|safest| Some(doubt(&machines[*safest.last()?])));
    move |machine| machine.suits(need) && most.is_none_or(|most| doubt(machine) <= most)
}

/// The machines where a block could start now. Small blocks go where others are, to leave whole nodes free.
pub fn best_fit(need: &Need, machines: &[Machine<'_>]) -> Option<Vec<usize>> {
    let is_wanted = wanted_by(need, machines);
    let fitting = machines.iter().positions(|machine| machine.has_room(need) && is_wanted(machine));
    choose(need, machines, fitting, |machine| {
        let is_preferred = need.preferred_node.as_ref() == Some(&machine.node.name);
        let earlier_place = need.earlier_crew.iter().position(|name| *name == machine.node.name).unwrap_or(usize::MAX);
        let room = machine.healthy_gpus().saturating_sub(machine.load.gpus);
        (machine.strikes, Reverse(is_preferred), earlier_place, room)
    })
}

/// Joins the queue and reserves the machines that are nearest to empty, so that small blocks cannot starve a large one.
fn wait(need: &Need, machines: &mut [Machine<'_>]) -> String {
    let is_wanted = wanted_by(need, machines);
    let suitable = machines.iter().positions(is_wanted).collect_vec();
    let Some(ahead) = suitable.iter().map(|&at| machines[at].load.waiters).min() else {
        return why_none_suits(need, machines);
    };
    let what = need.placement.describe(need.gpus);
    let what = if what.is_empty() { what } else { format!(" with {what}") };
    let unreserved = suitable.iter().copied().filter(|&at| !machines[at].load.is_reserved);
    let nearest = choose(need, machines, unreserved, |machine| (machine.load.gpus, machine.load.is_taken));
    if need.nodes > 1 && nearest.is_none() && choose(need, machines, suitable.iter().copied(), |_| ()).is_none() {
        let together = need.placement.same.as_ref().map(|label| format!(" and the same {label}")).unwrap_or_default();
        let (nodes, have) = (need.nodes, suitable.len());
        return format!(
            "it needs {nodes} agents{what}{together}, each started with --advertise, and {have} can take it"
        );
    }
    suitable.iter().for_each(|&at| machines[at].load.waiters += 1);
    nearest.into_iter().flatten().for_each(|at| machines[at].load.is_reserved = true);
    match need.nodes {
        1 => format!("no agent{what} is free; {} in the queue", text::ordinal(ahead + 1)),
        nodes => format!("no {nodes} agents{what} are free; {} in the queue", text::ordinal(ahead + 1)),
    }
}

fn why_none_suits(need: &Need, machines: &[Machine<'_>]) -> String {
    let closest = machines.iter().filter_map(|machine| Some((machine.mismatch(need)?, machine))).max_by_key(|m| m.0);
    let Some((mismatch, machine)) = closest else { return "no agent is connected".to_owned() };
    let (name, hardware) = (&machine.node.name, need.hardware.as_deref().unwrap_or_default());
    match mismatch {
        Mismatch::Placement => format!("no agent has {}", need.placement.describe(need.gpus)),
        Mismatch::Hardware => format!("no agent has the hardware of the earlier jobs ({hardware})"),
        Mismatch::Capability => {
            let lacking = need.capabilities.difference(&machine.node.capabilities).join(" and ");
            format!("no suitable agent offers {lacking}")
        }
        Mismatch::Address => {
            format!("it needs {} nodes, and no suitable agent was started with --advertise", need.nodes)
        }
        Mismatch::Misfit => format!("only {name} is connected, and it cannot run this: {}", need.misfits[name].cause),
        Mismatch::Closed => format!("{name} {}", machine.closed.as_deref().unwrap_or_default()),
        Mismatch::QuarantinedGpus => {
            let reasons = machine.quarantined_gpus.iter().map(|(index, why)| format!("GPU {index} {why}"));
            format!("{name} has too few GPUs free: {}", reasons.take(2).join("; "))
        }
        Mismatch::Leaving => format!(
            "{name} is due to exit before the next boots would end, which take about {}",
            clock(need.expected_seconds)
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::node::Vendor;
    use crate::history::Misfit;

    fn node(name: &str) -> Node {
        let [model, arch, uuid, pci] = ["MI355X", "", "", ""].map(str::to_owned);
        let gpu = Gpu { index: 0, vendor: Vendor::Amd, model, arch, uuid, pci, memory_mib: 0 };
        Node { name: name.to_owned(), gpus: vec![gpu; 8], ..Node::default() }
    }

    fn machine(node: &Node, used: u32) -> Machine<'_> {
        let load = Occupancy { gpus: used, ..Occupancy::default() };
        Machine {
            node,
            hardware: "MI355X",
            closed: None,
            quarantined_gpus: const { &BTreeMap::new() },
            strikes: 0,
            seconds_left: None,
            load,
        }
    }

    fn need(gpus: u32) -> Need {
        Need {
            placement: Placement::default(),
            gpus: GpuNeed::Count(gpus),
            nodes: 1,
            earlier_crew: Vec::new(),
            own_gpus: BTreeSet::new(),
            is_exclusive: false,
            priority: 0,
            hardware: None,
            preferred_node: None,
            misfits: Misfits::new(),
            trusted_nodes: None,
            capabilities: BTreeSet::new(),
            expected_seconds: 600.0,
        }
    }

    fn in_order(needs: &[Need], machines: &mut [Machine<'_>]) -> Vec<Result<usize, String>> {
        let requests: Vec<_> = needs.iter().map(|need| Request { need, usage: 0.0, waited_seconds: 0.0 }).collect();
        schedule(&requests, machines).into_iter().map(|answer| Ok(answer?[0])).collect()
    }

    /// Each in the rack that its name starts with.
    fn racked(names: &str) -> Vec<Node> {
        let racked = |name: &str| {
            let labels = [("rack".to_owned(), name[..1].to_owned())].into();
            Node { address: Some(name.to_owned()), labels, ..node(name) }
        };
        names.split(' ').map(racked).collect()
    }

    fn crews(needs: &[Need], nodes: &[Node], used: &[u32]) -> Vec<Result<Vec<usize>, String>> {
        let requests: Vec<_> = needs.iter().map(|need| Request { need, usage: 0.0, waited_seconds: 0.0 }).collect();
        schedule(&requests, &mut nodes.iter().zip(used).map(|(node, &used)| machine(node, used)).collect_vec())
    }

    fn crew(nodes: usize) -> Need {
        Need { nodes, is_exclusive: true, ..need(8) }
    }

    #[test]
    fn a_block_gets_all_its_nodes_or_none_and_keeps_small_ones_off_those_it_waits_for() {
        let answers = crews(&[crew(2), crew(3), crew(2), need(1)], &racked("a1 a2 a3 a4 a5"), &[0, 0, 0, 0, 2]);
        assert_eq!(answers[..2], [Ok(vec![0, 1]), Err("no 3 agents with 8 GPUs are free; first in the queue".into())]);
        assert!(answers[2].is_err() && answers[3].is_err(), "{answers:?}");
    }

    #[test]
    fn a_crew_shares_a_label_and_takes_its_earlier_roles() {
        let in_a_rack = Need { placement: Placement { same: Some("rack".into()), ..Placement::default() }, ..crew(2) };
        let nodes = racked("a1 b1 a2 b2 b3");
        assert_eq!(crews(std::slice::from_ref(&in_a_rack), &nodes, &[0, 0, 1, 0, 0]), [Ok(vec![1, 3])]);
        let again = Need { earlier_crew: vec!["b3".into(), "b1".into()], ..in_a_rack.clone() };
        assert_eq!(crews(&[again], &nodes, &[0; 5]), [Ok(vec![4, 1])]);
        // One that can never run reserves nothing.
        let answers = crews(&[Need { nodes: 4, ..in_a_rack }, crew(5)], &nodes, &[0; 5]);
        assert!(answers[0].as_ref().unwrap_err().contains("the same rack") && answers[1].is_ok(), "{answers:?}");
        assert!(crews(&[crew(2)], &[node("a"), node("b")], &[0; 2])[0].as_ref().unwrap_err().contains("--advertise"));
    }

    #[test]
    fn small_blocks_share_a_node_and_an_exclusive_one_has_its_own() {
        let (a, b) = (node("a"), node("b"));
        let needs = [need(2), need(4), Need { is_exclusive: true, ..need(2) }, need(2), need(1)];
        let answers = in_order(&needs, &mut [machine(&a, 0), machine(&b, 0)]);
        assert_eq!(
            answers,
            [Ok(0), Ok(0), Ok(1), Ok(0), Err("no agent with 1 GPU is free; first in the queue".into())]
        );
    }

    #[test]
    fn a_waiting_large_block_keeps_small_ones_off_one_node() {
        let (a, b) = (node("a"), node("b"));
        let answers = in_order(&[need(8), need(2), need(2), need(2)], &mut [machine(&a, 2), machine(&b, 6)]);
        assert_eq!(answers[1], Ok(1));
        assert!(answers[3].as_ref().unwrap_err().ends_with("third in the queue"), "{answers:?}");
    }

    #[test]
    fn priority_comes_first_then_a_long_wait_then_the_lighter_user() {
        let (a, usual, urgent) = (node("a"), need(8), Need { priority: 1, ..need(8) });
        let request = |need, usage, waited_seconds| Request { need, usage, waited_seconds };
        let queue = [(&usual, 9.0, 60.0), (&usual, 1.0, 0.0), (&usual, 99.0, 4000.0), (&urgent, 999.0, 0.0)];
        for length in 1..=queue.len() {
            let requests: Vec<_> = queue[..length].iter().map(|&(a, b, c)| request(a, b, c)).collect();
            assert_eq!(schedule(&requests, &mut [machine(&a, 0)])[length - 1], Ok(vec![0]));
        }
    }

    #[test]
    fn a_block_that_suits_no_machine_says_what_is_missing() {
        let a = node("a");
        let why = |need, machine| in_order(&[need], &mut [machine]).remove(0).unwrap_err();
        let taken = [(0, "is in use".to_owned())].into();
        let reasons = [
            why(need(16), machine(&a, 0)),
            why(Need { hardware: Some("H100".into()), ..need(1) }, machine(&a, 0)),
            why(Need { capabilities: [Capability::Containers].into(), ..need(1) }, machine(&a, 0)),
            why(need(1), Machine { closed: Some("is draining".into()), ..machine(&a, 0) }),
            why(
                Need { own_gpus: ["0".into()].into(), ..need(1) },
                Machine { quarantined_gpus: &taken, ..machine(&a, 0) },
            ),
            why(need(1), Machine { seconds_left: Some(60.0), ..machine(&a, 0) }),
        ];
        let expected = [
            "no agent has 16 GPUs",
            "no agent has the hardware of the earlier jobs (H100)",
            "no suitable agent offers containers",
            "a is draining",
            "a has too few GPUs free: GPU 0 is in use",
            "a is due to exit before the next boots would end, which take about 10m 00s",
        ];
        assert_eq!(reasons, expected);
    }

    #[test]
    fn a_block_goes_back_to_where_it_failed_only_if_no_other_node_suits_and_never_if_that_is_certain() {
        let (a, b) = (node("a"), node("b"));
        let avoiding = |is_certain| {
            [Need { misfits: [("a".into(), Misfit { cause: "no vllm".into(), is_certain })].into(), ..need(8) }]
        };
        assert!(in_order(&avoiding(false), &mut [machine(&a, 0), machine(&b, 8)])[0].is_err());
        assert_eq!(in_order(&avoiding(false), &mut [machine(&a, 0)]), [Ok(0)]);
        assert_eq!(
            in_order(&avoiding(true), &mut [machine(&a, 0)]),
            [Err("only a is connected, and it cannot run this: no vllm".into())]
        );
    }
}
