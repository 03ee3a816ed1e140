//! Sending a permitted request on, and its response back.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::UPGRADE;
use http::{Request, Response, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;

use super::body::{self, Direction};
use super::exchange::Exchange;
use super::limits::Resource;
use super::pipeline::Call;
use super::signed_chunks::SignedChunks;
use super::{headers, masking, websocket};
use crate::credentials::AppliedKey;
use crate::policy::Refusal;
use crate::upstream::{Body, Failure, Reply, Route};
use crate::vendors::ReplySearch;

pub(super) async fn forward(
    call: &mut Call,
    route: &Route,
    mut applied: Option<AppliedKey>,
    search: Option<ReplySearch>,
    not_covered: Option<Refusal>,
) -> Result<Response<Body>, Refusal> {
    let upgrade = call.request.extensions.remove::<OnUpgrade>().filter(|_| call.request.headers.contains_key(UPGRADE));
    let request = outgoing(call, applied.as_mut())?;
    let (exchange, upstream) = (&call.exchange, &call.reading.snapshot.upstream);
    // Each is pinned where it is made. Passed by value, a future is copied into each one that wraps it.
    let sending = pin!(
        upstream.send(route, request, &exchange.quota().lookups, |address| exchange.connected_to(address).is_ok())
    );
    let sending = pin!(with_patience(exchange, upstream.settings().response_timeout, sending));
    let reply = exchange
        .unless_cut(sending)
        .await?
        .map_err(|failure| super::failure::upstream_failure(&route.target, &failure))?;
    respond(exchange, reply, applied, search, not_covered, upgrade)
}

fn outgoing(call: &mut Call, applied: Option<&mut AppliedKey>) -> Result<Box<Request<Body>>, Refusal> {
    let Call { exchange, reading, request, gathered } = call;
    let mut body = gathered.take().map_or_else(|| body::relayed(exchange, Direction::Up), BodyExt::boxed);
    if let Some(signer) = applied.and_then(|applied| applied.body_filter.take()) {
        let buffered = exchange.quota().take(Resource::BufferedBytes, 0, &reading.snapshot.limits)?;
        body = SignedChunks { exchange: exchange.clone(), source: body, signer, buffered }.boxed();
    }
    Ok(Box::new(Request::from_parts(std::mem::replace(request, Request::new(()).into_parts().0), body)))
}

fn respond(
    exchange: &Arc<Exchange>,
    Reply { response, lease }: Reply,
    applied: Option<AppliedKey>,
    search: Option<ReplySearch>,
    not_covered: Option<Refusal>,
    upgrade: Option<OnUpgrade>,
) -> Result<Response<Body>, Refusal> {
    let failed = |failure| super::failure::upstream_failure(exchange.admitted().1, &failure);
    let (mut head, incoming) = response.into_parts();
    if head.status == StatusCode::UNAUTHORIZED {
        applied.iter().filter_map(|applied| applied.token.as_ref()).for_each(|token| token.note_rejection());
        if let Some(refusal) = exchange.permitted().and_then(|permit| permit.instead_of_unauthorized(not_covered)) {
            return Err(refusal);
        }
    }
    applied.iter().for_each(|applied| masking::blank_head(&applied.mask, &mut head));

    let switches = head.status == StatusCode::SWITCHING_PROTOCOLS;
    let is_websocket = switches && headers::lists(&head.headers, UPGRADE, "websocket");
    headers::prepare_response(&mut head, !incoming.is_end_stream()).map_err(failed)?;
    exchange.answered(head.status);
    match (upgrade, head.extensions.remove::<OnUpgrade>()) {
        (Some(space_side), Some(upstream_side)) if is_websocket => {
            exchange.up.restart();
            exchange.client.proxy.tasks.spawn(websocket::relay(exchange.clone(), applied, space_side, upstream_side));
            Ok(Response::from_parts(head, Body::default()))
        }
        _ if switches => Err(failed(Failure::BadResponse("switches to a protocol that was not asked for"))),
        _ => {
            exchange.down.hold(incoming, Some(lease));
            let mut body = body::relayed(exchange, Direction::Down);
            if let Some((AppliedKey { mask, .. }, search)) = applied.zip(search) {
                body = masking::masked(mask, search, &mut head, body).map_err(failed)?;
            }
            Ok(Response::from_parts(head, body))
        }
    }
}

/// Waits for the response's head. An upload that is still moving does not count as waiting.
async fn with_patience(
    exchange: &Exchange,
    patience: Duration,
    mut sending: impl Future<Output = Result<Reply, Failure>> + Unpin,
) -> Result<Reply, Failure> {
    loop {
        let sent = exchange.up.bytes();
        match tokio::time::timeout(patience, &mut sending).await {
            Ok(result) => return result,
            Err(_) if exchange.up.bytes() == sent => return Err(Failure::ResponseTimeout),
            Err(_) => {}
        }
    }
}
