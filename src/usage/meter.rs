//! One AI call, from its admission to its charge.

use std::{sync::Arc, time::Instant};

use super::{
    counts::Tokens,
    ledger::{Hold, Ledger, NotAdmitted, Payer},
    period::today,
    prices::{Prices, Terms},
    reply::Report,
    tally::Tally,
};
use crate::{
    model::Dollars,
    policy::{ModelCall, Refusal},
    services::{Api, Service},
};

/// What a call reserves for each answer if it sets no cap. Few models can write more.
const DEFAULT_OUTPUT_CAP: u64 = 128_000;
const MOST_OUTPUT: u64 = 100_000_000;
/// Reasoning is billed and may never be sent, so a call that is cut is charged this much for each second.
const TOKENS_PER_SECOND: u64 = 100;
/// Under a budget, what a call is charged for input that the vendor holds, if its usage never comes.
const HELD_INPUT: u64 = 200_000;
/// No call costs this much, and a broken reply must not overflow a sum.
const HIGHEST_COST: Dollars = Dollars(10_000 * 1_000_000_000);
const LONGEST_MODEL: usize = 200;

pub(crate) struct Meter {
    pub(super) call: Arc<ModelCall>,
    service: Arc<Service>,
    payer: Payer,
    prices: Arc<Prices>,
    ledger: Arc<Ledger>,
    hold: Option<Hold>,
    started: Instant,
}

/// How a reply ended, which matters if its usage never came.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReplyEnd {
    Complete,
    /// The vendor stopped too, or does when its stream's reader leaves.
    Stopped,
    /// The space left, and the vendor may have gone on to the end.
    Abandoned,
}

/// What a call, or all the calls in a WebSocket, came to.
#[derive(Clone, Default)]
pub(crate) struct Charge {
    pub(crate) model: Option<String>,
    pub(crate) tokens: Tokens,
    /// `None` if the model has no price.
    pub(crate) cost: Option<Dollars>,
    pub(crate) is_estimate: bool,
}

impl Meter {
    /// Reserves what the call could cost, if the payer has a budget.
    pub(crate) fn admit(
        ledger: &Arc<Ledger>,
        prices: &Arc<Prices>,
        payer: Payer,
        service: &Arc<Service>,
        call: &Arc<ModelCall>,
    ) -> Result<Self, NotAdmitted> {
        let (call, service, prices, ledger) = (call.clone(), service.clone(), prices.clone(), ledger.clone());
        let mut meter = Self { call, service, payer, prices, ledger, hold: None, started: Instant::now() };
        if meter.payer.budgets().next().is_some() {
            let most = meter.most_it_could_cost().map_err(NotAdmitted::Refused)?;
            meter.hold = Some(meter.ledger.admit(&meter.payer, most, today())?);
        }
        Ok(meter)
    }

    /// A meter for a further answer to the same call, which reserves nothing.
    pub(super) fn another(&self) -> Self {
        let Self { call, service, payer, prices, ledger, .. } = self;
        let (call, service, payer, prices, ledger) =
            (call.clone(), service.clone(), payer.clone(), prices.clone(), ledger.clone());
        Self { call, service, payer, prices, ledger, hold: None, started: Instant::now() }
    }

    fn counts_dollars(&self) -> bool {
        self.payer.budgets().any(|budgeted| budgeted.budget.usd.is_some())
    }

    fn output_cap(&self) -> u64 {
        self.call.output_cap.unwrap_or(DEFAULT_OUTPUT_CAP).saturating_mul(self.call.answers).min(MOST_OUTPUT)
    }

    fn terms<'a>(&'a self, service_tier: &'a str) -> Terms<'a> {
        Terms { price_list: self.service.conventions.price_list.as_deref(), service_tier, billed: None }
    }

    /// A token has at least one byte, so the request's length bounds the input that it shows.
    fn most_it_could_cost(&self) -> Result<Tally, Refusal> {
        if let Some(why) = self.call.unbounded {
            return Err(Refusal::unmetered(why));
        }
        let input = self.call.request_bytes as u64;
        let written = if self.call.may_write_cache { input } else { 0 };
        let tokens = Tokens {
            input,
            cache_write: written,
            cache_write_for_hour: written,
            output: self.output_cap(),
            ..Tokens::default()
        };
        let mut cost = Dollars::default();
        for model in self.call.models.iter().filter(|_| self.counts_dollars()) {
            let unpriced = || {
                Refusal::unmetered(&format!(
                    "the model {model} has no price. The gateway's operator can add one under [prices]"
                ))
            };
            cost =
                cost.max(self.prices.cost(&[model], tokens, self.terms(&self.call.service_tier)).ok_or_else(unpriced)?);
        }
        Ok(Tally {
            requests: 1,
            input_tokens: input,
            output_tokens: tokens.output,
            cost: cost.min(HIGHEST_COST),
            ..Tally::default()
        })
    }

    /// For a call that the vendor turned down.
    pub(super) fn charge_nothing(self) -> Charge {
        Charge {
            model: self.call.models.first().and_then(|name| recordable(name)),
            cost: Some(Dollars::default()),
            ..Charge::default()
        }
    }

    /// Charges the ledger, and only then gives the reservation back.
    pub(super) fn charge(self, report: &Report, end: ReplyEnd) -> Charge {
        let is_exact =
            report.counts.has_input() && (report.is_final || report.is_running_total && end == ReplyEnd::Complete);
        let tokens = if is_exact { report.counts.tokens() } else { self.estimate(report, end) };
        let asked = self.call.models.first().map_or("", String::as_str);
        // Bedrock prices by the name in the path. Elsewhere a router or a fallback may have picked another model.
        let is_named_by_reply = !report.model.is_empty() && !self.service.conventions.prices_by_request;
        let ran = if is_named_by_reply { report.model.strip_prefix("models/").unwrap_or(&report.model) } else { asked };
        let billed = report.counts.cost.filter(|_| is_exact && self.service.conventions.reports_cost);
        let is_tier_unknown = !is_exact && !self.call.service_tier.is_empty();
        let terms = self.terms(if is_tier_unknown { &self.call.service_tier } else { &report.service_tier });
        let names: &[&str] = if ran.starts_with(asked) && !asked.is_empty() { &[ran, asked] } else { &[ran] };
        let cost = self.prices.cost(names, tokens, Terms { billed, ..terms });
        // If no reply says which of the call's models ran, the dearest may have.
        let others = self.call.models.iter().skip(1).filter(|_| !is_exact && report.model.is_empty());
        let cost = cost
            .map(|cost| others.filter_map(|model| self.prices.cost(&[model], tokens, terms)).fold(cost, Dollars::max));
        // Under a budget, a model that the vendor put in for the one asked for must not be free.
        let stand_in = || self.prices.cost(&[asked], tokens, terms).filter(|_| self.counts_dollars());
        let mut charge =
            Charge { model: recordable(ran), tokens, cost: cost.or_else(stand_in), is_estimate: !is_exact };
        charge.is_estimate |= cost != charge.cost;
        for (model, tokens) in &report.counts.extras {
            let cost = self.prices.cost(&model.as_deref().map_or(names.to_vec(), |own| vec![own]), *tokens, terms);
            let cost = cost.or_else(|| self.prices.cost(names, *tokens, terms)).filter(|_| billed.is_none());
            charge.cost = charge.cost.map(|sum| sum + cost.unwrap_or_default());
            charge.tokens.add(*tokens);
        }
        charge.cost = charge.cost.map(|cost| cost.min(HIGHEST_COST));
        self.ledger.charge(&self.payer, charge.model.as_deref().unwrap_or("(unknown)"), charge.tally(), today());
        charge
    }

    fn estimate(&self, report: &Report, end: ReplyEnd) -> Tokens {
        let (mut tokens, cap) = (report.counts.tokens(), self.output_cap());
        if !report.counts.has_input() {
            tokens.input = (self.call.request_bytes as u64).div_ceil(2);
            if self.call.has_held_input && self.payer.budgets().next().is_some() {
                tokens.input += HELD_INPUT;
            }
        }
        // A reply in an unknown format is all taken for output.
        let has_only_begun = !report.model.is_empty() && end != ReplyEnd::Complete;
        let is_understood = report.output_bytes > 0 || report.counts.has_input() || has_only_begun;
        let received = if is_understood { report.output_bytes } else { report.bytes };
        let unseen = match end {
            ReplyEnd::Complete => 0,
            ReplyEnd::Stopped => {
                (self.started.elapsed().as_millis() as u64 * TOKENS_PER_SECOND / 1000).saturating_mul(self.call.answers)
            }
            ReplyEnd::Abandoned => cap,
        };
        // The cap holds, unless what arrived plainly shows that it did not.
        let output = received.max(unseen).min(cap).max(received / 4);
        if self.call.api != Api::Embeddings {
            tokens.output = tokens.output.max(output.min(MOST_OUTPUT));
        }
        tokens
    }
}

/// The name goes into logs, tables and spreadsheets, so only printable ASCII is kept.
fn recordable(model: &str) -> Option<String> {
    let kept = |c: char| if c.is_ascii_graphic() { c } else { '?' };
    (!model.is_empty()).then(|| model.chars().take(LONGEST_MODEL).map(kept).collect())
}

impl Charge {
    fn tally(&self) -> Tally {
        Tally {
            requests: 1,
            input_tokens: self.tokens.input,
            output_tokens: self.tokens.output,
            cost: self.cost.unwrap_or_default(),
            unpriced: self.cost.is_none().into(),
            estimated: self.is_estimate.into(),
        }
    }

    /// Adds a later call. The sum has that call's model.
    pub(super) fn add(&mut self, later: Self) {
        self.tokens.add(later.tokens);
        self.cost = self.cost.zip(later.cost).map(|(sum, cost)| sum + cost);
        self.is_estimate |= later.is_estimate;
        self.model = later.model.or(self.model.take());
    }
}
