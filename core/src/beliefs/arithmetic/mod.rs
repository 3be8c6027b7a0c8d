//! What a launch should do, from the model's sizes, the GPU's data sheet and the workload. It only ever nominates.
//!
//! `docs/reference/arithmetic.md` has the formulas.

mod rig;
mod roofline;
mod serving;
mod sheets;
mod step;
mod theory;

pub use rig::{Pool, Rig, Rigs};
pub use roofline::Roofline;
pub(super) use roofline::{misfit, weights_too_large};
pub use serving::{Prediction, Predictor};
pub use theory::Theory;
