//! What `bench` and `eval` measured.

use console::style;
use warmlap_core::accuracy::scored::{Counts, Score};
use warmlap_core::text::count;
use warmlap_core::units::clock;

use super::Table;
use crate::commands::bench::BenchReport;
use crate::commands::eval::EvalReport;

fn title(model: &str, simulated: bool) -> String {
    format!("{}{}", style(model).bold(), if simulated { " (simulated)" } else { "" })
}

pub fn bench(report: &BenchReport) -> String {
    let figure = |name: &str, decimals: usize| report.metrics.get(name).map(|value| format!("{value:.decimals$}"));
    let whole = |name| figure(name, 0).unwrap_or_default();
    let cached =
        figure("total_cached_tokens", 0).map(|tokens| format!(", {tokens} of them cached")).unwrap_or_default();
    let mut lines = vec![
        format!("{}: {}", title(&report.model_id, report.simulated), report.workload),
        format!(
            "{} completed and {} failed in {}, at most {} at once (seed {})",
            whole("completed"),
            whole("failed"),
            clock(report.metrics.get("duration").unwrap_or_default()),
            whole("max_concurrent_requests"),
            report.seed
        ),
        format!(
            "{} tokens in ({} lengths{cached}), {} out\n",
            whole("total_input_tokens"),
            report.prompt_lengths,
            whole("total_output_tokens")
        ),
    ];
    lines.extend(
        report
            .rate_steps
            .iter()
            .map(|step| format!("{:>10.2} req/s  {}", step.rate, step.miss.as_deref().unwrap_or("meets the SLOs"))),
    );
    lines.extend(report.rate_steps.first().map(|_| String::new()));

    let mut rates = Table::new(["throughput", "per second"]);
    for (label, name) in [
        ("offered requests", "request_rate"),
        ("requests", "request_throughput"),
        ("requests within the SLOs", "request_goodput"),
        ("output tokens", "output_throughput"),
        ("all tokens", "total_token_throughput"),
    ] {
        figure(name, 2).into_iter().for_each(|value| rates.row([label.to_owned(), value]));
    }
    let statistics = ["mean", "median", "p90", "p99"];
    let mut latencies = Table::new(["latency in ms"].into_iter().chain(statistics));
    for latency in ["ttft", "tpot", "itl", "e2el"] {
        let figures = statistics.map(|statistic| figure(&format!("{statistic}_{latency}_ms"), 2).unwrap_or_default());
        latencies.row([latency.to_uppercase()].into_iter().chain(figures));
    }
    lines.extend([rates.to_string(), latencies.to_string()]);
    lines.extend(
        report
            .errors
            .iter()
            .take(10)
            .map(|(error, times)| format!("{} {}: {error}", style("failed:").red(), count(*times, "request"))),
    );
    lines.extend(report.warnings.iter().map(|warning| format!("{} {warning}", style("warning:").yellow())));
    lines.join("\n")
}

pub fn eval(report: &EvalReport) -> String {
    let counts = report.counts.map(|counts| format!(": {}", in_words(counts))).unwrap_or_default();
    format!("{}{counts}\n\n{}", title(&report.model_id, report.simulated), scores(&report.scores))
}

pub fn in_words(Counts { questions, right, wrong, unparsed, truncated, failed }: Counts) -> String {
    format!("{right} of {questions} right, {wrong} wrong, {unparsed} unparsed, {truncated} truncated, {failed} failed")
}

/// Each score with its interval, and below each run of scores the protocol that they share.
pub fn scores(scores: &[Score]) -> String {
    let group = |same: &[Score]| {
        format!(
            "{}{}\n",
            same.iter().map(|score| format!("{score}\n")).collect::<String>(),
            style(format!("  {}", same[0].protocol)).dim()
        )
    };
    scores.chunk_by(|a, b| a.protocol == b.protocol).map(group).collect()
}
