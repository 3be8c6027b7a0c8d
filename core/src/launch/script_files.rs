//! The files that a script writes for its server, or that a manifest holds. They travel with the launch.

use std::collections::BTreeMap;

use super::command::{Launch, file_placeholder};
use super::dialect::Dialect;
use super::engine::Catalog;
use super::file::File;
use crate::base::text::base_name;
use crate::base::traced::{Remark, Token};

/// `argv` is the launch's, and `written` has each file's text by its path.
pub(super) fn carry(
    launch: &mut Launch,
    argv: &[Token],
    written: &BTreeMap<String, Result<String, Remark>>,
    catalog: &Catalog,
) -> Result<(), Remark> {
    let dialect = catalog.recognise(&launch.argv).map(Dialect::new);
    let is_same = |a: &str, b: &str| a.trim_start_matches("./") == b.trim_start_matches("./");
    for (path, text) in written.iter().filter(|(path, _)| !path.ends_with(".log")) {
        let names_it = |token: &Token| is_same(token.text.rsplit('=').next().unwrap_or_default(), path);
        let Some(at) = argv.iter().position(names_it) else { continue };
        let text = text.as_ref().map_err(Remark::clone)?;
        let config = dialect.filter(|dialect| dialect.config_path(launch).is_some_and(|config| is_same(&config, path)));
        match config.zip(File::read_yaml(text)) {
            Some((dialect, content)) => dialect.set_config(launch, content),
            None if at == 0 || path.ends_with(".sh") => {
                let message =
                    "warmlap does not follow a script that is written here; put the server's own command in its place";
                return Err(Remark::at(argv[at].spot(), message));
            }
            None => {
                let name = base_name(path).replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
                let (key, flag) = (
                    format!("written.{}", launch.files.len()),
                    argv[at].text.rfind('=').map_or("", |end| &argv[at].text[..=end]),
                );
                launch.argv[at] = format!("{flag}{}", file_placeholder(&key));
                launch.files.insert(key, File::Text { name, text: text.clone() });
            }
        }
    }
    Ok(())
}
