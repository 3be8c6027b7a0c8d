//! warmlap's decisions. Nothing here does I/O, reads a clock or awaits, so all of it can be replayed.
//!
//! A [`spec::Spec`] and a [`history::History`] go into [`planner::plan`], which says what to do next,
//! and into [`report::Report::build`], which says what was found.

pub mod accuracy;
pub mod advisor;
pub mod api;
pub mod digest;
pub mod document;
pub mod engine;
pub mod export;
pub mod failure;
pub mod history;
pub mod job;
pub mod launch;
pub mod metrics;
pub mod node;
pub mod planner;
pub mod profile;
pub mod recipe;
pub mod report;
pub mod schedule;
pub mod shell;
pub mod spec;
pub mod stats;
pub mod text;
pub mod units;
pub mod workload;

#[cfg(test)]
mod testing;
