//! Runs a spec's optimiser on this machine, and offers the session what it leaves.

mod folder;
mod runs;

pub use runs::Optimiser;
