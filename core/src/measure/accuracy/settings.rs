//! What a spec asks of a launch's answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::questions::Questions;
use crate::base::digest::Digest;
use crate::launch::Launch;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskName {
    #[default]
    Parity,
    Gsm8k,
    Custom,
    Command,
    None,
}

crate::base::text::display_as_serialized!(TaskName);

/// The finding that a winner needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    #[default]
    Harmless,
    NotHarmed,
}

/// What runs beside parity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum AccuracyTask {
    #[serde(rename = "gsm8k")]
    Questions(Questions),
    Command {
        program: Box<Launch>,
        /// Which of its scores is the gate; by default the first.
        metric: Option<String>,
        /// Whether a group's score comes before those of its tasks. A session keeps the order that its baseline had.
        #[serde(default)]
        groups_first: bool,
    },
}

impl AccuracyTask {
    pub fn uploads(&self) -> Vec<&Digest> {
        match self {
            Self::Questions(questions) => vec![&questions.dataset.digest],
            Self::Command { program, .. } => program.bundles().collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub name: TaskName,
    pub task: Option<AccuracyTask>,
    /// The share of answers that a variant may lose.
    pub max_drop: f64,
    #[serde(default)]
    pub require: Requirement,
    /// A baseline that scores less stops the session.
    pub min_score: Option<f64>,
}
