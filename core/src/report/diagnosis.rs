//! What limited the baseline and the best launch, what to try next, and the three sentences that open a report.

use itertools::{Itertools, chain};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use crate::beliefs::{Beliefs, Bottleneck, Roofline};
use crate::evidence::{Evidence, Trial};
use crate::history::Verdict;
use crate::job::IdeaId;
use crate::launch::engine::Limit;
use crate::launch::{Edit, Facts, Scope};
use crate::measure::metrics::Glimpse;
use crate::spec::{Idea, Source};

/// The ceiling leaves prefill and communication out, so no launch comes much closer.
const NEAR_THE_ROOFLINE_PCT: f64 = 70.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnoses {
    pub baseline: Diagnosis,
    pub best: Diagnosis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub limit: Limit,
    pub evidence: String,
    /// What to try.
    pub next: String,
    /// The signals over its first timed round.
    pub course: Vec<Glimpse>,
}

impl Diagnosis {
    fn of(beliefs: &Beliefs<'_>, trial: Option<&Trial<'_>>) -> Self {
        let Some(trial) = trial else {
            let (evidence, next) = ("it was not measured".to_owned(), "a boot of the baseline".to_owned());
            return Self { evidence, next, ..Self::default() };
        };
        let (session, course) = (beliefs.evidence, trial.result.rounds.first().map(|round| round.course.clone()));
        let Bottleneck { limit, evidence } = Bottleneck::of(session, trial);
        let reached = trial.assessment.measurements.as_ref().map(|it| it.throughput.output_tokens);
        let reached_pct = Roofline::of(session, &trial.job.deployment, reached.flatten()).reached_pct;
        let next = match reached_pct.filter(|&pct| pct >= NEAR_THE_ROOFLINE_PCT && limit == Limit::Decode) {
            Some(pct) => format!("nothing: it is near the roofline, at {pct:.0}% of it"),
            None if reached.is_none() && limit == Limit::Unknown => "the fix for what stopped it".to_owned(),
            None => relief(beliefs, trial, limit).unwrap_or_else(|| usual_advice(session, limit)),
        };
        Self { limit, evidence, next, course: course.unwrap_or_default() }
    }

    fn in_words(&self, subject: &str, verb: &str) -> String {
        let cause = match self.limit {
            Limit::KvCache => "its KV cache",
            Limit::BatchLimit => "its batch limit",
            Limit::Prefill => "prefill",
            Limit::Decode => "the speed of decoding",
            Limit::Load => "too little load",
            Limit::Client => "warmlap's own load generator",
            Limit::Unknown => return format!("What limits {} is not known: {}", subject.to_lowercase(), self.evidence),
        };
        format!("{subject} {verb} limited by {cause}: {}", self.evidence)
    }
}

/// The first idea of the playbook that addresses the limit, fits this launch, and has not been added to it in vain.
fn relief(beliefs: &Beliefs<'_>, trial: &Trial<'_>, limit: Limit) -> Option<String> {
    let Evidence { spec, probed, .. } = beliefs.evidence;
    let launch = &probed.dialect().meaning(trial.job.deployment.launch());
    let scope = Scope { launch, facts: Facts { model: beliefs.evidence.model(), limits: &[limit], ..probed.facts() } };
    let is_the_winner = |other: &Trial<'_>| beliefs.evidence.winner().is_some_and(|winner| winner.id == other.id);
    let others = beliefs.evidence.variants.iter().filter(|other| !is_the_winner(other));
    let added = others.filter_map(|it| it.ideas().iter().filter(|id| !trial.ideas().contains(id)).exactly_one().ok());
    let tried = Vec::from_iter(added.filter_map(|id| beliefs.ideas.get(id)).map(|idea| &idea.edit));
    let fitting = spec.engine.playbook.values().flatten().filter(|play| play.relieves.contains(&limit));
    // The same change may have been booted under another spelling.
    let has_booted = |edit: &Edit| {
        let idea = Idea::new(IdeaId::Playbook(String::new()), String::new(), Source::Playbook, edit.clone());
        let id = beliefs.ideas.propose(&chain(beliefs.ideas.in_trial(trial.id), [&idea]).collect_vec()).id;
        beliefs.evidence.variants.iter().any(|other| other.deployment == id && !is_the_winner(other))
    };
    fitting
        .filter_map(|play| play.edit(&scope))
        .find(|edit| !tried.contains(&edit) && !has_booted(edit))
        .map(|edit| format!("`{}`", edit.summary()))
}

fn usual_advice(evidence: &Evidence<'_>, limit: Limit) -> String {
    let (spec, is_quantized) = (evidence.spec, evidence.model().is_some_and(|model| model.quantized));
    match limit {
        Limit::KvCache => {
            "a larger KV cache: more memory for it, a quantized cache, or more GPUs for each replica".to_owned()
        }
        Limit::BatchLimit => "a higher batch limit".to_owned(),
        Limit::Prefill => "a larger token budget, prefix caching, or more GPUs for prefill".to_owned(),
        Limit::Decode if is_quantized => "speculative decoding, or weights with fewer bits".to_owned(),
        Limit::Decode => "quantized weights, or speculative decoding".to_owned(),
        Limit::Load if spec.workload.pace().is_some() => "more load, or fewer GPUs".to_owned(),
        Limit::Load => format!("more load, such as a concurrency of {}", spec.workload.concurrency.saturating_mul(2)),
        Limit::Client => "a node with more free cores, or less load".to_owned(),
        Limit::Unknown => "a longer round, with the engine's metrics on".to_owned(),
    }
}

impl Diagnoses {
    pub(super) fn of(beliefs: &Beliefs<'_>) -> Self {
        let baseline = Diagnosis::of(beliefs, beliefs.evidence.baseline.as_ref());
        let best = beliefs.evidence.winner().map(|winner| Diagnosis::of(beliefs, Some(winner)));
        Self { best: best.unwrap_or_else(|| baseline.clone()), baseline }
    }

    /// What limited the baseline, what the winner changed, and what limits it now. None without a baseline that works.
    pub(super) fn summary(
        &self,
        evidence: &Evidence<'_>,
        verdict: Option<Verdict>,
        best: &Entry,
        gain_pct: Option<f64>,
    ) -> Vec<String> {
        if evidence.baseline.as_ref().is_none_or(|baseline| !baseline.assessment.is_sound()) {
            return Vec::new();
        }
        let (metric, next) =
            (evidence.spec.objective.metric.name(), format!("the next thing to try is {}.", self.best.next));
        let gain = gain_pct.map(|gain| format!(", for {gain:+.1}% in {metric}")).unwrap_or_default();
        let [change, now] = match verdict {
            Some(Verdict::ValidatedWin) => [
                format!("The winning change is `{}`{gain}.", best.change),
                format!("{}; {next}", self.best.in_words("The winner", "is")),
            ],
            _ => {
                let change = match verdict {
                    _ if !evidence.spec.kind.has_verdict() => "No change was judged.",
                    None => "No change has won so far.",
                    Some(_) => "No change won.",
                };
                [change.to_owned(), format!("For your command, {next}")]
            }
        };
        vec![self.baseline.in_words("The baseline", "was") + ".", change, now]
    }
}
