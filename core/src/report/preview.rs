//! What a spec would boot, told before anything does.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::warnings;
use crate::base::node::{GpuNeed, ModelFacts};
use crate::beliefs::{Beliefs, Obstacle, Prediction, Predictor, Proposal, obstacles};
use crate::evidence::Evidence;
use crate::history::History;
use crate::launch::{Deployment, Printed};
use crate::measure::workload::Workload;
use crate::plan::{Assumed, Forecast};
use crate::spec::{Idea, Source, Spec};

const WHOLE_NODE_GPUS: u32 = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub name: String,
    pub engine: String,
    pub workload: Workload,
    /// The objective and the SLOs in words, for a session that judges changes.
    pub goal: Option<String>,
    pub playbook: bool,
    /// Whether the winners of earlier sessions would be tried too. They are not among `variants`.
    pub recipes: bool,
    /// Whether the installed engine and this machine were looked at.
    pub probed: bool,
    pub baseline: PreviewedLaunch,
    pub variants: Vec<PreviewedLaunch>,
    /// How many launches the space holds, before constraints.
    pub space_size: Option<f64>,
    pub forecast: Forecast,
    /// Why the launches have no `prediction`.
    pub unpredicted: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PreviewedLaunch {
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
    pub prediction: Option<Prediction>,
}

impl Preview {
    /// `history` holds the probes, if any were run.
    pub fn build(spec: &Spec, history: &History, assumed: Assumed) -> Self {
        Self::of_model(spec, history, assumed, None)
    }

    /// `model` stands in where no probe has found the baseline's.
    pub fn of_model(spec: &Spec, history: &History, assumed: Assumed, model: Option<&ModelFacts>) -> Self {
        let evidence = &Evidence::of(spec, history);
        let beliefs = Beliefs::of(evidence);
        let count = |need| if let GpuNeed::Count(count) = need { Some(count) } else { None };
        let predictor = Predictor::of(evidence, evidence.model().or(model));
        let predict =
            |deployment: &Deployment| predictor.as_ref().map_err(String::clone)?.predict(evidence, deployment);
        let previewed = |idea: Option<&Idea>, it: &Proposal| PreviewedLaunch {
            name: it.name.clone(),
            source: idea.map(|idea| idea.source),
            change: beliefs.ideas.change(idea.as_slice()),
            launch: evidence.dialect().print(&it.deployment, evidence.secrets()),
            digest: it.id.0.to_string(),
            gpus: count(spec.gpus_for(evidence.dialect(), &it.deployment)),
            prediction: predict(&it.deployment).ok().filter(|_| it.problem.is_none()),
            cause: it.problem.clone().or_else(|| Some(obstacles::by_probe(evidence, &it.deployment)?.cause)),
        };
        let baseline = previewed(None, &beliefs.ideas.propose(&[]));
        let (mut variants, mut skipped): (Vec<PreviewedLaunch>, _) = (Vec::new(), Vec::new());
        let mut choices = BTreeMap::new();
        for (idea, proposal) in beliefs.ideas.all().iter().zip(beliefs.ideas.singles()) {
            let variant = previewed(Some(idea), proposal);
            let is_listed = idea.source == Source::Variant;
            if is_listed && let Some(Obstacle::Pointless(reason)) = beliefs.ideas.ruling(proposal) {
                skipped.push(format!("{}: {reason}, so it will not be booted", idea.name));
            }
            if is_listed || [&baseline].into_iter().chain(&variants).all(|other| other.digest != variant.digest) {
                idea.position.iter().for_each(|at| *choices.entry(&at.knob).or_insert(1.0) += 1.0);
                variants.push(variant);
            }
        }
        let probed = history.results().flat_map(|(_, result)| &result.warnings);
        let warnings = warnings::of_spec(&beliefs).chain(probed).cloned().chain(skipped).collect();
        evidence.secrets().mask_all(Self {
            space_size: choices.into_values().reduce(|a, b| a * b),
            forecast: Forecast::new(spec, baseline.gpus.unwrap_or(WHOLE_NODE_GPUS), assumed),
            unpredicted: predict(&spec.baseline).err(),
            name: spec.name.clone(),
            engine: spec.engine.name.clone(),
            workload: spec.workload.clone(),
            goal: spec.kind.has_verdict().then(|| spec.objective.in_words()),
            playbook: spec.playbook && !spec.engine.playbook.is_empty(),
            recipes: spec.awaits_recipes(),
            probed: !history.attempts.is_empty(),
            baseline,
            variants,
            warnings,
        })
    }
}
