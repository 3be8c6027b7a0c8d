//! What can be done to a session. The routes enforce the rule by which a session lists its `actions`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::history::StopReason;
use crate::spec::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Pause,
    Resume,
    Cancel,
    AddVariant,
    SetPriority,
    Rerun,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    /// Queued or running.
    Going,
    Paused,
    /// It has been cancelled or stopped, and its engines may still be up.
    Ending,
    Finished(StopReason),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prospect {
    Possible,
    /// It is so already. Asking is no error, so that a request can be sent again.
    Needless,
    Refused(String),
}

impl Lifecycle {
    pub fn of(is_paused: bool, is_cancelled: bool, stop: Option<StopReason>, is_finished: bool) -> Self {
        match stop {
            Some(reason) if is_finished => Self::Finished(reason),
            _ if is_cancelled || stop.is_some() => Self::Ending,
            _ if is_paused => Self::Paused,
            _ => Self::Going,
        }
    }

    pub fn prospect(self, action: Action, kind: Kind) -> Prospect {
        use Action::*;
        let refused = |why: &str| Prospect::Refused(why.to_owned());
        match (action, self) {
            (Rerun, _) | (Delete, Self::Finished(_)) => Prospect::Possible,
            (Delete, Self::Ending) => refused("the session is ending; delete it once it has finished"),
            (Delete, _) => refused("the session has not finished; cancel it first"),
            (Resume, Self::Finished(reason)) if reason.is_resumable() => Prospect::Possible,
            (Resume, Self::Finished(reason)) => refused(&format!(
                "the session ended with {reason}, so a larger budget would not help; submit a new session"
            )),
            (Resume, Self::Ending) => refused("the session is ending; resume it once it has finished"),
            (Resume, Self::Going) | (Pause, Self::Paused) | (Cancel, Self::Ending | Self::Finished(_)) => {
                Prospect::Needless
            }
            (_, Self::Ending | Self::Finished(_)) => {
                refused("the session has ended or is ending; resume it, or submit a new session")
            }
            (AddVariant, _) if kind != Kind::Tune => {
                refused(&format!("a `{kind}` session takes no further variants; submit a new session"))
            }
            _ => Prospect::Possible,
        }
    }

    pub fn actions(self, kind: Kind) -> Vec<Action> {
        use Action::*;
        let all = [Pause, Resume, Cancel, AddVariant, SetPriority, Rerun, Delete];
        all.into_iter().filter(|&action| self.prospect(action, kind) == Prospect::Possible).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::*;

    #[test]
    fn a_session_offers_only_what_would_change_it() {
        for (lifecycle, kind, actions) in [
            (Lifecycle::Going, Kind::Tune, &[Pause, Cancel, AddVariant, SetPriority, Rerun][..]),
            (Lifecycle::Paused, Kind::Compare, &[Resume, Cancel, SetPriority, Rerun]),
            (Lifecycle::of(true, true, None, false), Kind::Tune, &[Rerun]),
            (Lifecycle::Finished(StopReason::TimeExhausted), Kind::Tune, &[Resume, Rerun, Delete]),
            (Lifecycle::Finished(StopReason::BaselineFailed), Kind::Tune, &[Rerun, Delete]),
        ] {
            assert_eq!(lifecycle.actions(kind), actions, "{lifecycle:?}");
        }
    }
}
