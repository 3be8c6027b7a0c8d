//! The models behind warmlap's search. They see only numbers: a point picks one choice of each knob.
//!
//! Nothing here decides a verdict. `docs/reference/search.md` describes the method.

mod acquire;
mod level;
mod normal;
mod past;
mod risk;
mod slowdown;
mod space;
mod surface;
mod theory;

pub use acquire::{Known, Search, Suggestion};
pub use level::{Control, Level};
pub use normal::Normal;
pub use risk::{Cause, Condition, Failed, causes};
pub use slowdown::{BuildReading, Slowdown};
pub use space::{Knob, Point, Risks, Space};
pub use surface::{Observation, Surface};
pub use theory::{Expectation, Theory};
