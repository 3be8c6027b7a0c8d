//! What a launch must show before its speed counts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measure::accuracy::TaskName;
use crate::spec::Spec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// Its answers are as good as the baseline's.
    Accuracy,
    /// It reads and writes as many tokens as the baseline.
    SameWork,
    /// It does not hold tokens back to shorten the time between them.
    Streaming,
    /// It meets the SLOs.
    Slo,
    /// Where goodput is the objective, some request meets the SLOs.
    GoodRequests,
    /// It meets the SLOs by more than the noise between its boots.
    SloMargin,
    /// No guarded metric is much worse than the baseline's.
    NoWorse,
    /// Its answers are shown to hold.
    Harmless,
    /// Its gain does not come from how it counts, sends or picks its tokens.
    RealWork,
    /// It can do all that the baseline can.
    DropIn,
    /// It loses at none of the objective's levels of load.
    Levels,
}

/// Why a check keeps a launch from winning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objection {
    pub check: Check,
    pub cause: String,
    /// The setting that would let it pass, as for `--set`.
    pub accept_with: Option<String>,
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    Failed,
    /// The check did not run, or had nothing to go by.
    NotShown,
    Held,
}

pub type Checks = BTreeMap<Check, CheckResult>;

crate::base::text::display_as_serialized!(Check, CheckResult);

impl Objection {
    pub fn unproven_answers(grounds: &str) -> Self {
        let accept_with = Some("accuracy.require=not_harmed".to_owned());
        Self {
            check: Check::Harmless,
            cause: format!("its answers are not shown to be as good as the baseline's: {grounds}"),
            accept_with,
        }
    }
}

impl CheckResult {
    pub fn of<E>(found: &Option<Result<(), E>>) -> Self {
        found.as_ref().map_or(Self::NotShown, |found| if found.is_ok() { Self::Held } else { Self::Failed })
    }
}

impl Check {
    pub const ALL: [Self; 11] = {
        use Check::*;
        [Accuracy, SameWork, Streaming, Slo, GoodRequests, SloMargin, NoWorse, Harmless, RealWork, DropIn, Levels]
    };

    pub fn applies_to(self, spec: &Spec) -> bool {
        match self {
            Self::Accuracy | Self::SameWork | Self::NoWorse | Self::RealWork | Self::DropIn => true,
            Self::Streaming => spec.objective.decode_metric().is_some(),
            Self::Slo => !spec.objective.limits().0.is_empty(),
            // The rate that a boot finds is the one that only just meets them. Its noise is in the gain.
            Self::SloMargin => Self::Slo.applies_to(spec) && !spec.workload.seeks_its_rate(),
            Self::Levels => !spec.objective.levels.is_empty(),
            Self::GoodRequests => spec.objective.metric.is_goodput(),
            Self::Harmless => spec.accuracy.name != TaskName::None,
        }
    }

    /// Whether it needs a baseline or a validation, and so says nothing of the baseline itself.
    pub fn is_relative(self) -> bool {
        !matches!(self, Self::Accuracy | Self::Slo | Self::GoodRequests)
    }
}
