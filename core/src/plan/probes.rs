//! Looks at each installation of the engine before anything boots on it.

use std::collections::BTreeSet;

use itertools::chain;

use super::blocks::Blocks;
use crate::beliefs::{Ideas, Proposal};
use crate::history::{Block, Purpose};
use crate::job::Task;
use crate::launch::{Deployment, Edit, Launch, Part};

/// For the first installation that the baseline or an idea uses and that has had none.
pub fn next(ideas: &Ideas<'_>, blocks: &Blocks<'_>) -> Option<Block> {
    let mut all = [&blocks.evidence.spec.baseline].into_iter().chain(ideas.singles().iter().map(|it| &it.deployment));
    all.find_map(|it| blocks.evidence.probed.unprobed(it)).map(|part| probe(blocks, part))
}

/// For a variant that was added after the others were probed.
pub fn late(ideas: &Ideas<'_>, blocks: &Blocks<'_>) -> Option<Block> {
    let added = blocks.evidence.spec.ideas.iter().filter(|idea| idea.source.is_added());
    let untried = added.filter(|idea| blocks.evidence.trial(&idea.alone()).is_none());
    untried.map(|idea| ideas.propose(&[idea])).find_map(|proposal| {
        let reason = format!("check the installed engine for {}", proposal.name);
        Some(Block { reason, ..probe(blocks, ideas.awaiting_probe(&proposal)?) })
    })
}

/// A proposal's first boot, or the probe that must come before it.
pub fn or_trial(blocks: &Blocks<'_>, proposal: &Proposal, reason: String) -> Block {
    let purpose = Purpose::Trial { trial: proposal.trial.clone(), deployment: proposal.id.clone() };
    match blocks.evidence.probed.unprobed(&proposal.deployment) {
        None => blocks.search(purpose, proposal, reason),
        Some(part) => probe(blocks, part),
    }
}

/// Reads the help of one installation, and the config files that its launches name.
pub fn probe(blocks: &Blocks<'_>, part: &Part) -> Block {
    let (spec, whole) = (blocks.evidence.spec, blocks.evidence.dialect());
    let (dialect, installation) = (whole.of(part), whole.installation(&part.launch));
    // An edit hides the file that it starts from, so only the flags of each edit are applied here.
    let unedited = |edit: &Edit, layout: &Deployment, name: &String| {
        let original = layout.part(name).ok()?;
        let argv = edit.command.as_ref().unwrap_or(&original.launch).argv.iter().chain(&edit.add).cloned().collect();
        Some(Launch { argv, ..whole.of(original).apply(edit, &original.launch).ok()?.launch })
    };
    let mut launches = Vec::from_iter(chain([&part.launch], spec.baseline.launches()).cloned());
    for idea in &spec.ideas {
        let layout = idea.edit.layout.as_deref().unwrap_or(&spec.baseline);
        launches.extend(idea.edit.layout.iter().flat_map(|layout| layout.launches()).cloned());
        for edit in idea.edit.with_others() {
            launches.extend(edit.targets(layout).iter().flatten().filter_map(|name| unedited(edit, layout, name)));
        }
    }
    launches.retain(|launch| whole.installation(launch) == installation);
    let args = launches.iter().flat_map(|launch| dialect.args(launch));
    let flags = args.filter(|arg| !arg.is_positional()).map(|arg| arg.spelling).collect();
    let mut paths = BTreeSet::new();
    launches.retain(|launch| dialect.unread_config(launch).is_some_and(|path| paths.insert(launch.pin_files(&path))));

    let keeps_help = spec.advisor.is_some();
    let task = Task::Probe { reads_help: spec.probe || keeps_help, keeps_help, flags, configs_of: launches };
    let doing =
        if part.launch.made().is_some() { "build the engine and check it" } else { "check the installed engine" };
    let reason = format!("{doing} before anything boots");
    let alone = Deployment { front: Part { nodes: 1, ..part.clone() }, behind: Vec::new() };
    let block = blocks.block(Purpose::Probe, reason, [blocks.job("probe", None, &alone, task)]);
    // Every later block goes to hardware like the first, so even a probe must suit the baseline.
    Block { gpus: spec.gpus_of_a_first_node(whole), nodes: 1, ..block }
}
