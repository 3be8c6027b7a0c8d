//! What the node and the probe say against a deployment, before it costs a boot.

use super::arithmetic::weights_too_large;
use crate::base::node::GpuNeed;
use crate::base::text;
use crate::evidence::Evidence;
use crate::launch::failure::{Failure, FailureClass, Owner};
use crate::launch::{Deployment, Footprint, Part};

/// How it would fail.
pub fn foreseen(evidence: &Evidence<'_>, deployment: &Deployment) -> Option<Failure> {
    let node = evidence.probed.node?;
    let (Footprint { nodes, gpus, .. }, name) = (evidence.footprint(deployment), &node.name);
    let (needed, most, most_nodes) = (gpus.on(node), evidence.history.most_gpus(), evidence.history.most_nodes());
    // The baseline waits for its nodes, which a cluster's scheduler may start one by one.
    let lacks_nodes = || nodes > most_nodes.max(1) && nodes > evidence.footprint(&evidence.spec.baseline).nodes;
    let lack = match () {
        () if needed > most => {
            format!("it needs {}, and no node like {name} has more than {most}", text::count(needed, "GPU"))
        }
        () if lacks_nodes() => {
            format!(
                "it needs {nodes} nodes, and at most {} like {name} are available to run it together",
                most_nodes.max(1)
            )
        }
        () => String::new(),
    };
    if !lack.is_empty() {
        return Some(Failure { owner: Owner::Node, ..Failure::new(FailureClass::Device, lack) });
    }
    by_probe(evidence, deployment).or_else(|| weights_too_large(evidence, deployment))
}

/// The GPUs that it would work on, which can be fewer than the spec reserves. `None` until a node shows how many all are.
pub fn gpus_at_work(evidence: &Evidence<'_>, deployment: &Deployment) -> Option<u32> {
    let spec = evidence.spec;
    match evidence.dialect().gpus(deployment) {
        GpuNeed::Count(_) if !evidence.dialect().knows_gpus(deployment) => spec.gpus,
        GpuNeed::Count(count) => Some(count),
        GpuNeed::All => spec.gpus.or(evidence.probed.node.map(|node| GpuNeed::All.on(node))),
    }
}

/// Only what its installations say.
pub fn by_probe(evidence: &Evidence<'_>, deployment: &Deployment) -> Option<Failure> {
    deployment.parts().find_map(|part| {
        let failure = refusal(evidence, deployment, part)?;
        let cause = format!("{}: {}", part.name, failure.cause);
        Some(if deployment.behind.is_empty() { failure } else { Failure { cause, ..failure } })
    })
}

pub(super) fn refusal(evidence: &Evidence<'_>, deployment: &Deployment, part: &Part) -> Option<Failure> {
    let (dialect, launch) = (evidence.dialect().of(part), &part.launch);
    let (node, result) = (evidence.probed.node?, evidence.probed.result_for(launch)?);
    let missing = |path| format!("its config file {path} is missing on {}, or is not YAML with keys", node.name);
    let unread = dialect.unread_config(launch).map(missing);
    // A config file can hide one until the probe has read it.
    let fake = evidence.dialect().new_speed_fake(&evidence.spec.baseline, deployment);
    let fake = fake.map(|fake| format!("`{fake}` fakes speed by skipping work"));
    let cause = unread.or(fake).or_else(|| dialect.stray_nodes(part));
    result.failure.clone().or(cause.map(|cause| Failure::new(FailureClass::Argument, cause))).or_else(|| {
        let (probe, args) = (result.probe.as_ref()?, dialect.args(launch));
        args.iter().filter(|arg| !arg.is_positional() && !probe.accepted.contains(&arg.spelling)).find_map(|arg| {
            let cause = dialect.engine.lacks(probe.flags.as_ref()?, &arg.spelling)?;
            let log_tail = probe.refusals.get(&arg.spelling).cloned().unwrap_or_default();
            let log_lines = log_tail.iter().filter(|line| dialect.engine.classify(line).is_some()).cloned().collect();
            Some(Failure { log_lines, log_tail, ..Failure::new(FailureClass::Argument, cause) })
        })
    })
}
