//! From a call and its reply to what the vendor bills for it.

use std::{sync::Arc, time::Duration};

use super::{
    attempts::{self, Billing, Share},
    charge::Charge,
    estimate::{Estimator, ReplyEnd, TOKENS_PER_IMAGE},
    prices::{Cost, ModelPrice, Prices},
    reply::{Finality, Report},
    tokens::{Tokens, Unit},
};
use crate::{
    model::Dollars,
    policy::{ModelCall, Terms},
    services::{Api, terms::Term},
};

/// No call costs this much, and a broken reply must not overflow a sum.
const HIGHEST_COST: Dollars = Dollars(10_000 * 1_000_000_000);

pub(super) struct Biller<'a> {
    pub(super) call: &'a ModelCall,
    pub(super) prices: &'a Prices,
    pub(super) guesses_held_input: bool,
    /// Under a budget in dollars, a model with no price is charged its vendor's rate for new models.
    pub(super) counts_dollars: bool,
}

impl<'a> Biller<'a> {
    pub(super) fn asked(&self) -> &'a str {
        self.call.models.first().map_or("", String::as_str)
    }

    fn price_of(&self, model: &str) -> Arc<ModelPrice> {
        self.prices.of(self.call.conventions.price_list.as_deref(), model)
    }

    fn estimator(&self, model: &'a ModelPrice) -> Estimator<'a> {
        Estimator { call: self.call, model, guesses_held_input: self.guesses_held_input }
    }

    /// The most that the call can cost with so many answers. The error is a model of an unknown vendor.
    pub(super) fn most(&self, answers: u64) -> Result<Charge, &'a str> {
        let mut most = Charge::nothing_for("");
        for (index, name) in self.call.models.iter().enumerate() {
            let model = self.price_of(name);
            let tokens = self.estimator(&model).most_for(answers);
            if index == 0 {
                most.tokens = tokens;
            }
            if !self.counts_dollars {
                continue;
            }
            let terms = self.with_asked_premiums(&model, Terms::default());
            let cost = model.cost(&tokens, tokens.input(), &terms).ok_or(&**name)?.amount;
            // Anthropic bills each model that has a go. A router bills only the one that answers.
            let bills_each = self.call.api == Api::Messages;
            most.cost = most.cost.map(|sum| if bills_each { sum + cost } else { sum.max(cost) }.min(HIGHEST_COST));
        }
        Ok(most)
    }

    /// A cheaper tier is not certain to be granted, so only a dearer one counts where the reply does not say.
    fn with_asked_premiums(&self, model: &ModelPrice, mut terms: Terms) -> Terms {
        for (term, word) in self.call.terms.stated() {
            if terms.get(term).is_none() && model.is_premium(term, word) {
                terms.set(term, Some(word));
            }
        }
        terms
    }

    pub(super) fn bill(&self, report: &Report, end: ReplyEnd, lasted: Duration) -> Charge {
        let (ran, model) = self.model_that_ran(report);
        let has_failed_early = report.has_error && !report.has_output();
        let is_whole =
            report.finality == Finality::Final || report.finality == Finality::Running && end == ReplyEnd::Complete;
        let is_counted = has_failed_early || is_whole && report.counts.has_input();
        let mut tokens =
            if is_counted { report.counts.tokens() } else { self.estimator(&model).used(report, end, lasted) };
        if tokens == Tokens::default() && !report.counts.has_input() {
            return Charge::nothing_for(ran);
        }
        tokens[Unit::Calls] = 1;
        // The items include pages that were opened, which are free.
        let unreported_searches = if report.counts.has_searches() { 0 } else { report.searches.count() };
        tokens[Unit::Searches] += unreported_searches;

        let terms = self.with_asked_premiums(&model, report.counts.terms.clone());
        // A host's region is certain without a word from the reply.
        let is_assumed =
            [Term::Tier, Term::Speed].iter().any(|term| terms.get(*term) != report.counts.terms.get(*term));
        let mut charge = Charge::nothing_for(ran);
        charge.is_estimate =
            !is_counted || is_assumed || report.counts.has_unrated_searches() || unreported_searches > 0;
        let names_no_model = !is_counted && report.model.is_empty();
        for share in attempts::shares(report, tokens, self.asked()) {
            let cost = match share.model.filter(|other| *other != ran) {
                _ if share.billing == Billing::Free => Some(Cost::default()),
                Some(other) => self
                    .cost_of_helper(other, &share.tokens, &terms)
                    .or_else(|| self.cost(&model, &share.tokens, share.prompt, &terms)),
                None => self.cost_of_main(&model, &share, &terms, names_no_model),
            };
            add(&mut charge, share.tokens, cost);
            charge.is_estimate |= share.billing == Billing::Unknown;
        }
        self.add_images(&mut charge, report, end);
        charge.is_unpriced = !model.has_price();
        let billed = report.counts.cost.filter(|_| is_counted && self.call.conventions.reports_cost);
        if billed.is_some() && !model.is_named_by_operator() {
            charge.cost = billed;
            charge.is_estimate = false;
            charge.is_unpriced = false;
        }
        Charge { cost: charge.cost.map(|cost| cost.min(HIGHEST_COST)), ..charge }
    }

    /// Bedrock prices by the name in the path, unless that is a profile's ARN. Elsewhere a router or a fallback may have
    /// picked another model.
    fn model_that_ran(&self, report: &'a Report) -> (&'a str, Arc<ModelPrice>) {
        let named = attempts::answering_model(report).unwrap_or(&report.model);
        let (asked, named) = (self.asked(), named.strip_prefix("models/").unwrap_or(named));
        let says_model = !asked.is_empty() && (!asked.starts_with("arn:") || self.price_of(asked).has_price());
        if named.is_empty() || named == asked || self.call.conventions.prices_by_request && says_model {
            return (asked, self.price_of(asked));
        }
        // A snapshot's name starts with that of its model.
        let is_snapshot = !asked.is_empty() && named.starts_with(asked);
        (named, if is_snapshot { self.price_of(named).or(self.price_of(asked)) } else { self.price_of(named) })
    }

    fn cost(&self, model: &ModelPrice, tokens: &Tokens, prompt: u64, terms: &Terms) -> Option<Cost> {
        (model.has_price() || self.counts_dollars).then(|| model.cost(tokens, prompt, terms)).flatten()
    }

    fn cost_of_main(&self, model: &ModelPrice, share: &Share<'_>, terms: &Terms, names_no_model: bool) -> Option<Cost> {
        let own = self.cost(model, &share.tokens, share.prompt, terms);
        // If no reply says which of the call's models ran, the dearest may have. And under a budget, a model that the
        // vendor put in for the one asked for must not be cheaper for having no price.
        let may_be_any = names_no_model && own.is_some() || !model.has_price() && self.counts_dollars;
        let others = self.call.models.iter().filter(|_| may_be_any);
        let others = others.filter_map(|name| self.cost(&self.price_of(name), &share.tokens, share.prompt, terms));
        others.map(|cost| Cost { is_estimate: true, ..cost }).chain(own).max_by_key(|cost| cost.amount)
    }

    /// The reply's speed is that of the model that answered. Only the model that the call named ran at the call's own.
    fn cost_of_helper(&self, name: &str, tokens: &Tokens, of_reply: &Terms) -> Option<Cost> {
        let (model, mut terms) = (self.price_of(name), Terms::default());
        for term in [Term::Tier, Term::Region] {
            terms.set(term, of_reply.get(term));
        }
        if name.starts_with(self.asked()) {
            terms = self.with_asked_premiums(&model, terms);
        }
        self.cost(&model, tokens, tokens.input(), &terms)
    }

    /// A hosted tool's tokens are beside the usage, and may be missing.
    fn add_images(&self, charge: &mut Charge, report: &Report, end: ReplyEnd) {
        let mut tokens = report.image_counts.tokens();
        if tokens.output() == 0 {
            let unseen =
                self.call.image_model.is_some() && end == ReplyEnd::Abandoned && report.finality != Finality::Final;
            tokens[Unit::OutputImage] = report.images.count().max(unseen.into()) * TOKENS_PER_IMAGE;
            charge.is_estimate |= tokens.output() > 0;
        } else if tokens[Unit::OutputImage] == 0 {
            tokens[Unit::OutputImage] = std::mem::take(&mut tokens[Unit::Output]);
        }
        if tokens != Tokens::default() {
            // Even with no budget, an image at the rate for new models is nearer the bill than one for nothing.
            let model = self.price_of(self.call.image_model.as_deref().unwrap_or_default());
            let cost = model.cost(&tokens, 0, &Terms::default());
            add(charge, tokens, cost.or(Some(Cost { is_estimate: true, ..Cost::default() })));
        }
    }
}

fn add(charge: &mut Charge, tokens: Tokens, cost: Option<Cost>) {
    charge.tokens = charge.tokens.plus(tokens);
    charge.cost = charge.cost.zip(cost).map(|(sum, cost)| sum + cost.amount);
    charge.is_estimate |= cost.is_some_and(|cost| cost.is_estimate);
}
