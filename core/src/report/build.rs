//! Builds the report from a spec and a history.

use serde_json::json;

use super::headline::Headline;
use super::{
    DispersionBasis, Entry, Evidence, Explanation, JobEvidence, PairEvidence, Pareto, Report, SCHEMA, Spent, SweepPoint,
};
use crate::api::Status;
use crate::digest::Digest;
use crate::failure::Failure;
use crate::history::{Attempt, History, State};
use crate::job::JobResult;
use crate::launch::Launch;
use crate::planner::{Assessment, Obstacle, Outcome, Pair, Situation, Stop, Trial, Validation, VerdictReason};
use crate::spec::{BASELINE, Kind, Source, Spec};

impl Report {
    /// `stop` is absent while the session is still going.
    pub fn build(id: &str, spec: &Spec, history: &History, stop: Option<&Stop>) -> Self {
        let situation = Situation::new(spec, history);
        let win = situation.standing_win();
        let Headline { decisive, verdict, verdict_reason, gain_pct, gain_ci95_pct, detectable_pct, simulated } =
            Headline::of(&situation, stop);
        let (mut baseline, mut variants) = (baseline_entry(&situation), variant_entries(&situation, stop));
        for (name, replay) in situation.replay_labels() {
            variants.iter_mut().filter(|entry| entry.name == name).for_each(|entry| entry.replay = Some(replay));
        }
        let chosen = decisive.and_then(|v| situation.trial(v.candidate)).or_else(|| situation.candidate());
        let mut candidate = chosen.map(|trial| trial_entry(&situation, trial));
        candidate = candidate.or_else(|| variants.first().filter(|_| spec.kind == Kind::Compare).cloned());
        if let Some((validation, candidate)) = decisive.zip(candidate.as_mut()) {
            baseline.metrics = validation.metrics(|pair| &pair.baseline).or(baseline.metrics);
            candidate.take_validation(spec, validation);
        }
        let best = candidate.clone().filter(|_| win.is_some()).unwrap_or_else(|| baseline.clone());
        let roofline = situation.roofline(
            situation.trial(&best.name).map_or(&spec.baseline, |trial| &trial.job.launch),
            best.metrics.as_ref(),
        );
        let report = Self {
            schema: SCHEMA,
            id: id.to_owned(),
            name: spec.name.clone(),
            status: Status::of(history, stop.is_some()),
            stop_reason: stop.map(|stop| stop.reason),
            stop_detail: stop.map(|stop| stop.detail.clone()),
            sweep_exit_reason: stop.map(|stop| situation.sweep_exit(stop.reason)),
            simulated,
            warnings: super::warnings::collect(&situation, simulated, candidate.as_ref(), &roofline),
            verdict,
            verdict_reason,
            metric: spec.objective.metric.clone(),
            kind: spec.kind,
            won_on: win.and_then(|win| win.ending?.ok()),
            gain_pct,
            detectable_pct,
            explanation: Explanation::of(&situation, chosen),
            pareto: Pareto::of(&situation),
            gain_ci95_pct,
            measurement_mode: spec.validation_mode(),
            dispersion_basis: gain_ci95_pct.map_or(DispersionBasis::None, |_| DispersionBasis::BetweenBoots),
            best,
            roofline,
            profile: situation.profile().cloned(),
            advisor: history.consultations.clone(),
            baseline,
            candidate,
            variants,
            sweep: sweep_points(&situation),
            spent: Spent::of(history),
            noise_pct: Some(situation.noise() * 100.0).filter(|&noise| noise > 0.0),
            evidence: evidence(&situation),
        };
        situation.secrets().mask_all(report)
    }
}

pub(super) fn results<'a>(situation: &Situation<'a>) -> impl Iterator<Item = &'a JobResult> {
    situation.history.attempts.iter().flat_map(Attempt::results).map(|(_, result)| result)
}

impl Entry {
    fn untried(situation: &Situation<'_>, name: &str, ideas: &[String], launch: &Launch) -> Self {
        let ideas: Vec<_> = ideas.iter().filter_map(|name| situation.idea(name)).collect();
        Self {
            name: name.to_owned(),
            source: if ideas.len() > 1 { Some(Source::Combination) } else { ideas.first().map(|idea| idea.source) },
            change: ideas.iter().map(|idea| idea.summary()).collect::<Vec<_>>().join(", "),
            launch: situation.secrets().mask_launch(launch).print(),
            exact: situation.secrets().mask_launch(launch),
            digest: situation.dialect().digest(launch).to_string(),
            outcome: Outcome::Skipped,
            reason: None,
            failure_class: None,
            log_lines: Vec::new(),
            log_tail: Vec::new(),
            metrics: None,
            accuracy: None,
            search_gain_pct: None,
            job: None,
            replay: None,
            why: ideas.first().filter(|_| ideas.len() == 1).and_then(|idea| idea.why.clone()),
        }
    }

    fn take_assessment(&mut self, assessment: &Assessment) {
        self.outcome = assessment.outcome;
        self.reason.clone_from(&assessment.reason);
        self.metrics = assessment.metrics.clone().or(self.metrics.take());
        self.accuracy = assessment.accuracy.clone().or(self.accuracy.take());
        assessment.failure.iter().for_each(|failure| self.take_failure(failure));
    }

    fn take_failure(&mut self, failure: &Failure) {
        self.outcome = Outcome::Failed;
        self.reason = Some(failure.cause.clone());
        self.failure_class = Some(failure.class);
        self.log_lines.clone_from(&failure.log_lines);
        self.log_tail.clone_from(&failure.log_tail);
    }

    /// A launch whose job was cut short was tried, and its log may say why it was slow.
    fn take_interruption(&mut self, situation: &Situation<'_>) {
        let last =
            situation.history.attempts.iter().rev().flat_map(Attempt::results).find(|(job, _)| job.name == self.name);
        if let Some((job, Some(failure))) = last.map(|(job, result)| (job, &result.failure)) {
            (self.reason, self.job) = (Some(failure.cause.clone()), Some(job.number));
            self.log_tail.clone_from(&failure.log_tail);
        }
    }

    /// The search's number was picked for being high, so validation's replace it.
    pub(super) fn take_validation(&mut self, spec: &Spec, validation: &Validation<'_>) {
        let agreeing = |pair: &&Pair<'_>| {
            pair.candidate
                .accuracy
                .as_ref()
                .map(|accuracy| (accuracy.counts.map(|counts| counts.right), accuracy.parity.agreeing))
        };
        if let Some(worst) = validation.pairs.iter().min_by_key(agreeing) {
            self.accuracy.clone_from(&worst.candidate.accuracy);
            self.metrics = validation.metrics(|pair| &pair.candidate);
        }
        validation.rejection.iter().for_each(|rejection| self.take_assessment(rejection));
        match validation.ending {
            Some(Err(VerdictReason::Slo)) => {
                (self.outcome, self.reason) = (Outcome::SloRejected, validation.missed_slo(spec))
            }
            // One slow boot in the search does not outweigh the pairs.
            Some(Ok(_)) => (self.outcome, self.reason) = (Outcome::Measured, None),
            _ => {}
        }
    }
}

fn trial_entry(situation: &Situation<'_>, trial: &Trial<'_>) -> Entry {
    let mut entry = Entry::untried(situation, trial.name(), trial.ideas, &trial.job.launch);
    entry.take_assessment(&trial.assessment);
    entry.search_gain_pct = trial.log_gain().map(|gain| situation.spec.objective.metric.percent(gain));
    entry.job = Some(trial.job.number);
    entry
}

fn baseline_entry(situation: &Situation<'_>) -> Entry {
    situation.trials.first().map(|trial| trial_entry(situation, trial)).unwrap_or_else(|| {
        let mut entry = Entry::untried(situation, BASELINE, &[], &situation.spec.baseline);
        if let Some(Obstacle::Fails(failure)) = situation.obstacle(&situation.spec.baseline) {
            entry.take_failure(&failure);
        }
        situation.profiled().iter().flat_map(|result| &result.failure).for_each(|failure| entry.take_failure(failure));
        entry.take_interruption(situation);
        entry
    })
}

/// Every listed variant, whatever became of it, the other ideas that never got a boot and why, and the other trials.
fn variant_entries(situation: &Situation<'_>, stop: Option<&Stop>) -> Vec<Entry> {
    let with_verdict = |trial: &Trial<'_>| {
        let mut entry = trial_entry(situation, trial);
        let rejections =
            situation.validations.iter().filter(|v| v.candidate == trial.name()).filter_map(|v| v.rejection.as_ref());
        rejections.for_each(|rejection| entry.take_assessment(rejection));
        entry
    };
    let singles =
        situation.ideas().iter().zip(situation.singles()).filter(|_| situation.spec.kind != Kind::Profile).filter_map(
            |(idea, proposal)| {
                if let Some(trial) = situation.trial(&proposal.name) {
                    return Some(with_verdict(trial));
                }
                if !idea.source.is_listed() && situation.trials.iter().any(|trial| trial.ideas.contains(&idea.name)) {
                    return None;
                }
                let mut entry = Entry::untried(situation, &proposal.name, &proposal.ideas, &proposal.launch);
                match (situation.ruling(proposal), idea.source) {
                    (Some(Obstacle::Pointless(reason)), source) if source.is_listed() => entry.reason = Some(reason),
                    (Some(Obstacle::Pointless(_)), _) => return None,
                    (Some(Obstacle::Fails(failure)), Source::Playbook | Source::Recipe) => {
                        entry.reason = Some(failure.cause)
                    }
                    (Some(Obstacle::Fails(failure)), _) => entry.take_failure(&failure),
                    // A space is sampled, so most of its values are never tried alone.
                    (None, Source::Space) => return None,
                    (None, _) => {
                        entry.reason =
                            Some(stop.map_or("not tried yet".to_owned(), |stop| format!("not tried: {}", stop.reason)))
                    }
                }
                entry.take_interruption(situation);
                Some(entry)
            },
        );
    singles.chain(situation.trials.iter().filter(|trial| trial.ideas.len() > 1).map(with_verdict)).collect()
}

fn sweep_points(situation: &Situation<'_>) -> Vec<SweepPoint> {
    let Some((attempt, sweep)) = situation.sweep().zip(situation.spec.sweep.as_ref()) else { return Vec::new() };
    let point = |&concurrency: &u32| {
        let mut point = SweepPoint {
            concurrency,
            baseline: None,
            best: None,
            variants: Default::default(),
            errors: Default::default(),
        };
        for (job, result) in attempt.results() {
            let round =
                result.rounds.iter().find(|round| round.concurrency == concurrency).map(|round| round.metrics.clone());
            let unreached = || {
                Err(result
                    .failure
                    .as_ref()
                    .map_or("the budget had no room for it".to_owned(), |failure| failure.cause.clone()))
            };
            let metrics =
                round.unwrap_or_else(unreached).map_err(|error| point.errors.insert(job.name.clone(), error)).ok();
            if job.name == BASELINE {
                point.baseline.clone_from(&metrics);
            }
            let is_sound =
                situation.trial(&job.name).is_none_or(|trial| trial.assessment.outcome != Outcome::AccuracyRejected);
            if job.name == situation.standing_win().map_or(BASELINE, |win| win.candidate) {
                point.best = metrics;
            } else if job.name != BASELINE && is_sound {
                point.variants.extend(metrics.map(|metrics| (job.name.clone(), metrics)));
            }
        }
        point
    };
    sweep.concurrency.iter().map(point).collect()
}

pub(super) fn evidence(situation: &Situation<'_>) -> Evidence {
    let spec = situation.spec;
    let mut resolved = json!(spec);
    resolved["engine"] = json!({"name": spec.engine.name, "digest": Digest::of(&spec.engine)});
    resolved["recipes"] = spec.recipes.iter().map(|recipe| recipe.id.as_str()).collect();
    let node_name = |attempt: &Attempt| attempt.node.as_ref().map(|node| node.name.clone());
    let pairs = situation.validations.iter().flat_map(|validation| {
        validation.pairs.iter().map(|pair| PairEvidence {
            candidate: validation.candidate.to_owned(),
            node: node_name(pair.attempt),
            first: pair.attempt.block.jobs[0].name.clone(),
            baseline_metrics: pair.baseline.metrics.clone(),
            candidate_metrics: pair.candidate.metrics.clone(),
            gain_pct: spec.objective.metric.percent(pair.log_gain),
        })
    });
    let lost = JobResult::default();
    let jobs = situation.history.attempts.iter().flat_map(|attempt| {
        let started =
            if let State::Lost { jobs_started, .. } = attempt.state { jobs_started.max(1) as usize } else { 0 };
        let ended = attempt.results().chain(attempt.block.jobs.iter().take(started).map(|job| (job, &lost)));
        let timed = ended.scan(attempt.start_seconds, |clock, (job, result)| {
            Some((job, result, std::mem::replace(clock, *clock + result.seconds.values().sum::<f64>())))
        });
        timed.map(move |(job, result, start_seconds)| JobEvidence {
            start_seconds,
            number: job.number,
            name: job.name.clone(),
            phase: attempt.block.purpose.phase(),
            reason: attempt.block.reason.clone(),
            node: node_name(attempt),
            gpus: result.gpus.iter().map(|gpu| gpu.index).collect(),
            counted: situation.counted.iter().any(|counted| std::ptr::eq(*counted, attempt)),
            seconds: result.seconds.clone(),
            score: result
                .metrics()
                .filter(|_| attempt.block.purpose.phase() != crate::history::Phase::Sweep)
                .and_then(|m| spec.objective.score(&m)),
            failure_class: result.failure.as_ref().map(|failure| failure.class),
            cause: result
                .failure
                .as_ref()
                .map(|failure| failure.cause.clone())
                .or((started > 0).then(|| "its agent was lost".to_owned())),
            rate_steps: result.rounds.iter().flat_map(|round| round.rate_steps.clone()).collect(),
            telemetry: result.rounds.iter().filter_map(|round| round.telemetry.clone()).collect(),
        })
    });
    let first = situation.trials.first().map(|trial| &*trial.result).or(situation.profiled());
    Evidence {
        spec: resolved,
        engine: spec.engine.name.clone(),
        engine_version: first.and_then(|result| result.engine_version.clone()),
        image_digest: first.and_then(|result| result.image_digest.clone()),
        workload: spec.workload.clone(),
        node: situation.history.node().cloned(),
        gpus: first.map_or_else(Vec::new, |result| result.gpus.clone()),
        pairs: pairs.collect(),
        jobs: jobs.collect(),
    }
}
