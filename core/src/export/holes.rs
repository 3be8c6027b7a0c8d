//! Texts with holes, which an export fills in from variables when it runs.

use crate::base::{inherited, shell};

/// Stands on both sides of the name of a variable that is filled in at run time. No command can hold one.
pub const HOLE: char = '\0';

/// The variable for the folder that holds the export.
pub const HERE: &str = "here";

/// Sets that variable.
pub const FIND_HERE: &str = "here=$(CDPATH='' cd -- \"$(dirname -- \"$0\")\" && pwd)\n";

pub fn hole(name: &str) -> String {
    format!("{HOLE}{name}{HOLE}")
}

/// A text with its plain parts and its holes each written in a format's own way.
pub fn fill(text: &str, plain: impl Fn(&str) -> String, variable: impl Fn(&str) -> String) -> String {
    if !text.contains(HOLE) {
        return plain(text);
    }
    let parts = text.split(HOLE).enumerate().filter(|(_, part)| !part.is_empty());
    parts.map(|(index, part)| if index % 2 == 0 { plain(part) } else { variable(part) }).collect()
}

pub fn word(text: &str) -> String {
    fill(text, shell::quote_text, |name| match name {
        HERE => "\"$here\"".to_owned(),
        _ if name.ends_with("PATH") && inherited::placeholder(name).is_some() => format!("\"${{{name}:-}}\""),
        _ => format!("\"${{{name}:?}}\""),
    })
}

/// A flag and its values to a line.
pub fn lines(tokens: &[String]) -> String {
    let words = tokens.iter().enumerate().map(|(index, token)| match index {
        0 => word(token),
        _ if token.starts_with('-') => format!(" \\\n    {}", word(token)),
        _ => format!(" {}", word(token)),
    });
    words.collect()
}
