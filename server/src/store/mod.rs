//! SQLite. Each transition is one method and one transaction with its event, and is durable before it returns.

mod advice;
mod amendments;
mod attempts;
mod audit;
mod control;
mod database;
mod deliveries;
mod drains;
mod key_proof;
mod lists;
mod loaded;
mod recipes;
mod refusal;
mod series;
mod sessions;
mod strikes;
mod submissions;
mod tokens;
mod upgrade;
mod upkeep;
mod vault;

pub use attempts::Running;
pub use database::{Store, now, rfc3339};
pub use deliveries::Delivery;
pub use drains::DrainedNode;
pub use lists::Filter;
pub use loaded::{Settled, StoredSession};
pub use refusal::Refusal;
pub use sessions::{Findings, Reading};
pub use submissions::Origin;
pub use tokens::{Token, UnfinishedWork};
