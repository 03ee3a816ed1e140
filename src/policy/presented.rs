//! The credentials that a request presents: the space's placeholder, another's, or a key of its own.

use std::sync::Arc;

use http::header::AUTHORIZATION;

use super::{Reason, Refusal, RulesOf, VendorRules};
use crate::{
    model::Target,
    services::{KeyFields, KeyPlace, KeySlot, Service, decode_basic, is_placeholder},
};

const MOST_SLOTS: usize = 8;
/// A batch holds up to 1,000 requests, and clients put the token on each.
const MOST_SLOTS_IN_BODY: usize = 1000;
/// However many placeholders a body holds, this many are enough to refuse it.
const MOST_KEPT: usize = 2 * MOST_SLOTS_IN_BODY;
/// Beside a placeholder in a Basic credential, anything longer is taken for a key rather than a user's name.
const LONGEST_USER: usize = 24;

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

/// Whether the request shows the service any credential that is not a placeholder.
pub(super) fn has_own_key(service: &Service, rules: &dyn VendorRules, fields: &KeyFields<'_>) -> bool {
    // Every scheme counts: services accept more of them than their docs say.
    let mut found = fields.headers.get_all(AUTHORIZATION).iter().any(|value| match decode_basic(value) {
        Some((user, password)) => {
            let is_fine = |key: &str, other: &str| is_placeholder(key) && (other.len() <= LONGEST_USER || other == key);
            !is_fine(&user, &password) && !is_fine(&password, &user)
        }
        None => !value.to_str().is_ok_and(|text| is_only_placeholder(service, rules, text)),
    });
    let mut visit = |value: &str, slot: &dyn Fn() -> KeySlot| {
        let is_own = !value.is_empty() && !is_placeholder(value);
        found |= is_own && !matches!(slot(), KeySlot::Basic { .. });
    };
    for place in service.key_places.iter().chain(&service.own_key_places) {
        place.visit(fields, &mut visit);
    }
    rules.visit_keys(fields, &mut visit);
    found
}

/// Whether an `Authorization` value holds a placeholder, or nothing, and no other credential.
fn is_only_placeholder(service: &Service, rules: &dyn VendorRules, value: &str) -> bool {
    if let Some(key) = rules.key_in_authorization(value) {
        return is_placeholder(&key);
    }
    let has_prefix = |place: &KeyPlace| match place {
        KeyPlace::Header { prefix, .. } => !prefix.is_empty() && value.starts_with(prefix),
        _ => false,
    };
    match value.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [] => true,
        [key] | [_, key] => is_placeholder(key),
        [.., key] => is_placeholder(key) && service.key_places.iter().any(has_prefix),
    }
}
