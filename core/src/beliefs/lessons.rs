//! Makes the recipe that a session leaves for later ones.

use super::memory::key_of;
use super::ranking::Beliefs;
use crate::evidence::{Evidence, Trial, Validation};
use crate::history::{History, Outcome, WonOn};
use crate::launch::Edit;
use crate::spec::recipe::{Finding, FindingKind, MOST_FINDINGS, Recipe};
use crate::spec::{Kind, Spec};

/// That of the winner, or else of the baseline, from fresh pairs where there are any.
pub fn best_score(evidence: &Evidence<'_>) -> Option<f64> {
    let first = || evidence.baseline.as_ref().filter(|it| it.assessment.is_sound())?.assessment.measurements.clone();
    let of_baseline = || evidence.decisive().and_then(Validation::baseline_mean).or_else(first);
    let measured = evidence.standing_win().map_or_else(of_baseline, Validation::candidate_mean)?;
    evidence.spec.objective.metric.read(&measured).filter(|_| evidence.spec.kind == Kind::Tune)
}

/// `None` if the session learned nothing.
pub fn recipe_of(id: &str, created_at: String, spec: &Spec, history: &History) -> Option<Recipe> {
    // Builds are no ideas for a later search.
    let evidence = (spec.kind != Kind::Bisect && spec.watching.is_none()).then(|| Evidence::of(spec, history))?;
    let beliefs = Beliefs::of(&evidence);
    let is_comparable = evidence.baseline.as_ref().is_some_and(|baseline| baseline.assessment.is_sound());
    let trials = evidence.variants.iter().filter(|_| is_comparable);
    let mut findings: Vec<Finding> = trials.filter_map(|trial| finding(&beliefs, trial)).collect();
    let gain = |finding: &Finding| finding.log_gain.unwrap_or(f64::MIN);
    findings.sort_by(|a, b| a.kind.cmp(&b.kind).then(gain(b).total_cmp(&gain(a))));
    findings.truncate(MOST_FINDINGS);
    let recipe = Recipe {
        id: id.to_owned(),
        session: Some(id.to_owned()),
        created_at,
        simulated: evidence.is_simulated(),
        key: key_of(&evidence),
        baseline: evidence.dialect().id(&spec.baseline),
        layout: spec.baseline.layout(),
        best_score: best_score(&evidence),
        findings,
        profile: evidence.profile().map(|profile| profile.kinds.clone()).unwrap_or_default(),
    };
    (!recipe.findings.is_empty() || !recipe.profile.is_empty()).then(|| evidence.secrets().mask_all(recipe))
}

fn finding(Beliefs { evidence, ideas, gains, .. }: &Beliefs<'_>, trial: &Trial<'_>) -> Option<Finding> {
    let validation = evidence.validations_of(trial.id).next();
    let assessment = validation.and_then(|validation| validation.rejection.as_ref()).unwrap_or(&trial.assessment);
    let objection = validation.filter(|_| evidence.has_broken(trial)).and_then(|validation| validation.objection());
    let won = validation.filter(|validation| validation.is_win());
    let log_gain = won.and_then(|win| win.log_gain()).or(gains.pooled(trial).map(|(gain, _)| gain));
    let log_gain = log_gain.filter(|_| assessment.is_timed() && objection.is_none());
    let kind = match assessment.outcome {
        _ if assessment.is_excused() => return None,
        Outcome::Failed => FindingKind::CannotBoot,
        _ if objection.is_some() => FindingKind::DeadEnd,
        _ if won.is_some() => FindingKind::Win,
        Outcome::Measured if log_gain > Some(-2.0 * gains.noise()) => FindingKind::Trial,
        _ => FindingKind::DeadEnd,
    };
    let edits: Vec<Edit> = ideas.in_trial(trial.id).into_iter().flat_map(|idea| idea.edits().cloned()).collect();
    let json = serde_json::to_string(&edits).ok()?;
    let is_portable = edits.iter().all(Edit::is_portable) && !evidence.secrets().occur_in(&json);
    let won_on = won.filter(|_| kind == FindingKind::Win).and_then(|win| win.ending?.ok());
    let remedy = won.filter(|_| won_on == Some(WonOn::Slo)).map(|win| match win.baseline_missed_slo() {
        Some(missed) => format!("it meets the SLOs, where the baseline's {missed}"),
        None => "it serves requests within the SLOs, and the baseline serves none".to_owned(),
    });
    Some(Finding {
        change: edits.iter().map(Edit::summary).collect::<Vec<_>>().join(", "),
        kind,
        won_on,
        gain_pct: log_gain.filter(|_| evidence.has_sized_gain(trial)).map(|gain| evidence.spec.percent(gain)),
        log_gain,
        reason: remedy.or(objection.map(|it| it.cause.clone())).or(assessment.reason.clone()),
        edits: if is_portable { edits } else { Vec::new() },
    })
}
