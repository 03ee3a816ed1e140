//! A refusal as the response that the calling client will show.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, PROXY_AUTHENTICATE, RETRY_AFTER};
use http::{HeaderValue, Method, Response, StatusCode};

use crate::policy::Refusal;
use crate::proxy::exchange::{Exchange, Record};
use crate::proxy::failure::message;
use crate::services::{ErrorShape, catalogue};
use crate::upstream::{Body, whole};

/// Refuses a request of a known space, which ends its exchange.
pub(crate) fn end(exchange: &Exchange, refusal: &Refusal) -> Response<Body> {
    exchange.record.up.discard();
    let response = respond(&exchange.record, refusal);
    exchange.end();
    response
}

pub(crate) fn respond(record: &Record, refusal: &Refusal) -> Response<Body> {
    let code = refusal.reason.code();
    tracing::debug!(reason = code, "refused");
    let is_challenge = refusal.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED;
    let shape = if is_challenge { ErrorShape::Text } else { shape(record) };
    let message = message(record.notes().space.as_deref(), refusal);
    let reply = match refusal.ruling.as_ref().and_then(|ruling| ruling.form.as_ref()) {
        Some((form, culprit)) => form.render(*culprit, code, &message),
        None if refusal.reason.is_about_budget() => shape.render_out_of_budget(&message),
        None => shape.render(refusal.status, code, &message),
    };
    // hyper would send the body of a reply to HEAD over HTTP/2, where it is a protocol error.
    let body = if record.method == Method::HEAD { Bytes::new() } else { reply.body.into() };
    record.note_refusal(refusal, Some(reply.status));
    record.down.count(body.len());
    record.down.finish();

    let mut response = Response::new(whole(body));
    *response.status_mut() = reply.status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(reply.content_type));
    let proxy_status = format!("moatgate; error={}; details=\"{code}\"", refusal.error_type);
    for (name, value) in [("proxy-status", proxy_status), ("moatgate-request-id", record.id())] {
        headers.extend(HeaderValue::try_from(value).map(|value| (http::HeaderName::from_static(name), value)));
    }
    if refusal.reason.is_about_budget() {
        headers.insert("x-should-retry", HeaderValue::from_static("false"));
    } else if refusal.status == StatusCode::TOO_MANY_REQUESTS {
        headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    if is_challenge {
        headers.insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"moatgate\""));
    }
    response
}

fn shape(record: &Record) -> ErrorShape {
    let notes = record.notes();
    if let Some(shape) = notes.error_shape {
        return shape;
    }
    let (Some(target), Some(path)) = (&notes.target, &notes.path) else { return ErrorShape::Text };
    let service = match &notes.space {
        Some(space) => space.version.grant.service_at(target, path.path()),
        None => catalogue().iter().find(|service| service.is_at(target)),
    };
    service.map_or(ErrorShape::Text, |service| service.error_shape_at(target, path.path()))
}
