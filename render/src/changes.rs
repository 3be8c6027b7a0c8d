//! What the winner changes, in full, for a terminal: its layout and its diffs.

use console::style;
use itertools::{Itertools, chain};
use warmlap_core::history::Verdict;
use warmlap_core::launch::Printed;
use warmlap_core::report::Report;

use crate::words::{after, indented, or_blank};

const PATCH_LINES_SHOWN: usize = 20;

/// Its command, or those of its parts.
pub fn commands(launch: &Printed) -> String {
    indented(&if launch.parts.is_empty() { launch.command.clone() } else { launch.listing() })
}

/// The title for a winner whose commands the first screen leaves to `export`.
pub fn winner_title(report: &Report) -> Option<String> {
    let best = &report.best;
    let image = after(", in the image ", best.launch.image.as_ref());
    match () {
        () if report.verdict != Some(Verdict::ValidatedWin) => None,
        () if !best.launch.parts.is_empty() => Some("The layout to run".to_owned()),
        () => (!best.exact.launch.patches().is_empty())
            .then(|| format!("The command that starts the patched engine{image}")),
    }
}

pub fn winner(report: &Report) -> String {
    or_blank(winner_title(report).map(|title| format!("{title}:\n{}", commands(&report.best.launch))))
}

fn coloured<'a>(diff: impl Iterator<Item = &'a str>) -> String {
    let lines = diff.map(|line| match line.chars().next() {
        Some('+') => format!("  {}", style(line).green()),
        Some('-') => format!("  {}", style(line).red()),
        _ => format!("  {line}"),
    });
    lines.collect_vec().join("\n")
}

/// The start of each of the winner's patches to the engine, and the change to the launch file.
pub fn diffs(report: &Report) -> String {
    let of_source = report.best.exact.launch.patches().iter().map(|patch| {
        let more = format!("\n  … `warmlap export {} --format patch --out patches` writes all of it", report.id);
        let more = if patch.text.lines().count() > PATCH_LINES_SHOWN { more.as_str() } else { "" };
        format!("The patch {}:\n{}{more}", patch.name(), coloured(patch.text.lines().take(PATCH_LINES_SHOWN)))
    });
    let of_file = report.patch.iter().filter(|patch| !patch.diff.is_empty());
    let of_file =
        of_file.map(|patch| format!("The change to {}:\n{}", patch.edited_files(), coloured(patch.diff.lines())));
    chain(of_source, of_file).join("\n\n")
}
