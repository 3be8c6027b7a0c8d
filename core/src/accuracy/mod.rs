//! Whether a launch still gives the right answers.

mod degenerate;
pub mod parity;
pub mod probes;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    #[default]
    Parity,
    None,
}

crate::text::display_as_serialized!(Task);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub task: Task,
    /// The share of answers that a variant may lose.
    pub max_drop: f64,
    /// A baseline that scores less stops the session.
    pub min_score: Option<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { task: Task::default(), max_drop: 0.01, min_score: None }
    }
}

/// What the accuracy gate found for one launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    pub task: Task,
    pub passed: bool,
    /// The finding in a sentence.
    pub reason: String,
    /// The share of known answers that were right.
    pub score: Option<f64>,
    pub parity: parity::Parity,
}
