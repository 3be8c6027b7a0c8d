//! The `accuracy` section as it is written, in a spec or as the options of `eval`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::file::{TextOr, Tokens};
use crate::accuracy::gsm8k::{self, Filter};
use crate::accuracy::{Questions, Settings, Task, TaskName};
use crate::document::{Document, Problem, Within};
use crate::launch::Launch;
use crate::shell::{self, Command};
use crate::units::Count;
use crate::workload::{Api, Uploaded};

/// Enough to see a loss of five points, in about the time of a round.
const USUAL_QUESTIONS: u32 = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AccuracyFile {
    pub task: Option<TaskName>,
    pub dataset: Option<TextOr<Uploaded>>,
    pub limit: Option<Count>,
    pub api: Option<Api>,
    pub max_tokens: Option<Count>,
    pub command: Option<Tokens>,
    pub metric: Option<String>,
    pub max_drop: Option<f64>,
    pub min_score: Option<f64>,
}

impl AccuracyFile {
    pub fn limit(&self) -> u32 {
        self.limit.map_or(USUAL_QUESTIONS, |limit| limit.0).min(gsm8k::MOST_QUESTIONS)
    }

    /// `api` is the workload's, which the task follows unless told otherwise.
    pub fn resolve(&self, api: Api) -> Result<Settings, Problem> {
        let name = self.task.unwrap_or_default();
        self.check(name)?;
        let task = match name {
            TaskName::Gsm8k => Some(Task::Gsm8k(self.questions(self.api.unwrap_or(api))?)),
            TaskName::Command => {
                Some(Task::Command { program: self.program().within("command")?, metric: self.metric.clone() })
            }
            TaskName::Parity | TaskName::None => None,
        };
        Ok(Settings { name, task, max_drop: self.max_drop.unwrap_or(0.01), min_score: self.min_score })
    }

    /// A key that the task would ignore means that the user expects a check that would not run.
    fn check(&self, name: TaskName) -> Result<(), Problem> {
        use TaskName::{Command, Gsm8k, Parity};
        let keys: [(&str, bool, &[TaskName]); 7] = [
            ("dataset", self.dataset.is_some(), &[Gsm8k]),
            ("limit", self.limit.is_some(), &[Gsm8k]),
            ("api", self.api.is_some(), &[Gsm8k]),
            ("max_tokens", self.max_tokens.is_some(), &[Gsm8k]),
            ("command", self.command.is_some(), &[Command]),
            ("metric", self.metric.is_some(), &[Gsm8k, Command]),
            ("min_score", self.min_score.is_some(), &[Gsm8k, Command, Parity]),
        ];
        // Switching the check off for one run should not mean deleting its settings.
        let is_ignored = |(_, is_given, tasks): &&(&str, bool, &[TaskName])| {
            *is_given && !tasks.contains(&name) && name != TaskName::None
        };
        if let Some((key, _, tasks)) = keys.iter().find(is_ignored) {
            return Err(Problem::at(key, format!("{name} does not use it; set `task: {}`, or remove it", tasks[0])));
        }
        match [("max_drop", self.max_drop), ("min_score", self.min_score)]
            .iter()
            .find(|(_, share)| share.is_some_and(|s| !(0.0..=1.0).contains(&s)))
        {
            Some((key, _)) => {
                Err(Problem::at(key, "out of range; give a share from 0 to 1, like 0.01 for one percent"))
            }
            None => Ok(()),
        }
    }

    fn questions(&self, api: Api) -> Result<Questions, Problem> {
        // Chat models answer in their own words, whatever the examples show.
        let usual = if api == Api::Chat { Filter::FlexibleExtract } else { Filter::StrictMatch };
        let filter = self
            .metric
            .as_ref()
            .map(|name| Document::from(serde_json::json!(name)).read())
            .transpose()
            .within("metric")?;
        Ok(Questions {
            dataset: self.dataset.as_ref().map_or_else(|| Ok(gsm8k::official()), TextOr::uploaded).within("dataset")?,
            limit: self.limit(),
            api,
            filter: filter.unwrap_or(usual),
            max_tokens: self.max_tokens.map(|count| count.0),
        })
    }

    fn program(&self) -> Result<Launch, String> {
        let command = match &self.command {
            Some(TextOr::Text(line)) => shell::parse_command(line, &Default::default())?,
            Some(TextOr::Structure(tokens)) => Command::from_tokens(tokens.clone(), Default::default())?,
            None => {
                return Err(
                    "give the program to run, with {url} for the server and {output} for its results".to_owned()
                );
            }
        };
        Ok(Launch { argv: command.argv, env: command.env, ..Launch::default() })
    }
}
