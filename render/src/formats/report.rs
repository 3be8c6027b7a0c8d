//! The formats of a report.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use warmlap_core::report::Report;

use super::{junit, markdown, spreadsheet};

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ReportFormat {
    /// For a terminal
    Text,
    /// Every field
    Json,
    /// One file with the dashboard's charts
    Html,
    /// For a pull request
    Markdown,
    /// JUnit XML, for a CI system
    Junit,
    /// A row for each launch
    Csv,
}

impl ReportFormat {
    /// The ending of its file's name, and its media type.
    pub fn file_type(self) -> (&'static str, &'static str) {
        match self {
            Self::Text => ("txt", "text/plain"),
            Self::Json => ("json", "application/json"),
            Self::Html => ("html", "text/html"),
            Self::Markdown => ("md", "text/markdown"),
            Self::Junit => ("xml", "application/xml"),
            Self::Csv => ("csv", "text/csv"),
        }
    }

    pub fn write(self, report: &Report) -> anyhow::Result<String> {
        Ok(match self {
            Self::Text => format!("{}\n", console::strip_ansi_codes(crate::report::report(report).trim())),
            Self::Json => format!("{:#}\n", json!(report)),
            Self::Html => warmlap_web::standalone(&json!(report)),
            Self::Markdown => markdown::report(report),
            Self::Junit => junit::report(report, None)?,
            Self::Csv => spreadsheet::report(report)?,
        })
    }
}
