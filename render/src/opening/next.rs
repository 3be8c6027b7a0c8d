//! What do I do now?

use itertools::{Itertools, chain};
use warmlap_core::base::keys::MASK;
use warmlap_core::history::VerdictReason::*;
use warmlap_core::history::{Check, CheckResult, Outcome, StopReason, Verdict};
use warmlap_core::report::{BisectResult, Bisection, Entry, Report, Status};
use warmlap_core::spec::Kind;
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
        _ if report.verdict == Some(Verdict::ValidatedWin) && !report.compares_builds() => after_win(report),
        _ if report.status != Status::Finished => while_unfinished(report),
        (Some(stop), _) if StopReason::FAILURES.contains(&stop) => after_failure(report, stop),
        (_, Some(bisection)) => after_bisection(report, bisection),
        _ if report.compares_builds() => {
            chain([Advice("This build still needs a result.".to_owned())], go_on(report)).collect()
        }
        _ if !report.kind.has_verdict() => {
            let advice = "Read the figures in the report's details. `warmlap tune` looks for a faster command.";
            chain([Advice(advice.to_owned())], go_on(report)).collect()
        }
        _ => without_a_win(report),
    }
}

fn run(advice: impl Into<String>, command: String) -> Vec<Step> {
    vec![Advice(format!("{}:", advice.into())), Command(command)]
}

fn while_unfinished(report: &Report) -> Vec<Step> {
    let advice = match report.status {
        Status::Paused => "The session is paused. To go on",
        _ if report.awaits_variants => {
            return vec![Advice("The session has tried all that it has. Add a variant, or close it.".to_owned())];
        }
        _ => "The session has not finished. Wait for its result. If warmlap was killed, go on with",
    };
    run(advice, format!("warmlap resume {}", report.id))
}

fn after_win(report: &Report) -> Vec<Step> {
    let (best, id) = (&report.best.launch, &report.id);
    let has_patches = !report.best.exact.launch.patches().is_empty();
    let mut steps = if has_patches {
        let advice = "The winner patches the engine's source. Write a script that builds and starts it";
        run(advice, format!("warmlap export {id} --out winner"))
    } else if !best.parts.is_empty() {
        let advice = "The winner has several parts. Write a script that starts them all, with their addresses";
        run(advice, format!("warmlap export {id} --out winner"))
    } else {
        let inherited = report.baseline.inherited.keys().join(", ");
        let inherited = (!inherited.is_empty()).then(|| {
            Advice(format!(
                "It was measured with {inherited} set in the environment. Keep that as it is where you run it."
            ))
        });
        let conditions = chain!(
            ["Run this".to_owned()],
            best.image.as_ref().map(|image| format!("in the image {image}")),
            best.instances.map(|instances| format!("{instances} times, each on its own GPUs and port")),
            best.command.contains(":?}\"").then(|| "with your keys in the variables that it names".to_owned()),
        );
        let hidden =
            format!("`{MASK}` hides a value that could be a key. `warmlap export {id}` has the whole command.");
        let hidden = best.command.contains(MASK).then_some(Advice(hidden));
        chain!(run(conditions.collect_vec().join(", "), best.command.clone()), inherited, hidden).collect()
    };
    if let Some(patch) = report.patch.as_ref().filter(|patch| !patch.is_empty()) {
        let export = format!("warmlap export {id} --format patch");
        let (files, apply) = (patch.edited_files(), format!("{export} | patch -p1"));
        steps.extend(match &patch.refusal {
            Some(refusal) => vec![Advice(refusal.clone())],
            None if files.is_empty() => Vec::new(),
            None if has_patches => {
                run(format!("Or write the patches for the engine and for {files}"), format!("{export} --out patches"))
            }
            None if files == patch.file => run(format!("Or update {files}, from its folder"), apply),
            None => run(format!("Or update {files}, from the folder of {}", patch.file), apply),
        });
        steps.extend(patch.notes.iter().cloned().map(Advice));
    }
    if report.stop_reason.is_some_and(StopReason::is_resumable) {
        steps.push(Advice("The session was cut short, so there may be more to find.".to_owned()));
    }
    chain(steps, go_on(report)).collect()
}

fn read_log(report: &Report, entry: &Entry, advice: &str) -> Vec<Step> {
    let job = entry.failed_job;
    job.map(|job| run(advice, format!("warmlap logs {} --job {job}", report.id))).unwrap_or_default()
}

/// Nothing for a session that cannot be resumed.
fn go_on(report: &Report) -> Vec<Step> {
    let resume = format!("warmlap resume {}", report.id);
    match &report.resume_with {
        _ if !report.stop_reason.is_some_and(StopReason::is_resumable) => Vec::new(),
        Some(setting) => run("To go on from here, with twice the budget", format!("{resume} --set {setting}")),
        // A stored report may have no `resume_with`.
        None if report.stop_reason.is_some_and(StopReason::is_out_of_budget) => {
            run("To go on from here, raise the limit that ran out", format!("{resume} --set budget.LIMIT=TOTAL"))
        }
        None => run("To go on from here", resume),
    }
}

fn after_failure(report: &Report, stop: StopReason) -> Vec<Step> {
    let advice = match stop {
        StopReason::QueueTimeout => "No agent took the session. See what `warmlap agents` shows.",
        StopReason::AgentLost => "Its agent was lost. Check that node with `warmlap doctor`.",
        StopReason::InternalError => "This is a fault in warmlap. Please report it, with the server's log.",
        _ => "There is no baseline to compare with. Fix what stopped the session, and run it again.",
    };
    let log = read_log(report, &report.baseline, "The baseline's log is here");
    chain!([Advice(advice.to_owned())], log, go_on(report)).collect()
}

fn without_a_win(report: &Report) -> Vec<Step> {
    let stand = if report.baseline_misses_slo() {
        with_an_slo_missed(report)
    } else {
        vec![Advice("Keep your command.".into())]
    };
    let trade_off = report.trade_offs.iter().find(|it| safety::is_the_verdicts(report, it));
    let next = &report.diagnosis.best.next;
    let was_cut_short = report.stop_reason.is_some_and(StopReason::is_resumable);
    let further = match (trade_off, report.verdict_reason, &report.candidate) {
        (Some(trade_off), ..) => {
            let accept = format!("To accept the trade-off, run again with --set {}", trade_off.accept_with);
            chain([Advice(accept)], go_on(report)).collect()
        }
        _ if was_cut_short && (report.kind == Kind::Tune || report.verdict != Some(Verdict::Flagged)) => go_on(report),
        (_, Some(Inconclusive), _) => {
            vec![Advice("To see a smaller change, run again on a quieter node or with more --requests.".to_owned())]
        }
        (_, Some(LaunchFailed | NotEngaged), Some(candidate)) => {
            read_log(report, candidate, "The candidate's log is here")
        }
        (_, Some(SloUnmet), _) => {
            vec![Advice("Try other variants, lower the load, loosen the SLO, or add hardware.".to_owned())]
        }
        (_, Some(NoCandidate), _) if !next.is_empty() => vec![Advice(format!("The next thing to try is {next}."))],
        _ => Vec::new(),
    };
    let held_back = safety::other_trade_offs(report).next();
    let held_back = held_back.map(|_| Advice("Or accept a trade-off that the report's details list.".to_owned()));
    chain!(stand, held_back, further).collect()
}

/// The baseline is then no answer, so the variant that came nearest is worth knowing.
fn with_an_slo_missed(report: &Report) -> Vec<Step> {
    let gain = |entry: &Entry| entry.search_gain_pct.unwrap_or_default();
    let is_refuted = |entry: &Entry| entry.checks.get(&Check::Slo) == Some(&CheckResult::Failed);
    let meeting = report.variants.iter().filter(|entry| entry.outcome == Outcome::Measured && !is_refuted(entry));
    let nearest = match (report.shown_to_meet_slos(), meeting.max_by(|a, b| gain(a).total_cmp(&gain(b)))) {
        (Some(Entry { name, launch, .. }), _) => run(
            format!("{name} met every SLO on fresh boots, but they were too few or too noisy to call it a win"),
            launch.listing(),
        ),
        (None, Some(Entry { name, launch, .. })) => run(
            format!("{name} met every SLO in the search, but fresh boots have not confirmed that"),
            launch.listing(),
        ),
        (None, None) => Vec::new(),
    };
    chain([Advice("Your command misses an SLO, and no better one is proved.".to_owned())], nearest).collect()
}

fn after_watch(report: &Report, WatchedBuild { build, result, against, is_in_doubt, .. }: &WatchedBuild) -> Vec<Step> {
    let advice = match (result, against) {
        (BuildResult::Regression, Some(good)) => format!(
            "Stay on {good}. If other builds lie between, `warmlap bisect` with {good} first and {build} last finds the cause."
        ),
        (BuildResult::Broken, _) => {
            let log = chain(&report.candidate, [&report.baseline]).find(|entry| entry.failed_job.is_some());
            let log = log.into_iter().flat_map(|entry| read_log(report, entry, "Its log is here"));
            let advice = match against {
                Some(_) => format!("Do not deploy {build}."),
                None => format!(
                    "Do not deploy {build} yet. There is no working build to compare with, so check the spec too."
                ),
            };
            let lost = report.candidate.iter().flat_map(|entry| &entry.drop_in);
            let waivers = lost.filter(|(_, result)| **result == CheckResult::Failed).map(|(ability, _)| {
                Advice(format!("If you do not need what it fails at, set drop_in.{ability} to false."))
            });
            return chain!([Advice(advice)], log, waivers).collect();
        }
        _ if *is_in_doubt => {
            format!("Do not deploy {build} yet. Read the warning, and then run `warmlap watch` on it again.")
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
        (Some(BisectResult::Spread), _) => "Look for several small losses in the report's table of builds.".to_owned(),
        _ if report.stop_reason.is_some_and(StopReason::is_resumable) => return go_on(report),
        _ => "Run it again on a quieter node, or with more --requests.".to_owned(),
    };
    vec![Advice(advice)]
}
