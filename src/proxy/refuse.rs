//! A refusal as the response that the calling client will show.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, PROXY_AUTHENTICATE, RETRY_AFTER};
use http::{HeaderValue, Method, Response, StatusCode};

use super::exchange::Exchange;
use crate::policy::Refusal;
use crate::services::{ErrorShape, catalogue};
use crate::snapshot::Space;
use crate::upstream::{Body, whole};

pub(super) fn respond(exchange: &Exchange, refusal: &Refusal) -> Response<Body> {
    let code = refusal.reason.code();
    let is_challenge = refusal.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED;
    let shape = if is_challenge { ErrorShape::Text } else { shape(exchange) };
    let reply = shape.render(refusal.status, code, &message(exchange.space(), refusal));
    // hyper would send it over HTTP/2, where it is a protocol error.
    let body = if exchange.method == Method::HEAD { Bytes::new() } else { reply.body.into() };
    exchange.refused(refusal.reason, reply.status, body.len());

    let mut response = Response::new(whole(body));
    *response.status_mut() = reply.status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(reply.content_type));
    let proxy_status = format!("moatgate; error={}; details=\"{code}\"", refusal.error_type);
    for (name, value) in [("proxy-status", proxy_status), ("moatgate-request-id", exchange.id())] {
        headers.extend(HeaderValue::try_from(value).map(|value| (http::HeaderName::from_static(name), value)));
    }
    if refusal.status == StatusCode::TOO_MANY_REQUESTS {
        headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    if is_challenge {
        headers.insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"moatgate\""));
    }
    response
}

pub(super) fn message(space: Option<&Space>, refusal: &Refusal) -> String {
    let Some(Space { identity, version, .. }) = space else { return format!("moatgate: {}.", refusal.message) };
    format!(
        "moatgate: space {} (environment {}, version {}): {}.",
        identity.name, version.environment, version.number, refusal.message
    )
}

fn shape(exchange: &Exchange) -> ErrorShape {
    let Some((target, Some(path))) = exchange.destination() else { return ErrorShape::Text };
    let service = match exchange.space() {
        Some(space) => space.version.grant.service_at(target, path),
        None => catalogue().iter().find(|service| service.is_at(target)),
    };
    let of_service = service.map(|service| service.error_shape_at(target, path));
    exchange.error_shape.get().copied().or(of_service).unwrap_or(ErrorShape::Text)
}
