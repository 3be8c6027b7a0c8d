//! Results go to standard output, and everything else to standard error.

use std::io::{IsTerminal, Write};

use console::{Term, style};
use serde::Serialize;
use warmlap_core::report::Report;

#[derive(clap::Args)]
pub struct Output {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Output {
    pub fn print<T: Serialize>(&self, value: &T, as_text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { harmless(&as_text(value)) };
        match writeln!(std::io::stdout(), "{}", text.trim_end()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// A terminal shows only the end of a long report, so there the result comes again.
pub fn report(report: &Report) -> String {
    let text = warmlap_render::report(report);
    let overflows = Term::stdout().size_checked().is_some_and(|(rows, _)| text.lines().count() > rows.into());
    if overflows { format!("{text}\n{}", warmlap_render::recap(report)) } else { text }
}

/// For a stream of text. A reader that has gone away ends the command quietly.
pub fn print(text: &str) -> anyhow::Result<()> {
    write_exactly(&harmless(text))
}

/// For a file's content, which is changed only on its way to a terminal.
pub fn write_exactly(text: &str) -> anyhow::Result<()> {
    let text = if std::io::stdout().is_terminal() { &harmless(text) } else { text };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => Ok(written?),
    }
}

/// Unlike `eprintln!`, it survives a terminal that has gone away.
pub fn say(line: impl std::fmt::Display) {
    drop(writeln!(std::io::stderr(), "{}", harmless(&line.to_string())));
}

pub fn warn(warning: &str) {
    say(format_args!("{} {warning}", style("warning:").yellow().for_stderr()));
}

/// Asks on a terminal, where anything but a yes is an error. A script is not asked.
pub fn confirm(question: &str) -> anyhow::Result<()> {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Ok(());
    }
    write!(std::io::stderr(), "{} [y/N] ", harmless(question))?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    anyhow::ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
    Ok(())
}

/// Text from specs, engines and models may colour itself, and do nothing else to the terminal.
pub fn harmless(text: &str) -> String {
    let is_parameter = |c: char| c.is_ascii_digit() || c == ';';
    let is_colour = |rest: &str| rest.starts_with('[') && rest[1..].trim_start_matches(is_parameter).starts_with('m');
    let is_kept =
        |at: usize, c: char| !c.is_control() || "\n\t".contains(c) || c == '\x1B' && is_colour(&text[at + 1..]);
    text.char_indices().map(|(at, c)| if is_kept(at, c) { c } else { char::REPLACEMENT_CHARACTER }).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_colours_reach_the_terminal() {
        assert_eq!(
            super::harmless("\x1B[1;32mok\x1B[0m\n\x1B]0;title\x07\r"),
            "\x1B[1;32mok\x1B[0m\n\u{FFFD}]0;title\u{FFFD}\u{FFFD}"
        );
    }
}
