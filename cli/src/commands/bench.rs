//! `bench`: one round of load against a running server, by the code that jobs use.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};
use warmlap_agent::load::{Counter, Driver, Timed};
use warmlap_core::base::document::{Document, Problem};
use warmlap_core::measure::metrics::{Metrics, Slo};
use warmlap_core::measure::workload::traffic::Dataset;
use warmlap_core::measure::workload::{Vocabulary, Workload};
use warmlap_core::spec::{WorkloadFile, notes_on};

use super::endpoint::{Endpoint, progress_bar};
use crate::data_uploads::take_traffic;
use crate::exit::{bad_input, refuse, success_if};
use crate::files::fault_in;
use crate::render::{self, BenchReport, Output};
use crate::{data_files, help, signals};

const APPROXIMATE: &str = "prompt lengths are approximate, because a request to calibrate them failed";
const CALIBRATED: &str = "the engine does not count tokens as --tokenizer does, so prompt lengths are only \
                          calibrated, not exact; check that it is this model's tokenizer";

#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    endpoint: Endpoint,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    load: Load,
    /// The model's tokenizer.json or its folder. It makes prompt lengths exact if the engine has no /tokenize
    #[arg(long, value_name = "PATH", help_heading = help::PROMPTS)]
    tokenizer: Option<PathBuf>,
    /// An SLO, like p99_ttft_ms=500. Goodput and --rate auto use it; repeatable
    #[arg(long, value_name = "METRIC=BOUND", value_delimiter = ',', help_heading = help::ARRIVALS)]
    slo: Vec<String>,
    /// Run an untimed round first
    #[arg(long)]
    warmup: bool,
    /// The random seed for prompts. A repeated seed repeats the prompts, which the engine may have cached [default: a
    /// new seed]
    #[arg(long, help_heading = help::PROMPTS)]
    seed: Option<u64>,
}

/// As text, so that they are read by the same rules as a spec's.
#[derive(clap::Args, Serialize)]
struct Load {
    /// The API to call: completions or chat [default: completions]
    #[arg(long, help_heading = help::WORKLOAD)]
    api: Option<String>,
    /// Input tokens per request, like 1k, or a range like 512-2048 [default: 1024]
    #[arg(long, value_name = "N", help_heading = help::WORKLOAD)]
    isl: Option<String>,
    /// Output tokens per request, or a range [default: 256]
    #[arg(long, value_name = "N", help_heading = help::WORKLOAD)]
    osl: Option<String>,
    /// Requests in flight at once. With --rate, a cap on them [default: 32, or no cap with --rate]
    #[arg(long, value_name = "N", help_heading = help::WORKLOAD)]
    concurrency: Option<String>,
    /// How many requests to send [default: 2 to 10 times the concurrency; fewer when requests are long]
    #[arg(long, value_name = "N", help_heading = help::WORKLOAD)]
    requests: Option<String>,
    /// Requests per second. `trace` replays the dataset's timestamps, and `auto` finds the highest rate that meets
    /// --slo [default: a new request whenever one ends; a trace without --concurrency is replayed]
    #[arg(long, help_heading = help::ARRIVALS)]
    rate: Option<String>,
    /// How evenly requests arrive at --rate: 1 is a Poisson process, and lower is burstier [default: 1]
    #[arg(long, value_parser = finite, help_heading = help::ARRIVALS)]
    burstiness: Option<f64>,
    /// Replay a trace's timestamps this many times as fast [default: 1]
    #[arg(long, value_parser = finite, help_heading = help::ARRIVALS)]
    speed: Option<f64>,
    /// How many tokens at the start of each prompt are a shared prefix [default: none]
    #[arg(long, value_name = "N", help_heading = help::PROMPTS)]
    prefix: Option<String>,
    /// How many different prefixes there are [default: 1]
    #[arg(long, value_name = "N", requires = "prefix", help_heading = help::PROMPTS)]
    #[serde(skip)]
    prefix_groups: Option<String>,
    /// Your own traffic: logged requests, an OpenAI batch file, ShareGPT, or a trace as JSON Lines or CSV
    #[arg(long, value_name = "FILE", help_heading = help::DATASET)]
    dataset: Option<String>,
    /// Turns per synthetic conversation, as a number or a range. `all` replays a dataset's conversations turn by turn
    #[arg(long, help_heading = help::CONVERSATIONS)]
    turns: Option<String>,
    /// New input tokens in each later turn of a synthetic conversation [default: --isl minus --prefix]
    #[arg(long, value_name = "N", help_heading = help::CONVERSATIONS)]
    growth: Option<String>,
    /// The pause between turns, like 2s [default: a dataset's own delays, or none]
    #[arg(long, value_name = "TIME", help_heading = help::CONVERSATIONS)]
    think_time: Option<String>,
    /// true forces each reply to its full length, and false lets the model stop early [default: true, unless the
    /// request has tools, a grammar or stop strings]
    #[arg(long, value_name = "BOOL", help_heading = help::PROMPTS)]
    ignore_eos: Option<bool>,
    /// Extra JSON fields for every request, like '{"temperature": 0.7}'
    #[arg(long, value_name = "JSON", value_parser = structure, help_heading = help::PROMPTS)]
    extra_body: Option<Value>,
    /// What synthetic prompts are made of: natural or words [default: natural]
    #[arg(long, help_heading = help::PROMPTS)]
    text: Option<String>,
    /// Several weighted workloads to run at once, like '[{name: chat, weight: 8, isl: 512}, {name: rag, dataset:
    /// rag.jsonl}]'
    #[arg(long, value_name = "LIST", value_parser = structure, help_heading = help::WORKLOAD)]
    mix: Option<Value>,
    /// Skip dataset entries whose prompt has more tokens than this
    #[arg(long, value_name = "N", help_heading = help::DATASET)]
    max_isl: Option<String>,
    /// The unit of a trace's timestamps: s, ms, us or ns [default: the format's own if it is recognised, or else ms]
    #[arg(long, value_name = "UNIT", help_heading = help::DATASET)]
    time_unit: Option<String>,
    /// Tokens per entry of a trace's hash_ids [default: the format's own if it is recognised, or else 512]
    #[arg(long, value_name = "N", help_heading = help::DATASET)]
    block_size: Option<String>,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("give a number")
}

fn structure(text: &str) -> Result<Value, String> {
    Document::parse(text).and_then(|document| document.read()).map_err(|problem| problem.message)
}

fn as_option(problem: Problem) -> anyhow::Error {
    bad_input(format!(
        "--{}: {}",
        problem.path.join(".").replace('_', if problem.path.len() == 1 { "-" } else { "_" }),
        problem.message
    ))
}

impl Bench {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut file = self.workload_file()?;
        let read = |given: &mut _, reading| Ok(take_traffic(given, Path::new(""), reading)?.0);
        let datasets: Vec<Option<Dataset>> = file.read_datasets(read).map_err(as_option)?;
        let surveys = Vec::from_iter(datasets.iter().map(|dataset| Some(dataset.as_ref()?.survey.clone())));
        let workload = file.resolve(&surveys).map_err(as_option)?;
        let slo = self.slo(&file, &workload)?;
        let load = |path: &PathBuf| Counter::from_file(&data_files::tokenizer_path(path)).map_err(fault_in(path));
        let counter = self.tokenizer.as_ref().map_or(Ok(Counter::Guess), load)?;
        let (target, simulated) = self.endpoint.connect().await?;

        let mut warnings = notes_on(&workload, &surveys);
        let is_synthetic = surveys.iter().any(|survey| survey.as_ref().is_none_or(|it| it.has_blocks));
        let calibration =
            if is_synthetic { Some(counter.calibrate(&target, &target.origins[0], &workload).await) } else { None };
        let (vocabulary, prompt_lengths) = match calibration {
            None => (Vocabulary::default(), "dataset"),
            // A template's cost is known for one message only.
            Some(Ok((vocabulary, _))) if workload.has_conversations() => (vocabulary, "approximate"),
            Some(Ok((vocabulary, is_exact))) => (vocabulary, if is_exact { "exact" } else { "calibrated" }),
            Some(Err(error)) => {
                warnings.push(format!("{APPROXIMATE}: {error}"));
                (Vocabulary::default(), "approximate")
            }
        };
        warnings.extend((self.tokenizer.is_some() && prompt_lengths == "calibrated").then(|| CALIBRATED.to_owned()));
        // Small enough to survive a JSON reader that has only floating point.
        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(0) >> 32);
        let (model_id, datasets, interrupt) = (target.model.clone(), datasets.into(), signals::interruption()?);
        let mut driver = Driver { target, vocabulary, datasets, slo, seed, rounds_run: 0, is_strict: false, interrupt };
        let Timed { outcome, measurements, rate_steps, warnings: noticed, .. } =
            self.measure(&mut driver, &workload).await;

        warnings.extend(noticed.into_iter().map(str::to_owned));
        let is_cut_short = driver.interrupt.is_cancelled();
        warnings.extend(is_cut_short.then(|| "interrupted; the figures cover the requests that had ended".to_owned()));
        warnings.extend(driver.slo.missed(&measurements).map(|miss| format!("an SLO is missed: {miss}")));
        let (mut metrics, errors) = (Metrics::from(&measurements), outcome.errors());
        metrics.engine = None;
        let report =
            BenchReport { metrics, model_id, workload, seed, prompt_lengths, errors, rate_steps, simulated, warnings };
        self.output.print(&report, render::bench)?;
        self.endpoint.write_records(outcome.json_records(&report.workload, true))?;
        if let Some(error) = outcome.first_error() {
            let (failed, all) = (report.errors.values().sum::<usize>(), outcome.records.len());
            render::warn(&format!("{failed} of {all} requests failed, the first with: {error}"));
        }
        Ok(success_if(!outcome.completed().is_empty() && !is_cut_short))
    }

    async fn measure(&self, driver: &mut Driver, workload: &Workload) -> Timed {
        if self.warmup {
            driver.round(&workload.for_warmup(), progress_bar("warming up".to_owned())).await;
        }
        let first = driver.round(&workload.for_warmup(), progress_bar("measuring".to_owned())).await;
        if !workload.seeks_its_rate() || first.outcome.completed().is_empty() {
            return first;
        }
        let mut search = driver.rate_search(workload, &first.measurements);
        while let Some(step) = search.next_round().filter(|_| !driver.interrupt.is_cancelled()) {
            let timed = driver.round(&step, progress_bar(step.to_string())).await;
            if !driver.interrupt.is_cancelled() {
                search.record(timed, ());
            }
        }
        search.finish().map_or(first, |(timed, ())| timed)
    }

    fn workload_file(&self) -> anyhow::Result<WorkloadFile> {
        let mut options = json!(self.load);
        if let Some(groups) = &self.load.prefix_groups {
            options["prefix"] = json!({"tokens": self.load.prefix, "groups": groups});
        }
        Document::from(options).read().map_err(as_option)
    }

    fn slo(&self, file: &WorkloadFile, workload: &Workload) -> anyhow::Result<Slo> {
        let mut bounds = Document::from(json!({}));
        let read = self.slo.iter().try_for_each(|bound| bounds.set_from(bound)).and_then(|()| bounds.read::<Slo>());
        let slo = file.slo_with(&read.map_err(|problem| bad_input(format!("--slo: {}", problem.message)))?);
        slo.0
            .keys()
            .try_for_each(|metric| metric.check_class(workload))
            .map_err(|cause| bad_input(format!("--slo: {cause}")))?;
        if !slo.0.values().copied().all(Slo::is_bound) {
            refuse!("--slo: out of range; give a number above zero and at most 1e12");
        }
        if workload.seeks_its_rate() && slo.0.is_empty() {
            refuse!("--rate auto finds the highest rate that meets the SLOs; give one, like --slo p99_ttft_ms=500");
        }
        Ok(slo)
    }
}
