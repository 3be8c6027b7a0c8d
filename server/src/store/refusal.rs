//! Why the store would not do what it was asked.

use sqlx::Result;
use warmlap_core::api::Prospect;
use warmlap_core::base::document::Problem;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no session with that id; `warmlap list` shows them")]
    NoSuchSession,
    /// It does not suit the session's state.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Forbidden(String),
    #[error(transparent)]
    Invalid(Problem),
    #[error(transparent)]
    Store(#[from] sqlx::Error),
    #[error(transparent)]
    Disk(#[from] std::io::Error),
}

pub(super) type Refusable<T> = Result<T, Refusal>;

impl Refusal {
    /// Whether the action would change anything, unless it is refused.
    pub(super) fn unless_possible(prospect: Prospect) -> Refusable<bool> {
        match prospect {
            Prospect::Refused(why) => Err(Self::Conflict(why)),
            prospect => Ok(prospect == Prospect::Possible),
        }
    }
}
