//! Reads commands as people paste them, and prints commands that any shell reads back unchanged.
//!
//! No shell ever runs. What only a shell could do (pipes, substitutions) is refused, with the spot and the fix.

mod lexer;
mod quote;
mod script;

pub use quote::{command_line, quote};
pub use script::{Command, is_variable_name, parse_command, parse_words};

/// Stands for the home folder of the node that runs the command, which `~` and `$HOME` mean.
pub const HOME: &str = "{home}";

/// What `$NAME` gives for one of the spec's `secrets`, so that `NAME=$NAME` can be read as passing it on.
pub fn secret_placeholder(name: &str) -> String {
    format!("{{secrets.{name}}}")
}
