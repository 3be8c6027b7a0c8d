//! What people see, as text: for a terminal, for a pull request, and as files. The CLI and the server share it.

mod boots;
mod builds;
mod capacity;
mod changes;
mod check;
mod comparison;
mod findings;
mod fleet;
mod formats;
mod insight;
mod measurements;
mod opening;
mod prediction;
mod recipes;
mod report;
mod safety;
mod session;
mod table;
mod task;
mod traffic;
mod verdict;
mod words;

pub use builds::{all_series, finding};
pub use check::check;
pub use comparison::comparison;
pub use fleet::{agents, audit};
pub use formats::{ExportFormat, Package, ReportFormat, SeriesFormat, junit, markdown};
pub use measurements::{BenchReport, EvalReport, bench, eval};
pub use recipes::{recipe, recipes};
pub use report::{recap, report};
pub use safety::in_brief;
pub use session::{activity, budget_left, session, session_line, sessions};
pub use table::Table;
pub use task::{Offer, OptimiserTask};
pub use verdict::verdict_name;
pub use words::{after, decimal, estimate, or_blank, simulated};
