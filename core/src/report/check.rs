//! What a spec would boot, told before anything does.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::launch::{Launch, Printed};
use crate::node::GpuNeed;
use crate::planner::{Assumed, Forecast, Obstacle, Situation};
use crate::spec::{BASELINE, Source, Spec};
use crate::workload::Workload;

const WHOLE_NODE_GPUS: u32 = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub engine: String,
    pub workload: Workload,
    pub playbook: bool,
    /// Whether the installed engine and this machine were looked at.
    pub probed: bool,
    pub baseline: CheckedLaunch,
    pub variants: Vec<CheckedLaunch>,
    /// How many launches the space holds, before constraints.
    pub space_size: Option<f64>,
    pub forecast: Forecast,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckedLaunch {
    pub name: String,
    pub source: Option<Source>,
    pub change: String,
    #[serde(flatten)]
    pub launch: Printed,
    pub digest: String,
    /// Absent when it takes whatever the agent has.
    pub gpus: Option<u32>,
    /// Why the installed engine would not boot it, if it was probed.
    pub cause: Option<String>,
}

impl Check {
    /// `history` holds the probes, if any were run.
    pub fn build(spec: &Spec, history: &History, assumed: Assumed) -> Self {
        let situation = Situation::new(spec, history);
        let dialect = situation.dialect();
        let checked = |name: &str, source, change, launch: &Launch| CheckedLaunch {
            name: name.to_owned(),
            source,
            change,
            launch: situation.secrets().mask_launch(launch).print(),
            digest: dialect.digest(launch).to_string(),
            gpus: if let GpuNeed::Count(count) = spec.gpus_for(dialect, launch) { Some(count) } else { None },
            cause: match situation.probed_obstacle(launch) {
                Some(Obstacle::Fails(failure)) => Some(failure.cause),
                _ => None,
            },
        };
        let baseline = checked(BASELINE, None, String::new(), &spec.baseline);
        let (mut variants, mut skipped): (Vec<CheckedLaunch>, _) = (Vec::new(), Vec::new());
        for (idea, proposal) in situation.ideas().iter().zip(situation.singles()) {
            let mut variant = checked(&idea.name, Some(idea.source), idea.edit.summary(), &proposal.launch);
            variant.cause = proposal.problem.clone().or(variant.cause);
            if let (Source::Variant, Some(Obstacle::Pointless(reason))) = (idea.source, situation.ruling(proposal)) {
                skipped.push(format!("{}: {reason}, so it will not be booted", idea.name));
            }
            if idea.source == Source::Variant
                || [&baseline].into_iter().chain(&variants).all(|other| other.digest != variant.digest)
            {
                variants.push(variant);
            }
        }
        let probed =
            history.attempts.iter().flat_map(|attempt| attempt.results()).flat_map(|(_, result)| &result.warnings);
        let warnings = situation.spec_warnings().chain(probed).cloned().chain(skipped).collect();
        let mut choices = std::collections::BTreeMap::new();
        let values = spec.ideas.iter().filter(|idea| variants.iter().any(|variant| variant.name == idea.name));
        values.filter_map(|idea| idea.position.as_ref()).for_each(|at| *choices.entry(&at.knob).or_insert(1.0) += 1.0);
        let check = Self {
            space_size: choices.into_values().reduce(|a, b| a * b),
            forecast: Forecast::new(spec, baseline.gpus.unwrap_or(WHOLE_NODE_GPUS), assumed),
            name: spec.name.clone(),
            engine: spec.engine.name.clone(),
            workload: spec.workload.clone(),
            playbook: spec.playbook && !spec.engine.playbook.is_empty(),
            probed: !history.attempts.is_empty(),
            baseline,
            variants,
            warnings,
        };
        situation.secrets().mask_all(check)
    }
}
