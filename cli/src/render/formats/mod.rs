//! A report as a file.

use serde_json::json;
use warmlap_core::report::Report;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    /// One file with the dashboard's charts
    Html,
}

impl Format {
    pub fn write(self, report: &Report) -> String {
        match self {
            Self::Text => super::report(report),
            Self::Json => format!("{:#}\n", json!(report)),
            Self::Html => warmlap_web::standalone(&json!(report)),
        }
    }
}
