//! A sum of calls.

use serde::{Deserialize, Serialize};

use crate::{model::Dollars, settings::Budget};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "[u64; 6]", into = "[u64; 6]")]
pub(crate) struct Tally {
    pub(crate) requests: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    pub(crate) cost: Dollars,
    /// How many of the requests had no price.
    pub(crate) unpriced: u64,
    /// How many were charged an estimate.
    pub(crate) estimated: u64,
}

/// The fields in the order of the store's columns.
impl From<Tally> for [u64; 6] {
    fn from(Tally { requests, input_tokens, output_tokens, cost, unpriced, estimated }: Tally) -> Self {
        [requests, input_tokens, output_tokens, cost.0, unpriced, estimated]
    }
}

impl From<[u64; 6]> for Tally {
    fn from([requests, input_tokens, output_tokens, cost, unpriced, estimated]: [u64; 6]) -> Self {
        Self { requests, input_tokens, output_tokens, cost: Dollars(cost), unpriced, estimated }
    }
}

impl Tally {
    pub(crate) fn plus(self, other: Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    pub(super) fn minus(self, other: Self) -> Self {
        self.combined(other, u64::saturating_sub)
    }

    fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        let (own, other) = (<[u64; 6]>::from(self), <[u64; 6]>::from(other));
        Self::from(std::array::from_fn(|index| combine(own[index], other[index])))
    }

    pub(crate) fn tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The cost, unless none of the calls had a price or was charged in its place.
    pub(crate) fn known_cost(self) -> Option<Dollars> {
        (self.unpriced == 0 || self.unpriced < self.requests || self.cost.0 > 0).then_some(self.cost)
    }

    pub(crate) fn has_reached(self, percent: u8, budget: &Budget) -> bool {
        let has_reached = |spent: u64, limit: u64| u128::from(spent) * 100 >= u128::from(limit) * u128::from(percent);
        budget.usd.is_some_and(|limit| has_reached(self.cost.0, limit.0))
            || budget.tokens.is_some_and(|limit| has_reached(self.tokens(), limit))
    }

    /// The amount, in the budget's own units.
    pub(crate) fn in_units_of(self, budget: &Budget) -> String {
        let usd = budget.usd.map(|_| self.cost.to_string());
        let tokens = budget.tokens.map(|_| format!("{} tokens", self.tokens()));
        usd.into_iter().chain(tokens).collect::<Vec<_>>().join(" and ")
    }
}
