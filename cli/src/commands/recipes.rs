//! `recipes`: what finished sessions have taught, on a server or on this machine.

use std::path::PathBuf;

use serde_json::json;
use warmlap_core::api::{Imported, Page};
use warmlap_core::recipe::{Cookbook, FindingKind, Recipe};
use warmlap_core::text::{self, count, shorten};
use warmlap_server::{DataDir, Store};

use crate::client::Client;
use crate::exit::bad_input;
use crate::options::{Data, Remote};
use crate::render::{self, Output, Table};

const PAGE: u32 = 100;

#[derive(clap::Args)]
pub struct Recipes {
    #[command(subcommand)]
    action: Option<Action>,
    /// A part of the model, the architecture, the engine or the hardware
    #[arg(long, global = true, value_name = "TEXT", default_value = "")]
    search: String,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show one recipe's wins, dead ends and launches that cannot boot
    Show { id: String },
    /// Write them as JSON
    Export {
        /// [default: standard output]
        file: Option<PathBuf>,
    },
    /// Add those of a file. One that is here already is left as it is
    Import { file: PathBuf },
}

enum Shelf {
    Server(Client),
    Folder(Store),
}

impl Shelf {
    async fn all(&self, part: &str) -> anyhow::Result<Vec<Recipe>> {
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let page: Page<Recipe> = match self {
                Self::Server(client) => {
                    client.get(&["recipes"], &json!({"q": part, "after": after, "limit": PAGE})).await?
                }
                Self::Folder(store) => store.recipes(part, after.as_deref(), PAGE).await?,
            };
            all.extend(page.items);
            after = page.next;
            if after.is_none() {
                return Ok(all);
            }
        }
    }

    /// One at a time, since a request's size is limited.
    async fn import(&self, recipe: Recipe) -> anyhow::Result<u64> {
        match self {
            Self::Server(client) => {
                Ok(client.post::<Imported>(&["recipes"], &Cookbook { recipes: vec![recipe] }).await?.added)
            }
            Self::Folder(store) => Ok(store.import_recipes(&[recipe], None).await?),
        }
    }
}

fn read(file: &PathBuf) -> anyhow::Result<Vec<Recipe>> {
    let text = text::decode(&std::fs::read(file)?).map_err(anyhow::Error::msg)?;
    let Cookbook { recipes } = serde_json::from_str(&text)?;
    recipes.iter().try_for_each(|recipe| recipe.check().map_err(|error| anyhow::anyhow!("{}: {error}", recipe.id)))?;
    Ok(recipes)
}

fn table(recipes: &[Recipe]) -> String {
    if recipes.is_empty() {
        return "There are no such recipes. Each session that tries a variant leaves one.".to_owned();
    }
    let mut table =
        Table::new(["id", "model", "engine", "hardware", "workload", "dead ends", "cannot boot", "gain", "win"])
            .dropping(&[4, 5, 6]);
    for Recipe { id, key, findings, simulated, .. } in recipes {
        let of_kind = |kind| findings.iter().filter(move |finding| finding.kind == kind);
        let win = of_kind(FindingKind::Win).next();
        let gpus = key.gpus.filter(|&gpus| gpus > 0).map(|gpus| format!("{gpus} × ")).unwrap_or_default();
        table.row([
            id.clone(),
            shorten(&key.model, 32) + if *simulated { " (simulated)" } else { "" },
            shorten(&format!("{} {}", key.engine, key.engine_version.as_deref().unwrap_or_default()), 24),
            shorten(&(gpus + key.hardware.as_deref().unwrap_or_default()), 28),
            shorten(&key.workload, 40),
            of_kind(FindingKind::DeadEnd).count().to_string(),
            of_kind(FindingKind::CannotBoot).count().to_string(),
            win.and_then(|win| win.gain_pct).map(|gain| format!("{gain:+.1}%")).unwrap_or_default(),
            win.map(|win| shorten(&win.change, 60)).unwrap_or_default(),
        ]);
    }
    table.to_string()
}

fn findings(recipe: &Recipe) -> String {
    let mut rows = Table::new(["finding", "gain", "change", "why"]);
    for finding in &recipe.findings {
        let gain = finding.gain_pct.map(|gain| format!("{gain:+.1}%")).unwrap_or_default();
        rows.row([
            finding.kind.to_string(),
            gain,
            shorten(&finding.change, 80),
            shorten(finding.reason.as_deref().unwrap_or_default(), 80),
        ]);
    }
    let shares: Vec<String> = recipe.profile.iter().map(ToString::to_string).collect();
    let parts = [
        Some(table(std::slice::from_ref(recipe))),
        (!recipe.findings.is_empty()).then(|| rows.to_string()),
        (!shares.is_empty()).then(|| format!("GPU time: {}", shares.join(", "))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

impl Recipes {
    pub async fn run(self) -> anyhow::Result<()> {
        let shelf = match self.remote.has_token() && self.data.data_dir.is_none() {
            true => Shelf::Server(Client::remote(&self.remote)?),
            false => Shelf::Folder(Store::open(&DataDir::create(&self.data.tune_dirs()[0])?).await?),
        };
        match &self.action {
            None => self
                .output
                .print(&Page { items: shelf.all(&self.search).await?, next: None }, |page| table(&page.items)),
            Some(Action::Show { id }) => {
                let recipe = shelf.all("").await?.into_iter().find(|recipe| recipe.id == *id);
                self.output.print(
                    &recipe
                        .ok_or_else(|| bad_input(format!("there is no recipe {id}; `warmlap recipes` lists them")))?,
                    findings,
                )
            }
            Some(Action::Export { file }) => {
                let json = format!("{:#}\n", json!(Cookbook { recipes: shelf.all(&self.search).await? }));
                let save = |file: &PathBuf| {
                    std::fs::write(file, &json)
                        .map_err(|error| bad_input(format!("cannot write {}: {error}", file.display())))
                };
                file.as_ref().map_or_else(|| render::write_exactly(&json), save)
            }
            Some(Action::Import { file }) => {
                let recipes = read(file).map_err(|error| {
                    bad_input(format!("{} is not a file of `warmlap recipes export`: {error}", file.display()))
                })?;
                let (given, mut added) = (recipes.len(), 0);
                // The oldest first, since the last to arrive counts as the latest.
                for recipe in recipes.into_iter().rev() {
                    added += shelf.import(recipe).await?;
                }
                self.output.print(&Imported { added }, |_| format!("added {added} of {}", count(given, "recipe")))
            }
        }
    }
}
