//! The `accuracy` section as it is written, in a spec or as the options of `eval`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::size;
use super::text_or::{TextOr, Tokens};
use super::traffic::MOST_TOKENS;
use crate::base::document::{Problem, Within};
use crate::base::shell::{self, Command};
use crate::base::units::Count;
use crate::launch::{File, Launch, file_placeholder};
use crate::measure::accuracy::grading::Grader;
use crate::measure::accuracy::questions::{MOST_QUESTIONS, Style};
use crate::measure::accuracy::{AccuracyTask, Questions, Requirement, Settings, TaskName, gsm8k};
use crate::measure::workload::{Api, Uploaded};

/// Enough to see a loss of five points, in about the time of a round.
const USUAL_QUESTIONS: u32 = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "keys and values, like {task: gsm8k}, or {task: none} for no check")]
pub struct AccuracyFile {
    pub task: Option<TaskName>,
    pub dataset: Option<TextOr<Uploaded>>,
    pub limit: Option<Count>,
    pub api: Option<Api>,
    pub max_tokens: Option<Count>,
    pub command: Option<Tokens>,
    pub metric: Option<String>,
    pub max_drop: Option<f64>,
    pub require: Option<Requirement>,
    pub min_score: Option<f64>,
}

impl AccuracyFile {
    pub fn limit(&self) -> u32 {
        self.limit.map_or(USUAL_QUESTIONS, |limit| limit.0).min(MOST_QUESTIONS)
    }

    /// How its dataset is to be read.
    pub fn reading(&self) -> Result<(Style, Option<Grader>), Problem> {
        let name = self.task.unwrap_or_default();
        self.check(name)?;
        let named = |among| self.metric.as_ref().map(|name| Grader::named(name, among)).transpose().within("metric");
        Ok(match name {
            TaskName::Gsm8k => (Style::Gsm8k, named(&Grader::OF_GSM8K)?.or(Some(Grader::Number))),
            _ => (Style::Custom, named(&Grader::OF_CUSTOM)?),
        })
    }

    /// `api` is the workload's, which GSM8K follows unless told otherwise. `files` are the spec's own.
    pub fn resolve(&self, api: Api, files: &BTreeMap<String, File>) -> Result<Settings, Problem> {
        let name = self.task.unwrap_or_default();
        self.check(name)?;
        let task = match name {
            TaskName::Gsm8k => Some(AccuracyTask::Questions(self.questions(api)?)),
            // Without examples, a model needs its chat template to take a prompt for a question.
            TaskName::Custom => Some(AccuracyTask::Questions(self.questions(Api::Chat)?)),
            TaskName::Command => {
                let program = self.program(files).within("command")?;
                Some(AccuracyTask::Command { program: program.into(), metric: self.metric.clone(), groups_first: true })
            }
            TaskName::Parity | TaskName::None => None,
        };
        Ok(Settings {
            name,
            task,
            max_drop: self.max_drop.unwrap_or(0.01),
            require: self.require.unwrap_or_default(),
            min_score: self.min_score,
        })
    }

    /// A key that the task would ignore means that the user expects a check that would not run.
    fn check(&self, name: TaskName) -> Result<(), Problem> {
        use TaskName::{Command, Custom, Gsm8k, Parity};
        let keys: [(&str, bool, &[TaskName]); 7] = [
            ("dataset", self.dataset.is_some(), &[Gsm8k, Custom]),
            ("limit", self.limit.is_some(), &[Gsm8k, Custom]),
            ("api", self.api.is_some(), &[Gsm8k, Custom]),
            ("max_tokens", self.max_tokens.is_some(), &[Gsm8k, Custom]),
            ("command", self.command.is_some(), &[Command]),
            ("metric", self.metric.is_some(), &[Gsm8k, Custom, Command]),
            ("min_score", self.min_score.is_some(), &[Gsm8k, Custom, Command, Parity]),
        ];
        // Switching the check off for one run should not mean deleting its settings.
        let ignored = keys.iter().find(|(_, is_given, tasks)| *is_given && !tasks.contains(&name));
        if let Some((key, _, tasks)) = ignored.filter(|_| name != TaskName::None) {
            let settings: Vec<String> = tasks.iter().map(|task| format!("`task: {task}`")).collect();
            bail_at!(key, "{name} does not use it; set {}, or remove it", settings.join(" or "));
        }
        if self.max_tokens.is_some_and(|tokens| tokens.0 > MOST_TOKENS) {
            bail_at!("max_tokens", "out of range; give at most {MOST_TOKENS}");
        }
        for (key, share) in [("max_drop", self.max_drop), ("min_score", self.min_score)] {
            if share.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
                bail_at!(key, "out of range; give a share from 0 to 1, like 0.01 for one percent");
            }
        }
        Ok(())
    }

    fn questions(&self, usual_api: Api) -> Result<Questions, Problem> {
        let (style, metric) = self.reading()?;
        let dataset = match (&self.dataset, style) {
            (Some(dataset), _) => dataset.uploaded(),
            (None, Style::Gsm8k) => Ok(gsm8k::official()),
            (None, Style::Custom) => Err("give your questions, as JSON Lines with `prompt` and `answer`".to_owned()),
        };
        Ok(Questions {
            dataset: dataset.within("dataset")?,
            style,
            limit: self.limit(),
            api: self.api.unwrap_or(usual_api),
            metric,
            max_tokens: self.max_tokens.map(|count| count.0),
        })
    }

    fn program(&self, files: &BTreeMap<String, File>) -> Result<Launch, String> {
        let command = match &self.command {
            Some(TextOr::Text(line)) => shell::parse_command(line, &Default::default())?,
            Some(TextOr::Structure(tokens)) => {
                Command::from_texts(tokens, &Default::default()).map_err(|it| it.message)?
            }
            None => bail!("give the program to run, with {{url}} for the server and {{output}} for its results"),
        };
        let (argv, env) = command.texts();
        let mut program = Launch { argv, env, folder: command.folder, ..Launch::default() };
        program.withhold(&command.unset);
        size::of_launch(&program)?;
        let is_named = |name: &str| program.texts().any(|text| text.contains(&file_placeholder(name)));
        program.files = files.clone().into_iter().filter(|(name, _)| is_named(name)).collect();
        program.check_file_names().map(|()| program)
    }
}
