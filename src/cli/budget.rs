//! The value of `--budget`.

use crate::{model::Dollars, settings::Budget};

/// `None` inside removes the budget.
#[derive(Clone, Copy)]
pub(super) struct BudgetFlag(pub(super) Option<Budget>);

pub(super) fn parse(text: &str) -> Result<BudgetFlag, &'static str> {
    let text = text.to_ascii_lowercase().replace([' ', '_'], "");
    if text == "none" {
        return Ok(BudgetFlag(None));
    }
    let expected = "expected an amount and a period, such as 20usd/day, 5000000tokens/month or 9usd/total, or none";
    budget(&text).map(|budget| BudgetFlag(Some(budget))).ok_or(expected)
}

fn budget(text: &str) -> Option<Budget> {
    let (amount, per) = text.split_once('/')?;
    let per = per.parse().ok()?;
    if let Some(tokens) = amount.strip_suffix("tokens") {
        return Some(Budget { usd: None, tokens: Some(tokens.parse().ok()?), per });
    }
    let usd = amount.strip_suffix("usd").or(amount.strip_prefix('$'))?.parse().ok()?;
    Some(Budget { usd: Some(Dollars::from_number(usd)?), tokens: None, per })
}
