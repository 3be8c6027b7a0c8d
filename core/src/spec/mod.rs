//! What the user asked for. `docs/reference/spec.md` describes every key.
//!
//! A [`SpecFile`] is what they wrote. It is resolved once into a [`StoredSpec`], which with its [`Amendment`]s gives the
//! [`Spec`] that everything else reads.

mod accuracy;
mod builds;
mod capacity;
mod checks;
mod commands;
mod constraint;
mod drop_in;
mod edits;
mod file;
mod from;
mod gpus;
mod guard;
mod idea;
mod objective;
mod parts;
pub mod recipe;
mod resolve;
mod resolved;
mod schema;
pub mod series;
mod setting_names;
mod settings;
mod size;
mod slips;
mod space;
mod stored;
mod text_or;
mod traffic;
mod variants;
mod watch;
mod workload;

pub use accuracy::AccuracyFile;
pub use builds::MOST_BUILDS;
pub use capacity::CapacityGoal;
pub use constraint::Constraint;
pub use file::{BuildFile, OptimiserFile, SeriesFile, SpecFile, VariantFile};
pub use gpus::{USUAL_NODE_GPUS, check_total};
pub use guard::Guard;
pub use idea::{BASELINE, Idea, Source};
pub use objective::{Objective, RelativeBound};
pub use resolved::Spec;
pub use schema::schema_of;
pub use settings::{AdvisorSettings, Budget, BudgetChange, Kind, Measuring, Replicas, Validating};
pub use size::LARGEST_LAUNCH;
pub(crate) use space::number_of;
pub use stored::{Additions, Amendment, PRIORITIES, StoredSpec, Terms};
pub use text_or::TextOr;
pub(crate) use variants::read_later_variant;
pub use workload::{Surveys, WorkloadFile, notes_on};
