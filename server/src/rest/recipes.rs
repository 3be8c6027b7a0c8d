//! Listing and importing recipes.

use axum::Json;
use axum::extract::{Query, State};
use schemars::JsonSchema;
use serde::Deserialize;
use warmlap_core::api::{Imported, Page};
use warmlap_core::base::document::Within;
use warmlap_core::spec::recipe::{Cookbook, Recipe};

use super::error::{Answer, ApiError};
use super::extract::{Bearer, DocumentBody, Shared};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecipeFilter {
    /// Search words. Each must occur in the model, the architecture, the engine, the hardware or a flag.
    q: Option<String>,
    /// The previous page's `next`, to get the page after it.
    after: Option<String>,
    /// The page size. The default is 20, and the most is 100.
    limit: Option<u32>,
}

pub async fn list(State(app): Shared, Query(filter): Query<RecipeFilter>) -> Answer<Page<Recipe>> {
    let limit = filter.limit.unwrap_or(20).clamp(1, 100);
    Ok(Json(app.store.recipes(&filter.q.unwrap_or_default(), filter.after.as_deref(), limit).await?))
}

pub async fn import(State(app): Shared, token: Bearer, DocumentBody(document): DocumentBody) -> Answer<Imported> {
    ApiError::check_disk(&app)?;
    let Cookbook { recipes } = document.read()?;
    recipes.iter().enumerate().try_for_each(|(index, recipe)| recipe.check().within(index)).within("recipes")?;
    Ok(Json(Imported { added: app.store.import_recipes(&recipes, Some(&token)).await? }))
}
