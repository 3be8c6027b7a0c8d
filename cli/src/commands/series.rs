//! `series`: the builds that `watch` has judged.

use anyhow::Result;
use serde_json::{Value, json};
use warmlap_core::api::{self, Page};

use crate::client::pages;
use crate::exit::refuse;
use crate::place::{Place, Sessions};
use crate::render::{self, Output, SeriesFormat};

#[derive(clap::Args)]
pub struct Series {
    /// The series to show, as named by `watch --series` [default: list all series]
    name: Option<String>,
    /// The output format
    #[arg(long, value_enum, default_value_t, requires = "name")]
    format: SeriesFormat,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Series {
    pub async fn run(self) -> Result<()> {
        let sessions = self.place.open().await?;
        let Some(name) = &self.name else {
            let page = async |after: Option<String>, _| match &sessions {
                Sessions::Server(client) => client.get(&["series"], &json!({"after": after})).await,
                Sessions::Folders(folders) => Ok(folders.first().latest_builds(after.as_deref(), 100).await?),
            };
            return self.output.print(&pages(u32::MAX, page).await?, |Page { items, .. }| render::all_series(items));
        };
        let series: api::BuildSeries = match &sessions {
            Sessions::Server(client) => client.get(&["series", name], &Value::Null).await?,
            Sessions::Folders(folders) => folders.first().series(name).await?,
        };
        if series.builds.is_empty() {
            refuse!("no build has been judged in a series named {name}; `warmlap series` lists the series");
        }
        self.output.print(&series, |series| self.format.write(series))
    }
}
