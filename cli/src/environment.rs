//! What the CLI reads from its environment.

use std::path::PathBuf;

/// warmlap's folder under an XDG base directory.
pub fn user_dir(variable: &str, under_home: &str) -> PathBuf {
    let base = std::env::var_os(variable).filter(|dir| !dir.is_empty()).map(PathBuf::from);
    base.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(under_home)).join("warmlap")
}

/// An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
