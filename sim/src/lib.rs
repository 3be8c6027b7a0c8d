//! Stand-ins for tests, benchmarks and the demo. Whatever they produce is labelled simulated.

pub mod engine;
pub mod harness;
