//! Why a job failed.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::process::ProcessId;
use crate::base::text::shorten;
use crate::base::units::clock;

const MOST_LINES: usize = 40;
const LONGEST_LINE: usize = 400;

static COMPILER_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i:\berror)( ?\[\w+\]| #?[\w-]+)?:|\wError:|CMake Error|undefined reference|: (command )?not found")
        .expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureClass {
    /// The engine refused a flag or a value.
    Argument,
    OutOfMemory,
    /// Something else was holding GPU memory.
    GpuBusy,
    KvCache,
    Port,
    Model,
    Collective,
    /// The engine cannot do this combination of settings.
    Unsupported,
    /// No usable GPU.
    Device,
    Crash,
    Hang,
    /// The program or the image is not on the node.
    Program,
    /// A request of the workload failed or fell short.
    Request,
    /// The accuracy check could not be completed.
    Eval,
    /// A patch does not apply to the source.
    Patch,
    /// The build's command failed.
    Build,
    /// The log never showed what `expect_log` asked for, or the engine never opened what a patch changed.
    NotEngaged,
    /// Its agent went down with it twice, as under the kernel's OOM killer.
    AgentLost,
    /// The agent could not do its part.
    Node,
    Cancelled,
}

crate::base::text::display_as_serialized!(FailureClass, Owner);

/// Whose fault a failure is. Only the launch's own teach the search or a recipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Launch,
    /// Another attempt may work.
    Node,
    /// It was stopped before it could end either way.
    Budget,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub class: FailureClass,
    pub owner: Owner,
    /// One sentence for a person.
    pub cause: String,
    /// The lines of the log that show the cause.
    #[serde(default)]
    pub log_lines: Vec<String>,
    #[serde(default)]
    pub log_tail: Vec<String>,
    /// Where it began, in a deployment of several processes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub culprit: Option<Box<Culprit>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Culprit {
    /// Absent if it was the node that failed, before any process was at fault.
    pub process: Option<ProcessId>,
    pub node: String,
}

impl Failure {
    pub fn new(class: FailureClass, cause: impl Into<String>) -> Self {
        let owner = match class {
            FailureClass::GpuBusy | FailureClass::Port | FailureClass::Program | FailureClass::Node => Owner::Node,
            FailureClass::Cancelled => Owner::Budget,
            _ => Owner::Launch,
        };
        Self { class, owner, cause: cause.into(), log_lines: Vec::new(), log_tail: Vec::new(), culprit: None }
    }

    pub fn at(self, process: &ProcessId, node: &str) -> Self {
        Self { culprit: Some(Culprit { process: Some(process.clone()), node: node.to_owned() }.into()), ..self }
    }

    pub fn unengaged(expected: &str) -> Self {
        let cause = format!("the log never showed {expected:?}, so the change did not take effect");
        Self::new(FailureClass::NotEngaged, cause)
    }

    pub fn unloaded(patch: &str, why: &str) -> Self {
        Self::new(FailureClass::NotEngaged, format!("{why}, so {patch} did not take effect"))
    }

    /// `output` is all that the build's command printed.
    pub fn of_build(ending: &str, output: &str) -> Self {
        let lines = Vec::from_iter(output.lines().map(|line| shorten(line, LONGEST_LINE)));
        let errors = lines.iter().positions(|line| COMPILER_ERROR.is_match(line)).collect_vec();
        // The lines after an error quote the code.
        let shown = errors.iter().flat_map(|&at| at..(at + 3).min(lines.len())).unique().take(MOST_LINES);
        let log_lines = Vec::from_iter(shown.map(|at| lines[at].clone()));
        let log_tail = Vec::from_iter(lines.iter().tail(MOST_LINES).cloned());
        let first = log_lines.first().or(log_tail.last()).map(|line| format!(": {}", line.trim())).unwrap_or_default();
        Self { log_lines, log_tail, ..Self::new(FailureClass::Build, format!("the build {ending}{first}")) }
    }

    pub fn out_of_time(seconds: f64) -> Self {
        let cause =
            format!("it was stopped after {}, which is all the time that the budget can give it", clock(seconds));
        Self { owner: Owner::Budget, ..Self::new(FailureClass::Hang, cause) }
    }
}
