//! The changes that a session's spec may take after it was submitted: a new budget, and more variants.

use super::file::VariantFile;
use super::{BASELINE, Budget, Idea, Kind, Source, Spec, SpecFile, ideas};
use crate::api::BudgetChange;
use crate::document::{Problem, Within};
use crate::engine::{Catalog, Facts};
use crate::history::History;
use crate::launch::{Dialect, Edit, Launch};
use crate::planner::{Situation, StopReason};

impl Budget {
    /// The budget with which a session goes on. `stop` is why it had finished, if it had.
    pub fn changed(&self, change: &BudgetChange, stop: Option<StopReason>) -> Result<Self, Problem> {
        let new = Self {
            time: change.time.unwrap_or(self.time),
            boots: change.boots.or(self.boots),
            trials: change.trials.or(self.trials),
            gpu_hours: change.gpu_hours.or(self.gpu_hours),
            queue: change.queue.unwrap_or(self.queue),
        };
        new.check().within("budget")?;
        let (key, has_grown) = match stop {
            Some(StopReason::TimeExhausted) => ("budget.time", new.time > self.time),
            Some(StopReason::BootsExhausted) => ("budget.boots", new.boots > self.boots),
            Some(StopReason::TrialsExhausted) => ("budget.trials", new.trials > self.trials),
            Some(StopReason::GpuHoursExhausted) => ("budget.gpu_hours", new.gpu_hours > self.gpu_hours),
            _ => return Ok(new),
        };
        has_grown.then_some(new).ok_or_else(|| Problem::at(key, "this budget ended the session; give a larger total"))
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        let amounts = [
            ("boots", self.boots.map(f64::from)),
            ("trials", self.trials.map(f64::from)),
            ("gpu_hours", self.gpu_hours),
        ];
        let wrong = amounts.iter().find(|(_, amount)| !amount.is_none_or(|amount| amount > 0.0));
        wrong.map_or(Ok(()), |(key, _)| Err(Problem::at(key, "out of range; give a number above zero")))
    }
}

#[derive(Default)]
struct Parent {
    launch: Launch,
    edits: Vec<Edit>,
    ideas: Vec<String>,
}

impl Spec {
    /// A trial, by its digest or its name.
    fn parent(&self, wanted: Option<&str>, history: &History) -> Result<Parent, String> {
        let Some(wanted) = wanted else { return Ok(Parent { launch: self.baseline.clone(), ..Parent::default() }) };
        let situation = Situation::new(self, history);
        let is_baseline = wanted == BASELINE || situation.dialect().digest(&self.baseline).to_string() == wanted;
        match situation.trials.iter().find(|trial| trial.digest.to_string() == wanted || trial.name() == wanted) {
            Some(trial) => {
                let edits = trial.ideas.iter().filter_map(|name| situation.idea(name)).flat_map(Idea::edits);
                let ideas = situation.parts(trial).into_iter().cloned().collect();
                Ok(Parent { launch: trial.job.launch.clone(), edits: edits.cloned().collect(), ideas })
            }
            None if is_baseline => self.parent(None, history),
            None => {
                Err(format!("the session has booted no launch `{wanted}`; give the `digest` of the report's `best`"))
            }
        }
    }

    /// Checks a variant as if it had been listed from the start, and returns its name.
    pub fn add_variant(
        &mut self,
        variant: &VariantFile,
        source: Source,
        history: &History,
        catalog: &Catalog,
    ) -> Result<String, Problem> {
        if self.kind != Kind::Tune {
            return Err(Problem::new(format!("a `{}` session takes no further variants; submit another", self.kind)));
        }
        let parent = self.parent(variant.parent.as_deref(), history).within("parent")?;
        if variant.command.is_some() && !parent.edits.is_empty() {
            return Err(Problem::at(
                "parent",
                "a `command` replaces the whole launch; give it or a `parent`, not both",
            ));
        }
        let reader = ideas::Reader {
            dialect: Dialect::new(&self.engine),
            catalog,
            facts: Facts { workload: Some(&self.workload), ..Facts::default() },
            baseline: &parent.launch,
            file: &SpecFile { secrets: self.secrets.clone(), gpus: self.gpus, ..SpecFile::default() },
        };
        let mut listed = ideas::Listed { ideas: self.ideas.clone(), ..ideas::Listed::default() };
        let name = reader.read_one(variant, &mut listed)?;
        if self.playbook && self.engine.playbook.contains_key(&name)
            || history.attempts.iter().flat_map(|attempt| &attempt.block.jobs).any(|job| job.name == name)
            || name.starts_with("recipe: ")
        {
            return Err(Problem::at("name", "the session has an idea or a trial of this name; choose another"));
        }
        listed.secrets.retain(|secret| !self.secrets.contains(secret));
        super::resolve::check_secrets(&listed.secrets).within("command")?;
        self.ideas.extend(listed.ideas.pop().map(|idea| Idea {
            source,
            inherited: parent.edits,
            ancestors: parent.ideas,
            ..idea
        }));
        self.secrets.extend(listed.secrets);
        self.warnings.extend(listed.warnings);
        Ok(name)
    }
}
