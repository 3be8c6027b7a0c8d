//! A series of builds as a file.

use itertools::{Itertools, chain};
use schemars::JsonSchema;
use serde::Deserialize;
use warmlap_core::api::BuildSeries;

use super::markdown::{table, text};
use crate::builds::{self, LEVEL, SERIES_HEADINGS};

/// A job's summary shows no more.
const LATEST_BUILDS: usize = 30;

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum SeriesFormat {
    /// For a terminal
    #[default]
    Text,
    /// For a CI job's summary
    Markdown,
}

impl SeriesFormat {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; charset=utf-8",
            Self::Markdown => "text/markdown; charset=utf-8",
        }
    }

    pub fn write(self, series: &BuildSeries) -> String {
        match self {
            Self::Text => console::strip_ansi_codes(&builds::series(series)).into_owned(),
            Self::Markdown => markdown(series),
        }
    }
}

fn markdown(series: &BuildSeries) -> String {
    let latest = series.builds.last().map(|it| format!("**{}: {}.** {}", text(&it.build), it.result, text(&it.detail)));
    let steps = builds::steps(series).iter().map(|step| format!("- {}", text(step))).join("\n");
    let rows = series.builds.iter().rev().take(LATEST_BUILDS).map(|it| builds::series_row(it).map(|cell| text(&cell)));
    let sections = [steps, table(SERIES_HEADINGS, rows), LEVEL.to_owned()];
    chain!([format!("## warmlap: {}", text(&series.name))], latest, sections).filter(|it| !it.is_empty()).join("\n\n")
        + "\n"
}
