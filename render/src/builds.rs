//! What `watch` and `bisect` found, a series of builds, and what earlier tunings reached.

use console::style;
use itertools::{Itertools, chain};
use warmlap_core::api::BuildSeries;
use warmlap_core::base::stats::mean;
use warmlap_core::base::text::{count, shorten};
use warmlap_core::report::{Bisection, Report};
use warmlap_core::spec::series::WatchedBuild;

use crate::table::Table;
use crate::words::{after, decimal, gain, or_blank, range, simulated};

pub const SERIES_HEADINGS: [&str; 8] =
    ["build", "judged", "result", "against", "gain", "95% interval", "level", "score"];

fn measured(percent: Option<f64>, interval: Option<[f64; 2]>, metric: &str) -> Option<String> {
    Some(format!("{:+.1}% in {metric}{}", percent?, after(", 95% interval ", interval.map(range))))
}

/// The result in a few words, and then its grounds. Only for a session of `watch` or `bisect`.
pub fn finding(report: &Report) -> Option<Vec<String>> {
    let (metric, of_simulation) = (report.metric.name(), simulated(report.simulated));
    if let Some(bisection @ Bisection { gain_pct, gain_ci95_pct, detail, first_bad, .. }) = &report.bisection {
        let figures = measured(*gain_pct, *gain_ci95_pct, metric);
        let figures =
            figures.map(|it| if first_bad.is_some() { it } else { format!("from the first build to the last: {it}") });
        let name = bisection.in_brief().unwrap_or_else(|| "none yet".to_owned());
        return Some(chain([format!("{name}{of_simulation}"), detail.clone()], figures).collect());
    }
    let watched @ WatchedBuild { series, build, .. } = report.watch.as_ref()?;
    let result = watched.result_in_words();
    let known = watched
        .broken_since
        .as_ref()
        .filter(|_| !watched.is_news)
        .map(|first| format!("it has been broken since {first}"));
    let lines = [format!("{result}{of_simulation}: {build} in the series {series}"), watched.detail.clone()];
    Some(chain!(lines, measured(watched.gain_pct, watched.gain_ci95_pct, metric), known).collect())
}

/// The builds that a bisection tried: the name, the boots, the mean score and a remark.
pub fn bisected(report: &Report) -> Vec<[String; 4]> {
    let Some(Bisection { builds, last_good, first_bad, .. }) = &report.bisection else { return Vec::new() };
    let tried = builds.iter().filter(|build| !build.scores.is_empty() || build.cause.is_some());
    let rows = tried.map(|build| {
        let ends = [(last_good, "last good"), (first_bad, "first bad")];
        let role =
            ends.into_iter().find(|(name, _)| name.as_ref() == Some(&build.name)).map(|(_, role)| role.to_owned());
        let remark = chain(role, build.cause.as_ref().map(|cause| shorten(cause, 100))).join(": ");
        let score = or_blank(mean(&build.scores).map(|score| report.metric.show(score)));
        [build.name.clone(), build.scores.len().to_string(), score, remark]
    });
    rows.collect()
}

pub fn bisection(report: &Report) -> String {
    let rows = bisected(report);
    if rows.is_empty() {
        String::new()
    } else {
        Table::of(["build", "boots", report.metric.name(), ""], rows).to_string()
    }
}

pub fn earlier(report: &Report) -> Vec<String> {
    let each = report.earlier.iter().map(|it| {
        let score = report.metric.show(it.score);
        format!(
            "session {} reached {score} {}; the best here is {:+.1}% from that, but those boots were not paired",
            it.id,
            it.occasion(),
            it.gain_pct
        )
    });
    each.collect()
}

pub fn series_row(build: &WatchedBuild) -> [String; 8] {
    let day = build.finished_at.as_deref().and_then(|time| time.split('T').next());
    [
        build.build.clone(),
        or_blank(day),
        format!("{}{}", build.result_in_words(), simulated(build.simulated)),
        or_blank(build.against.as_ref()),
        gain(build.gain_pct),
        or_blank(build.gain_ci95_pct.map(range)),
        gain(build.level_pct),
        decimal(build.score, 1),
    ]
}

/// The builds of its latest segment that brought news, each as a sentence.
pub fn steps(series: &BuildSeries) -> Vec<String> {
    let segment = series.builds.last().map(|last| last.segment);
    let news = series.builds.iter().filter(|build| build.is_news && Some(build.segment) == segment);
    news.map(|it| {
        format!("{} at {}{}: {}", it.result, it.build, after(", ", it.gain_pct.map(|it| gain(Some(it)))), it.detail)
    })
    .collect()
}

pub const LEVEL: &str = "level: the gain since the series began, or last began anew, from paired boots. score: the raw figure, which varies with the node.";

pub fn series(series: &BuildSeries) -> String {
    let metric = or_blank(series.builds.last().map(|last| &last.metric));
    let heading = format!("{}: {}, by {metric}", style(&series.name).bold(), count(series.builds.len(), "build"));
    let table = Table::of(SERIES_HEADINGS, series.builds.iter().map(series_row)).dropping(&[1, 7, 5]);
    chain!([heading, String::new(), table.to_string()], steps(series), [style(LEVEL).dim().to_string()]).join("\n")
        + "\n"
}

/// From the latest build of each.
pub fn all_series(latest: &[WatchedBuild]) -> String {
    if latest.is_empty() {
        return "There is no series yet. Start one with `warmlap watch SPEC --series NAME --build ID`.".to_owned();
    }
    let rows = latest.iter().map(|it| {
        let [build, day, result, .., level, _] = series_row(it);
        [it.series.clone(), build, day, result, level]
    });
    Table::of(["series", "latest build", "judged", "result", "level"], rows).to_string()
}
