//! A report as a file.

pub mod junit;
pub mod markdown;
mod spreadsheet;

use serde_json::json;
use warmlap_core::report::Report;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    /// One file with the dashboard's charts
    Html,
    #[value(alias = "md")]
    Markdown,
    Junit,
    /// A row for each launch
    Csv,
}

impl Format {
    /// `None` for the text that a terminal gets.
    pub fn write(self, report: &Report) -> anyhow::Result<Option<String>> {
        Ok(Some(match self {
            Self::Text => return Ok(None),
            Self::Json => format!("{:#}\n", json!(report)),
            Self::Html => warmlap_web::standalone(&json!(report)),
            Self::Markdown => markdown::report(report),
            Self::Junit => junit::report(report, None),
            Self::Csv => spreadsheet::report(report)?,
        }))
    }
}
