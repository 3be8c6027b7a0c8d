//! Why a job failed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureClass {
    /// The engine refused a flag or a value.
    Argument,
    OutOfMemory,
    /// Something else was holding GPU memory.
    GpuBusy,
    KvCache,
    Port,
    Model,
    Collective,
    /// The engine cannot do this combination of settings.
    Unsupported,
    /// No usable GPU.
    Device,
    Crash,
    Hang,
    /// The program or the image is not on the node.
    Program,
    /// A request of the workload failed or fell short.
    Request,
    /// The accuracy check could not be completed.
    Eval,
    /// The log never showed what `expect_log` asked for.
    NotEngaged,
    /// The agent could not do its part.
    Node,
    Cancelled,
}

crate::text::display_as_serialized!(FailureClass);

impl FailureClass {
    /// Whether the launch is blameless, so that another attempt may work.
    pub fn is_nodes_fault(self) -> bool {
        matches!(self, Self::GpuBusy | Self::Port | Self::Node)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub class: FailureClass,
    /// One sentence for a person.
    pub cause: String,
    /// The lines of the log that show the cause.
    #[serde(default)]
    pub log_lines: Vec<String>,
    #[serde(default)]
    pub log_tail: Vec<String>,
}

impl Failure {
    pub fn new(class: FailureClass, cause: impl Into<String>) -> Self {
        Self { class, cause: cause.into(), log_lines: Vec::new(), log_tail: Vec::new() }
    }
}
