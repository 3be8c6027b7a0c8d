//! What a session believes beyond its evidence: what it could try, what would fail, and which trial is best.
//!
//! Beliefs nominate. Only a validation's fresh boots decide.

mod arithmetic;
mod contrasts;
mod contributions;
mod failures;
mod gains;
mod headroom;
mod ideas;
mod knobs;
mod lessons;
mod limits;
mod memory;
pub mod obstacles;
mod past;
mod plays;
mod ranking;
mod suspects;

pub use arithmetic::{Prediction, Predictor, Rigs, Roofline, Theory};
pub use contrasts::{Contrast, Contrasts};
pub use contributions::{Contribution, left_out};
pub use failures::{failing_regions, failures};
pub use gains::Gains;
pub use headroom::Headroom;
pub use ideas::{Ideas, Obstacle, Proposal};
pub use knobs::Knobs;
pub use lessons::{best_score, recipe_of};
pub use limits::Bottleneck;
pub use memory::{Memory, key_of, recipes_due};
pub use past::Past;
pub use ranking::Beliefs;
pub use suspects::{BisectStep, Suspects, Symptom};
