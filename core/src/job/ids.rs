//! What tells the ideas and the trials of one session apart. Their names are for people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IdeaId {
    /// By its place among the spec's own ideas, which only grow.
    Own(usize),
    /// By its key in the engine's playbook.
    Playbook(String),
    /// By its name, which spells out the change that it makes.
    Recipe(String),
}

/// A trial is the baseline with these ideas applied in order, so it has its id before it boots.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TrialId(pub Vec<IdeaId>);

impl TrialId {
    pub const BASELINE: &Self = &Self(Vec::new());

    /// Its place in a bisection, whose first build is the baseline and whose others are its ideas.
    pub fn build(&self) -> usize {
        if let [IdeaId::Own(idea)] = self.0[..] { idea + 1 } else { 0 }
    }

    pub fn is_baseline(&self) -> bool {
        self.0.is_empty()
    }
}
