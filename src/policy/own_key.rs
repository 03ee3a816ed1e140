//! Whether a request could show a service a credential that the space brought.
//!
//! A place where the service takes credentials is known to be clean only if it is empty or holds exactly the space's
//! placeholder. Anything else counts, however it is spelled.

use std::sync::Arc;

use http::{
    HeaderName, HeaderValue,
    header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL},
};

use super::{PlaceholderOwner, RequestView, RulesOf, form, json, path, route::Readings};
use crate::services::{KeyFields, KeyPlace, Service, decode_basic};

/// Text of up to this length is taken for the name of a user or a protocol. Vendors' keys are longer.
const LONGEST_NAME: usize = 24;
const SCHEMES: [&str; 3] = ["Bearer ", "token ", "Bot "];
/// Vendors accept these beside the places in their docs.
const USUAL_HEADERS: [&str; 4] = ["x-api-key", "api-key", "x-goog-api-key", "x-auth-token"];
const USUAL_FIELDS: [&str; 5] = ["access_token", "oauth_token", "bearer_token", "api_key", "client_secret"];

pub(super) struct OwnKeySearch<'a, Owner> {
    /// The services on the request's host, at any port.
    pub(super) services: &'a [&'a Arc<Service>],
    pub(super) rules_of: RulesOf,
    pub(super) owner: &'a Owner,
    /// Whether the team's git token goes in place of any `Authorization` that the request has.
    pub(super) is_authorization_replaced: bool,
}

impl<Owner: PlaceholderOwner> OwnKeySearch<'_, Owner> {
    /// `fields` has the body only where a service takes keys there.
    pub(super) fn finds_one(&self, view: &RequestView<'_>, fields: &KeyFields<'_>) -> bool {
        self.services.iter().any(|service| {
            view.headers.iter().any(|(name, value)| !self.is_clean_header(service, name, value))
                || self.is_in_form(service, fields.query.as_bytes())
                || self.is_in_body(service, view, fields)
                || is_in_path(service, view.path)
        })
    }

    fn is_clean_header(&self, service: &Service, name: &HeaderName, value: &HeaderValue) -> bool {
        if name == SEC_WEBSOCKET_PROTOCOL {
            return value.as_bytes().split(|byte| *byte == b',').all(|offer| offer.trim_ascii().len() <= LONGEST_NAME);
        }
        // Some servers read `_` in a header's name as `-`.
        let is_named =
            |known: &str| name == known || name.as_str().contains('_') && form::is_same_name(name.as_str(), known);
        let takes_key = name == AUTHORIZATION
            || service.is_built_in() && USUAL_HEADERS.into_iter().any(is_named)
            || places(service).any(|place| matches!(place, KeyPlace::Header { name, .. } if is_named(name.as_str())));
        if !takes_key || name == AUTHORIZATION && self.is_authorization_replaced {
            return true;
        }
        if let Some((user, password)) = decode_basic(value) {
            let is_clean =
                |key: &str, other: &str| self.is_placeholder(key) && (other.len() <= LONGEST_NAME || other == key);
            return is_clean(&user, &password) || is_clean(&password, &user);
        }
        let Ok(value) = value.to_str() else { return false };
        let prefixes = self.services.iter().flat_map(|service| places(service)).filter_map(|place| match place {
            KeyPlace::Header { prefix, .. } => Some(prefix.as_str()),
            _ => None,
        });
        prefixes.chain(SCHEMES).any(|prefix| {
            let parts = value.split_at_checked(prefix.len());
            parts.is_some_and(|(start, key)| start.eq_ignore_ascii_case(prefix) && self.is_placeholder(key.trim()))
        }) || self.is_clean_value(service, value)
    }

    fn is_in_form(&self, service: &Service, text: &[u8]) -> bool {
        let takes_key = |name: &str| {
            let mut known = places(service).filter_map(|place| match place {
                KeyPlace::Query(known) | KeyPlace::Form(known) => Some(known.as_str()),
                _ => None,
            });
            known.any(|known| form::is_same_name(name, known))
                || service.is_built_in() && USUAL_FIELDS.iter().any(|known| form::is_same_name(name, known))
        };
        !text.is_empty()
            && form::pairs(text).any(|(name, value)| takes_key(&name) && !self.is_clean_value(service, &value))
    }

    fn is_in_body(&self, service: &Service, view: &RequestView<'_>, fields: &KeyFields<'_>) -> bool {
        let rules = (self.rules_of)(service);
        if fields.body.is_empty() {
            return rules.body_may_hold_key(view);
        }
        let mut is_found = false;
        let mut check = |value: &str| is_found |= !self.is_clean_value(service, value);
        let mut is_in_json = false;
        for place in places(service) {
            match place {
                KeyPlace::Form(name) if view.is_labelled_json() => {
                    let is_object = view.json().ok().and_then(|body| {
                        body.each_member(|key, value| {
                            if json::may_mean(key, name) && value != b"null" {
                                is_in_json |=
                                    !json::string(value).is_some_and(|text| self.is_clean_value(service, &text));
                            }
                        })
                    });
                    is_in_json |= is_object.is_none();
                }
                KeyPlace::Form(_) => place.visit(fields, |value, _| check(value)),
                _ => {}
            }
        }
        rules.visit_keys(fields, &mut |value, _| check(value));
        // JSON and uploaded files hold people's text, which may look like a form.
        let may_be_form = !view.is_labelled_json() && view.media_type() != "multipart/form-data";
        is_found || is_in_json || may_be_form && self.is_in_form(service, fields.body)
    }

    fn is_clean_value(&self, service: &Service, value: &str) -> bool {
        value.is_empty()
            || self.is_placeholder(value)
            || (self.rules_of)(service).key_in(value).is_some_and(|key| self.is_placeholder(&key))
    }

    fn is_placeholder(&self, text: &str) -> bool {
        self.services.iter().any(|service| self.owner.holds(service, text))
    }
}

fn places(service: &Service) -> impl Iterator<Item = &KeyPlace> {
    service.key_places.iter().chain(&service.own_key_places)
}

fn is_in_path(service: &Service, path: &str) -> bool {
    if service.own_key_routes.is_empty() {
        return false;
    }
    let readings = Readings::of(path);
    path::may_climb(path) || service.own_key_routes.iter().any(|route| readings.may_call(route, None))
}
