//! Whole sessions through the real planner, in virtual time.

mod builds;
mod capacity;
mod disorder;
mod explanations;
mod fleets;
mod gpus;
mod judgements;
mod knowledge;
mod latecomers;
mod layouts;
mod levels;
mod limits;
mod policy;
mod reports;
mod safety;
mod search;
mod verdicts;

use warmlap_core::base::digest::derive_seed;
use warmlap_core::history::{Block, Phase, StopReason, Verdict, VerdictReason};
use warmlap_core::report::Report;
use warmlap_sim::harness::{Boot, Scene, Session};

/// A session whose variants add the flags `--a`, `--b` and so on.
fn session(variants: &str, more: &[&str]) -> Session {
    let variants: Vec<String> =
        variants.split_whitespace().map(|name| format!("{{name: {name}, add: --{name}}}")).collect();
    Session::new(&[&[format!("variants=[{}]", variants.join(", ")).as_str()], more].concat())
}

/// 1,000 tokens a second times the factor of each flag, with half a percent of repeatable noise.
fn speed(scene: &Scene<'_>, factors: &[(&str, f64)]) -> f64 {
    let noise = derive_seed(1, "noise", scene.job.number.into()) as f64 / u64::MAX as f64 / 100.0 - 0.005;
    factors.iter().filter(|(name, _)| scene.has(name)).map(|(_, factor)| factor).product::<f64>()
        * 1000.0
        * (1.0 + noise)
}

fn world<'a>(factors: &'a [(&'a str, f64)]) -> impl FnMut(&Scene<'_>) -> Boot + 'a {
    |scene| Boot::serves(speed(scene, factors))
}

fn is_in(block: &Block, phase: Phase) -> bool {
    block.purpose.phase() == phase
}

fn ending(report: &Report) -> (StopReason, Verdict, Option<VerdictReason>) {
    (report.stop_reason.unwrap(), report.verdict.unwrap(), report.verdict_reason)
}

fn booted(report: &Report, phase: Phase) -> Vec<&str> {
    report.evidence.jobs.iter().filter(|job| job.phase == phase).map(|job| job.name.as_str()).collect()
}
