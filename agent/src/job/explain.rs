//! Turns the way in which a job ended, and its log, into a failure with a cause.

use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::Stage;

use crate::load::RequestError;
use crate::process::{Exit, LogSummary};

pub fn stranger(port: u16) -> Failure {
    Failure::new(
        FailureClass::Port,
        format!("a process that warmlap did not start listens on port {port}, so the answers may not be the engine's"),
    )
}

pub fn request_failure(what: &str, error: &RequestError) -> Failure {
    let class = if matches!(error, RequestError::Stalled(_)) { FailureClass::Hang } else { FailureClass::Request };
    Failure::new(class, format!("{what} failed: {error}"))
}

/// Adds the log, whose first clue is a better cause than a symptom is.
pub fn explained(mut failure: Failure, log: LogSummary) -> Failure {
    let is_symptom =
        [FailureClass::Request, FailureClass::Eval, FailureClass::Hang, FailureClass::Crash].contains(&failure.class);
    if let Some((class, line)) = log.clues.first().filter(|_| is_symptom) {
        (failure.class, failure.cause) = (*class, format!("{}: {}", failure.cause, line.trim()));
        failure.log_lines = log.clues.iter().map(|(_, line)| line.clone()).collect();
    }
    Failure { log_tail: log.tail.into(), ..failure }
}

/// Any exit is a failure, since some engines exit cleanly after a crash.
pub fn explain_exit(exit: Exit, during: Stage, log: LogSummary) -> Failure {
    let class = if exit.0.is_some() { FailureClass::Crash } else { FailureClass::Node };
    let mut failure = Failure::new(class, format!("the engine {exit} during {}", during.in_words()));
    if let Some(last) = log.tail.back().filter(|_| log.clues.is_empty()) {
        failure.cause += &format!("; its last line was: {}", last.trim());
        failure.log_lines.push(last.clone());
    }
    explained(failure, log)
}
