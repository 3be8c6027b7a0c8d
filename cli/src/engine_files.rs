//! The user's own engine descriptions.

use std::path::{Path, PathBuf};

use warmlap_core::base::text;
use warmlap_core::launch::engine::Catalog;

use crate::environment::user_dir;
use crate::exit::refuse;
use crate::files::{fault_in, read_document};

pub fn is_path(engine: &str) -> bool {
    engine.contains('/') || [".yaml", ".yml", ".json"].iter().any(|ending| engine.ends_with(ending))
}

/// Returns the engine's name.
pub fn add_description(catalog: &mut Catalog, path: &Path) -> anyhow::Result<String> {
    catalog.add(&read_document(path)?).map(|engine| engine.name.clone()).map_err(fault_in(path))
}

/// The built-in engines, with the user's own ahead of them.
pub fn user_catalog() -> anyhow::Result<Catalog> {
    let chosen = std::env::var_os("WARMLAP_ENGINES").map(PathBuf::from);
    let dir = chosen.clone().unwrap_or_else(|| user_dir("XDG_CONFIG_HOME", ".config").join("engines"));
    let mut paths: Vec<PathBuf> = match std::fs::read_dir(&dir) {
        Err(error) if chosen.is_some() => refuse!("cannot read WARMLAP_ENGINES, {}: {error}", dir.display()),
        entries => entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect(),
    };
    paths.retain(|path| is_path(text::base_name(&path.to_string_lossy())));
    paths.sort();
    let mut catalog = Catalog::built_in().clone();
    paths.iter().try_for_each(|path| add_description(&mut catalog, path).map(drop))?;
    Ok(catalog)
}
