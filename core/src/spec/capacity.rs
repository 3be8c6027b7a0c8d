//! What a fleet must serve, and what its GPUs cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::document::Problem;
use crate::measure::metrics::Slo;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CapacityGoal {
    /// Requests a second, for the whole fleet.
    pub rate: Option<f64>,
    pub gpu_hour_cost: Option<f64>,
    /// In each round that looks for the rate. By default as many as the budget has room for, up to 2,000.
    pub requests: Option<u32>,
}

impl CapacityGoal {
    /// A round starts with an empty queue, so a shorter one passes at a rate that could not be kept up.
    pub const AMPLE_REQUESTS: u32 = 2000;

    /// For each launch that a fleet is sized for.
    pub const BOOTS: usize = 3;

    pub(super) fn check(&self, slo: &Slo) -> Result<(), Problem> {
        let amounts =
            [("rate", self.rate), ("gpu_hour_cost", self.gpu_hour_cost), ("requests", self.requests.map(f64::from))];
        if let Some((key, _)) = amounts.iter().find(|(_, amount)| amount.is_some_and(|it| !(it > 0.0 && it <= 1e7))) {
            bail_at!(key, "out of range; give a number above zero and at most 10000000");
        }
        ensure!(
            Self::has_limit(slo) || self.rate.is_none() && self.gpu_hour_cost.is_some(),
            "sizing a fleet needs a latency limit; add an SLO, like objective.slo.p99_ttft_ms: 500"
        );
        Ok(())
    }

    /// Without a bound on latency there is no highest rate, and only a cost can be told.
    pub fn has_limit(slo: &Slo) -> bool {
        slo.0.keys().any(|metric| metric.is_latency())
    }
}
