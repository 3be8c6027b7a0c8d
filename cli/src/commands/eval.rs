//! `eval`: one accuracy task against a running server, by the code that jobs use.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use warmlap_agent::eval::Evaluator;
use warmlap_agent::load::Target;
use warmlap_core::base::document::Document;
use warmlap_core::base::units::Count;
use warmlap_core::measure::accuracy::grading::Grader;
use warmlap_core::measure::accuracy::questions::MOST_QUESTIONS;
use warmlap_core::measure::accuracy::{AccuracyTask, Questions, gsm8k};
use warmlap_core::measure::workload::{Api, Uploaded};
use warmlap_core::spec::AccuracyFile;

use super::endpoint::{Endpoint, progress_bar};
use crate::data_files;
use crate::exit::{bad_input, refuse, success_if};
use crate::render::{self, EvalReport, Output};

#[derive(clap::Args)]
pub struct Eval {
    #[command(flatten)]
    endpoint: Endpoint,
    #[command(flatten)]
    output: Output,
    /// What to ask: gsm8k is school maths, custom is your own --dataset, and parity tests whether the engine repeats
    /// its answers to built-in prompts
    #[arg(long, default_value = "gsm8k", value_parser = ["gsm8k", "custom", "parity"])]
    task: String,
    /// The questions, as JSON Lines with `question` and `answer`. For custom, a line may have `prompt` or `messages` in
    /// place of `question` [default: GSM8K's test set, downloaded once]
    #[arg(long, value_name = "FILE")]
    dataset: Option<PathBuf>,
    /// Ask only the first N questions [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<Count>,
    /// The API to call [default: completions, or chat for --task custom]
    #[arg(long, value_parser = ["completions", "chat"])]
    api: Option<String>,
    /// How answers are scored. For gsm8k: number (the default), strict-match or flexible-extract. For custom, where a
    /// line names no metric: exact, number, regex or tool-call
    #[arg(long)]
    metric: Option<String>,
    /// The most output tokens per answer [default: 1024, and up to 16384 while a model reasons]
    #[arg(long, value_name = "N")]
    max_tokens: Option<Count>,
    /// Requests in flight at once
    #[arg(long, default_value = "32", value_name = "N")]
    concurrency: Count,
    /// For --task parity, the length in tokens of the text that the model is asked to copy from
    #[arg(long, default_value = "1024", value_name = "N")]
    isl: Count,
}

impl Eval {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let api: Api = Document::from(json!(self.api.as_deref().unwrap_or("completions"))).read()?;
        let is_parity = self.task == "parity";
        if is_parity && self.dataset.is_some() {
            refuse!("--task parity has its own prompts; drop --dataset, or use --task gsm8k or custom");
        }
        // Nothing is uploaded, so only the path is used.
        let dataset =
            self.dataset.as_ref().map(|path| Uploaded { path: path.display().to_string(), ..gsm8k::official() });
        let options = json!({
            "task": self.task, "dataset": dataset, "limit": self.limit, "metric": self.metric,
            "max_tokens": self.max_tokens, "api": self.api.as_ref().filter(|_| !is_parity),
        });
        let file = Document::from(options).read::<AccuracyFile>();
        let settings = file.and_then(|file| file.resolve(api, &Default::default())).map_err(bad_input)?;
        let (mut report, is_result) = match settings.task {
            Some(AccuracyTask::Questions(questions)) => self.questions(questions).await?,
            _ => self.parity(api).await?,
        };
        report.task = settings.name;
        (report.accuracy, report.ci95) =
            report.scores.first().map_or((None, None), |score| (Some(score.score), score.ci95));
        self.output.print(&report, render::eval)?;
        report.warnings.iter().for_each(|warning| render::warn(warning));
        Ok(success_if(is_result))
    }

    fn evaluator<'a>(&self, target: &'a Target) -> Evaluator<'a> {
        Evaluator { target, concurrency: self.concurrency.0, on_progress: progress_bar("asking".to_owned()) }
    }

    async fn questions(&self, settings: Questions) -> anyhow::Result<(EvalReport, bool)> {
        let path = match &self.dataset {
            Some(path) => path.clone(),
            None => data_files::official_questions().await?,
        };
        let limit = self.limit.map_or(MOST_QUESTIONS + 1, |limit| limit.0);
        let questions = data_files::questions(&path, settings.style, settings.metric, limit).map_err(bad_input)?;
        if questions.len() > MOST_QUESTIONS as usize {
            refuse!("{} has over {MOST_QUESTIONS} questions; give a --limit of at most that", path.display());
        }
        let (target, simulated) = self.endpoint.connect().await?;
        let graded = self.evaluator(&target).grade(&questions, &settings).await;
        self.endpoint.write_records(&graded)?;

        let run = settings.summarise(&graded);
        let counts = run.counts();
        let is_result = counts.is_some_and(|counts| counts.failed < counts.questions);
        let scores = if is_result { run.scores } else { Vec::new() };
        let by = |metric: Grader| Some(scores.iter().find(|score| score.name.ends_with(&metric.to_string()))?.score);
        let warnings = run.error.into_iter().chain(counts.and_then(|counts| counts.truncation_warning())).collect();
        let (strict_match, flexible_extract) = (by(Grader::StrictMatch), by(Grader::FlexibleExtract));
        let report = EvalReport { model_id: target.model, simulated, ..EvalReport::default() };
        Ok((EvalReport { strict_match, flexible_extract, counts, scores, warnings, ..report }, is_result))
    }

    async fn parity(&self, api: Api) -> anyhow::Result<(EvalReport, bool)> {
        let (target, simulated) = self.endpoint.connect().await?;
        let run = self.evaluator(&target).parity(self.isl.0, api, 2).await;
        self.endpoint.write_records(&run.answers)?;
        let (parity, finding) = run.judge_baseline();
        let failure = run.first_error().map(|error| format!("a request failed: {error}"));
        let is_notable = !finding.passed || parity.baseline_agreeing < parity.probes;
        let is_result = finding.passed && failure.is_none();
        let warnings = failure.or(is_notable.then_some(finding.reason)).into_iter().collect();
        let scores = parity.score().into_iter().collect();
        Ok((EvalReport { scores, model_id: target.model, simulated, warnings, ..EvalReport::default() }, is_result))
    }
}
