//! From a grant and a request to a permit or a refusal. No I/O, no secrets.

mod aws;
mod git;
mod grant;
mod graphql;
mod minting;
mod network;
mod path;
mod permit;
mod refusal;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;

use http::{Method, header::UPGRADE};

pub(crate) use git::error_shape_on_github;
pub(crate) use grant::{Grant, KeyId, KeyOptions, ServiceKey, TeamKeys};
pub(crate) use path::may_climb;
pub(crate) use permit::Permit;
pub(crate) use refusal::{Reason, Refusal};
pub(crate) use view::{Content, Halt, RequestView};

use permit::Basis;

use crate::{
    model::INTERNAL_HOST,
    services::{KeyFields, KeySlot, Service, is_placeholder, is_under},
};

const MOST_SLOTS: usize = 8;
/// Google's batches hold up to 1,000 requests, and clients put the token on each.
const MOST_SLOTS_IN_BODY: usize = 1000;

/// The calling space, as far as policy needs it.
pub(crate) trait PlaceholderOwner {
    fn holds(&self, service: &Service, placeholder: &str) -> bool;
}

pub(crate) fn decide(grant: &Grant, owner: &impl PlaceholderOwner, view: &RequestView<'_>) -> Result<Permit, Halt> {
    if view.target.host().is(INTERNAL_HOST) {
        return Ok(Permit::issue(grant, &view.target.endpoint, Basis::Internal, false)?);
    }
    let services = grant.services_at(view.target, view.path);
    let body = if has_keys_in_body(&services, view) { view.text_if_legible()? } else { Some(&[][..]) };
    let fields = KeyFields { body: body.unwrap_or_default(), ..view.key_fields() };
    // A body that cannot be read could hold anyone's key.
    let has_own_key = body.is_none() || network::has_own_key(&services, &fields);

    let git = git::Request::read(view)?;
    let basis = match (find_placeholder(&services, owner, view, &fields)?, git) {
        (Some((service, slots)), git) => with_placeholder(grant, view, service, slots, git)?,
        (None, Some(request)) if git::takes_token(view) => Basis::for_git(grant, request),
        (None, _) => without_placeholder(grant, view, services.first().copied())?,
    };
    Ok(Permit::issue(grant, &view.target.endpoint, basis, has_own_key)?)
}

fn has_keys_in_body(services: &[&Arc<Service>], view: &RequestView<'_>) -> bool {
    let mut places = services.iter().map(|service| &service.keys_in_bodies_under).filter(|paths| !paths.is_empty());
    places.any(|paths| path::lenient(view.path).is_none_or(|path| is_under(paths, &path)))
}

fn without_placeholder(
    grant: &Grant,
    view: &RequestView<'_>,
    service: Option<&Arc<Service>>,
) -> Result<Basis, Refusal> {
    let opens_socket = view.target.tls && view.headers.contains_key(UPGRADE);
    let Some(service) = service.filter(|service| opens_socket && service.takes_key_in_frames(view.target.host()))
    else {
        return Ok(Basis::Untouched(service.cloned()));
    };
    match grant.key_for(service) {
        Ok(key) => Ok(Basis::InFrames(key.clone())),
        // Nothing but a key of the space's own could work there.
        Err(refusal) if network::refuses_own_keys(grant) => Err(refusal),
        Err(_) => Ok(Basis::Untouched(Some(service.clone()))),
    }
}

fn with_placeholder(
    grant: &Grant,
    view: &RequestView<'_>,
    service: &Arc<Service>,
    slots: Vec<KeySlot>,
    git: Option<git::Request>,
) -> Result<Basis, Halt> {
    let host = view.target.host();
    if service.is_token_endpoint(host, view.path) {
        return Ok(Basis::Renewal(grant.key_for(service)?.clone()));
    }
    if let Some(prefixes) = service.paths_on(host) {
        if !is_under(prefixes, view.path) {
            let why = match prefixes {
                [] => format!("the key for {} is only for its API, and {host} is not that", service.name),
                _ => format!("the key for {} is only for paths under {}", service.name, prefixes.join(", ")),
            };
            return Err(Refusal::new(Reason::NotGranted, why + ". Use the URL that its clients use").into());
        }
        if path::may_climb(view.path) {
            return Err(Refusal::ambiguous_path().into());
        }
    }
    let in_body = slots.iter().filter(|slot| matches!(slot, KeySlot::Body(_))).count();
    if slots.len() - in_body > MOST_SLOTS || in_body > MOST_SLOTS_IN_BODY {
        return Err(Refusal::new(Reason::BadRequest, "the placeholder appears too many times. Send it once").into());
    }
    if view.method == Method::TRACE {
        return Err(Refusal::new(Reason::NotGranted, "TRACE would echo the real key. Use another method").into());
    }
    let key = grant.key_for(service)?;
    if service.is_aws() {
        aws::check(key, &slots, view)?;
    } else {
        minting::check(key, view)?;
    }
    Ok(match git.filter(|_| service.git.is_some()) {
        // GitHub's git endpoints take Basic only, whichever scheme the client chose.
        Some(request) => Basis::Placeholder(key.clone(), vec![git::token_slot()], Some(request)),
        None => Basis::Placeholder(key.clone(), slots, None),
    })
}

type Found<'a> = (&'a Arc<Service>, Vec<KeySlot>);

/// Finds the caller's placeholder in the key places of the services at the target.
fn find_placeholder<'a>(
    services: &[&'a Arc<Service>],
    owner: &impl PlaceholderOwner,
    view: &RequestView<'_>,
    fields: &KeyFields<'_>,
) -> Result<Option<Found<'a>>, Refusal> {
    let mut found: Option<(&Arc<Service>, String, Vec<KeySlot>)> = None;
    // Services can share a host and a key place, so what one does not know may be another's.
    let mut unknown: Vec<String> = Vec::new();
    for &service in services {
        let mut own: Option<(String, Vec<KeySlot>)> = None;
        for place in &service.key_places {
            place.visit(fields, |value, slot| match &mut own {
                _ if !is_placeholder(value) => {}
                // Enough is kept for a refusal, however many a body holds.
                Some((text, slots)) if text == value => slots.extend((slots.len() < 2 * MOST_SLOTS_IN_BODY).then(slot)),
                _ if unknown.len() > 2 * MOST_SLOTS_IN_BODY => {}
                None if owner.holds(service, value) => own = Some((value.to_owned(), vec![slot()])),
                _ => unknown.push(value.to_owned()),
            });
        }
        if let Some((text, slots)) = own {
            found.get_or_insert((service, text, slots));
        }
    }
    if !view.target.tls && (found.is_some() || !unknown.is_empty()) {
        let why = format!("keys are not sent over plain HTTP. Use https://{}", view.target.host());
        return Err(Refusal::new(Reason::InsecureTransport, why));
    }
    if unknown.len() > 2 * MOST_SLOTS_IN_BODY
        || unknown.iter().any(|value| found.as_ref().is_none_or(|(_, text, _)| text != value))
    {
        let why = format!(
            "this placeholder belongs to another space or service, not to {}. \
             Use the variables that `moatgate space env` prints for this space",
            view.target.host()
        );
        return Err(Refusal::new(Reason::WrongPlaceholder, why));
    }
    Ok(found.map(|(service, _, slots)| (service, slots)))
}
