//! A spec as it is stored: what was submitted, written once, and each change to it since.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::capacity::CapacityGoal;
use super::constraint::Constraint;
use super::drop_in::DropIn;
use super::idea::Idea;
use super::objective::Objective;
use super::recipe::Recipe;
use super::series::Watching;
use super::settings::{AdvisorSettings, Budget, Kind, Measuring, SweepLevels, Validating};
use crate::base::node::Placement;
use crate::deployed::Provenance;
use crate::job::Timeouts;
use crate::launch::engine::{Catalog, Engine};
use crate::launch::{Deployment, Dialect, Warning};
use crate::measure::accuracy::Settings;
use crate::measure::workload::Workload;

pub const PRIORITIES: std::ops::RangeInclusive<i32> = -100..=100;

/// A spec with its defaults filled in and its commands read, so that an upgrade cannot change what it means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSpec {
    pub terms: Terms,
    pub budget: Budget,
    /// The variants, then each value of the space.
    pub listed: Additions,
    /// The `engine`, `workload` and `accuracy` that were submitted, from which a spec is exported.
    pub as_written: serde_json::Value,
    /// The launch file, whole. It may hold anyone's keys, so no report shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Provenance>,
}

/// What no amendment can change, apart from the priority.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub kind: Kind,
    pub name: String,
    pub engine: Engine,
    /// Those of the parts that do not run that one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_engines: Vec<Engine>,
    pub baseline: Deployment,
    /// Absent when each launch's flags decide.
    pub gpus: Option<u32>,
    pub placement: Placement,
    pub priority: i32,
    pub supersede: Option<String>,
    pub workload: Workload,
    pub objective: Objective,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capacity: Option<CapacityGoal>,
    #[serde(default)]
    pub drop_in: DropIn,
    pub timeouts: Timeouts,
    pub constraints: Vec<Constraint>,
    pub playbook: bool,
    pub uses_recipes: bool,
    pub advisor: Option<AdvisorSettings>,
    /// Whether it waits for more variants until a budget ends.
    pub stay_open: bool,
    /// Whether the baseline is profiled.
    pub profile: bool,
    /// Whether flags are checked against the installed engine's help.
    pub probe: bool,
    pub accuracy: Settings,
    pub measurement: Measuring,
    pub validation: Validating,
    pub sweep: Option<SweepLevels>,
    pub labels: BTreeMap<String, String>,
    pub seed: u64,
    /// What `{build}` stands for in the baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watching: Option<Box<Watching>>,
    /// Whether its submitter runs an optimiser, from which its later variants come.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_optimiser: bool,
}

impl Terms {
    /// For when no node has been looked at.
    pub fn dialect(&self) -> Dialect<'_> {
        Dialect { others: &self.other_engines, ..Dialect::new(&self.engine) }
    }

    /// The descriptions that are not warmlap's own, which must travel with it.
    pub fn own_descriptions(&self) -> Vec<&Engine> {
        let all = [&self.engine].into_iter().chain(&self.other_engines);
        let own = all.filter(|&engine| Catalog::built_in().named(&engine.name).ok() != Some(engine));
        own.collect()
    }
}

/// Ideas, with what reading them brought up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Additions {
    pub ideas: Vec<Idea>,
    /// Names of variables that the agent takes from its own environment.
    pub secrets: Vec<String>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Amendment {
    Budget(Budget),
    Priority(i32),
    Variant(Additions),
    /// No more variants are to come, so it waits for none. With what went wrong, if that is why.
    Closed(Option<String>),
    /// A session carries its recipes with it, so that later ones cannot change its history.
    Recipes(Vec<Recipe>),
}
