//! How fast a server was: what a round measured, the figures' names, and bounds on them.

mod figures;
mod likeness;
mod measurements;
mod signals;
mod slo;

pub use figures::{Metric, Metrics};
pub use measurements::{Latency, Measurements, ONE_MOMENT, Timing, Turn};
pub use signals::{Glimpse, Scrape, Signals};
pub use slo::Slo;
