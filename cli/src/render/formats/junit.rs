//! JUnit XML. The session and its verdict are the tests; a variant that failed in a search is a finding, and is skipped.

use warmlap_core::planner::{Outcome, Verdict};
use warmlap_core::report::{Entry, Report};

use super::markdown;
use crate::render::verdict::verdict_sentences;

fn escape(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '&' | '<' | '>' | '"' | '\n' | '\t' => format!("&#{};", c as u32),
        // XML 1.0 has no way to write these.
        '\0'..' ' | '\u{FFFE}' | '\u{FFFF}' => char::REPLACEMENT_CHARACTER.to_string(),
        c => c.to_string(),
    });
    escaped.collect()
}

struct Case {
    name: String,
    /// `failure`, `error` or `skipped`, with its message.
    trouble: Option<(&'static str, String)>,
    output: String,
}

fn launch_case(entry: &Entry) -> Case {
    let why = format!("{}: {}", entry.outcome, entry.reason.as_deref().unwrap_or_default());
    Case {
        name: format!("launch {}", entry.name),
        trouble: (entry.outcome != Outcome::Measured).then_some(("skipped", why)),
        output: format!("{}\n{}", entry.launch.command, entry.log_tail.join("\n")),
    }
}

/// `failed_condition` is a `--fail-on` condition that holds.
pub fn report(report: &Report, failed_condition: Option<&str>) -> String {
    let stop = report.stop_reason.map_or("unfinished".to_owned(), |reason| reason.to_string());
    let stop = format!("{stop}: {}", report.stop_detail.as_deref().unwrap_or_default());
    let is_orderly = report.stop_reason.is_some_and(|reason| reason.is_orderly());
    let verdict = format!("{}: {}", markdown::verdict(report), verdict_sentences(report).join("; "));
    let trouble = match (failed_condition, report.verdict) {
        (Some(condition), _) => Some(("failure", format!("--fail-on {condition} holds; {verdict}"))),
        (_, Verdict::Flagged) => Some(("failure", verdict.clone())),
        (_, Verdict::Unvalidated) => Some(("skipped", verdict.clone())),
        _ => None,
    };
    let mut cases = vec![
        Case { name: "session".to_owned(), trouble: (!is_orderly).then(|| ("error", stop.clone())), output: stop },
        Case { name: "verdict".to_owned(), trouble, output: verdict },
    ];
    cases.extend([&report.baseline].into_iter().chain(&report.variants).map(launch_case));

    let name = escape(&format!("{}{}", report.name, if report.simulated { " (simulated)" } else { "" }));
    let [failures, errors, skipped] = ["failure", "error", "skipped"]
        .map(|kind| cases.iter().filter(|case| case.trouble.as_ref().is_some_and(|(own, _)| *own == kind)).count());
    let body = cases.iter().map(|case| {
        let trouble: String =
            case.trouble.iter().map(|(kind, message)| format!(r#"<{kind} message="{}"/>"#, escape(message))).collect();
        let (case, output) = (escape(&case.name), escape(&case.output));
        format!(
            "    <testcase classname=\"{name}\" name=\"{case}\">{trouble}<system-out>{output}</system-out></testcase>\n"
        )
    });
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{name}" tests="{}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="{:.3}">
{}  </testsuite>
</testsuites>
"#,
        cases.len(),
        report.spent.run_seconds,
        body.collect::<String>()
    )
}
