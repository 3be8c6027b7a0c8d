//! A job's accuracy check: the parity probes, and then its task.

use std::sync::Arc;

use warmlap_core::job::{Procedure, Stage};
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_core::measure::accuracy::questions::Question;
use warmlap_core::measure::accuracy::scored::TaskRun;
use warmlap_core::measure::accuracy::{AccuracyTask, Evaluation, probes};

use super::eval::Evaluator;
use super::harness::run_command;
use super::load::Driver;
use crate::deployment::Servers;
use crate::recorder::Recorder;

/// Without `questions`, parity runs alone.
pub async fn check_answers(
    deployment: &Servers<'_>,
    driver: &Driver,
    Procedure { warmup, parity_passes, task, .. }: &Procedure,
    questions: Option<&[Question]>,
    recorder: &mut Recorder,
) -> Result<(), Failure> {
    if *parity_passes == 0 {
        return Ok(());
    }
    let say = recorder.enter(Stage::Eval);
    let on_progress = Arc::new(move |done, all| say(format!("{done}/{all} questions")));
    let evaluator = Evaluator { target: &driver.target, concurrency: warmup.concurrency, on_progress };
    let parity = evaluator.parity(driver.vocabulary.words_for(warmup.isl.max) as u32, warmup.api, *parity_passes).await;
    // A broken model would run every question of the task to its token limit, and is rejected without it.
    let questions = questions.filter(|_| parity.first_error().is_none() && parity.judge_baseline().1.passed);
    recorder.result.evaluation = Some(Evaluation { parity, task: None });
    let task = match task.as_ref().zip(questions) {
        Some((AccuracyTask::Questions(settings), questions)) => {
            let graded = evaluator.grade(&questions[..questions.len().min(settings.limit as usize)], settings).await;
            recorder.keep_records(&settings.style.to_string(), graded.iter().map(|graded| serde_json::json!(graded)));
            Some(settings.summarise(&graded))
        }
        Some((AccuracyTask::Command { program, metric, groups_first }, _)) => {
            let run = run_command(deployment, &evaluator, program, metric.as_deref(), *groups_first, recorder).await;
            Some(run.unwrap_or_else(|failure| TaskRun::failed(failure.cause)))
        }
        None => None,
    };
    let run = recorder.result.evaluation.get_or_insert_default();
    run.task = task;
    // Its prompts may need more context than a short workload does, which nobody would guess.
    let (tokens, at_once) = (probes::most_tokens(warmup.isl.max), warmup.concurrency);
    let of_parity = run.parity.first_error().map(|error| {
        format!(
            "the accuracy check, which sends {at_once} requests of up to about {tokens} tokens at once, failed: {error}"
        )
    });
    let of_task = run.task.as_ref().and_then(|task| task.error.as_deref());
    let cause = of_parity.or(of_task.map(|error| format!("the accuracy check gave no complete score: {error}")));
    cause.map_or(Ok(()), |cause| Err(Failure::new(FailureClass::Eval, cause)))
}
