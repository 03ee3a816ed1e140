//! The rules for traffic that gets no key: which hosts, and whose credentials.

use std::sync::Arc;

use http::header::AUTHORIZATION;

use super::{Grant, Reason, Refusal};
use crate::{
    model::{Host, INTERNAL_HOST},
    services::{KeyFields, KeySlot, Service, decode_basic, is_placeholder},
    settings::OwnKeys,
};

/// Beside a placeholder in a Basic credential, anything longer is taken for a key rather than a user's name.
const LONGEST_USER: usize = 24;

/// Whether the request shows a service any credential that is not a placeholder.
pub(super) fn has_own_key(services: &[&Arc<Service>], fields: &KeyFields<'_>) -> bool {
    let mut found = false;
    for service in services {
        // Whatever the scheme: services accept more of them than their docs say.
        found |= fields.headers.get_all(AUTHORIZATION).iter().any(|value| match decode_basic(value) {
            Some((user, password)) => {
                let is_fine =
                    |key: &str, other: &str| is_placeholder(key) && (other.len() <= LONGEST_USER || other == key);
                !is_fine(&user, &password) && !is_fine(&password, &user)
            }
            None => !value.to_str().is_ok_and(|text| service.is_only_placeholder(text)),
        });
        for place in service.key_places.iter().chain(&service.own_key_places) {
            place.visit(fields, |value, slot| {
                let is_own = !value.is_empty() && !is_placeholder(value);
                found |= is_own && !matches!(slot(), KeySlot::Basic { .. });
            });
        }
    }
    found
}

pub(super) fn refuses_own_keys(grant: &Grant) -> bool {
    grant.network.own_keys == OwnKeys::Refuse
}

pub(super) fn own_key_refused(host: &Host) -> Refusal {
    let why = format!(
        "this environment refuses keys other than the space's placeholders, and the request to {host} has one. \
         Use the placeholder; an admin can change network.own_keys"
    );
    Refusal::new(Reason::OwnKeyRefused, why)
}

pub(super) fn host_not_allowed(host: &Host) -> Refusal {
    let why = format!(
        "{host} is not on the allowlist. An admin can add it to network.allow and upgrade the space. \
        http://{INTERNAL_HOST} lists what the space may reach"
    );
    Refusal::new(Reason::HostNotAllowed, why)
}
