//! A profile as a job reports it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::launch::engine::KernelKind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    /// The job whose `traces/NUMBER` they are.
    pub job: u32,
    /// The engine's names for the traces, which are kept by their number in this list.
    pub traces: Vec<String>,
    /// The kernels' time and the gaps between them, summed over the GPUs.
    pub total_ms: f64,
    /// The largest first.
    pub kinds: Vec<Share>,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub kind: KernelKind,
    pub share_pct: f64,
}

impl std::fmt::Display for Share {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:.0}% {}", self.share_pct, self.kind)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kernel {
    pub name: String,
    pub kind: KernelKind,
    pub calls: u64,
    pub total_ms: f64,
    pub share_pct: f64,
    /// The input shapes that took it the most time. A kernel that is replayed from a graph has none.
    pub shapes: Vec<String>,
}

/// The log-gain if this share of the GPUs' time fell to nothing.
pub fn most_log_gain(share_pct: f64) -> f64 {
    -(-share_pct.min(99.9) / 100.0).ln_1p()
}

impl Kernel {
    /// Its function's own name, without a type, a namespace or arguments.
    pub fn function(&self) -> &str {
        let name = self.name.split_once("(anonymous namespace)::").map_or(&*self.name, |(_, name)| name);
        let head = name.split(['<', '(']).next().unwrap_or(name);
        head.trim_end().rsplit([' ', ':']).next().unwrap_or(head)
    }
}
