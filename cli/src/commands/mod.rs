//! One module per command or family of commands.

pub mod agent;
pub mod check;
pub mod serve;
pub mod sessions;
pub mod token;
pub mod tune;
