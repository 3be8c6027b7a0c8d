//! The builds that `watch` has judged.

use sqlx::types::Json;
use sqlx::{Result, SqliteConnection};
use warmlap_core::api::{BuildSeries, Page};
use warmlap_core::spec::series::WatchedBuild;

use super::database::Store;

const MOST_BUILDS: u32 = 1000;

pub(super) async fn add(connection: &mut SqliteConnection, build: &WatchedBuild) -> Result<()> {
    let query = sqlx::query(
        "INSERT INTO series_builds VALUES (NULL, ?, ?, ?) ON CONFLICT (session_id) DO UPDATE SET build = excluded.build",
    );
    query.bind(&build.series).bind(&build.session).bind(Json(build)).execute(connection).await.map(drop)
}

impl Store {
    /// It has no builds if there is no such series.
    pub async fn series(&self, name: &str) -> Result<BuildSeries> {
        let query = sqlx::query_scalar("SELECT build FROM series_builds WHERE series = ? ORDER BY number DESC LIMIT ?");
        let builds: Vec<Json<WatchedBuild>> = query.bind(name).bind(MOST_BUILDS).fetch_all(&self.readers).await?;
        Ok(BuildSeries { name: name.to_owned(), builds: builds.into_iter().rev().map(|build| build.0).collect() })
    }

    /// The latest build of each series, by the series' name.
    pub async fn latest_builds(&self, after: Option<&str>, limit: u32) -> Result<Page<WatchedBuild>> {
        let query = sqlx::query_scalar(
            "SELECT build FROM series_builds WHERE number IN (
                 SELECT max(number) FROM series_builds WHERE series > ? GROUP BY series ORDER BY series LIMIT ?
             ) ORDER BY series",
        );
        let builds: Vec<Json<WatchedBuild>> =
            query.bind(after.unwrap_or_default()).bind(limit + 1).fetch_all(&self.readers).await?;
        Ok(Page::of(builds.into_iter().map(|build| build.0).collect(), limit, |build| build.series.clone()))
    }
}
