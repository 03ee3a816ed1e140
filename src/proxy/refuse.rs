//! A refusal as the response that the calling client will show.

use std::io::ErrorKind;

use bytes::Bytes;
use http::{
    HeaderValue, Method, Response, StatusCode,
    header::{CONTENT_TYPE, PROXY_AUTHENTICATE, RETRY_AFTER},
    request::Parts,
};

use super::exchange::Exchange;
use crate::{
    model::Target,
    policy::{Reason, Refusal},
    services::{ErrorShape, KeyFields, catalogue},
    snapshot::Space,
    upstream::{Body, Failure, whole},
    vendors::aws::signature as aws,
};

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
    let of_service = service.map(|service| match service.is_token_endpoint(target.host(), path) {
        true => ErrorShape::GoogleToken,
        false => service.error_shape,
    });
    exchange
        .error_shape
        .get()
        .copied()
        .or(error_shape_on_github(target, path))
        .or(of_service)
        .unwrap_or(ErrorShape::Text)
}

pub(super) fn shape_of_request(target: &Target, request: &Parts) -> Option<ErrorShape> {
    let fields = KeyFields { headers: &request.headers, query: request.uri.query().unwrap_or_default(), body: &[] };
    let is_aws = catalogue()
        .iter()
        .find(|service| &*service.name == "aws")
        .is_some_and(|service| service.has_host(target.host()));
    is_aws.then(|| aws::error_shape(&fields))
}

pub(super) fn upstream_failure(target: &Target, failure: &Failure) -> Refusal {
    let endpoint = &target.endpoint;
    let error_type = match failure {
        Failure::PrivateAddress => {
            let why = format!(
                "{endpoint} is off limits: {failure}. The gateway's operator can allow a range in upstream.allow_private"
            );
            return Refusal::new(Reason::PrivateAddress, why);
        }
        Failure::Dns(_) => "dns_error",
        Failure::Connect(error) if error.kind() == ErrorKind::ConnectionRefused => "connection_refused",
        Failure::Connect(_) | Failure::Parent(_) => "destination_unavailable",
        Failure::Tls(_) => "tls_protocol_error",
        Failure::ConnectTimeout => "connection_timeout",
        Failure::ResponseTimeout => "http_response_timeout",
        Failure::Http(_) => "connection_terminated",
        Failure::BadResponse(_) => "http_protocol_error",
    };
    let refusal =
        Refusal { error_type, ..Refusal::new(Reason::UpstreamFailed, format!("no answer from {endpoint}: {failure}")) };
    match failure {
        Failure::ConnectTimeout | Failure::ResponseTimeout => refusal.with_status(StatusCode::GATEWAY_TIMEOUT),
        _ => refusal,
    }
}

pub(super) fn error_shape_on_github(target: &Target, path: &str) -> Option<ErrorShape> {
    let is_git_host = catalogue().iter().any(|service| service.git_at(target).is_some());
    is_git_host.then(|| if path.contains("/info/lfs/") { ErrorShape::GitLfs } else { ErrorShape::Text })
}
