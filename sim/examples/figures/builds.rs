//! How well `watch` and `bisect` do.

use warmlap_core::base::stats::mean;
use warmlap_core::report::{BisectResult, Report};
use warmlap_core::spec::series::BuildResult;
use warmlap_sim::harness::Boot;
use warmlap_sim::harness::builds::{Lab, Wander, slide, step};
use warmlap_sim::harness::cases::in_parallel;

const STEADY_BUILDS: usize = 30;
const BISECTED_BUILDS: usize = 32;
const STEP: f64 = 0.055;

/// The build before which nothing changes.
const CHANGE: usize = 10;

/// The last build of a slide of 0.5% that is under 8% slower.
const LAST_UNDER_8: usize = CHANGE + 16;

fn is_regression(report: &Report) -> bool {
    report.watch.as_ref().is_some_and(|build| build.result == BuildResult::Regression)
}

fn average<const N: usize>(runs: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|at| mean(&Vec::from_iter(runs.iter().map(|run| run[at]))).unwrap_or(f64::NAN))
}

fn percent(holds: bool) -> f64 {
    if holds { 100.0 } else { 0.0 }
}

fn watching(wander: Wander, runs: u64) {
    let [alarms, boots] = average(&in_parallel(runs, |seed| {
        let mut lab = Lab::new(wander, seed);
        let reports = Vec::from_iter((0..STEADY_BUILDS).map(|build| lab.watch(build, step(0, 0.0))));
        let boots: u32 = reports.iter().map(|report| report.spent.boots).sum();
        [percent(reports.iter().any(is_regression)), f64::from(boots) / STEADY_BUILDS as f64]
    }));
    println!(
        "| {wander:?} | {STEADY_BUILDS} builds with no change | {alarms:.1}% have a false regression | {boots:.2} a build |"
    );
    let [at_once, in_two, boots] = average(&in_parallel(runs, |seed| {
        let mut lab = Lab::new(wander, runs + seed);
        let reports = Vec::from_iter((0..CHANGE + 2).map(|build| lab.watch(build, step(CHANGE, STEP))));
        let after = &reports[CHANGE..];
        [percent(is_regression(&after[0])), percent(after.iter().any(is_regression)), after[0].spent.boots.into()]
    }));
    println!(
        "| {wander:?} | A 5.5% step | {in_two:.1}% within two builds, {at_once:.1}% at once | {boots:.1} for its first build |"
    );
    let [in_time] = average(&in_parallel(runs, |seed| {
        let mut lab = Lab::new(wander, 2 * runs + seed);
        let is_caught = |build| is_regression(&lab.watch(build, slide(CHANGE, 0.005))) && build > CHANGE;
        [percent((0..=LAST_UNDER_8).any(is_caught))]
    }));
    println!("| {wander:?} | A slide of 0.5% a build | {in_time:.1}% before it reaches 8% | |");
}

/// `world` gets a build at which something may change.
fn bisecting<World: FnMut(usize, f64) -> Boot>(
    wander: Wander,
    runs: u64,
    name: &str,
    world: impl Fn(usize) -> World + Sync,
) {
    let [right, other, spread, alike, boots] = average(&in_parallel(runs, |seed| {
        let first_bad = 1 + seed as usize % (BISECTED_BUILDS - 1);
        let report = Lab::new(wander, seed).bisect(BISECTED_BUILDS, world(first_bad));
        let found = report.bisection.expect("it is a bisection");
        let is_right = found.first_bad == Some(first_bad.to_string());
        let [spread, alike] =
            [BisectResult::Spread, BisectResult::NoDifference].map(|it| percent(found.result == Some(it)));
        [percent(is_right), percent(found.first_bad.is_some() && !is_right), spread, alike, report.spent.boots.into()]
    }));
    let found = format!("{right:.1}% that build, {other:.1}% another, {spread:.1}% spread, {alike:.1}% no difference");
    println!("| {wander:?} | Bisecting {name} | {found} | {boots:.1} |");
}

pub fn print(runs: u64) {
    println!("| The node wanders | Case, {runs} runs each | Result | Boots |\n|---|---|---|---|");
    for wander in [Wander::InPlace, Wander::Away] {
        watching(wander, runs);
        bisecting(wander, runs, "a 5.5% step", |first_bad| step(first_bad, STEP));
        bisecting(wander, runs, "no change", |_| step(0, 0.0));
        bisecting(wander, runs, "a slide of 0.3% a build", |_| slide(0, 0.003));
    }
}
