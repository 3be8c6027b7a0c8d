//! Boots the baseline again: on a node that has run trials and no baseline, or many trials since its last.

use std::collections::BTreeSet;

use super::blocks::Blocks;
use crate::beliefs::Beliefs;
use crate::evidence::Trial;
use crate::history::{Attempt, Block, Purpose};

/// A baseline can drift by 2% within a session, which is as much as many real gains.
const TRIALS_PER_CONTROL: usize = 8;

pub struct Controls<'a> {
    pub beliefs: &'a Beliefs<'a>,
    pub blocks: &'a Blocks<'a>,
    /// Whether a listed variant is still to be tried.
    pub has_variants_left: bool,
}

impl Controls<'_> {
    /// On `free_node`, or else on any node that has run a trial.
    pub fn next(&self, free_node: Option<&str>, follows_drift: bool) -> Option<Block> {
        let used = || self.beliefs.evidence.trials().map(|trial| trial.node).collect();
        let nodes: BTreeSet<&str> = free_node.map_or_else(used, |node| [node].into());
        let (node, reason) = nodes.into_iter().find_map(|node| Some((node, self.due_on(node, follows_drift)?)))?;
        self.blocks.allowance.afford(if follows_drift { 3.0 } else { 1.0 }, 1.0).ok()?;
        let block = self.blocks.search(Purpose::Control, &self.beliefs.ideas.propose(&[]), reason);
        Some(Block { preferred_node: Some(node.to_owned()), ..block })
    }

    fn due_on(&self, node: &str, follows_drift: bool) -> Option<String> {
        let (evidence, attempts) = (self.beliefs.evidence, &self.beliefs.evidence.history.attempts);
        let is_control = |attempt: &Attempt| {
            matches!(attempt.block.purpose, Purpose::Baseline | Purpose::Control)
                && (attempt.node_name() == node || attempt.block.preferred_node.as_deref() == Some(node))
        };
        let Some(last) = attempts.iter().rposition(is_control) else {
            let is_needed = evidence.trials().any(|trial| trial.node == node && trial.assessment.is_sound());
            return is_needed.then(|| {
                format!("boot the baseline on {node}, so that variants measured there can be compared with the others")
            });
        };
        if self.hangs_on_one_boot(node) {
            let why = "boot the baseline again: one boot is not enough to tell it apart from the closest variants";
            return Some(why.to_owned());
        }
        let trials =
            attempts[last..].iter().filter(|it| it.node_name() == node && it.block.purpose.trial().is_some()).count();
        (follows_drift && trials >= TRIALS_PER_CONTROL)
            .then(|| format!("boot the baseline again after {trials} variants, to see whether its speed has drifted"))
    }

    /// Whether every listed variant has been tried, and a lucky baseline could be hiding a gain among them.
    fn hangs_on_one_boot(&self, node: &str) -> bool {
        let Beliefs { evidence, ideas, gains, .. } = self.beliefs;
        let close = -2.0 * gains.noise()..evidence.spec.least_gain();
        let is_close = |it: &Trial<'_>| {
            it.is_fit() && ideas.is_listed(it.id) && gains.mean(it).is_some_and(|gain| close.contains(&gain))
        };
        let is_second =
            |it: &Attempt| it.block.purpose == Purpose::Control && it.block.preferred_node.as_deref() == Some(node);
        evidence.baseline.as_ref().is_some_and(|baseline| baseline.node == node)
            && !self.has_variants_left
            && !evidence.history.attempts.iter().any(is_second)
            && evidence.variants.iter().any(is_close)
    }
}
