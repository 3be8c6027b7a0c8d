//! Exit codes, which scripts rely on.

use std::process::ExitCode;

use warmlap_core::planner::{Outcome, StopReason, Verdict, VerdictReason};
use warmlap_core::report::Report;
use warmlap_core::spec::Kind;

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
pub const TIMED_OUT: u8 = 3;
const CONDITION_HELD: u8 = 4;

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

#[derive(clap::Args)]
pub struct FailOn {
    /// Exit with 4 if the session ends this way; repeatable
    #[arg(long, value_name = "CONDITION", value_delimiter = ',')]
    fail_on: Vec<Condition>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Condition {
    /// The candidate is slower, misses an SLO, or does not run; or a comparison did not finish
    Regression,
    /// A launch got answers wrong
    Accuracy,
    /// Validation could not tell, or did not finish
    Inconclusive,
    NoWin,
}

impl Condition {
    fn holds(self, report: &Report) -> bool {
        use VerdictReason::*;
        match self {
            Self::Regression => match report.verdict_reason {
                Some(NoBudget | UnusableData) => report.kind == Kind::Compare,
                reason => matches!(reason, Some(Regression | Slo | LaunchFailed | NotEngaged)),
            },
            Self::Accuracy => report.variants.iter().any(|entry| entry.outcome == Outcome::AccuracyRejected),
            Self::Inconclusive => matches!(report.verdict_reason, Some(Inconclusive | NoBudget | UnusableData)),
            Self::NoWin => report.verdict != Verdict::ValidatedWin,
        }
    }
}

impl FailOn {
    /// The name of a condition that holds.
    pub fn holding(&self, report: &Report) -> Option<String> {
        let condition = self.fail_on.iter().find(|condition| condition.holds(report))?;
        Some(clap::ValueEnum::to_possible_value(condition)?.get_name().to_owned())
    }

    pub fn exit_code(&self, report: &Report) -> ExitCode {
        match report.stop_reason {
            Some(StopReason::QueueTimeout) => TIMED_OUT.into(),
            stop if !stop.is_some_and(StopReason::is_orderly) => FAILED.into(),
            _ if self.holding(report).is_some() => CONDITION_HELD.into(),
            _ => ExitCode::SUCCESS,
        }
    }
}
