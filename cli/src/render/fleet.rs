//! The agents and the audit trail.

use warmlap_core::api::{Agent, AuditEntry, Page};
use warmlap_core::text::shorten;
use warmlap_core::units::clock;

use super::Table;

pub fn agents(agents: &[Agent]) -> String {
    if agents.is_empty() {
        return "No agent has connected. Start one on a node with `warmlap agent`.".to_owned();
    }
    let mut agents: Vec<&Agent> = agents.iter().collect();
    agents.sort_by_key(|agent| &agent.node.name);
    let mut table =
        Table::new(["node", "state", "hardware", "GPUs in use", "labels", "exits in", "now"]).dropping(&[4]);
    for Agent { node, state, reason, blocks, quarantined, seconds_left, .. } in agents {
        let used: u32 = blocks.iter().map(|block| block.gpus).sum();
        let running = blocks.iter().map(|block| match &block.job {
            Some(job) => format!("{} job {}: {}", shorten(&block.session_name, 24), job.number, job.stage.in_words()),
            None => shorten(&block.session_name, 24),
        });
        let troubles = quarantined.iter().map(|(gpu, why)| format!("GPU {gpu}: {why}"));
        table.row([
            node.name.clone(),
            state.to_string(),
            node.hardware(),
            if node.gpus.is_empty() { String::new() } else { format!("{used}/{}", node.gpus.len()) },
            node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" "),
            seconds_left.map(clock).unwrap_or_default(),
            running.chain(reason.clone()).chain(troubles).collect::<Vec<_>>().join("; "),
        ]);
    }
    table.to_string()
}

pub fn audit(page: &Page<AuditEntry>) -> String {
    let mut table = Table::new(["when", "who", "did", "to", "detail"]);
    for entry in page.items.iter().cloned() {
        let who = entry.token.map(|id| format!("{id} {}", entry.token_name.unwrap_or_default()));
        table.row([
            entry.at,
            who.unwrap_or_else(|| "the data folder's owner".to_owned()),
            entry.action,
            entry.target,
            entry.detail,
        ]);
    }
    table.to_string()
}
