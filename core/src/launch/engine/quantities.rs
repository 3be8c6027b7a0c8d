//! What a launch's flags mean for the arithmetic of serving, in the same terms for every engine.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::{DefaultRule, Operands};

/// `docs/reference/engine-descriptions.md` says what each means. The last four are 1 where they hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    TensorParallel,
    PipelineParallel,
    DataParallel,
    AttentionDataParallel,
    ExpertParallel,
    Copies,
    BatchLimit,
    TokenBudget,
    MemoryShare,
    StaticMemoryShare,
    FreeMemoryShare,
    KvCacheBytes,
    KvCacheTokens,
    OffloadedGib,
    KvBits,
    WeightBits,
    LimitsAreTotals,
    LimitIsPerStage,
    PrefillOnly,
    LoadFillsBatch,
}

impl Quantity {
    const COUNT: usize = Self::LoadFillsBatch as usize + 1;

    /// Those that only give the KV cache more or less room.
    pub const OF_MEMORY: [Self; 5] =
        [Self::MemoryShare, Self::StaticMemoryShare, Self::FreeMemoryShare, Self::KvCacheBytes, Self::KvCacheTokens];
}

/// The first rule that holds and has a value counts.
pub type QuantityRules = BTreeMap<Quantity, Vec<DefaultRule>>;

/// Each is above zero, or unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quantities(pub [Option<f64>; Quantity::COUNT]);

impl Quantities {
    pub fn read(rules: &QuantityRules, scope: &impl Operands) -> Self {
        let mut all = Self::default();
        for (&quantity, rules) in rules {
            let mut holding = rules.iter().filter(|rule| scope.holds(&rule.when));
            all[quantity] = holding.find_map(|rule| rule.value.number(scope)).filter(|&value| value > 0.0);
        }
        all
    }

    pub fn or_one(&self, quantity: Quantity) -> f64 {
        self[quantity].unwrap_or(1.0)
    }
}

impl Index<Quantity> for Quantities {
    type Output = Option<f64>;

    fn index(&self, quantity: Quantity) -> &Option<f64> {
        &self.0[quantity as usize]
    }
}

impl IndexMut<Quantity> for Quantities {
    fn index_mut(&mut self, quantity: Quantity) -> &mut Option<f64> {
        &mut self.0[quantity as usize]
    }
}
