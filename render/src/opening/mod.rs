//! The first screen of a report: three questions and their answers. The terminal and Markdown only lay them out.

mod gain;
mod next;
mod trust;

use warmlap_core::report::Report;

use crate::words::Row;

pub use next::Step;

pub const GAIN: &str = "What did I gain?";
pub const TRUST: &str = "Can I trust it?";
pub const NEXT: &str = "What do I do now?";

pub struct Opening {
    /// The first line of the first row is the result itself.
    pub gain: Vec<Row>,
    pub trust: Vec<Row>,
    pub next: Vec<Step>,
}

impl Opening {
    pub fn of(report: &Report) -> Self {
        let filled = |rows: Vec<Row>| rows.into_iter().filter(|(_, lines)| !lines.is_empty()).collect();
        Self { gain: filled(gain::rows(report)), trust: filled(trust::rows(report)), next: next::steps(report) }
    }
}
