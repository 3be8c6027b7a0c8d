//! Exit codes, which scripts rely on.

use std::process::ExitCode;

use warmlap_core::beliefs::Symptom;
use warmlap_core::history::{Outcome, StopReason, Verdict, VerdictReason};
use warmlap_core::report::{BisectResult, Bisection, Report};
use warmlap_core::spec::Kind;
use warmlap_core::spec::series::BuildResult;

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

/// Like `bail!`, for bad input.
macro_rules! refuse {
    ($($message:tt)+) => { return Err($crate::exit::bad_input(format!($($message)+))) };
}
pub(crate) use refuse;

pub fn success_if(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { FAILED.into() }
}

pub fn for_error(error: &anyhow::Error) -> ExitCode {
    if error.is::<BadInput>() { BAD_INPUT } else { FAILED }.into()
}

#[derive(clap::Args)]
pub struct FailOn {
    /// Exit with code 4 if the session ends this way; repeatable
    #[arg(long, value_name = "CONDITION", value_delimiter = ',')]
    fail_on: Vec<Condition>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Condition {
    /// The candidate is slower, misses an SLO, does not run, cannot do something that the baseline can, or only looks
    /// faster; or `compare` did not finish. For wrong answers, add `accuracy`
    Regression,
    /// A variant failed the accuracy check, or the candidate's accuracy could not be confirmed
    Accuracy,
    /// Validation could not tell whether the candidate is faster, or did not finish
    Inconclusive,
    /// The session has no winner
    NoWin,
    /// The verdict is `flagged`, for any reason. On by default in `warmlap ci`
    Flagged,
    /// The baseline misses an SLO, and no variant is shown to meet them all. On by default in `warmlap ci`
    Slo,
    /// Turn off the defaults of `warmlap ci`, so that only the conditions you name count
    Never,
}

impl Condition {
    fn holds(self, report: &Report) -> bool {
        use VerdictReason::*;
        if let Some(Bisection { result, symptom, .. }) = &report.bisection {
            return match self {
                Self::Regression | Self::Flagged => matches!(result, Some(BisectResult::Found | BisectResult::Spread)),
                Self::Accuracy => *symptom == Some(Symptom::WrongAnswers),
                Self::Inconclusive => *result == Some(BisectResult::Inconclusive),
                Self::NoWin | Self::Slo | Self::Never => false,
            };
        }
        let (reason, watched) = (report.verdict_reason, report.watch.as_ref().map(|build| build.result));
        match self {
            Self::Regression | Self::Flagged if watched.is_some() => {
                matches!(watched, Some(BuildResult::Regression | BuildResult::Broken))
            }
            Self::Accuracy if watched.is_some() => matches!(reason, Some(Accuracy | AccuracyNotShown)),
            Self::Inconclusive if watched.is_some() => report.watch.iter().any(|build| build.is_in_doubt),
            Self::Regression => match reason {
                Some(NoBudget | UnusableData) => report.kind == Kind::Compare,
                _ => matches!(reason, Some(Regression | Slo | LaunchFailed | NotEngaged | DropIn | Unearned)),
            },
            Self::Accuracy => {
                matches!(reason, Some(Accuracy | AccuracyNotShown))
                    || report.variants.iter().any(|entry| entry.outcome == Outcome::AccuracyRejected)
            }
            Self::Inconclusive => matches!(reason, Some(Inconclusive | AccuracyNotShown | NoBudget | UnusableData)),
            Self::NoWin => report.verdict != Some(Verdict::ValidatedWin),
            Self::Flagged => report.verdict == Some(Verdict::Flagged),
            Self::Slo => report.leaves_slo_unmet(),
            Self::Never => false,
        }
    }
}

impl FailOn {
    pub fn is_given(&self) -> bool {
        !self.fail_on.is_empty()
    }

    /// Naming a condition adds to these, so that asking for more never gives less.
    pub fn add_defaults_of_ci(&mut self) {
        if !self.fail_on.contains(&Condition::Never) {
            self.fail_on.extend([Condition::Flagged, Condition::Slo]);
        }
    }

    /// The name of a condition that holds.
    pub fn holding(&self, report: &Report) -> Option<String> {
        let condition = self.fail_on.iter().find(|condition| condition.holds(report))?;
        Some(clap::ValueEnum::to_possible_value(condition)?.get_name().to_owned())
    }

    pub fn exit_code(&self, report: &Report) -> ExitCode {
        match report.stop_reason {
            Some(StopReason::QueueTimeout) => TIMED_OUT.into(),
            stop if !stop.is_some_and(StopReason::is_orderly) && report.watch.is_none() => FAILED.into(),
            _ if self.holding(report).is_some() => CONDITION_HELD.into(),
            _ => ExitCode::SUCCESS,
        }
    }
}
