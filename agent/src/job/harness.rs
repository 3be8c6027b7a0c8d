//! Runs the user's accuracy command, such as `lm_eval`, against the booted server.

use std::path::{Path, PathBuf};

use serde_json::Value;
use warmlap_core::accuracy::harness::{self, CONCURRENCY, MODEL, OUTPUT, URL};
use warmlap_core::accuracy::scored::TaskRun;
use warmlap_core::failure::Failure;
use warmlap_core::job::Stage;
use warmlap_core::launch::{Launch, PORT};

use super::measure::Instance;
use super::{Run, node_fault};
use crate::process::{Exec, Log};

impl Run<'_> {
    pub(super) async fn run_harness(
        &mut self,
        program: &Launch,
        metric: Option<&str>,
        instance: &Instance,
        model: &str,
        concurrency: u32,
    ) -> Result<TaskRun, Failure> {
        self.stages.enter(Stage::Eval)(format!("running {}", program.argv[0]));
        // A new folder each time, so that no earlier launch's results can be taken for this one's.
        let folder = tempfile::tempdir_in(&self.block.agent.dir).map_err(node_fault("create a folder"))?;
        let (output, printed) = (folder.path().join("output"), folder.path().join("printed"));
        self.block.agent.create_job_folder(&output).map_err(node_fault("create a folder"))?;
        let url = instance.origin.url().to_owned();
        let values = [
            (URL, url.clone()),
            (PORT, instance.port.to_string()),
            (MODEL, model.to_owned()),
            (CONCURRENCY, concurrency.to_string()),
            (OUTPUT, output.display().to_string()),
        ];
        let filled =
            self.fill(&program.map_texts(|text| {
                values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
            }))
            .await?;

        let mut env = self.inherited(true);
        env.insert("OPENAI_BASE_URL".to_owned(), format!("{url}/v1"));
        env.insert("OPENAI_API_KEY".to_owned(), instance.api_key.clone().unwrap_or_else(|| "none".to_owned()));
        // The GPUs are the engine's.
        env.extend(self.block.agent.gpus.mask(&[]).into_iter().chain(self.secret_variables()).chain(filled.env));
        let log = Log::create(&printed, self.dialect.engine, &self.secrets, &[]).map_err(node_fault("create a log"))?;
        // Kept in the job, whose teardown ends it too if this future is dropped.
        let process = self.spawn(&Exec { argv: filled.argv, env, cleanup: Vec::new() }, log.clone()).await?;
        let timeout = self.block.assignment.timeouts.eval;
        let exit = tokio::time::timeout(timeout.0, self.helper.insert(process).exited()).await;
        if let Some(process) = self.helper.take() {
            process.stop().await;
        }

        let protocol = self.secrets.mask_launch(program).print().command;
        let agent = self.block.agent;
        let files = agent.as_job(|| files_under(&output));
        let read = |path: &PathBuf| agent.as_job(|| std::fs::read_to_string(path).unwrap_or_default());
        let scores_in = |path: &PathBuf| {
            json_documents(&read(path))
                .map(|results| harness::scores(&results, &protocol))
                .find(|scores| !scores.is_empty())
        };
        let documents = files.iter().filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        let by_file =
            documents.filter_map(|path| Some((path.file_stem()?.to_string_lossy().into_owned(), scores_in(path)?)));
        let scores = harness::merge(by_file.collect()).or_else(|| scores_in(&printed));
        let (name, ending) = (
            &program.argv[0],
            exit.as_ref().map_or_else(|_| format!("was stopped after timeouts.eval of {timeout}"), ToString::to_string),
        );
        let Some(scores) = scores else {
            let last = log.last_line().map(|line| format!("; its last line was: {line}")).unwrap_or_default();
            return Ok(TaskRun::failed(format!(
                "`{name}` {ending} without a score; it must write lm_eval's results or a share like {{\"accuracy\": 0.9}} under {OUTPUT}, or print them{last}"
            )));
        };
        if !exit.is_ok_and(|exit| exit.is_success()) {
            self.warn(format!("`{name}` {ending} after it had written its score, which is used"));
        }
        let samples = |task: &str| {
            let is_of_task = |path: &&PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                name.strip_prefix(&format!("samples_{task}"))
                    .is_some_and(|rest| rest == ".jsonl" || rest.starts_with("_2"))
            };
            files
                .iter()
                .filter(is_of_task)
                .map(read)
                .collect::<String>()
                .lines()
                .flat_map(serde_json::from_str)
                .collect()
        };
        Ok(harness::task_run(scores, metric, samples))
    }
}

/// The JSON objects that start a line of the text, the last first.
fn json_documents(text: &str) -> impl Iterator<Item = Value> {
    let starts = text.rmatch_indices('{').map(|(at, _)| at).filter(|&at| at == 0 || text[..at].ends_with('\n'));
    starts.filter_map(|at| serde_json::Deserializer::from_str(&text[at..]).into_iter().next()?.ok())
}

pub(super) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = entries
        .flat_map(|entry| {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files_under(&entry.path())
            } else {
                vec![entry.path()]
            }
        })
        .collect();
    files.sort();
    files
}
