//! The one report that feeds every output. `docs/reference/reports.md` describes its fields.

mod bisection;
mod build;
mod capacity;
mod costs;
mod diagnosis;
mod earlier;
mod entry;
mod explain;
mod failed_job;
mod headline;
mod job;
mod levels;
mod preview;
mod public;
mod summary;
mod sweep;
mod trail;
mod underway;
mod variant;
mod warnings;
mod watched;

pub use bisection::{BisectResult, BisectedBuild, Bisection};
pub use build::{DispersionBasis, Report};
pub use capacity::{Capacity, Sizing};
pub use costs::{SideEffect, SloStanding, SloValue, TradeOff};
pub use diagnosis::{Diagnoses, Diagnosis};
pub use earlier::EarlierTuning;
pub use entry::{Entry, ExactLaunch};
pub use explain::{Effect, Explanation, Pareto, ParetoPoint};
pub use job::JobDetail;
pub use levels::LevelGain;
pub use preview::{Preview, PreviewedLaunch};
pub use summary::{Spent, Status, Summary};
pub use sweep::SweepPoint;
pub use trail::{JobEvidence, PairEvidence, ProcessEvidence, Trail};
pub use variant::VariantStatus;
