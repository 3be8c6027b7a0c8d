//! The changes that a session may try.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::{IdeaId, TrialId};
use crate::launch::Edit;

/// What people call the user's own launch.
pub const BASELINE: &str = "baseline";

/// A named edit that may be tried alone or with others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Idea {
    pub id: IdeaId,
    pub name: String,
    pub source: Source,
    pub edit: Edit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// For a value of the space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// The edits of its parent, which come before its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<Edit>,
    /// The ideas that those come from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<IdeaId>,
}

impl Idea {
    pub fn new(id: IdeaId, name: String, source: Source, edit: Edit) -> Self {
        Self { id, name, source, edit, why: None, position: None, inherited: Vec::new(), ancestors: Vec::new() }
    }

    /// The trial of this idea alone.
    pub fn alone(&self) -> TrialId {
        TrialId(vec![self.id.clone()])
    }

    pub fn edits(&self) -> impl Iterator<Item = &Edit> + Clone {
        self.inherited.iter().chain([&self.edit])
    }

    pub fn summary(&self) -> String {
        self.edits().map(Edit::summary).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The key in `space`.
    pub knob: String,
    /// What orders it among the knob's values, if they have an order.
    pub number: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Variant,
    Space,
    Playbook,
    Combination,
    Recipe,
    Advisor,
    /// Added to a running session through the API.
    Outside,
    /// The same, by the spec's `optimiser`.
    Optimiser,
}

impl Source {
    /// Whether the session's owner chose it, and with it whatever hardware it takes.
    pub fn is_the_owners(self) -> bool {
        matches!(self, Self::Variant | Self::Space | Self::Outside)
    }

    /// Whether it came through the API after the session had begun.
    pub fn is_added(self) -> bool {
        matches!(self, Self::Outside | Self::Optimiser)
    }

    /// Whether someone asked for it by itself, so that it gets a boot of its own and a line in the report.
    pub fn is_listed(self) -> bool {
        matches!(self, Self::Variant | Self::Advisor) || self.is_added()
    }
}
