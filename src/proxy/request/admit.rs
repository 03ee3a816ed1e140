//! The first stage: who is calling, where the request goes, and whether the space has room for it.

use std::{net::SocketAddr, sync::Arc};

use http::{Method, header::HOST, request::Parts, uri::PathAndQuery};

use http_body::Body;

use super::{
    headers,
    identify::{self, Identified},
    stages::{Admitted, Received},
};
use crate::{
    model::{Endpoint, Host, Target},
    policy::{ReadWithBody, Reason, Refusal},
    proxy::{
        base_url::{BaseUrl, with_root},
        body,
        client::Ingress,
        exchange::{Claim, Direction, Record},
    },
    snapshot::{Snapshot, Space},
};

/// New requests leave this much of their space's memory to replies. Refusing a request is better than acting on it
/// and then having no room for its reply.
const HEADROOM: usize = 4 << 20;

/// Settles the caller and the target, and counts the request against its space.
pub(super) fn claim(record: &Record, head: &mut Parts) -> Result<(Claim, Arc<Space>, Target), Refusal> {
    let snapshot = record.client.proxy.live.current();
    let (Identified { caller, space }, target) = identify_caller_and_target(record, &snapshot, head)?;
    let span = tracing::Span::current();
    span.record("space", &*space.identity.name).record("host", tracing::field::display(target.host()));
    let head_size = headers::size_within(head, snapshot.limits.request_headers.0)?;
    Ok((Claim::new(record, caller, head_size, &snapshot.limits)?, space, target))
}

pub(super) async fn admit(Received { exchange, space, mut head }: Received) -> Result<Admitted, Refusal> {
    headers::prepare_request(&mut head)?;
    exchange.memory().check_room_for(HEADROOM)?;
    let body = body::relayed(&exchange, Direction::Up);
    if head.method.is_safe() && !body.is_end_stream() {
        head.extensions.insert(ReadWithBody);
    }
    let body = body::charged(&exchange, Direction::Up, head.version, &head.headers, body)?;
    Ok(Admitted { exchange, space, head, body })
}

/// Finds the caller and the target, and leaves the request with a `Host` header and a bare path.
fn identify_caller_and_target(
    record: &Record,
    snapshot: &Snapshot,
    head: &mut Parts,
) -> Result<(Identified, Target), Refusal> {
    if head.method == Method::CONNECT {
        return Err(Refusal::new(Reason::BadRequest, "CONNECT does not work inside a tunnel"));
    }
    let path = match head.uri.path_and_query() {
        Some(path) if path.as_str().starts_with('/') => path.clone(),
        Some(path) if path.as_str().starts_with('?') => with_root(path.as_str())?,
        _ => return Err(Refusal::new(Reason::BadRequest, "the request has no path")),
    };
    let ingress = &record.client.ingress;
    if is_for_base_url(ingress, snapshot, head, &path) {
        return through_base_url(record, snapshot, head, &path);
    }
    // The target is noted first, so that the audit line has it even if the caller is unknown.
    let target = target_of(ingress, head);
    if let Ok(target) = &target {
        record.note_destination(target, Some(&path));
    }
    let identified = match ingress {
        Ingress::Listener { .. } => identify::on_listener(record, snapshot, &head.headers)?,
        Ingress::Transparent { .. } => identify::redirected(record, snapshot)?,
        Ingress::Intercepted { caller, .. } => identify::recheck(record, snapshot, caller.clone())?,
    };
    let target = target?;
    if let Ingress::Intercepted { server_name: Some(name), .. } = ingress
        && name != target.host()
    {
        return Err(mismatch(&target, &format!("the TLS server name is {name}")));
    }
    settle_host(&target, head)?;
    head.uri = path.into();
    Ok((identified, target))
}

fn is_for_base_url(ingress: &Ingress, snapshot: &Snapshot, head: &Parts, path: &PathAndQuery) -> bool {
    let is_gateway = |target: &Target| target.endpoint == snapshot.advertise.endpoint;
    match ingress {
        Ingress::Intercepted { target, .. } => is_gateway(target),
        Ingress::Transparent { .. } => false,
        Ingress::Listener { .. } if head.uri.scheme().is_none() => true,
        Ingress::Listener { .. } => {
            BaseUrl::parse(path).is_some() && Target::of_request(&head.uri).as_ref().is_ok_and(is_gateway)
        }
    }
}

fn through_base_url(
    record: &Record,
    snapshot: &Snapshot,
    head: &mut Parts,
    path: &PathAndQuery,
) -> Result<(Identified, Target), Refusal> {
    let unknown = || {
        let why =
            "this is a proxy, and the URL is no space's base URL. Use the variables that `moatgate space env` prints";
        Refusal::new(Reason::IdentityRequired, why)
    };
    let url = BaseUrl::parse(path).ok_or_else(unknown)?;
    let identified = identify::by_base_url(record, snapshot, &url).ok_or_else(unknown)?;
    let (target, path) = url.resolve(&identified.space).inspect_err(|_| {
        record.notes().error_shape =
            identified.space.version.grant.service_named(url.service).map(|service| service.error_shape);
    })?;
    record.note_destination(&target, Some(&path));
    head.uri = path.into();
    headers::set_host(&mut head.headers, &target.authority())?;
    Ok((identified, target))
}

fn target_of(ingress: &Ingress, head: &Parts) -> Result<Target, Refusal> {
    match ingress {
        Ingress::Intercepted { target, .. } => Ok(target.clone()),
        Ingress::Listener { .. } => Target::of_request(&head.uri).map_err(|why| Refusal::new(Reason::BadRequest, why)),
        Ingress::Transparent { destination, .. } => redirected_target(head, *destination)
            .ok_or_else(|| Refusal::new(Reason::BadRequest, "the request has no valid Host header")),
    }
}

fn redirected_target(head: &Parts, destination: Option<SocketAddr>) -> Option<Target> {
    let port = destination.map_or(80, |address| address.port());
    let host = match head.headers.get(HOST) {
        Some(name) => Endpoint::parse(name.to_str().ok()?, Some(port)).ok()?.host,
        None => Host::Address(destination?.ip().to_canonical()),
    };
    Some(Target { endpoint: Endpoint { host, port }, tls: false })
}

/// Checks that the request names only its target, and keeps the client's spelling of it.
fn settle_host(target: &Target, head: &mut Parts) -> Result<(), Refusal> {
    // Some clients take no host from a scheme that they do not know, and name the proxy instead.
    if matches!(head.uri.scheme_str(), Some("ws" | "wss")) {
        head.headers.remove(HOST);
    }
    let in_url = head.uri.authority().map(|authority| authority.as_str());
    let in_headers = || head.headers.get_all(HOST).into_iter().map(|value| value.to_str().unwrap_or_default());
    if let Some(other) = in_headers().chain(in_url).find(|name| !target.is_named_by(name)) {
        let host = other.split(':').next().and_then(|host| host.parse::<Host>().ok());
        return Err(match host {
            Some(host) if host != *target.host() => mismatch(target, &format!("the request names {host}")),
            _ => mismatch(target, "the request names another host or port"),
        });
    }
    if in_headers().count() != 1 {
        headers::set_host(&mut head.headers, &in_url.map_or_else(|| target.authority(), str::to_owned))?;
    }
    Ok(())
}

fn mismatch(target: &Target, other: &str) -> Refusal {
    let why = format!("the connection is to {}, but {other}. Open a connection for each host", target.endpoint);
    Refusal::new(Reason::HostMismatch, why)
}
