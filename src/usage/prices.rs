//! What tokens cost: by the operator's prices, or else by the table that ships in the binary.

use std::collections::BTreeMap;

use genai_prices::{Calculator, PriceRequest, Usage, UsageKey};
use serde::Deserialize;

use super::counts::Tokens;
use crate::model::{Dollars, Invalid, fits_part};

/// US dollars per million tokens.
#[derive(Clone, Copy, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rates {
    input: Dollars,
    output: Dollars,
    /// `input` by default.
    cache_read: Option<Dollars>,
    /// `input` by default.
    cache_write: Option<Dollars>,
}

impl Rates {
    fn cost(&self, tokens: Tokens) -> Dollars {
        let parts = [
            (tokens.input - tokens.cache_read - tokens.cache_write, self.input),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
            (tokens.output, self.output),
        ];
        let sum: u128 = parts.into_iter().map(|(count, rate)| u128::from(count) * u128::from(rate.0)).sum();
        Dollars(sum.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
    }
}

/// The `[prices]` of the config, by name in lower case.
#[derive(Default, PartialEq)]
pub(crate) struct Prices {
    exact: BTreeMap<String, Rates>,
    /// The longest first.
    patterns: Vec<(String, Rates)>,
}

/// What the table needs to know beside the tokens.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms<'a> {
    pub(super) price_list: Option<&'a str>,
    pub(super) service_tier: &'a str,
    /// What the vendor says that the call cost.
    pub(super) billed: Option<Dollars>,
}

impl Prices {
    pub(crate) fn new(written: BTreeMap<String, Rates>) -> Result<Self, Invalid> {
        let mut all = BTreeMap::new();
        for (name, rates) in written {
            if name.trim().is_empty() || all.insert(name.trim().to_lowercase(), rates).is_some() {
                return Err(Invalid::at(&[&name], "expected a model's name or a pattern that no other entry has"));
            }
        }
        let (mut patterns, exact): (Vec<_>, Vec<_>) = all.into_iter().partition(|(name, _)| name.contains('*'));
        patterns.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.len()));
        Ok(Self { exact: exact.into_iter().collect(), patterns })
    }

    /// Decodes the table, which takes tens of milliseconds, so that no request has to.
    pub(crate) fn prepare_table() {
        let _ = Calculator::bundled();
    }

    /// Whether some service would have a price for the model.
    pub(crate) fn knows(&self, model: &str) -> bool {
        let lists = [None, Some("aws"), Some("openrouter")];
        lists.into_iter().any(|price_list| {
            self.cost(&[model], Tokens::default(), Terms { price_list, ..Terms::default() }).is_some()
        })
    }

    /// `names` are one model's, the most exact first.
    pub(super) fn cost(&self, names: &[&str], tokens: Tokens, terms: Terms<'_>) -> Option<Dollars> {
        let by_name = names.iter().find_map(|name| self.exact.get(&name.to_lowercase()));
        let by_pattern =
            || self.patterns.iter().find(|(pattern, _)| names.iter().any(|name| fits_part(pattern, name, "", true)));
        let by_table = || names.iter().find_map(|name| in_table(name, tokens, terms));
        let cost = by_name.map(|rates| rates.cost(tokens)).or(terms.billed).or_else(by_table);
        cost.or_else(|| Some(by_pattern()?.1.cost(tokens)))
    }
}

/// The table computes one call's price in floating point. From here on it is a whole number.
fn in_table(model: &str, tokens: Tokens, terms: Terms<'_>) -> Option<Dollars> {
    let optional = [
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write),
        (UsageKey::CACHE_WRITE_1H_TOKENS, tokens.cache_write_for_hour),
        (UsageKey::WEB_SEARCHES, tokens.web_searches),
    ];
    let mut usage =
        Usage::from([(UsageKey::INPUT_TOKENS, tokens.input as f64), (UsageKey::OUTPUT_TOKENS, tokens.output as f64)]);
    for (key, count) in optional.into_iter().filter(|(_, count)| *count > 0) {
        usage.insert(key, count as f64);
    }
    let model = model.strip_prefix("arn:").and_then(|arn| arn.rsplit('/').next()).unwrap_or(model);
    let mut request = PriceRequest::new(model, &usage);
    if let Some(list) = terms.price_list {
        request = request.with_provider_id(list);
    }
    if !terms.service_tier.is_empty() {
        request = request.with_price_context("service_tier", terms.service_tier);
    }
    Dollars::from_number(Calculator::bundled().calculate(&request).ok()?.total_price)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_wins_over_the_table_and_a_pattern_prices_only_the_rest() {
        let written = "'*' = { input = 7, output = 7 }\n'mine-*' = { input = 1, output = 2, cache_read = 0.1 }\n\
            'GPT-4o' = { input = 5, output = 0 }";
        let prices = Prices::new(toml::from_str(written).unwrap()).unwrap();
        let tokens = Tokens { input: 100_000, cache_read: 50_000, output: 10_000, ..Tokens::default() };
        let cost = |prices: &Prices, list, name| {
            prices.cost(&[name], tokens, Terms { price_list: Some(list), ..Terms::default() }).map(Dollars::exact)
        };
        for (list, name, expected) in [
            ("openai", "gpt-4o", "0.5"),
            ("openai", "mine-1", "0.075"),
            ("openai", "unheard-of", "0.77"),
            ("openai", "gpt-4o-mini", "0.01725"),
            ("anthropic", "claude-haiku-4-5-20251001", "0.105"),
            ("google", "gemini-2.5-flash", "0.0415"),
            (
                "aws",
                "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-haiku-4-5-20251001-v1:0",
                "0.105",
            ),
        ] {
            assert_eq!(cost(&prices, list, name).unwrap(), expected, "{name}");
        }
        assert_eq!(cost(&Prices::default(), "openai", "unheard-of"), None);
    }
}
