//! What do I do now?

use itertools::{Itertools, chain};
use warmlap_core::history::VerdictReason::*;
use warmlap_core::history::{Outcome, StopReason, Verdict};
use warmlap_core::report::{BisectResult, Bisection, Entry, Report, Status};
use warmlap_core::spec::series::{BuildResult, WatchedBuild};

use crate::safety;

pub enum Step {
    Advice(String),
    /// To be copied as it is.
    Command(String),
}

use Step::{Advice, Command};

pub fn steps(report: &Report) -> Vec<Step> {
    if let Some(watched) = &report.watch {
        return after_watch(report, watched);
    }
    match (report.stop_reason, &report.bisection) {
        _ if report.verdict == Some(Verdict::ValidatedWin) => after_win(report),
        _ if report.status != Status::Finished => {
            vec![Advice("The session has not finished. Wait for its result before you change anything.".to_owned())]
        }
        (Some(stop), _) if StopReason::FAILURES.contains(&stop) => after_failure(report, stop),
        (_, Some(bisection)) => after_bisection(report, bisection),
        _ if !report.kind.has_verdict() => {
            vec![Advice("Read the figures below. `warmlap tune` looks for a faster command.".to_owned())]
        }
        _ => without_a_win(report),
    }
}

fn run(advice: impl Into<String>, command: String) -> Vec<Step> {
    vec![Advice(format!("{}:", advice.into())), Command(command)]
}

fn after_win(report: &Report) -> Vec<Step> {
    let (best, id) = (&report.best.launch, &report.id);
    let mut steps = if !report.best.exact.launch.patches().is_empty() {
        let advice = "The winner patches the engine's source. Write a script that builds and starts it";
        run(advice, format!("warmlap export {id} --out winner"))
    } else if !best.parts.is_empty() {
        let advice = "The winner has several parts. Write a script that starts them all, with their addresses";
        run(advice, format!("warmlap export {id} --out winner"))
    } else {
        let conditions = chain!(
            ["Run this".to_owned()],
            best.image.as_ref().map(|image| format!("in the image {image}")),
            best.instances.map(|instances| format!("{instances} times, each on its own GPUs and port")),
            (!report.baseline.inherited.is_empty()).then(|| "with the inherited variables below".to_owned()),
            best.command.contains(":?}\"").then(|| "with your keys in the variables that it names".to_owned()),
        );
        run(conditions.collect_vec().join(", "), best.command.clone())
    };
    if let Some(patch) = report.patch.as_ref().filter(|patch| !patch.is_empty()) {
        let way = format!("warmlap export {id} --format patch | patch -p1");
        match &patch.refusal {
            Some(refusal) => steps.push(Advice(refusal.clone())),
            None => steps.extend(run(format!("Or update {}, from its folder", patch.file), way)),
        }
        steps.extend(patch.notes.iter().cloned().map(Advice));
    }
    steps
}

fn read_log(report: &Report, entry: &Entry, advice: &str) -> Vec<Step> {
    let job = entry.failed_job;
    job.map(|job| run(advice, format!("warmlap logs {} --job {job}", report.id))).unwrap_or_default()
}

fn go_on(report: &Report) -> Vec<Step> {
    let limit = match report.stop_reason {
        Some(StopReason::TimeExhausted) => " --budget TIME",
        Some(StopReason::BootsExhausted) => " --set budget.boots=N",
        Some(StopReason::TrialsExhausted) => " --set budget.trials=N",
        Some(StopReason::GpuHoursExhausted) => " --set budget.gpu_hours=N",
        _ => "",
    };
    let budget = if limit.is_empty() { "" } else { ", with a larger total budget" };
    let advice = format!("To go on from here{budget}");
    run(advice, format!("warmlap resume {}{limit}", report.id))
}

fn after_failure(report: &Report, stop: StopReason) -> Vec<Step> {
    let advice = match stop {
        StopReason::QueueTimeout => "No agent took the session. See what `warmlap agents` shows, and submit it again.",
        StopReason::AgentLost => {
            "Its agent was lost. Check that node with `warmlap doctor`, and run the session again."
        }
        StopReason::InternalError => "This is a fault in warmlap. Please report it, with the server's log.",
        _ => "There is no baseline to compare with. Fix what stopped the session, and run it again.",
    };
    chain([Advice(advice.to_owned())], read_log(report, &report.baseline, "The baseline's log is here")).collect()
}

fn without_a_win(report: &Report) -> Vec<Step> {
    let misses_slo = report.baseline.outcome == Outcome::SloRejected;
    let stand =
        if misses_slo { "Your command misses an SLO, and no better one is proved." } else { "Keep your command." };
    let trade_off = report.trade_offs.iter().find(|it| safety::is_the_verdicts(report, it));
    let further = match (trade_off, report.verdict_reason, &report.candidate) {
        (Some(trade_off), ..) => {
            vec![Advice(format!("To accept the trade-off, run again with --set {}", trade_off.accept_with))]
        }
        (_, Some(NoBudget | Stopped), _) => go_on(report),
        (_, Some(Inconclusive), _) => {
            vec![Advice("To see a smaller change, run again on a quieter node or with more --requests.".to_owned())]
        }
        (_, Some(LaunchFailed | NotEngaged), Some(candidate)) => {
            read_log(report, candidate, "The candidate's log is here")
        }
        (_, Some(SloUnmet), _) => vec![Advice("Lower the load, loosen the SLO, or give it more GPUs.".to_owned())],
        (_, Some(NoCandidate), _) if !report.trade_offs.is_empty() => {
            vec![Advice("Or accept one of the trade-offs below.".to_owned())]
        }
        (_, Some(NoCandidate), _) => vec![Advice(format!("The next thing to try is {}.", report.diagnosis.best.next))],
        _ => Vec::new(),
    };
    let meeting = report.variants.iter().filter(|entry| misses_slo && entry.outcome == Outcome::Measured);
    let gain = |entry: &Entry| entry.search_gain_pct.unwrap_or_default();
    let unproved = meeting.max_by(|a, b| gain(a).total_cmp(&gain(b))).map(|Entry { name, launch, .. }| {
        run(format!("In the search, {name} met every SLO, which is not validated"), launch.listing())
    });
    chain!([Advice(stand.to_owned())], unproved.into_iter().flatten(), further).collect()
}

fn after_watch(report: &Report, WatchedBuild { build, result, against, .. }: &WatchedBuild) -> Vec<Step> {
    let advice = match (result, against) {
        (BuildResult::Regression, Some(good)) => format!(
            "Stay on {good}. If other builds lie between, `warmlap bisect` with {good} first and {build} last finds the cause."
        ),
        (BuildResult::Broken, _) => {
            let log = chain(&report.candidate, [&report.baseline]).find(|entry| entry.failed_job.is_some());
            let log = log.into_iter().flat_map(|entry| read_log(report, entry, "Its log is here"));
            return chain([Advice(format!("Do not deploy {build}."))], log).collect();
        }
        _ => "Run `warmlap watch` again with the next build.".to_owned(),
    };
    vec![Advice(advice)]
}

fn after_bisection(report: &Report, Bisection { result, last_good, first_bad, .. }: &Bisection) -> Vec<Step> {
    let advice = match (result, last_good.as_ref().zip(first_bad.as_ref())) {
        (_, Some((good, bad))) => format!("Look at what changed from {good} to {bad}."),
        (Some(BisectResult::NoDifference), _) => {
            "Check that the first build is a good one, and that this workload shows the loss.".to_owned()
        }
        (Some(BisectResult::Spread), _) => "Look for several small losses in the table of builds below.".to_owned(),
        _ if report.stop_reason == Some(StopReason::Completed) => {
            "Run it again on a quieter node, or with more --requests.".to_owned()
        }
        _ => return go_on(report),
    };
    vec![Advice(advice)]
}
