//! The stages of a request: admit, authorize, add the key, forward. A refusal at any of them becomes the response.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_TYPE, EXPECT, HOST};
use http::request::Parts;
use http::{Request, Response};
use hyper::body::Incoming;
use serde_json::json;
use tower::{ServiceExt, service_fn};

use super::exchange::Exchange;
use super::forward::forward;
use super::gather::Gathered;
use super::{ClientConnection, admit, headers, internal, masking, refuse};
use crate::audit::Decision;
use crate::credentials::{AppliedKey, KeyRequest, Unlocked};
use crate::model::Target;
use crate::policy::{Content, Halt, Permit, Reason, Refusal, RequestView};
use crate::snapshot::{Limits, Reading, Space};
use crate::upstream::{Body, Route, whole};
use crate::vendors;

pub(super) type Answer = BoxFuture<'static, Result<Response<Body>, Infallible>>;

/// A request on its way through the stages. Its body waits in the exchange.
pub(super) struct Call {
    pub(super) exchange: Arc<Exchange>,
    pub(super) reading: Reading,
    pub(super) request: Parts,
    pub(super) gathered: Option<Box<Gathered>>,
}

/// Boxed here, so that hyper moves only a pointer and an idle connection keeps no room for a request.
pub(super) fn handle(client: Arc<ClientConnection>, request: Request<Incoming>) -> Answer {
    let (request, body) = request.into_parts();
    let reading = client.proxy.live.read();
    let exchange = Exchange::begin(client, &request.method);
    exchange.up.hold(body, None);
    if request.headers.contains_key(EXPECT) {
        exchange.up.awaits_invitation();
    }
    let call = Box::new(Call { exchange: exchange.clone(), reading, request, gathered: None });
    let stages = service_fn(|call| ready(admit(call))).and_then(authorize).and_then(serve);
    Box::pin(async move {
        Ok(stages.oneshot(call).await.unwrap_or_else(|refusal| {
            exchange.up.discard();
            refuse::respond(&exchange, &refusal)
        }))
    })
}

fn admit(mut call: Box<Call>) -> Result<Box<Call>, Refusal> {
    admit::admit(&call.exchange, &call.reading.snapshot, &mut call.request)?;
    let limits = &call.reading.snapshot.limits;
    call.exchange.count_against_space(limits)?;
    headers::check_size(&call.request, limits.request_headers.0)?;
    headers::prepare_request(&mut call.request)?;
    Ok(call)
}

async fn authorize(mut call: Box<Call>) -> Result<Box<Call>, Refusal> {
    let (space, target) = call.exchange.admitted();
    let permit = match decide(space, target, &call.request, Content::Unread) {
        Err(Halt::NeedsContent) => {
            let reading = decide_with_body(&call.exchange, &call.request, &call.reading.snapshot.limits);
            let (decided, gathered) = Box::pin(reading)
                .await
                .map_or_else(|refusal| (Err(refusal.into()), None), |(decided, gathered)| (decided, Some(gathered)));
            call.gathered = gathered;
            decided
        }
        decided => decided,
    };
    let view = RequestView::new(target, &call.request, Content::Unread);
    let service = match &permit {
        Ok(permit) => permit.service(),
        Err(_) => space.version.grant.service_at(target, view.path),
    };
    if let Some(shape) = service.and_then(|service| vendors::of(service).error_shape(&view)) {
        call.exchange.error_shape.get_or_init(|| shape);
    }
    let permit = permit.map_err(refusal_of)?;
    let decision = decision_for(&permit);
    call.exchange.permit(permit, decision, &call.reading);
    Ok(call)
}

async fn decide_with_body(
    exchange: &Arc<Exchange>,
    request: &Parts,
    limits: &Limits,
) -> Result<(Result<Permit, Halt>, Box<Gathered>), Refusal> {
    /// Searching more would keep other spaces' requests waiting for the worker.
    const LARGEST_ON_WORKER: usize = 16 << 10;
    let gathered = Box::new(Gathered::read(exchange, &request.headers, limits).await?);
    let is_small = !matches!(gathered.content(), Content::Whole(body) if body.len() > LARGEST_ON_WORKER);
    let (own, request) = (exchange.clone(), request.clone());
    let job = move || (decide(own.admitted().0, own.admitted().1, &request, gathered.content()), gathered);
    if is_small {
        return Ok(job());
    }
    exchange.quota().blocking.run(job).await
}

async fn serve(mut call: Box<Call>) -> Result<Response<Body>, Refusal> {
    let exchange = call.exchange.clone();
    let ((space, target), permit) = (exchange.admitted(), exchange.permitted().expect("authorize sets it"));
    if decision_for(permit) != Decision::Passed && exchange.client.proxy.live.is_stale() {
        let why = "the gateway has lost its store, so it cannot tell whether the space is still granted this. Try again shortly";
        return Err(Refusal::new(Reason::CredentialUnavailable, why).with_status(http::StatusCode::SERVICE_UNAVAILABLE));
    }
    if let Some(service) = permit.renews() {
        let token = space.identity.credentials.placeholder(service);
        let reply = json!({"access_token": token, "expires_in": 3599, "token_type": "Bearer"});
        let mut response = Response::new(reply.to_string().into());
        response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
        return Ok(answer(&exchange, response));
    }
    if permit.is_internal() {
        return Box::pin(internal::serve(*call)).await;
    }
    let view = RequestView::new(target, &call.request, Content::Unread);
    let mut search = permit.key().map(|(key, _)| vendors::of(&key.service).reply_search(&view));
    if let Some(search) = search.as_mut().filter(|_| permit.repository().is_some() && !view.path.contains("/info/lfs/"))
    {
        search.on_success = vendors::Search::Skipped;
    }
    let (applied, not_covered) = exchange.unless_cut(add_key(&mut call, permit)).await??;
    let mut route = route(space, target, permit);
    if applied.is_none() {
        // These schemes log the connection in, so no other space may have it afterwards.
        let logs_in = headers::logs_connection_in(&call.request.headers);
        route.key = logs_in.then(|| (space.identity.name.clone(), space.identity.credentials.fingerprint().into()));
        exchange.decided(Decision::Passed);
    }
    forward(&mut call, &route, applied, search, not_covered).await
}

async fn add_key(call: &mut Call, permit: &Permit) -> Result<(Option<AppliedKey>, Option<Refusal>), Refusal> {
    let Call { exchange, reading, request, gathered } = call;
    let (space, target) = exchange.admitted();
    let Some((_, slots)) = permit.key() else { return Ok((None, None)) };
    // A server may route another spelling, such as a trailing dot, to another site.
    if !request.headers.get(HOST).is_some_and(|host| is_canonical(target, host)) {
        admit::set_host(&mut request.headers, &target.authority())?;
    }
    masking::prepare_request(&mut request.headers);
    let outgoing = KeyRequest {
        permit,
        target,
        path: request.uri.path(),
        upstream: &reading.snapshot.upstream,
        home_repository: space.version.settings.repositories.first().map(|checkout| &checkout.name),
    };
    match space.version.keyring.unlock(outgoing).await? {
        Unlocked::Key(key) => {
            Ok((Some(key.put(slots, request, gathered.as_mut().and_then(|gathered| gathered.whole_mut()))?), None))
        }
        Unlocked::NotCovered(refusal) => {
            request.headers.remove(http::header::AUTHORIZATION);
            Ok((None, Some(refusal)))
        }
        Unlocked::Nothing => Ok((None, None)),
    }
}

/// A reply of the gateway's own.
pub(super) fn answer(exchange: &Exchange, response: Response<Bytes>) -> Response<Body> {
    exchange.answered(response.status());
    exchange.down.count(response.body().len());
    exchange.down.finish();
    response.map(whole)
}

pub(super) fn refusal_of(halt: Halt) -> Refusal {
    match halt {
        Halt::Refused(refusal) => refusal,
        Halt::NeedsContent => Refusal::new(Reason::BadRequest, "the request's body could not be read"),
    }
}

fn is_canonical(target: &Target, host: &http::HeaderValue) -> bool {
    target.endpoint.port == 443 && host.to_str().is_ok_and(|host| target.host().is(host))
}

pub(super) fn decide(space: &Space, target: &Target, request: &Parts, content: Content<'_>) -> Result<Permit, Halt> {
    space.decide(&RequestView::new(target, request, content))
}

pub(super) fn decision_for(permit: &Permit) -> Decision {
    match permit.key() {
        Some(_) => Decision::Injected,
        None if permit.renews().is_some() || permit.is_internal() => Decision::Answered,
        None => Decision::Passed,
    }
}

pub(super) fn route(space: &Space, target: &Target, permit: &Permit) -> Route {
    let key = permit.key().map(|(key, _)| (space.version.team.clone(), key.id.text()));
    Route { target: target.clone(), may_be_private: permit.may_be_private(), key }
}
