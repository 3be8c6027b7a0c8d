//! Drives the real planner through whole sessions in virtual time.

mod boot;
pub mod builds;
pub mod cases;
mod cluster;
pub mod effects;
mod llm_table;
mod queue;
mod scene;
mod session;
pub mod sizing;
mod table;

pub use boot::{BOOT_SECONDS, Boot, Queueing, ROUND_SECONDS, Serving};
pub use cluster::Conditions;
pub use llm_table::LlmTable;
pub use queue::Queue;
pub use scene::Scene;
pub use session::Session;
pub use table::{Shortfall, Table};
