//! Which agent gets a session's queued block, or why none does.

use std::collections::BTreeMap;

use crate::fleet::Member;
use crate::store::StoredSession;
use warmlap_core::node::GpuNeed;

/// The id of a free agent that suits the block.
pub fn choose<'a>(
    session: &StoredSession,
    gpus: GpuNeed,
    preferred: Option<&str>,
    members: &'a BTreeMap<String, Member>,
) -> Result<&'a str, String> {
    let placement = &session.spec.placement;
    let first = session.history.node();
    let mut agents: Vec<(&String, &Member)> = members.iter().filter(|(_, member)| member.is_connected()).collect();
    let mut keep = |is_kept: &dyn Fn(&Member) -> bool, otherwise: &dyn Fn() -> String| {
        agents.retain(|(_, member)| is_kept(member));
        if agents.is_empty() { Err(otherwise()) } else { Ok(()) }
    };
    keep(&|_| true, &|| "no agent is connected".to_owned())?;
    keep(&|member| placement.admits(&member.node, gpus), &|| format!("no agent has {}", placement.describe(gpus)))?;
    if let Some(first) = first {
        let hardware = first.hardware();
        keep(&|member| member.node.hardware() == hardware, &|| {
            format!("no agent has the hardware of the earlier jobs ({hardware})")
        })?;
    }
    let has_healthy_gpus =
        |member: &Member| gpus.on(&member.node) as usize + member.quarantined.len() <= member.node.gpus.len();
    keep(&has_healthy_gpus, &|| {
        "the GPUs that it needs are quarantined, because their memory did not return".to_owned()
    })?;
    keep(&|member| member.held.is_empty(), &|| "every suitable agent is busy".to_owned())?;
    // The same node has the model, the image and the JIT caches already.
    let preferred = preferred.or(first.map(|first| first.name.as_str()));
    agents.sort_by_key(|(_, member)| preferred != Some(&member.node.name));
    Ok(agents[0].0)
}
