//! What a session's results amount to, with no model between: its trials, their checks, and its validations.

mod answers;
mod bisection;
mod bounds;
mod drop_in;
mod earned;
mod findings;
mod gate;
mod levels;
mod pair;
mod probed;
mod rates;
mod review;
mod sweep;
mod trial;
mod validation;

pub use answers::questions_asked;
pub use bisection::{BuildBoot, LossTest};
pub use findings::Evidence;
pub use levels::at_level;
pub use pair::Pair;
pub use probed::Probed;
pub use rates::FoundRate;
pub use sweep::{Sweep, SweepExit};
pub use trial::{Sample, Trial};
pub use validation::Validation;
