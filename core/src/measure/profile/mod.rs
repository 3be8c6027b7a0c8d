//! Where the GPUs' time went, by kind of kernel and by kernel.

mod summary;
mod trace;

pub use summary::{Kernel, Profile, Share, most_log_gain};
pub use trace::Tally;

/// Stands for the folder in which an engine is to write its traces.
pub const TRACES: &str = "{traces}";
