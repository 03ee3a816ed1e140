//! The credentials that a request presents: the space's placeholder, or another's.

use std::sync::Arc;

use super::{Reason, Refusal, RulesOf};
use crate::{
    model::Target,
    services::{KeyFields, KeyPlace, KeySlot, Service, is_placeholder},
};

const MOST_SLOTS: usize = 8;
/// A batch holds up to 1,000 requests, and clients put the token on each.
const MOST_SLOTS_IN_BODY: usize = 1000;
/// However many placeholders a body holds, this many are enough to refuse it.
const MOST_KEPT: usize = 2 * MOST_SLOTS_IN_BODY;

/// The calling space, as far as policy needs it.
pub(crate) trait PlaceholderOwner {
    fn holds(&self, service: &Service, placeholder: &str) -> bool;
}

/// The caller's placeholder for one service, and everywhere that the request has it.
pub(super) struct Placeholder<'a> {
    pub(super) service: &'a Arc<Service>,
    pub(super) slots: Vec<KeySlot>,
    text: String,
}

impl Placeholder<'_> {
    pub(super) fn check_count(&self) -> Result<(), Refusal> {
        let in_body = self.slots.iter().filter(|slot| matches!(slot, KeySlot::Body(_))).count();
        if self.slots.len() - in_body > MOST_SLOTS || in_body > MOST_SLOTS_IN_BODY {
            return Err(Refusal::new(Reason::BadRequest, "the placeholder appears too many times. Send it once"));
        }
        Ok(())
    }
}

/// Looks in the key places of the services at the target. Any placeholder but the caller's own is refused.
pub(super) fn find_placeholder<'a>(
    services: &[&'a Arc<Service>],
    rules_of: RulesOf,
    owner: &impl PlaceholderOwner,
    target: &Target,
    fields: &KeyFields<'_>,
) -> Result<Option<Placeholder<'a>>, Refusal> {
    let mut found: Option<Placeholder<'a>> = None;
    // Services can share a host and a key place, so a placeholder that one does not know may be another's.
    let mut unknown: Vec<String> = Vec::new();
    for &service in services {
        let mut own: Option<Placeholder<'a>> = None;
        let mut visit = |value: &str, slot: &dyn Fn() -> KeySlot| match &mut own {
            _ if !is_placeholder(value) => {}
            Some(own) if own.text == value => own.slots.extend((own.slots.len() < MOST_KEPT).then(slot)),
            _ if unknown.len() > MOST_KEPT => {}
            None if owner.holds(service, value) => {
                own = Some(Placeholder { service, slots: vec![slot()], text: value.to_owned() });
            }
            _ => unknown.push(value.to_owned()),
        };
        for place in &service.key_places {
            place.visit(fields, &mut visit);
        }
        if let Some(place) = service.key_places.first().filter(|_| !service.key_places.iter().any(KeyPlace::is_basic)) {
            KeyPlace::Basic.visit(fields, |value, _| visit(value, &|| KeySlot::InsteadOfBasic(place.clone())));
        }
        rules_of(service).visit_keys(fields, &mut visit);
        found = found.or(own);
    }
    if !target.tls && (found.is_some() || !unknown.is_empty()) {
        let why = format!("keys are not sent over plain HTTP. Use https://{}", target.host());
        return Err(Refusal::new(Reason::InsecureTransport, why));
    }
    let is_foreign = |value: &String| found.as_ref().is_none_or(|own| own.text != *value);
    if unknown.len() > MOST_KEPT || unknown.iter().any(is_foreign) {
        let why = format!(
            "this placeholder belongs to another space or service, not to {}. \
             Use the variables that `moatgate space env` prints for this space",
            target.host()
        );
        return Err(Refusal::new(Reason::WrongPlaceholder, why));
    }
    Ok(found)
}
