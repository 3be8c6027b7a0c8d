//! What an optimiser is told: once as JSON for a program, and once in words for a model.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use warmlap_core::measure::profile::{Kernel, most_log_gain};
use warmlap_core::report::{Report, VariantStatus};

use crate::formats::markdown::fenced;
use crate::words::{after, estimate, gain, or_blank};

/// One thing that an earlier run left, and what became of it.
#[derive(Serialize)]
pub struct Offer {
    /// The run, from 1.
    #[serde(rename = "try")]
    pub run: u32,
    pub name: String,
    /// Where it was left.
    pub path: String,
    /// Why the session did not take it.
    pub refusal: Option<String>,
    #[serde(skip)]
    pub status: Option<VariantStatus>,
}

pub struct OptimiserTask<'a> {
    pub report: &'a Report,
    pub run: u32,
    pub has_source: bool,
    pub seconds_left: f64,
    pub earlier: &'a [Offer],
}

const WHAT_TO_LEAVE: &str = "## What to leave in this folder

- `NAME.diff`: a unified diff, as `git diff` writes it. It goes on top of the best launch.
- `NAME.yaml`: a variant, or a list of them, with the keys `add`, `remove`, `env`, `config`, `patch`, `files`, `expect_log` and \
`kernels`. Paths are relative to this folder.
- If you leave neither, whatever you change in `source/` is taken as one patch.
- If you leave nothing at all, you are not run again.

Each is built, checked for right answers, and measured. It wins only on fresh boots against the baseline.";

impl Offer {
    fn json(&self) -> Value {
        let (mut offer, status) = (json!(self), json!(self.status));
        let kept = "outcome reason failure_class log_lines search_gain_pct verdict verdict_reason gain_pct gain_ci95_pct in_best";
        kept.split(' ').for_each(|key| offer[key] = status[key].clone());
        offer
    }

    fn words(&self) -> String {
        let fate = self.status.as_ref().map(|VariantStatus { entry, verdict, gain_pct, in_best, .. }| {
            let figure =
                Some(gain(*gain_pct)).filter(|it| !it.is_empty()).unwrap_or_else(|| estimate(entry.search_gain_pct));
            let figure = after(" ", Some(figure).filter(|it| !it.is_empty()));
            let best = if *in_best { ", and it is in the best launch" } else { "" };
            let lines = Some(entry.log_lines.join("\n")).filter(|it| !it.is_empty()).map(|lines| fenced("", &lines));
            let reason = after(": ", entry.reason.as_ref());
            format!("{}{}{figure}{best}{reason}{}", entry.outcome, after(", ", *verdict), after("\n\n", lines))
        });
        let fate = or_blank(fate.or(self.refusal.as_ref().map(|cause| format!("refused: {cause}"))));
        format!("### Try {}: {} ({})\n\n{fate}", self.run, self.name, self.path)
    }
}

impl OptimiserTask<'_> {
    /// With the gain if it took no time at all.
    fn kernels(&self) -> impl Iterator<Item = (&Kernel, f64)> {
        let all = self.report.profile.iter().flat_map(|profile| &profile.kernels);
        all.map(|kernel| (kernel, self.report.metric.percent(most_log_gain(kernel.share_pct))))
    }

    pub fn json(&self) -> Value {
        let Report { id, model, metric, best, gain_pct, summary, diagnosis, evidence, .. } = self.report;
        let kernels = self.kernels().map(|(kernel, most)| {
            let mut kernel = json!(kernel);
            kernel["most_gain_pct"] = most.into();
            kernel
        });
        json!({
            "session": id, "try": self.run, "seconds_left": self.seconds_left.round(),
            "engine": evidence.engine, "engine_version": evidence.engine_version, "model": model,
            "hardware": evidence.node.as_ref().map(|node| node.hardware()),
            "workload": evidence.workload.to_string(), "metric": metric,
            "best": {
                "name": best.name, "change": best.change, "argv": best.exact.launch.starred().argv, "env": best.launch.env,
                "patches": best.exact.launch.patches(), "metrics": best.metrics, "gain_pct": gain_pct.filter(|_| !best.change.is_empty()),
            },
            "summary": summary, "diagnosis": diagnosis, "kernels": Value::from_iter(kernels),
            "source": self.has_source.then_some("source"),
            "earlier": Value::from_iter(self.earlier.iter().map(Offer::json)),
        })
    }

    pub fn markdown(&self) -> String {
        let Report { model, metric, best, summary, evidence, .. } = self.report;
        let hardware = after(" on ", evidence.node.as_ref().map(|node| node.hardware()));
        let aim = format!(
            "Improve {} of {}{}{hardware}, with no change to its answers. The workload is {}.",
            metric.name(),
            evidence.engine,
            after(" with ", model.as_ref()),
            evidence.workload
        );
        let kernels = self.kernels().map(|(Kernel { name, share_pct, shapes, .. }, most)| {
            let shapes = after(" Shapes: ", Some(shapes.join("; ")).filter(|it| !it.is_empty()));
            format!(
                "- `{name}` takes {share_pct:.1}% of the baseline's time, and could give at most {most:+.1}%.{shapes}"
            )
        });
        let section = |title: &str, body: String| if body.is_empty() { body } else { format!("## {title}\n\n{body}") };
        let source = "`source/` is a copy of the engine's source, with the best launch's patches applied.";
        let sections = [
            format!("# Make this server faster\n\n{aim} `task.json` has the same facts."),
            section(
                "The best launch so far",
                fenced("sh", &best.exact.launch.starred().argv.join(" "))
                    + &after("\n\nIts changes: ", Some(&best.change).filter(|it| !it.is_empty())),
            ),
            section("Diagnosis", summary.join("\n")),
            section("The hottest kernels", kernels.collect_vec().join("\n")),
            section("Source", or_blank(self.has_source.then_some(source))),
            section("Your earlier tries", self.earlier.iter().map(Offer::words).join("\n\n")),
            WHAT_TO_LEAVE.to_owned(),
        ];
        sections.iter().filter(|section| !section.is_empty()).join("\n\n") + "\n"
    }
}
