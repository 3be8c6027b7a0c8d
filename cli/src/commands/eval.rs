//! `eval`: one accuracy task against a running server, by the code that jobs use.

use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use warmlap_agent::eval::Evaluator;
use warmlap_core::accuracy::gsm8k::{self, Filter, MOST_QUESTIONS};
use warmlap_core::accuracy::scored::{Counts, Score};
use warmlap_core::accuracy::{Questions, Task, TaskName};
use warmlap_core::document::Document;
use warmlap_core::spec::AccuracyFile;
use warmlap_core::units::Count;
use warmlap_core::workload::Api;

use super::endpoint::{Endpoint, progress_bar};
use crate::data_files;
use crate::exit::bad_input;
use crate::render::{self, Output};

#[derive(clap::Args)]
pub struct Eval {
    #[command(flatten)]
    endpoint: Endpoint,
    #[command(flatten)]
    output: Output,
    #[arg(long, default_value = "gsm8k", value_parser = ["gsm8k", "parity"])]
    task: String,
    /// JSON Lines with `question` and `answer` [default: GSM8K's test set, downloaded once]
    #[arg(long, value_name = "FILE")]
    dataset: Option<PathBuf>,
    /// Ask only the first N questions
    #[arg(long, value_name = "N")]
    limit: Option<Count>,
    #[arg(long, default_value = "completions", value_parser = ["completions", "chat"])]
    api: String,
    /// Which score is `accuracy` [default: strict-match, or flexible-extract for chat]
    #[arg(long, value_parser = ["strict-match", "flexible-extract"])]
    metric: Option<String>,
    /// Room for each reply [default: 1024, and up to 16384 while a model reasons]
    #[arg(long, value_name = "N")]
    max_tokens: Option<Count>,
    #[arg(long, default_value = "32", value_name = "N")]
    concurrency: Count,
    /// The length of the context that parity copies from
    #[arg(long, default_value = "1024", value_name = "N")]
    isl: Count,
}

#[derive(Default, Serialize)]
pub struct EvalReport {
    pub task: TaskName,
    /// The first of `scores`. A failed request counts as no answer.
    pub accuracy: Option<f64>,
    pub ci95: Option<[f64; 2]>,
    pub strict_match: Option<f64>,
    pub flexible_extract: Option<f64>,
    #[serde(flatten)]
    pub counts: Option<Counts>,
    pub scores: Vec<Score>,
    pub model_id: String,
    pub simulated: bool,
    pub warnings: Vec<String>,
}

impl Eval {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let api: Api = Document::from(json!(self.api)).read()?;
        let options =
            json!({"task": self.task, "limit": self.limit, "metric": self.metric, "max_tokens": self.max_tokens});
        let settings =
            Document::from(options).read::<AccuracyFile>().and_then(|file| file.resolve(api)).map_err(bad_input)?;
        let (mut report, is_result) = match settings.task {
            Some(Task::Gsm8k(questions)) => self.gsm8k(questions).await?,
            _ if self.dataset.is_some() => {
                return Err(bad_input("parity has its own probes; drop --dataset, or use --task gsm8k"));
            }
            _ => self.parity(api).await?,
        };
        report.task = settings.name;
        (report.accuracy, report.ci95) =
            report.scores.first().map_or((None, None), |score| (Some(score.score), score.ci95));
        self.output.print(&report, render::eval)?;
        report.warnings.iter().for_each(|warning| render::warn(warning));
        Ok(if is_result { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn gsm8k(&self, mut settings: Questions) -> anyhow::Result<(EvalReport, bool)> {
        let path = match &self.dataset {
            Some(path) => {
                settings.dataset.path = path.to_string_lossy().into_owned();
                path.clone()
            }
            None => data_files::official_questions().await?,
        };
        let questions =
            data_files::questions(&path, self.limit.map_or(MOST_QUESTIONS + 1, |limit| limit.0)).map_err(bad_input)?;
        if questions.len() > MOST_QUESTIONS as usize {
            return Err(bad_input(format!(
                "{} has over {MOST_QUESTIONS} questions; give a --limit of at most that",
                path.display()
            )));
        }
        let (target, simulated) = self.endpoint.connect().await?;
        let graded = Evaluator {
            target: &target,
            concurrency: self.concurrency.0,
            on_progress: progress_bar("asking".to_owned()),
        }
        .gsm8k(&questions, &settings)
        .await;
        self.endpoint.write_records(&graded)?;

        let run = gsm8k::summarise(&graded, &settings);
        let counts = run.counts();
        let is_result = counts.is_some_and(|counts| counts.failed < counts.questions);
        let scores = if is_result { run.scores } else { Vec::new() };
        let by = |filter: Filter| {
            scores.iter().find(|score| score.name.ends_with(&filter.to_string())).map(|score| score.score)
        };
        let warnings = run.error.into_iter().chain(counts.and_then(|counts| counts.truncation_warning())).collect();
        let (strict_match, flexible_extract) = (by(Filter::StrictMatch), by(Filter::FlexibleExtract));
        Ok((
            EvalReport {
                strict_match,
                flexible_extract,
                counts,
                scores,
                model_id: target.model,
                simulated,
                warnings,
                ..EvalReport::default()
            },
            is_result,
        ))
    }

    async fn parity(&self, api: Api) -> anyhow::Result<(EvalReport, bool)> {
        let (target, simulated) = self.endpoint.connect().await?;
        let run = Evaluator {
            target: &target,
            concurrency: self.concurrency.0,
            on_progress: progress_bar("asking".to_owned()),
        }
        .parity(self.isl.0, api, 2)
        .await;
        self.endpoint.write_records(&run.answers)?;
        let (parity, finding) = run.judge_baseline();
        let failure = run.first_error().map(|error| format!("a request failed: {error}"));
        let is_notable = !finding.passed || parity.baseline_agreeing < parity.probes;
        let is_result = finding.passed && failure.is_none();
        let warnings = failure.or(is_notable.then_some(finding.reason)).into_iter().collect();
        Ok((
            EvalReport {
                scores: parity.score().into_iter().collect(),
                model_id: target.model,
                simulated,
                warnings,
                ..EvalReport::default()
            },
            is_result,
        ))
    }
}
