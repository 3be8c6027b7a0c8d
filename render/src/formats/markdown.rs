//! GitHub-flavoured Markdown in which no text from a spec, an engine or a model is markup or a mention.

use itertools::{Itertools, chain};
use warmlap_core::base::text::{count, shorten};
use warmlap_core::base::units::clock;
use warmlap_core::history::Outcome;
use warmlap_core::report::{Entry, Report};
use warmlap_core::spec::Kind;

use crate::opening::{GAIN, NEXT, Opening, Step, TRUST};
use crate::words::{self, Row, figure, interval, of_pair, or_blank};
use crate::{builds, capacity, changes, safety, traffic};

pub const DETAILS: &str = "#### Details";

const LONGEST_CELL: usize = 600;
const LONGEST_BLOCK: usize = 8000;
const MOST_ROWS: usize = 30;

/// Text that stays text, on one line.
pub fn text(raw: &str) -> String {
    let chars: Vec<char> = shorten(raw, LONGEST_CELL).chars().collect();
    let escaped = chars.iter().enumerate().map(|(at, &c)| {
        let (before, after) =
            (at.checked_sub(1).map_or(' ', |at| chars[at]), chars.get(at + 1).copied().unwrap_or(' '));
        match c {
            '_' if before.is_alphanumeric() && after.is_alphanumeric() => c.to_string(),
            '&' | '<' | '>' | '|' | '`' | '\\' | '*' | '_' | '[' | ']' | '~' | '$' => format!("&#{};", c as u32),
            // GitHub finds mentions, references and links after it has decoded entities; a zero-width space parts them.
            '@' | '#' => format!("{c}&#8203;"),
            ':' if after == '/' => ":&#8203;".to_owned(),
            '.' if at >= 3 && chars[at - 3..at].iter().all(|c| c.eq_ignore_ascii_case(&'w')) => "&#8203;.".to_owned(),
            c if c.is_control() => " ".to_owned(),
            c => c.to_string(),
        }
    });
    escaped.collect()
}

/// A block that its content cannot end.
pub fn fenced(language: &str, raw: &str) -> String {
    let content = shorten(raw, LONGEST_BLOCK).replace(|c: char| c.is_control() && c != '\n', " ");
    let fence = "`".repeat(content.split(|c| c != '`').map(str::len).max().unwrap_or_default().max(2) + 1);
    format!("{fence}{language}\n{content}\n{fence}")
}

/// The cells must be Markdown already.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| format!("\n| {} |", row.join(" | ")));
    format!("| {} |\n|{}{}", headings.join(" | "), "---|".repeat(N), rows.collect::<String>())
}

fn folded(summary: &str, content: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{content}\n\n</details>")
}

pub fn gain(report: &Report) -> Option<String> {
    Some(format!("{:+.1}% {} ({})", report.gain_pct?, report.metric.name(), interval(report)))
}

/// A sentence, in which what stands between backticks is code.
fn sentence(raw: &str) -> String {
    let parts = raw.split('`').map(text).enumerate();
    parts.map(|(at, part)| if at % 2 == 0 { part } else { format!("<code>{part}</code>") }).collect()
}

fn bullets(rows: impl IntoIterator<Item = Row>) -> String {
    let filled = rows.into_iter().filter(|(_, lines)| !lines.is_empty());
    filled
        .map(|(label, lines)| format!("- **{label}:** {}", lines.iter().map(|line| text(line)).join("<br>")))
        .join("\n")
}

/// The three questions with their answers, to stand right under a title.
pub fn opening(report: &Report) -> [String; 3] {
    let report = &report.published();
    let Opening { gain, trust, next } = Opening::of(report);
    let warnings = report.warnings.iter().take(MOST_ROWS).map(|warning| ("Warning", vec![warning.clone()]));
    let steps = next.iter().map(|step| match step {
        Step::Advice(advice) => sentence(advice),
        Step::Command(command) => fenced("sh", command),
    });
    [(GAIN, bullets(gain)), (TRUST, bullets(chain(trust, warnings))), (NEXT, steps.collect_vec().join("\n\n"))]
        .map(|(question, answer)| format!("#### {question}\n\n{answer}"))
}

/// What follows the opening, the most important first.
pub fn details(report: &Report) -> Vec<String> {
    let (report, mut sections) = (&report.published(), Vec::new());
    sections.push(report.summary.iter().map(|it| sentence(it)).join(" "));
    let bisected = builds::bisected(report).into_iter().map(|row| row.map(|cell| text(&cell))).collect_vec();
    sections.extend((!bisected.is_empty()).then(|| table(["Build", "Boots", report.metric.name(), ""], bisected)));
    let commands = || fenced("sh", &report.best.launch.listing());
    sections.extend(changes::winner_title(report).map(|title| folded(&text(&title), &commands())));
    for patch in report.best.exact.launch.patches() {
        sections.push(folded(&format!("The patch {}", text(patch.name())), &fenced("diff", patch.text.trim_end())));
    }
    if let Some(patch) = report.patch.as_ref().filter(|patch| !patch.diff.is_empty()) {
        let diff = fenced("diff", patch.diff.replace('\r', "").trim_end());
        sections.push(format!("The change to {}:\n\n{diff}", text(&patch.edited_files())));
    }
    let trade_offs = safety::other_trade_offs(report).map(|it| ("Trade-off", safety::trade_off(it).into()));
    let (capacity, earlier) = (("Capacity", capacity::details(report)), ("Earlier", builds::earlier(report)));
    sections.push(bullets(chain!([capacity], trade_offs, [earlier])));
    let pairs = report.evidence.pairs.iter().take(MOST_ROWS).map(|pair| {
        let [baseline, candidate] =
            [&pair.baseline_metrics, &pair.candidate_metrics].map(|metrics| of_pair(report, metrics.as_ref()));
        [
            text(&pair.candidate),
            baseline,
            candidate,
            pair.gain_pct.map(|gain| format!("{gain:+.1}%")).unwrap_or_default(),
        ]
    });
    if !report.evidence.pairs.is_empty() && !report.is_own_reference() {
        sections
            .push(folded("Validation pairs", &table(["Candidate", "Baseline boot", "Candidate boot", "Gain"], pairs)));
    }
    let arms = traffic::arms(report);
    let classes = traffic::classes(&arms).into_iter().map(|row| row.map(|cell| text(&cell))).collect_vec();
    sections.extend((!classes.is_empty()).then(|| folded("Classes", &table(traffic::CLASSES, classes))));
    let turns = traffic::turns(&arms);
    sections.extend((!turns.is_empty()).then(|| folded("Turns", &table(traffic::TURNS, turns))));
    let rank = |entry: &Entry| entry.search_gain_pct.filter(|_| entry.outcome == Outcome::Measured).unwrap_or(f64::MIN);
    let variants = report.variants.iter().sorted_by(|a, b| rank(b).total_cmp(&rank(a)));
    let rows = variants.take(MOST_ROWS).map(|entry| {
        let gain = words::estimate(entry.search_gain_pct);
        [text(&entry.change), gain, entry.outcome.to_string(), text(entry.reason.as_deref().unwrap_or_default())]
    });
    if report.kind == Kind::Tune && !report.variants.is_empty() {
        let all = count(report.variants.len(), "variant");
        let summary = format!("The best {} of {all}; their gains are estimates from the search", rows.len());
        sections.push(folded(&summary, &table(["Change", "Search estimate", "Outcome", "Why"], rows)));
    }
    let levels = report.sweep.iter().map(|point| {
        let errors = point.errors.iter().map(|(name, error)| format!("{name}: {error}"));
        let others = point.variants.iter().map(|(name, metrics)| format!("{name}: {}", figure(report, Some(metrics))));
        let [baseline, best] = [&point.baseline, &point.best].map(|metrics| figure(report, metrics.as_ref()));
        [point.concurrency.to_string(), baseline, best, text(&others.chain(errors).join("; "))]
    });
    if !report.sweep.is_empty() {
        sections.push(folded("Sweep", &table(["Concurrency", "Baseline", "Best", "Others and errors"], levels)));
    }
    if let Some(profile) = &report.profile {
        let kernels = profile.kernels.iter().take(MOST_ROWS).map(|kernel| {
            [text(&kernel.name), kernel.kind.to_string(), format!("{:.1}%", kernel.share_pct), kernel.calls.to_string()]
        });
        let summary = format!("GPU time: {}", profile.kinds.iter().join(", "));
        sections.push(folded(&summary, &table(["Kernel", "Kind", "Share", "Calls"], kernels)));
    }
    sections.retain(|section| !section.is_empty());
    sections
}

pub fn report(report: &Report) -> String {
    let detail = report.stop_detail.as_ref().map(|detail| report.withheld().mask(detail));
    let setting = [
        ["Stop reason".to_owned(), or_blank(report.stop_reason.map(|reason| format!("`{reason}`")))],
        ["Detail".to_owned(), text(detail.as_deref().unwrap_or("it has not finished"))],
        ["Engine".to_owned(), text(&words::engine(report))],
        ["Workload".to_owned(), text(&report.evidence.workload.to_string())],
        ["Spent".to_owned(), format!("{} in {}", count(report.spent.boots, "boot"), clock(report.spent.run_seconds))],
    ];
    let (title, setting) = (format!("## warmlap: {}", text(&report.name)), table(["", ""], setting));
    chain!([title], opening(report), [DETAILS.to_owned(), setting], details(report)).join("\n\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_neither_markup_nor_a_mention() {
        assert_eq!(text("a\\|b\n@all <b> _x_ p99_ms"), "a&#92;&#124;b @&#8203;all &#60;b&#62; &#95;x&#95; p99_ms");
        assert_eq!(fenced("", "a\r````\n"), "`````\na ````\n\n`````");
    }
}
