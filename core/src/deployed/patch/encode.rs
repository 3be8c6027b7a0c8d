//! Writes a value so that a format's reader gives it back.

use itertools::Itertools;

use crate::base::inherited;
use crate::base::shell::{quote, quote_text};
use crate::base::traced::{Notation, Quoting, Spot};

pub fn is_plain(text: &str) -> bool {
    quote_text(text) == text
}

/// Whether YAML reads it as this very text when it has no quotes.
pub fn is_plain_yaml(text: &str) -> bool {
    let is_word = |word: &&str| text.eq_ignore_ascii_case(word);
    let is_typed = ["true", "false", "yes", "no", "on", "off", "y", "n", "null", "-"].iter().any(is_word)
        || text.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit());
    is_plain(text)
        && !is_typed
        && !text.ends_with(':')
        && !text.contains(',')
        && !text.starts_with(['@', '%', '=', '.'])
}

fn escaped(text: &str, special: &[char]) -> String {
    text.chars().flat_map(|c| special.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// As it must be written at a spot, within whatever quotes are open there.
pub fn within(text: &str, spot: Spot) -> String {
    let written = spot.layers().fold(text.to_owned(), |text, layer| match layer {
        // Only a shell's quotes can keep these two from ending the scalar.
        Quoting::YamlPlain => text.replace(": ", ":'' ").replace(" #", " ''#"),
        Quoting::YamlSingle => text.replace('\'', "''"),
        Quoting::YamlDouble => json(&text).chars().dropping(1).dropping_back(1).collect(),
        Quoting::Dollars => text.replace('$', "$$"),
        Quoting::Percents => text.replace('%', "%%"),
        Quoting::ShellBare => quote(&text),
        Quoting::ShellSingle => text.replace('\'', r"'\''"),
        Quoting::ShellDouble => escaped(&text, &['$', '`', '"', '\\']),
        Quoting::Backslashes(quote) => escaped(&text, &[char::from(quote), '\\']),
    });
    inherited::shown(&written)
}

/// One whole value at a spot. `like` is the quote that its neighbour starts with.
pub fn whole(text: &str, notation: Notation, spot: Spot, like: Option<char>) -> String {
    let in_quotes = |text: &str| match text.contains('"') && !text.contains(['\'', '\\']) {
        true => format!("'{text}'"),
        false => format!("\"{}\"", escaped(text, &['"', '\\'])),
    };
    let word = match notation {
        Notation::Shell if like == Some('"') && is_plain(text) && spot.layers().next().is_none() => in_quotes(text),
        Notation::Shell => quote(text),
        Notation::Unquotable => text.to_owned(),
        Notation::Words | Notation::Unit | Notation::Dotenv if is_plain(text) && like.is_none() => text.to_owned(),
        Notation::Unit => in_quotes(&text.replace('$', "$$")),
        Notation::Dotenv if text.contains('$') && !text.contains('\'') => format!("'{text}'"),
        Notation::Words | Notation::Dotenv => in_quotes(text),
        Notation::Yaml { has_variables, .. } => {
            let text = if has_variables { text.replace('$', "$$") } else { text.to_owned() };
            match like {
                None if is_plain_yaml(&text) => text,
                _ if (like == Some('\'') || text.contains('"')) && !text.contains(char::is_control) => {
                    format!("'{}'", text.replace('\'', "''"))
                }
                _ => json(&text),
            }
        }
    };
    within(&word, spot)
}
