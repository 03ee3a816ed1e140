//! What a space has spent, against its budget.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    model::Dollars,
    settings::{Budget, Per},
    snapshot::Space,
    usage::{Ledger, Period, Tally, today},
};

/// A space's forks are counted with it.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct SpaceUsage {
    pub(crate) requests: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    /// Null if none of the requests had a price.
    pub(crate) cost_usd: Option<Dollars>,
    pub(crate) budget: Option<BudgetState>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct BudgetState {
    pub(crate) usd: Option<Dollars>,
    pub(crate) tokens: Option<u64>,
    pub(crate) per: Per,
    /// In dollars if the budget has `usd`, and else in tokens.
    #[schema(value_type = f64)]
    pub(crate) remaining: serde_json::Number,
    /// Null for a budget in total.
    pub(crate) resets_at: Option<String>,
}

impl BudgetState {
    pub(crate) fn of(budget: Budget, spent: Tally) -> Self {
        let Budget { usd, tokens, per } = budget;
        let dollars = usd
            .and_then(|limit| serde_json::Number::from_f64(Dollars(limit.0.saturating_sub(spent.cost.0)).as_number()));
        let remaining = dollars.unwrap_or_else(|| tokens.unwrap_or_default().saturating_sub(spent.tokens()).into());
        Self { usd, tokens, per, remaining, resets_at: Period::of(per, today()).resets_at() }
    }
}

impl fmt::Display for BudgetState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = self.usd.and(self.remaining.as_f64()).and_then(Dollars::from_number);
        let remaining = dollars.map_or_else(|| format!("{} tokens", self.remaining), |dollars| dollars.to_string());
        write!(f, "{}, with {remaining} left", Budget { usd: self.usd, tokens: self.tokens, per: self.per })?;
        self.resets_at.as_ref().map_or(Ok(()), |time| write!(f, " until {time}"))
    }
}

impl Space {
    pub(crate) fn usage(&self, ledger: &Ledger) -> SpaceUsage {
        let [(account, budget), _] = self.payer().accounts;
        let spent = ledger.spent(&account, Period::of(budget.map_or(Per::Month, |budget| budget.per), today()));
        let Tally { requests, input_tokens, output_tokens, .. } = spent;
        SpaceUsage {
            requests,
            input_tokens,
            output_tokens,
            cost_usd: spent.known_cost(),
            budget: budget.map(|budget| BudgetState::of(budget, spent)),
        }
    }
}
