//! What the reader should know before trusting a report.

use indexmap::IndexSet;
use itertools::Itertools;

use super::entry::Entry;
use crate::base::text;
use crate::beliefs::{Beliefs, Past, Roofline, obstacles};
use crate::evidence::{Evidence, Sweep, Trial};
use crate::history::WonOn;
use crate::job::Task;
use crate::launch::failure::Owner;
use crate::launch::{Doubt, Edit, Warning};
use crate::measure::accuracy::harm::Harm;
use crate::measure::accuracy::{Accuracy, TaskName};
use crate::measure::profile::{Kernel, most_log_gain};
use crate::spec::Idea;

const SIMULATED: &str = "these results are simulated, and say nothing about a real engine";

const PARITY_ALONE: &str = "accuracy was checked only by parity, which catches a broken model but can miss a loss of \
    ten points; to catch that, set accuracy.task to gsm8k or command";

/// A launch that is slowed for longer than this may be measuring the cooling.
const MOST_THROTTLED_SHARE: f64 = 0.2;

/// Boots of one launch usually differ by a few percent. With a factor like this, only a huge gain can be seen.
const WIDEST_QUIET_FACTOR: f64 = 1.5;

/// With its entry, which has the figures of its validation.
type Candidate<'a> = (&'a Trial<'a>, &'a Entry);

/// Less those that config files or recipes have settled since.
pub fn of_spec<'a>(beliefs: &'a Beliefs<'a>) -> impl Iterator<Item = &'a String> {
    let stands = |warning: &&Warning| match &warning.doubt {
        Some(Doubt::NoIdeas) => beliefs.ideas.all().is_empty(),
        Some(Doubt::UnreadConfig(path)) => !beliefs.evidence.dialect().configs.contains_key(path),
        None => true,
    };
    beliefs.evidence.spec.warnings.iter().filter(stands).map(|warning| &warning.text)
}

pub fn collect(beliefs: &Beliefs<'_>, candidate: Option<Candidate<'_>>, roofline: &Roofline) -> Vec<String> {
    let evidence = beliefs.evidence;
    let mut warnings: IndexSet<String> = evidence.is_simulated().then(|| SIMULATED.to_owned()).into_iter().collect();
    warnings
        .extend(of_spec(beliefs).chain(evidence.history.results().flat_map(|(_, result)| &result.warnings)).cloned());
    let misfits =
        evidence.history.misfits(evidence.dialect(), None).into_iter().filter(|(_, misfit)| misfit.is_certain);
    warnings.extend(
        misfits.map(|(node, it)| {
            format!("{node} was left out, since what works on another node fails there: {}", it.cause)
        }),
    );
    if let Some(baseline) = &evidence.baseline {
        warnings.extend(about_accuracy(evidence, baseline, candidate));
        warnings.extend(about_hardware(evidence, baseline));
        let missed = baseline.assessment.reason.as_ref().filter(|_| evidence.baseline_misses_slo());
        warnings.extend(missed.map(|reason| format!("the baseline missed an SLO on its first boot: {reason}")));
        if let Some(win) =
            evidence.standing_win().filter(|win| win.ending == Some(Ok(WonOn::Slo)) && win.has_sized_gain())
        {
            let (name, missed) = (win.name, win.baseline_missed_slo().unwrap_or_default());
            let speed = if win.log_gain() < Some(0.0) { "is slower" } else { "may be no faster" };
            warnings
                .insert(format!("{name} {speed}, and wins because it meets the SLOs where the baseline's {missed}"));
        }
        warnings.extend(traded_start(evidence).into_iter().chain(failure_in_sweep(evidence)).chain(scatter(evidence)));
        warnings.extend(about_replies(evidence).into_iter().flatten().flatten());
        let disturbed = evidence.validations.iter().flat_map(|validation| &validation.disturbed_pairs);
        warnings.extend(disturbed.map(|why| format!("a validation pair was discarded, because {why}")));
    }
    if let Some(ceiling) = roofline.ceiling.filter(|_| roofline.target_out_of_reach == Some(true)) {
        warnings.insert(format!(
            "the target is out of reach: these GPUs decode at most about {ceiling:.0} tok/s of this workload, \
             unless the weights or the KV cache are quantized, or speculative decoding is used"
        ));
    }
    let unprofiled =
        evidence.profiled.and_then(|result| result.failure.as_ref()).filter(|_| evidence.baseline.is_some());
    warnings.extend(unprofiled.map(|failure| format!("the baseline could not be profiled: {}", failure.cause)));
    warnings.extend(beyond_the_profile(beliefs));
    warnings.extend(Past(beliefs).refused_replays());
    let errors = evidence.history.consultations.iter().filter_map(|consultation| consultation.error.as_ref());
    warnings.extend(errors.map(|error| format!("the advisor failed: {error}")));
    warnings.into_iter().collect()
}

/// A faster kernel can save no more than its own time. A larger gain has another cause, such as skipped work.
fn beyond_the_profile(Beliefs { evidence, ideas, .. }: &Beliefs<'_>) -> Option<String> {
    let (profile, validation) = (evidence.profile()?, evidence.decisive()?);
    let edits = Vec::from_iter(ideas.in_trial(validation.candidate).into_iter().flat_map(Idea::edits));
    let is_code = |edit: &&Edit| {
        !edit.kernels.is_empty() || !edit.patches.is_empty() && edit.add.is_empty() && edit.env.is_empty()
    };
    let is_meant = |kernel: &&Kernel| {
        edits.iter().any(|edit| match &edit.kernels[..] {
            [] => edit.patches.iter().any(|patch| patch.text.contains(kernel.function())),
            parts => parts.iter().any(|part| kernel.name.contains(part)),
        })
    };
    let meant = Some(Vec::from_iter(profile.kernels.iter().filter(is_meant)))
        .filter(|it| !it.is_empty() && edits.iter().all(is_code))?;
    let share: f64 = meant.iter().map(|kernel| kernel.share_pct).sum();
    (validation.estimate()?.low > most_log_gain(share)).then(|| {
        format!(
            "{} gains more than the profile allows: the kernels that it changes take {share:.1}% of the time, so they could give at most {:+.1}%; check that it skips no work",
            validation.name,
            evidence.spec.percent(most_log_gain(share))
        )
    })
}

/// Why a gain is not what the workload's own figures would give.
fn about_replies(evidence: &Evidence<'_>) -> Option<[Option<String>; 2]> {
    let (validation, workload) = (evidence.decisive()?, &evidence.spec.workload);
    let (name, theirs, ours) = (validation.name, validation.baseline_mean()?, validation.candidate_mean()?);
    let procedure = validation.pairs.first()?.attempt.block.jobs.first().map(|job| &job.task);
    let is_freed = matches!(procedure, Some(Task::Measure(it)) if it.warmup != workload.for_warmup());
    let freed = format!(
        "{name} uses speculative decoding, so it was validated on natural text, with replies that end by \
             themselves"
    );
    let growth = 100.0 * (ours.mean_output_tokens()? / theirs.mean_output_tokens()? - 1.0);
    let uneven = format!(
        "the replies of {name} differ by {growth:+.0}% in length from the baseline's, so its gain leaves out the \
         part that this could explain"
    );
    Some([is_freed.then_some(freed), (ours.has_unforced_replies() && growth.abs() >= 1.0).then_some(uneven)])
}

/// Queueing requests for longer is a real way to speed up decoding, and one that a reader must know of.
fn traded_start(evidence: &Evidence<'_>) -> Option<String> {
    let (win, metric) = (evidence.standing_win()?, evidence.spec.objective.decode_metric()?);
    let (ours, theirs) = (win.candidate_mean()?, win.baseline_mean()?);
    let (later_start, later_end) = (ours.ttft.mean? - theirs.ttft.mean?, ours.e2el.mean? - theirs.e2el.mean?);
    (metric.read(&ours)? < metric.read(&theirs)? && later_start > (later_start - later_end).abs() / 2.0).then(|| {
        format!(
            "{} lowers {} by starting later: its mean TTFT changes by {later_start:+.0} ms and its mean E2EL by \
             {later_end:+.0} ms; add an SLO on TTFT or E2EL if that matters",
            win.name,
            metric.name()
        )
    })
}

/// A win has stood up to the noise, so only a session without one needs this.
fn scatter(evidence: &Evidence<'_>) -> Option<String> {
    let validation = evidence.decisive().filter(|_| evidence.standing_win().is_none())?;
    let scores = validation.pairs.iter().filter_map(|pair| pair.baseline.score);
    let (low, high) = scores.minmax().into_option().filter(|(low, high)| *high > WIDEST_QUIET_FACTOR * low)?;
    let [low, high] = [low, high].map(|score| evidence.spec.objective.metric.show(score));
    Some(format!(
        "the baseline's own boots gave from {low} to {high}, which hides any smaller change; use a quieter node, or \
         more requests in a round"
    ))
}

fn failure_in_sweep(evidence: &Evidence<'_>) -> Option<String> {
    let win = evidence.standing_win()?;
    let (_, result) = Sweep::of(evidence)?.attempt.results().find(|(job, _)| job.boots(win.candidate))?;
    let failure = result.failure.as_ref().filter(|failure| failure.owner == Owner::Launch)?;
    Some(format!("{} passed validation, and then failed in the sweep: {}", win.name, failure.cause))
}

fn about_accuracy(evidence: &Evidence<'_>, baseline: &Trial<'_>, candidate: Option<Candidate<'_>>) -> Vec<String> {
    let settings = &evidence.spec.accuracy;
    let Some(Accuracy { parity, score, .. }) = baseline.assessment.accuracy.as_ref().filter(|accuracy| accuracy.passed)
    else {
        return Vec::new();
    };
    let mut warnings =
        baseline.result.evaluation.iter().flat_map(|run| &run.task).flat_map(|task| task.caveats()).collect::<Vec<_>>();
    if settings.name == TaskName::Parity && baseline.result.inspected.next_tokens.iter().all(Option::is_none) {
        warnings.push(PARITY_ALONE.to_owned());
    }
    if parity.correct * 2 < parity.probes {
        let (correct, probes) = (parity.correct, parity.probes);
        warnings.push(format!("the baseline gets only {correct} of {probes} easy answers right, so parity shows only that variants answer as it does"));
    }
    // A few parity answers change with any rounding, which the next tokens tell far better.
    let is_in_doubt =
        |it: &Accuracy| it.passed && (it.task != TaskName::Parity || it.assurance.finding != Some(Harm::Harmless));
    let others = evidence.trials().filter(|trial| candidate.is_none_or(|(candidate, _)| candidate.id != trial.id));
    let judged = others
        .map(|trial| (trial.name(), &trial.assessment.accuracy))
        .chain(candidate.map(|(trial, entry)| (trial.name(), &entry.accuracy)));
    let passed = judged.filter_map(|(name, accuracy)| {
        Some((name, accuracy.as_ref().filter(|accuracy| is_in_doubt(accuracy))?.score?, (*score)?))
    });
    for (name, ours, theirs) in passed.filter(|(_, ours, theirs)| theirs - ours > settings.max_drop + 1e-9) {
        warnings.push(format!(
            "{name} scores {ours:.3} on {} against the baseline's {theirs:.3}: the drop is more than \
             accuracy.max_drop, but there are too few answers to tell it from chance",
            settings.name
        ));
    }
    warnings
}

fn about_hardware(evidence: &Evidence<'_>, baseline: &Trial<'_>) -> Vec<String> {
    let gpus = |trial: &Trial<'_>| obstacles::gpus_at_work(evidence, &trial.job.deployment).unwrap_or_default();
    let larger = evidence.trials().filter(|trial| gpus(trial) > gpus(baseline));
    let mut warnings: Vec<String> = larger
        .map(|trial| {
            format!(
                "{} uses {} where the baseline uses {}",
                trial.name(),
                text::count(gpus(trial), "GPU"),
                gpus(baseline)
            )
        })
        .collect();
    let telemetry =
        evidence.history.results().flat_map(|(_, result)| &result.rounds).filter_map(|round| round.telemetry.as_ref());
    let throttled = telemetry.filter(|telemetry| telemetry.throttled_share > Some(MOST_THROTTLED_SHARE)).count();
    if throttled > 0 {
        warnings.push(format!(
            "the GPUs were held back by heat or their power limit in {}",
            text::count(throttled, "timed round")
        ));
    }
    warnings
}
