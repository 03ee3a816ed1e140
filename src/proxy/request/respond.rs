//! The stage on the way back: an upstream's reply becomes the space's response, with the key masked.

use http::{Response, StatusCode, header::UPGRADE};
use http_body::Body as _;
use hyper::{ext::ReasonPhrase, upgrade::OnUpgrade};

use super::{
    headers,
    stages::{KeyUse, Replied},
};
use crate::{
    policy::{Permit, Refusal, Spending},
    proxy::{body, exchange::Direction, failure::upstream_failure, tunnel::websocket},
    upstream::{Body, Failure, Reply},
};

pub(super) fn respond(replied: Replied) -> Result<Response<Body>, Refusal> {
    let Replied { exchange, permit, key, reply: Reply { response, lease }, upgrade } = replied;
    let failed = |failure| upstream_failure(&exchange.target, &failure);
    let (mut head, incoming) = response.into_parts();
    tracing::debug!(status = head.status.as_u16(), "the upstream replied");
    if let Spending::Metered(_) = permit.spending() {
        exchange.record.with_usage(|usage| usage.note_reply_head(head.status, &head.headers));
    }
    if head.status == StatusCode::UNAUTHORIZED {
        handle_unauthorized(&permit, &key)?;
    }
    if let KeyUse::Added(applied, _) = &key {
        applied.mask.blank_headers(&mut head.headers);
        head.extensions.remove::<ReasonPhrase>();
    }
    let version = head.version;
    let is_websocket = headers::lists(&head.headers, UPGRADE, "websocket");
    headers::prepare_response(&mut head, !incoming.is_end_stream()).map_err(failed)?;
    body::charge_headers(exchange.memory(), &mut head.headers)?;
    exchange.record.note_answer(head.status);

    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        let sides = upgrade.zip(head.extensions.remove::<OnUpgrade>()).filter(|_| is_websocket);
        let Some((space_side, upstream_side)) = sides else {
            return Err(failed(Failure::BadResponse("switches to a protocol that was not asked for")));
        };
        let key = match key {
            KeyUse::Added(applied, _) => Some(applied),
            KeyUse::Keyless { .. } => None,
        };
        exchange.record.up.restart();
        exchange.proxy().tasks.spawn(websocket::relay(exchange.clone(), permit, key, space_side, upstream_side));
        return Ok(Response::from_parts(head, Body::default()));
    }

    exchange.record.down.hold(incoming, Some(lease));
    let mut body = body::relayed(&exchange, Direction::Down);
    if let KeyUse::Added(applied, search) = key {
        body = body::masked(&exchange, applied.mask, search, &mut head, body)?;
        if matches!(permit.spending(), Spending::Metered(_)) && head.status.is_success() {
            body = body::metered(&exchange, &mut head, body)?;
        }
        body = body::without_refused_tools(&exchange, permit, &mut head, body)?;
    }
    let body = body::charged(&exchange, Direction::Down, version, &head.headers, body)?;
    Ok(Response::from_parts(head, body))
}

/// Marks a rejected token for renewal. A 401 would make git ask for a password, so git gets a refusal that says why.
fn handle_unauthorized(permit: &Permit, key: &KeyUse) -> Result<(), Refusal> {
    let not_covered = match key {
        KeyUse::Added(applied, _) => {
            if let Some(token) = &applied.token {
                token.note_rejection();
            }
            None
        }
        KeyUse::Keyless { not_covered } => not_covered.clone(),
    };
    permit.instead_of_unauthorized(not_covered).map_or(Ok(()), Err)
}
