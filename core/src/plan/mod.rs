//! Decides what a session does next: `probe → baseline → explore → validate → sweep`, and round again
//! while budget and ideas remain.
//!
//! [`plan`] is a pure function of the spec and the history, so a restart resumes by construction.

pub mod advisor;
mod allowance;
mod amend;
mod baseline;
mod bisect;
mod blocks;
mod capacity;
mod controls;
mod cost;
mod decision;
mod explore;
mod forecast;
mod inspections;
mod interruption;
mod pairs;
mod probes;
mod suggest;
mod sweep;
mod trim;

pub use amend::{doubled_budget, new_budget, new_priority, new_variant};
pub use decision::{Step, has_room, is_idle, next_probe, plan};
pub use forecast::{Assumed, Forecast};
pub use interruption::interruption;
