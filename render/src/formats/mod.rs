//! A report or an export as a file.

mod export;
pub mod junit;
pub mod markdown;
mod report;
mod series;
mod spreadsheet;

pub use export::{ExportFormat, Package};
pub use report::ReportFormat;
pub use series::SeriesFormat;
