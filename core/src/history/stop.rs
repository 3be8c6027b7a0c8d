//! Why a session ends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub reason: StopReason,
    /// For a person.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Converged,
    SpaceExhausted,
    TargetReached,
    Completed,
    TimeExhausted,
    BootsExhausted,
    TrialsExhausted,
    GpuHoursExhausted,
    ConcSweepFailed,
    BaselineFailed,
    BaselineArgError,
    BaselineAccuracyFailed,
    QueueTimeout,
    AgentLost,
    Cancelled,
    InternalError,
}

crate::base::text::display_as_serialized!(StopReason);

impl StopReason {
    /// Those that are neither orderly nor anyone's wish.
    pub const FAILURES: [Self; 6] = [
        Self::BaselineFailed,
        Self::BaselineArgError,
        Self::BaselineAccuracyFailed,
        Self::QueueTimeout,
        Self::AgentLost,
        Self::InternalError,
    ];

    /// Whether the session gave its result, win or not.
    pub fn is_orderly(self) -> bool {
        use StopReason::*;
        self.is_out_of_budget()
            || matches!(self, Converged | Completed | SpaceExhausted | TargetReached | ConcSweepFailed)
    }

    /// Whether going on could change anything.
    pub fn is_resumable(self) -> bool {
        use StopReason::*;
        self.is_out_of_budget() || matches!(self, QueueTimeout | AgentLost | Cancelled | InternalError)
    }

    pub fn is_out_of_budget(self) -> bool {
        matches!(self, Self::TimeExhausted | Self::BootsExhausted | Self::TrialsExhausted | Self::GpuHoursExhausted)
    }

    pub fn because(self, detail: impl Into<String>) -> Stop {
        Stop { reason: self, detail: detail.into() }
    }
}
