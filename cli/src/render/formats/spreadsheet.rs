//! CSV, with a row for each launch.

use indexmap::IndexSet;
use warmlap_core::report::Report;

/// A spreadsheet takes what starts like a formula or a number for one, and a leading apostrophe for "this is text".
fn as_text(cell: &str) -> String {
    let is_safe =
        cell.chars().next().is_none_or(char::is_alphabetic) && !["true", "false"].contains(&&*cell.to_lowercase());
    format!("{}{cell}", if is_safe { "" } else { "'" })
}

pub fn report(report: &Report) -> anyhow::Result<String> {
    let entries = || [&report.baseline].into_iter().chain(&report.variants);
    let metrics: IndexSet<&str> =
        entries().flat_map(|entry| &entry.metrics).flat_map(|metrics| metrics.names()).collect();
    // Every cell is quoted, since some locales split at a semicolon.
    let mut sheet = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    let texts = ["name", "change", "outcome", "reason", "command", "verdict", "simulated"];
    let numbers = ["gain_pct", "gain_ci95_low_pct", "gain_ci95_high_pct", "search_gain_pct", "accuracy"];
    sheet.write_record(texts.into_iter().chain(numbers).chain(metrics.iter().copied()))?;
    for entry in entries() {
        let judged = report.candidate.as_ref().filter(|candidate| candidate.name == entry.name);
        let (entry, judged) = (judged.unwrap_or(entry), judged.map(|_| report));
        let (outcome, verdict) =
            (entry.outcome.to_string(), judged.map(|report| report.verdict.to_string()).unwrap_or_default());
        let (reason, simulated) =
            (entry.reason.as_deref().unwrap_or_default(), if report.simulated { "yes" } else { "no" });
        let texts =
            [&*entry.name, &entry.change, &outcome, reason, &entry.launch.command, &verdict, simulated].map(as_text);
        let [low, high] = [0, 1].map(|end| Some(judged?.gain_ci95_pct?[end]));
        let numbers = [
            judged.and_then(|report| report.gain_pct),
            low,
            high,
            entry.search_gain_pct,
            entry.accuracy.as_ref().and_then(|a| a.score),
        ];
        let numbers = numbers.into_iter().chain(metrics.iter().map(|name| entry.metrics.as_ref()?.get(name)));
        sheet.write_record(
            texts.into_iter().chain(numbers.map(|number| number.map(|number| number.to_string()).unwrap_or_default())),
        )?;
    }
    Ok(String::from_utf8(sheet.into_inner()?)?)
}
