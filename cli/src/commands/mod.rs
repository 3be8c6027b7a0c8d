//! One module per command or family of commands.

pub mod again;
pub mod agent;
pub mod bench;
pub mod builds;
pub mod check;
pub mod ci;
pub mod doctor;
mod endpoint;
pub mod eval;
pub mod export;
pub mod fleet;
mod local;
pub mod logs;
pub mod recipes;
pub mod report;
pub mod series;
pub mod serve;
pub mod sessions;
pub mod steering;
pub mod token;
pub mod tune;
pub mod upkeep;
