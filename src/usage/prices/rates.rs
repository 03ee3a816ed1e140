//! One model's rates, and the sum of rate times count.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    model::Dollars,
    usage::tokens::{Tokens, Unit},
};

/// For a million searches, where the model has no rate of its own. Both Anthropic and OpenAI charge this.
const USUAL_SEARCHES: Dollars = Dollars(10_000 * 1_000_000_000);

/// US dollars per million tokens.
#[derive(Clone, Copy, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Rates)]
pub(crate) struct WrittenRates {
    input: Dollars,
    output: Dollars,
    /// `input` by default.
    cache_read: Option<Dollars>,
    /// `input` by default.
    cache_write: Option<Dollars>,
}

/// By the million.
#[derive(Clone, Default, PartialEq, Deserialize)]
pub(super) struct Rates(BTreeMap<Unit, Dollars>);

/// The rates for a prompt of more than so many tokens, for the whole of its call.
#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Band {
    #[serde(default)]
    above: u64,
    rates: Rates,
}

impl Band {
    /// `bands` start with that of the shortest prompts.
    pub(super) fn rates_for(bands: &[Self], prompt: u64) -> Option<&Rates> {
        bands.iter().rfind(|band| prompt > band.above).or(bands.first()).map(|band| &band.rates)
    }
}

impl From<WrittenRates> for Band {
    fn from(WrittenRates { input, output, cache_read, cache_write }: WrittenRates) -> Self {
        let writes = Unit::WRITES.map(|unit| (unit, cache_write.unwrap_or(input)));
        let others = [(Unit::Input, input), (Unit::Output, output), (Unit::CacheRead, cache_read.unwrap_or(input))];
        Self { above: 0, rates: Rates(others.into_iter().chain(writes).collect()) }
    }
}

impl Rates {
    /// A unit with no rate of its own is billed as the wider one that it is part of. True if the rate is a guess.
    fn of(&self, unit: Unit) -> (Dollars, bool) {
        let own = |unit| self.0.get(&unit).copied();
        if let Some(rate) = own(unit) {
            return (rate, false);
        }
        let input = own(Unit::Input).unwrap_or_default();
        match unit {
            Unit::Input | Unit::Output | Unit::Calls => (Dollars::default(), false),
            Unit::InputAudio | Unit::InputImage | Unit::InputVideo | Unit::CacheRead | Unit::CacheWrite => {
                (input, false)
            }
            Unit::CacheReadAudio | Unit::CacheReadImage if own(Unit::CacheRead).is_some() => self.of(Unit::CacheRead),
            Unit::CacheReadAudio => self.of(Unit::InputAudio),
            Unit::CacheReadImage => self.of(Unit::InputImage),
            // Anthropic's multiple for every model, and the highest of OpenAI's.
            Unit::CacheWrite1h => (input + input, false),
            Unit::CacheWrite12h => (Dollars(input.0.saturating_mul(5) / 2), true),
            Unit::OutputAudio | Unit::OutputImage | Unit::OutputVideo | Unit::Reasoning => self.of(Unit::Output),
            Unit::Searches => (USUAL_SEARCHES, true),
        }
    }

    /// True if it rests on a guess.
    pub(super) fn cost(&self, tokens: &Tokens, units: impl IntoIterator<Item = Unit>) -> (Dollars, bool) {
        let (mut sum, mut has_guess) = (0u128, false);
        for unit in units.into_iter().filter(|unit| tokens[*unit] > 0) {
            let (rate, is_guess) = self.of(unit);
            sum = sum.saturating_add(u128::from(tokens[unit]) * u128::from(rate.0));
            has_guess |= is_guess;
        }
        (Dollars(sum.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)), has_guess)
    }

    /// The first, among units that cost the same.
    pub(super) fn dearest(&self, units: &[Unit]) -> Option<Unit> {
        units.iter().copied().rev().max_by_key(|unit| self.of(*unit).0)
    }
}
