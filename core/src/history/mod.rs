//! What has happened in a session. With the spec, it is all that the planner and the report see.

mod attempt;
mod block;
mod check;
mod judgement;
mod misfit;
mod mishap;
mod record;
mod stop;
mod verdict;

pub use attempt::{Attempt, AttemptId, AttemptState};
pub use block::{BisectBoots, Block, Phase, Purpose};
pub use check::{Check, CheckResult, Checks, Objection};
pub use judgement::{Assessment, Judgement, Outcome, Review};
pub use misfit::{Misfit, Misfits};
pub use mishap::MOST_ATTEMPTS;
pub use record::{Clocks, Consultation, History};
pub use stop::{Stop, StopReason};
pub use verdict::{Ending, Verdict, VerdictReason, WonOn};
