//! `recipes`: what finished sessions have taught, on a server or on this machine.

use std::path::PathBuf;

use serde_json::json;
use warmlap_core::api::{Imported, Page, id_prefix, only_candidate};
use warmlap_core::base::text::count;
use warmlap_core::spec::recipe::{Cookbook, Recipe};
use warmlap_server::{DataDir, Store};

use crate::client::{Client, pages};
use crate::exit::{bad_input, refuse};
use crate::files::{cannot, read_text};
use crate::options::open_or_create;
use crate::place::{self, Place};
use crate::render::{self, Output};

const PAGE: u32 = 100;

#[derive(clap::Args)]
pub struct Recipes {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only recipes that match all of these words, in their model, architecture, engine, hardware or flags
    #[arg(long, global = true, allow_hyphen_values = true, value_name = "TEXT", default_value = "")]
    search: String,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show one recipe: which changes won, which did not help, and which could not boot
    Show { id: String },
    /// Write the recipes as JSON
    Export {
        /// The file to write [default: standard output]
        file: Option<PathBuf>,
    },
    /// Add the recipes from a file that `recipes export` wrote. Those that are already here are skipped
    Import { file: PathBuf },
}

enum RecipeStore {
    Server(Client),
    Folder(Store),
}

impl RecipeStore {
    async fn all(&self, part: &str) -> anyhow::Result<Vec<Recipe>> {
        let page = async |after: Option<String>, _| match self {
            Self::Server(client) => client.get(&["recipes"], &json!({"q": part, "after": after, "limit": PAGE})).await,
            Self::Folder(store) => Ok(store.recipes(part, after.as_deref(), PAGE).await?),
        };
        Ok(pages(u32::MAX, page).await?.items)
    }

    /// One at a time, since a request's size is limited.
    async fn import(&self, recipe: Recipe) -> anyhow::Result<u64> {
        let recipes = vec![recipe];
        Ok(match self {
            Self::Server(client) => client.post::<Imported>(&["recipes"], &Cookbook { recipes }).await?.added,
            Self::Folder(store) => store.import_recipes(&recipes, None).await?,
        })
    }
}

fn parse(text: &str) -> anyhow::Result<Vec<Recipe>> {
    let Cookbook { recipes } = serde_json::from_str(text)?;
    recipes.iter().try_for_each(|recipe| recipe.check().map_err(|error| anyhow::anyhow!("{}: {error}", recipe.id)))?;
    Ok(recipes)
}

impl Recipes {
    pub async fn run(self) -> anyhow::Result<()> {
        let (Place { remote, data }, imports) = (&self.place, matches!(self.action, Some(Action::Import { .. })));
        let dir = &data.tune_dirs()[0];
        let stored = match place::is_server(remote, data)? {
            true => RecipeStore::Server(Client::remote(remote)?),
            false if imports => RecipeStore::Folder(open_or_create(dir).await?),
            false if DataDir::at(dir).database().exists() => RecipeStore::Folder(Store::open(&DataDir::at(dir)).await?),
            false => {
                refuse!("no recipe is in {}; give another --data-dir, or a token to ask a server", data.dir().display())
            }
        };
        match &self.action {
            None => {
                let all = Page { items: stored.all(&self.search).await?, next: None };
                self.output.print(&all, |page| render::recipes(&page.items))
            }
            Some(Action::Show { id }) => {
                let (mut all, prefix) = (stored.all("").await?, id_prefix(id));
                all.retain(|it| it.id == *id || prefix.as_ref().is_some_and(|prefix| it.id.starts_with(prefix)));
                let recipe = only_candidate(all, |it| format!("{} ({})", it.id, it.key.model)).map_err(bad_input)?;
                let missing = || bad_input(format!("there is no recipe {id}; `warmlap recipes` lists them"));
                self.output.print(&recipe.ok_or_else(missing)?, render::recipe)
            }
            Some(Action::Export { file }) => {
                let json = format!("{:#}\n", json!(Cookbook { recipes: stored.all(&self.search).await? }));
                match file {
                    Some(file) => std::fs::write(file, &json).map_err(cannot("write", file)),
                    None => render::write_exactly(&json),
                }
            }
            Some(Action::Import { file }) => {
                let foreign = format!("{} was not written by `warmlap recipes export`", file.display());
                let recipes = parse(&read_text(file)?).map_err(|error| bad_input(format!("{foreign}: {error}")))?;
                let (given, mut added) = (recipes.len(), 0);
                // The oldest first, since the last to arrive counts as the latest.
                for recipe in recipes.into_iter().rev() {
                    added += stored.import(recipe).await?;
                }
                self.output.print(&Imported { added }, |_| format!("added {added} of {}", count(given, "recipe")))
            }
        }
    }
}
