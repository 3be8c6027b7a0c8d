//! The parts of a report that describe the winner: its changes, the Pareto front and the sweep.

use console::style;
use warmlap_core::base::text::{abridge, shorten};
use warmlap_core::history::Verdict;
use warmlap_core::measure::metrics::Metrics;
use warmlap_core::report::{Effect, Report};
use warmlap_core::spec::{BASELINE, Kind};

use super::table::Table;
use super::words::{decimal, estimate, or_blank};

pub fn explanation(report: &Report) -> String {
    let found = &report.explanation;
    let mut table = Table::new(["change", "estimated gain", "95% interval", "note"]).dropping(&[2]);
    let mut row = |effect: &Effect, note: &str| {
        let interval = effect.gain_ci95_pct.map(|[low, high]| format!("{low:+.1}% to {high:+.1}%"));
        let figures = [estimate(Some(effect.gain_pct)), interval.unwrap_or_default()];
        let [gain, interval] =
            if effect.measured || effect.needed_because.is_none() { figures } else { Default::default() };
        table.row([abridge(&effect.change, 48), gain, interval, shorten(note, 70)]);
    };
    for effect in &found.changes {
        let guess = if effect.measured { "" } else { "predicted: the winner never booted without it" };
        row(effect, &effect.needed_because.as_ref().map_or(guess.to_owned(), |why| format!("without it, {why}")));
    }
    found.left_out.iter().for_each(|effect| row(effect, "made no difference, so it is left out"));
    let table = if found.changes.len() + found.left_out.len() > 1 { table.to_string() } else { String::new() };
    let describe = |region: &String| format!("{} {}\n", style("variants fail with").yellow(), shorten(region, 200));
    table + &found.failing_regions.iter().map(describe).collect::<String>()
}

pub fn pareto(report: &Report) -> String {
    let pareto = &report.pareto;
    let mut table = Table::new(["Pareto front", &pareto.throughput_metric, &pareto.latency_metric, "SLO"]);
    for point in &pareto.front {
        let slo = if point.meets_slo { "" } else { "missed" };
        let [throughput, latency] = [point.throughput, point.latency_ms].map(|figure| format!("{figure:.1}"));
        table.row([abridge(&point.name, 40), throughput, latency, slo.to_owned()]);
    }
    if pareto.front.len() > 1 && report.kind == Kind::Tune { table.to_string() } else { String::new() }
}

pub fn sweep(report: &Report) -> String {
    let headings =
        ["concurrency", "launch", "requests", "tok/s", "TTFT p50", "TTFT p99", "TPOT p50", "TPOT p99", "error"];
    let mut table = Table::new(headings).dropping(&[2]);
    for point in &report.sweep {
        let winner = point.best.as_ref().filter(|_| report.verdict == Some(Verdict::ValidatedWin));
        let winner = winner.map(|best| (report.best.name.as_str(), best));
        let variants = point.variants.iter().map(|(name, metrics)| (name.as_str(), metrics));
        let start = |name: &str| [point.concurrency.to_string(), abridge(name, 24)].into_iter();
        for (name, metrics) in point.baseline.iter().map(|metrics| (BASELINE, metrics)).chain(winner).chain(variants) {
            table.row(start(name).chain(figures(metrics)).chain([String::new()]));
        }
        for (name, error) in &point.errors {
            table.row(start(name).chain(figures(&Metrics::default())).chain([shorten(error, 70)]));
        }
    }
    if report.sweep.is_empty() { String::new() } else { table.to_string() }
}

fn figures(metrics: &Metrics) -> impl Iterator<Item = String> + use<> {
    let latency = |name| or_blank(metrics.get(name).map(|value| format!("{value:.1} ms")));
    let latencies = ["p50_ttft_ms", "p99_ttft_ms", "p50_tpot_ms", "p99_tpot_ms"].map(latency);
    [decimal(metrics.get("completed"), 0), decimal(metrics.get("output_throughput"), 1)].into_iter().chain(latencies)
}
