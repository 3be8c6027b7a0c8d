//! The order of a procedure: the first completion, the untimed round, the eval, the timed rounds and the inspection.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use warmlap_core::job::{Inspection, Mode, Procedure, Stage};
use warmlap_core::launch::failure::Failure;
use warmlap_core::measure::workload::Workload;

use super::accuracy::check_answers;
use super::census::Census;
use super::inspect::Inspector;
use super::load::{Counter, Driver, OnProgress, RequestError, RoundKind, Target, Timed};
use super::patience::{PAUSES, may_pass};
use super::profile::profiled_round;
use super::rounds::{Timer, progress};
use super::uploads::Uploads;
use crate::deployment::{LAST_WORDS, Servers, Site, await_front};
use crate::recorder::Recorder;

/// How long a router may refuse requests after its workers are ready. Some look for them only every half minute.
const ROUTER_SETTLING: Duration = Duration::from_secs(90);

pub async fn run(
    deployment: &Servers<'_>,
    procedure: &Procedure,
    uploads: Uploads,
    recorder: &mut Recorder,
) -> Result<(), Failure> {
    let mut driver = calibrated_driver(deployment, procedure, &uploads, recorder).await?;
    deployment.begin_serving(uploads.is_private).await?;
    let is_isolated = procedure.mode == Mode::IsolatedServer;
    let untimed = if is_isolated { procedure.warmup.briefly() } else { procedure.warmup.clone() };
    // `rate: auto` starts from this round's pace, which replies that end early would spoil.
    let mixes = procedure.inspection.is_audited && procedure.warmup.forces_every_reply();
    let is_mixed = mixes && !procedure.rounds.iter().any(Workload::seeks_its_rate);
    let kind = RoundKind { par_seconds: procedure.par_seconds, is_mixed };
    let warmup = untimed_round(&mut driver, &untimed, kind, progress(recorder, Stage::Warmup, &untimed)).await;
    recorder.keep_records("untimed", warmup.outcome.json_records(&untimed, false));
    recorder.result.pruned_at = warmup.outcome.pruned_at;
    if warmup.outcome.pruned_at.is_some() {
        return Ok(());
    }
    if let Some(error) = warmup.outcome.first_error() {
        warmup.warnings.iter().for_each(|&warning| recorder.warn(warning));
        // Garbage can break a stream, and then the answers are the better explanation.
        if !matches!(error, RequestError::Stalled(_)) {
            drop(check_answers(deployment, &driver, procedure, None, recorder).await);
        }
        return Err(error.failure_of("the untimed round"));
    }
    if let Some(workload) = &procedure.profiled {
        return profiled_round(deployment, &mut driver, workload, recorder).await;
    }
    // The eval would warm the server. So it comes last in isolation, and in a pair, where only one arm may have it.
    let is_eval_last = is_isolated || procedure.inspection.is_audited;
    if !is_eval_last {
        check_answers(deployment, &driver, procedure, Some(&uploads.questions), recorder).await?;
        check_engaged(deployment.site).await?;
    }
    let mut timer = Timer { driver: &mut driver, deployment, processes: deployment.site.trees().await, recorder };
    let mut last = None;
    for workload in &procedure.rounds {
        let census = Census::take(deployment).await?;
        match timer.timed_round(workload, &warmup.measurements, procedure).await {
            Ok(timed) => {
                // At a sweep's lower levels, a router may rightly keep to a few replicas.
                if !procedure.is_sweep || procedure.rounds.last() == Some(workload) {
                    census.check(deployment, workload, timer.recorder).await?;
                }
                last = Some((workload, timed));
            }
            Err(error) if procedure.is_sweep && !matches!(error, RequestError::Stalled(_)) => {}
            Err(error) => return Err(error.failure_of("the timed round")),
        }
    }
    if is_eval_last {
        check_engaged(deployment.site).await?;
        check_answers(deployment, &driver, procedure, Some(&uploads.questions), recorder).await?;
    }
    deployment.site.check_owners().await?;
    if let Some((workload, timed)) = last.filter(|_| procedure.inspection != Inspection::default()) {
        recorder.is_inspecting = true;
        let mixed = match mixes && !is_mixed {
            true => {
                let kind = RoundKind { par_seconds: None, is_mixed: true };
                untimed_round(&mut driver, &untimed, kind, progress(recorder, Stage::Eval, &untimed)).await
            }
            false => warmup,
        };
        let inspector = Inspector { deployment, driver: &driver, procedure, questions: &uploads.questions };
        inspector.run(workload, &timed, &mixed, recorder).await;
    }
    Ok(())
}

/// Once more if the server was busy for a moment.
async fn untimed_round(driver: &mut Driver, workload: &Workload, kind: RoundKind, on_progress: OnProgress) -> Timed {
    let first = driver.round_of(workload, kind, on_progress.clone()).await;
    if !first.outcome.first_error().is_some_and(may_pass) {
        return first;
    }
    tokio::time::sleep(PAUSES[1]).await;
    // Under the same number, so that the timed rounds still get the other arm's prompts.
    driver.rounds_run = first.number;
    driver.round_of(workload, kind, on_progress).await
}

/// Waits until every replica has completed the requests that calibrate the prompts' lengths.
async fn calibrated_driver(
    deployment: &Servers<'_>,
    Procedure { warmup, slo, seed, .. }: &Procedure,
    Uploads { datasets, counter, is_private, .. }: &Uploads,
    recorder: &mut Recorder,
) -> Result<Driver, Failure> {
    let (teller, main) = (deployment.teller(), deployment.site.main);
    let (api, timeouts, first_refusal) = (&main.dialect.engine.api, main.assignment.timeouts, &OnceLock::new());
    let calibrate = |origin, model| async move {
        // A first request may compile kernels, so only the boot's timeout applies to it.
        let (failed_finish_reasons, stall) = (api.failed_finish_reasons.clone(), timeouts.boot.0);
        let target = Target { origins: vec![origin], model, failed_finish_reasons, stall, is_private: false };
        let is_settling = || first_refusal.get_or_init(Instant::now).elapsed() < ROUTER_SETTLING;
        let counts_at = if teller.is_front() { &target.origins[0] } else { &teller.origin };
        match counter.calibrate(&target, counts_at, warmup).await {
            Ok(calibrated) => Ok(Some((target, calibrated))),
            Err(RequestError::Refused(404 | 408 | 429 | 500.., _)) if !teller.is_front() && is_settling() => Ok(None),
            Err(error) if may_pass(&error) && teller.is_front() => Ok(None),
            Err(error) => Err(error.failure_of("the first completion")),
        }
    };
    let (first, (vocabulary, is_exact)) = await_front(deployment, recorder, calibrate).await?;
    if !is_exact && matches!(counter, Counter::Tokenizer(_)) {
        recorder.warn(
            "the engine does not count tokens as workload.tokenizer does, so prompt lengths are only calibrated, \
             not exact; check that it is this model's tokenizer",
        );
    }
    let origins = deployment.fronts().map(|replica| replica.origin.clone()).collect();
    let target = Target { origins, stall: timeouts.stall.0, is_private: *is_private, ..first };
    let (datasets, slo, seed, interrupt) = (datasets.clone(), slo.clone(), *seed, Default::default());
    Ok(Driver { target, vocabulary, datasets, slo, seed, rounds_run: 0, is_strict: true, interrupt })
}

/// Saves the rounds of a launch that is bound to fail. The logs of other nodes and ranks are looked at after teardown.
async fn check_engaged(site: &Site<'_>) -> Result<(), Failure> {
    let first_missing = || {
        let mut whole = site.processes.iter().filter(|process| process.launcher.part.nodes == 1);
        whole.find_map(|process| Some((process, process.log.summary().missing.into_iter().next()?)))
    };
    if first_missing().is_some() {
        tokio::time::sleep(LAST_WORDS).await;
    }
    first_missing().map_or(Ok(()), |(process, expected)| Err(process.blame(Failure::unengaged(&expected))))
}
