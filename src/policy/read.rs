//! From a request to its intent. The grant says only which services there are, and nothing is allowed here.

use std::sync::Arc;

use http::{Method, header::UPGRADE};

use super::{
    Grant, Halt, Intent, Operation, PlaceholderOwner, Reason, Refusal, RequestView, RulesOf, git,
    intent::Handling,
    path,
    presented::{Placeholder, find_placeholder, has_own_key},
};
use crate::{
    model::INTERNAL_HOST,
    services::{KeyFields, Service, is_under},
};

pub(crate) fn read(
    grant: &Grant,
    rules_of: RulesOf,
    owner: &impl PlaceholderOwner,
    view: &RequestView<'_>,
) -> Result<Intent, Halt> {
    grant.check_readable()?;
    let (target, endpoint) = (view.target, &view.target.endpoint);
    if target.host().is(INTERNAL_HOST) {
        return Ok(Intent::new(endpoint, Handling::AnswerInternally));
    }
    let services = grant.services_at(target, view.path);
    let body = if has_keys_in_body(&services, view) { view.text_if_legible()? } else { Some(&[][..]) };
    let fields = KeyFields { body: body.unwrap_or_default(), ..view.key_fields() };
    // A body that cannot be read could hold anyone's key.
    let has_own_key = body.is_none() || services.iter().any(|service| has_own_key(service, rules_of(service), &fields));

    let git_call = git::read(&services, view)?;
    let mut operations = Vec::new();
    let handling = match (find_placeholder(&services, rules_of, owner, target, &fields)?, git_call) {
        (Some(Placeholder { service, .. }), _) if service.is_token_endpoint(target.host(), view.path) => {
            Handling::RenewToken(service.clone())
        }
        (Some(placeholder), git_call) => {
            check_swappable(&placeholder, view)?;
            let Placeholder { service, mut slots, .. } = placeholder;
            operations = rules_of(service).operations(service, view);
            if let Some(call) = git_call.filter(|call| Arc::ptr_eq(call.service, service)) {
                // Git's endpoints take Basic only, whichever scheme the client chose.
                slots = vec![call.token_slot];
                operations.push(Operation::Git(call.request));
            }
            Handling::SwapPlaceholder(service.clone(), slots)
        }
        (None, Some(call)) if git::takes_token(view) => {
            operations.push(Operation::Git(call.request.clone()));
            Handling::AddGitToken(call.service.clone(), vec![call.token_slot], call.request)
        }
        (None, _) => without_placeholder(services.first().copied(), view),
    };
    Ok(Intent { operations, has_own_key, ..Intent::new(endpoint, handling) })
}

fn has_keys_in_body(services: &[&Arc<Service>], view: &RequestView<'_>) -> bool {
    let mut places = services.iter().map(|service| &service.keys_in_bodies_under).filter(|paths| !paths.is_empty());
    places.any(|paths| path::lenient(view.path).is_none_or(|path| is_under(paths, &path)))
}

fn without_placeholder(service: Option<&Arc<Service>>, view: &RequestView<'_>) -> Handling {
    let opens_socket = view.target.tls && view.headers.contains_key(UPGRADE);
    match service {
        Some(service) if opens_socket && service.takes_key_in_frames(view.target.host()) => {
            Handling::SwapInFrames(service.clone())
        }
        _ => Handling::Forward(service.cloned()),
    }
}

/// Refuses the requests that must never carry the real key, whatever is granted.
fn check_swappable(placeholder: &Placeholder<'_>, view: &RequestView<'_>) -> Result<(), Refusal> {
    let (service, host) = (placeholder.service, view.target.host());
    if let Some(prefixes) = service.paths_on(host) {
        if !is_under(prefixes, view.path) {
            let why = match prefixes {
                [] => format!("the key for {} is only for its API, and {host} is not that", service.name),
                _ => format!("the key for {} is only for paths under {}", service.name, prefixes.join(", ")),
            };
            return Err(Refusal::new(Reason::NotGranted, why + ". Use the URL that its clients use"));
        }
        if path::may_climb(view.path) {
            return Err(Refusal::ambiguous_path());
        }
    }
    placeholder.check_count()?;
    if view.method == Method::TRACE {
        return Err(Refusal::new(Reason::NotGranted, "TRACE would echo the real key. Use another method"));
    }
    Ok(())
}
