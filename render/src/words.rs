//! What several views write alike.

use std::fmt::Display;

use console::style;
use itertools::Itertools;
use warmlap_core::measure::metrics::Metrics;
use warmlap_core::report::Report;

pub fn or_blank(value: Option<impl Display>) -> String {
    after("", value)
}

/// Blank without a value.
pub fn after(lead: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!("{lead}{value}")).unwrap_or_default()
}

pub fn decimal(value: Option<f64>, places: usize) -> String {
    or_blank(value.map(|value| format!("{value:.places$}")))
}

pub fn figure(report: &Report, metrics: Option<&Metrics>) -> String {
    or_blank(metrics.and_then(|metrics| metrics.get(report.metric.name())).map(|value| report.metric.show(value)))
}

/// Over several levels a gain is a mean, which the figures of one level would contradict.
pub fn of_pair(report: &Report, metrics: Option<&Metrics>) -> String {
    figure(report, metrics.filter(|_| report.levels.is_empty()))
}

/// The version is the baseline's, which needs saying where the report is about another build.
pub fn engine(report: &Report) -> String {
    let whose = or_blank(report.baseline_build().map(|build| format!(" (that of build {build})")));
    let version = report.evidence.engine_version.as_ref().map(|version| format!(" {version}{whose}"));
    format!("{}{}", report.evidence.engine, or_blank(version))
}

pub fn interval(report: &Report) -> String {
    report.gain_ci95_pct.map_or("no interval".into(), |ends| format!("95% interval {}", range(ends)))
}

pub fn range([low, high]: [f64; 2]) -> String {
    format!("{low:+.1}% to {high:+.1}%")
}

pub fn gain(percent: Option<f64>) -> String {
    percent.map(|gain| format!("{gain:+.1}%")).unwrap_or_default()
}

/// A gain of the search, which must never pass for a validated one.
pub fn estimate(percent: Option<f64>) -> String {
    percent.map(|gain| format!("≈{gain:+.1}%")).unwrap_or_default()
}

pub fn simulated(is_simulated: bool) -> &'static str {
    if is_simulated { " (simulated)" } else { "" }
}

/// A label and its lines.
pub type Row = (&'static str, Vec<String>);

/// Lines under one another, with a label before the first. Blank without lines.
pub fn labelled(label: &str, lines: &[String]) -> String {
    if lines.is_empty() { String::new() } else { format!("{label:<10}{}", lines.join("\n          ")) }
}

pub fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}")).join("\n")
}

pub fn warning(text: &String) -> String {
    format!("{} {text}", style("warning:").yellow())
}
