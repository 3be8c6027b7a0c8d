//! The traffic that a launch is measured under.

mod description;
pub mod hopeless;
mod lineup;
mod prose;
pub mod rate;
mod request;
mod shape;
pub mod traffic;
mod words;

pub use description::{
    Api, Arrivals, Class, Lengths, Pace, Prefix, Text, TimeUnit, Traffic, Turns, Uploaded, Workload, without_paths,
};
pub use lineup::Slot;
pub use prose::Prose;
pub use request::{Body, Fields, PlannedRequest, check_field, ends_by_itself, needs_chat};
pub use shape::Shaper;
pub use words::{Vocabulary, random_words};
