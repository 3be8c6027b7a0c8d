//! Recipes, which outlive their sessions.

use sqlx::SqliteConnection;
use sqlx::types::Json;
use warmlap_core::api::Page;
use warmlap_core::digest::Digest;
use warmlap_core::recipe::{FindingKind, Key, Recipe};

use super::audit::audit;
use super::{Store, Token};

/// A session carries these with it, and chooses among them once it has seen its node.
const CANDIDATES: u32 = 6;

/// An imported recipe replaces none, and a resumed session's replaces its earlier one.
pub(super) async fn save(connection: &mut SqliteConnection, recipe: &Recipe, replaces: bool) -> sqlx::Result<u64> {
    let query = sqlx::query(
        "INSERT INTO recipes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
         ON CONFLICT (id) DO UPDATE SET has_win = excluded.has_win, recipe = excluded.recipe WHERE ?",
    );
    let (key, has_win) = (&recipe.key, recipe.findings.iter().any(|finding| finding.kind == FindingKind::Win));
    let words = [Some(&key.model), key.architecture.as_ref(), Some(&key.engine), key.hardware.as_ref()];
    let words = words.into_iter().flatten().cloned().collect::<Vec<_>>().join(" ").to_lowercase();
    // A profile and a search of the same thing teach different lessons, so neither hides the other.
    let lesson = Digest::of(&(key, recipe.findings.is_empty())).short().to_owned();
    let query = query.bind(&recipe.id).bind(&key.engine).bind(&key.metric).bind(&key.model).bind(&key.workload);
    Ok(query
        .bind(lesson)
        .bind(has_win)
        .bind(words)
        .bind(Json(recipe))
        .bind(replaces)
        .execute(connection)
        .await?
        .rows_affected())
}

impl Store {
    /// Of each key the latest, and one with a win if there is any. The nearest come first.
    pub(crate) async fn recipes_near(&self, key: &Key) -> sqlx::Result<Vec<Recipe>> {
        let query = sqlx::query_scalar(
            "SELECT recipe FROM recipes JOIN (
                 SELECT substr(max(has_win || id), 2) AS chosen, (model = ?3) * 2 + (workload = ?4) AS nearness FROM recipes
                 WHERE engine = ?1 AND metric = ?2 GROUP BY lesson ORDER BY nearness DESC, chosen DESC LIMIT ?5
             ) ON id = chosen ORDER BY nearness DESC, id DESC",
        );
        let query = query.bind(&key.engine).bind(&key.metric).bind(&key.model).bind(&key.workload).bind(CANDIDATES);
        Ok(query.fetch_all(&self.readers).await?.into_iter().map(|recipe: Json<Recipe>| recipe.0).collect())
    }

    /// The newest first. `part` is of a model, an architecture, an engine or a hardware.
    pub async fn recipes(&self, part: &str, after: Option<&str>, limit: u32) -> sqlx::Result<Page<Recipe>> {
        let query = sqlx::query_as(
            "SELECT recipe, (SELECT id FROM sessions WHERE sessions.id = recipes.id) FROM recipes
             WHERE id < coalesce(?, char(1114111)) AND instr(words, lower(?)) ORDER BY id DESC LIMIT ?",
        );
        let rows = query.bind(after).bind(part).bind(limit + 1).fetch_all(&self.readers).await?;
        let items = rows.into_iter().map(|(Json(recipe), session): (Json<Recipe>, _)| Recipe { session, ..recipe });
        Ok(Page::of(items.collect(), limit, |recipe| recipe.id.clone()))
    }

    /// Returns how many were new.
    pub async fn import_recipes(&self, recipes: &[Recipe], by: Option<&Token>) -> sqlx::Result<u64> {
        let (mut transaction, mut added) = (self.begin().await?, 0);
        for recipe in recipes {
            if save(&mut transaction, recipe, false).await? > 0 {
                audit(&mut transaction, by, "import_recipe", &recipe.id, &recipe.key.model).await?;
                added += 1;
            }
        }
        transaction.commit().await.map(|()| added)
    }
}
