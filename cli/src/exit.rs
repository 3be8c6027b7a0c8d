//! Exit codes, which scripts rely on.

use std::process::ExitCode;

use warmlap_core::planner::StopReason;

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const TIMED_OUT: u8 = 3;

/// An error that the user can put right by changing what they gave.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

pub fn bad_input(message: impl std::fmt::Display) -> anyhow::Error {
    BadInput(format!("{message:#}")).into()
}

pub fn for_error(error: &anyhow::Error) -> ExitCode {
    if error.is::<BadInput>() { BAD_INPUT } else { FAILED }.into()
}

pub fn for_session(stop: Option<StopReason>) -> ExitCode {
    match stop {
        Some(reason) if reason.is_orderly() => ExitCode::SUCCESS,
        Some(StopReason::QueueTimeout) => TIMED_OUT.into(),
        _ => FAILED.into(),
    }
}
