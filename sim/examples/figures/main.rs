//! Prints every figure about verdicts, the search and recipes in docs/benchmarks.md:
//! `cargo run --release -p warmlap-sim --example figures -- --tables FOLDER`.

mod builds;
mod capacity;
mod explanations;
mod knowledge;
mod llm_tables;
mod reporting;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use warmlap_core::base::digest::derive_seed;
use warmlap_core::base::node::ModelFacts;
use warmlap_core::base::stats::{mean, standard_deviation};
use warmlap_core::launch::failure::FailureClass;
use warmlap_sim::harness::cases::{self, in_parallel};
use warmlap_sim::harness::{Boot, Conditions, LlmTable, Serving, Session, Shortfall, Table};

const TRIALS: [u32; 3] = [16, 32, 64];

#[derive(Parser)]
struct Options {
    /// A folder of CSV files to search, each with a column per knob and a last column of scores
    #[arg(long)]
    tables: Option<PathBuf>,
    /// Measure only the search on this folder's grids of LLM serving settings, each a CSV file with a JSON file beside it
    #[arg(long)]
    llm_tables: Option<PathBuf>,
    /// What the search is told of their GPU and model
    #[arg(long, default_value = "truth", requires = "llm_tables")]
    told: llm_tables::Told,
    /// The trials of each session on them
    #[arg(long, default_value_t = 64, requires = "llm_tables")]
    trials: usize,
    /// Print their figures as JSON
    #[arg(long, requires = "llm_tables")]
    json: bool,
    /// Sessions per case of the verdicts; 0 skips them
    #[arg(long, default_value_t = 2000)]
    sessions: u64,
    /// Measure only the cases of the verdicts whose names have one of these texts
    #[arg(long)]
    case: Vec<String>,
    /// Sessions per table and budget
    #[arg(long, default_value_t = 100)]
    seeds: u64,
    /// Measure only what recipes are worth on the tables
    #[arg(long, requires = "tables")]
    recipes: bool,
    /// Measure only how often the explanation's intervals cover the truth
    #[arg(long)]
    explanations: bool,
    /// Measure only how well fleets are sized
    #[arg(long)]
    capacity: bool,
    /// Measure only `watch` and `bisect`
    #[arg(long)]
    builds: bool,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    if let Some(folder) = &options.llm_tables {
        llm_tables::print(&LlmTable::all_in(folder)?, options.told, options.seeds, options.trials, options.json);
        return Ok(());
    }
    let tables = options.tables.as_deref().map(Table::all_in).transpose()?;
    if options.recipes {
        tables.iter().for_each(|tables| knowledge::print(tables, options.seeds));
        return Ok(());
    }
    if options.builds {
        builds::print(options.sessions);
        return Ok(());
    }
    if options.capacity {
        capacity::print(options.sessions);
        return Ok(());
    }
    if options.explanations {
        explanations::print(options.sessions);
        return Ok(());
    }
    if options.sessions > 0 {
        verdicts(options.sessions, &options.case);
    }
    if !options.case.is_empty() {
        return Ok(());
    }
    tables.iter().for_each(|tables| search(tables, options.seeds));
    thinking_time();
    reporting::print()
}

fn verdicts(sessions: u64, parts: &[String]) {
    println!(
        "| Case, {sessions} sessions each | Wins | Regressions | Held back by a check | Interval covers | Validations | Their boots |"
    );
    println!("|---|---|---|---|---|---|---|");
    let all = cases::IDLE.iter().chain(&cases::REAL).chain([&cases::HARMLESS]);
    for case in all.filter(|case| parts.is_empty() || parts.iter().any(|part| case.name.contains(part))) {
        let cases::Tally { wins, regressions, rejected, covered, validation_boots, validations } = case.tally(sessions);
        println!(
            "| {} | {wins:.1}% | {regressions:.1}% | {rejected:.1}% | {covered:.1}% | {validations:.1} | {validation_boots:.1} |",
            case.name
        );
    }
}

fn search(tables: &[Table], seeds: u64) {
    println!(
        "\n| Shortfall in % with {TRIALS:?} trials, {seeds} seeds | Best seen | Its standard error | Recommended | All boots |"
    );
    println!("|---|---|---|---|---|");
    let print = |name: &str, runs: &[Vec<Vec<Shortfall>>]| {
        let cell = |figure: &dyn Fn(&[&Vec<Shortfall>]) -> f64| {
            [0, 1, 2]
                .map(|budget| format!("{:.1}", figure(&runs.iter().map(|table| &table[budget]).collect::<Vec<_>>())))
                .join(" / ")
        };
        let values = |runs: &[Shortfall], field: fn(&Shortfall) -> f64| runs.iter().map(field).collect::<Vec<_>>();
        let average = |field| {
            cell(&|tables| {
                tables.iter().filter_map(|runs| mean(&values(runs, field))).sum::<f64>() / tables.len() as f64
            })
        };
        let error = cell(&|tables| {
            let spreads = tables.iter().filter_map(|runs| standard_deviation(&values(runs, |run| run.best_seen)));
            (spreads.map(|spread| spread * spread).sum::<f64>() / seeds as f64).sqrt() / tables.len() as f64
        });
        println!(
            "| {name} | {} | {error} | {} | {} |",
            average(|run| run.best_seen),
            average(|run| run.recommended),
            average(|run| run.boots)
        );
    };
    let run = |table: &Table| {
        let runs = vec![
            TRIALS.iter().map(|&trials| in_parallel(seeds, |seed| table.search(trials, seed))).collect::<Vec<_>>(),
        ];
        print(&table.name, &runs);
        runs
    };
    print("mean", &tables.iter().flat_map(run).collect::<Vec<_>>());
}

const KNOB_VALUES: [u32; 5] = [1, 2, 3, 4, 6];

/// The setting for a space of knobs named `--k0` and up.
fn space_of(knobs: usize) -> String {
    let space: Vec<String> = (0..knobs).map(|knob| format!("--k{knob}: {KNOB_VALUES:?}")).collect();
    format!("space={{{}}}", space.join(", "))
}

/// The longest that the planner thinks in a session of 200 trials over 30 knobs, with SLOs and a failing region.
fn thinking_time() {
    let slos = "objective.slo={p99_tpot_ms: 50, p50_tpot_ms: 40, p99_ttft_ms: 500}";
    let mut session = Session::new(&[
        "command=vllm serve M -tp 2",
        "gpus=null",
        &space_of(26),
        "budget.trials=200",
        slos,
        "space.-tp=[1, 2, 4, 8]",
        "space.--max-num-seqs=[8, 16, 32, 64]",
        "space.--kv-cache-dtype=[fp8]",
        "space.--max-num-batched-tokens=[1024, 2048, 4096, 8192]",
    ]);
    session.model = Some(ModelFacts::from_config(&llm_tables::llama_8b()));
    let mut world = |scene: &warmlap_sim::harness::Scene<'_>| {
        let value = |knob: u64| scene.value(&format!("k{knob}")).and_then(|value| value.parse().ok()).unwrap_or(0_u64);
        // Every knob interacts with the next, so that the search is still at work after 200 trials.
        let effect =
            |knob| derive_seed(knob, "effect", value(knob) * 8 + value((knob + 1) % 26)) as f64 / u64::MAX as f64;
        let gain: f64 = (0..26).map(|knob| 0.04 * (effect(knob) - 0.5) + 0.005 * value(knob) as f64).sum();
        match value(0) * value(1) {
            18.. => Boot::fails(FailureClass::OutOfMemory),
            _ => {
                let speed = 1000.0 * gain.exp() * Conditions::USUAL.luck(scene);
                Boot::Serves(Serving { p99_ttft_ms: Some(speed / 4.0), ..Serving::at(speed) })
            }
        }
    };
    let mut longest: f64 = 0.0;
    loop {
        let started = Instant::now();
        if let Some(stop) = session.step(&mut world) {
            return println!("\nLongest decision with 30 knobs: {:.0} ms ({})", longest * 1000.0, stop.detail);
        }
        longest = longest.max(started.elapsed().as_secs_f64());
    }
}
