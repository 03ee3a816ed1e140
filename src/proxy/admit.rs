//! Who is calling, and where the request goes.

use std::{net::IpAddr, sync::Arc};

use http::{
    HeaderMap, HeaderValue, Method, StatusCode, Uri,
    header::{HOST, PROXY_AUTHORIZATION},
    request::Parts,
    uri::PathAndQuery,
};

use super::{
    Ingress,
    base_url::{BaseUrl, with_root},
    exchange::Exchange,
};
use crate::{
    model::{Endpoint, Host, Target},
    policy::{Reason, Refusal},
    services::decode_basic,
    snapshot::{Identity, Snapshot, Space},
};

/// How a connection showed which space it is from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IdentifiedBy {
    Secret,
    Address,
}

/// Settles the exchange's space and target, and leaves the request with a `Host` header and a bare path.
pub(super) fn admit(exchange: &Exchange, snapshot: &Snapshot, request: &mut Parts) -> Result<(), Refusal> {
    if request.method == Method::CONNECT {
        return Err(Refusal::new(Reason::BadRequest, "CONNECT does not work inside a tunnel"));
    }
    let path = match request.uri.path_and_query() {
        Some(path) if path.as_str().starts_with('/') => path.clone(),
        Some(path) if path.as_str().starts_with('?') => with_root(path.as_str())?,
        _ => return Err(Refusal::new(Reason::BadRequest, "the request has no path")),
    };
    let is_gateway = |target: &Target| target.endpoint == snapshot.advertise.endpoint;
    let target = match &exchange.client.ingress {
        Ingress::Tunnel { target, .. } if is_gateway(target) => {
            return by_base_url(exchange, snapshot, request, &path);
        }
        Ingress::Tunnel { identity, proof, target, server_name } => {
            let target = exchange.aim_at(target.clone(), Some(path.clone()));
            exchange.belongs_to(as_it_is_now(snapshot, identity, *proof, exchange.client.peer.ip())?, *proof);
            if let Some(name) = server_name.as_ref().filter(|name| *name != target.host()) {
                return Err(mismatch(target, &format!("the TLS server name is {name}")));
            }
            target
        }
        Ingress::Transparent { destination, .. } => {
            let port = destination.map_or(80, |address| address.port());
            let named = request.headers.get(HOST).map(|name| Endpoint::parse(name.to_str().ok()?, Some(port)).ok());
            let host = match named {
                Some(named) => named.map(|endpoint| endpoint.host),
                None => destination.map(|address| Host::Address(address.ip().to_canonical())),
            };
            let target = host.map(|host| {
                exchange.aim_at(Target { endpoint: Endpoint { host, port }, tls: false }, Some(path.clone()))
            });
            at_address(exchange, snapshot)?;
            target.ok_or_else(|| Refusal::new(Reason::BadRequest, "the request has no valid Host header"))?
        }
        Ingress::Listener { .. } if request.uri.scheme().is_none() => {
            return by_base_url(exchange, snapshot, request, &path);
        }
        Ingress::Listener { .. } => {
            let target = Target::of_url(&request.uri);
            if target.as_ref().is_ok_and(is_gateway) && BaseUrl::parse(&path).is_some() {
                return by_base_url(exchange, snapshot, request, &path);
            }
            let target = target.map(|target| exchange.aim_at(target, Some(path.clone())));
            identify(exchange, snapshot, &request.headers)?;
            target.map_err(|why| Refusal::new(Reason::BadRequest, why))?
        }
    };
    settle_host(target, request)?;
    request.uri = path.into();
    Ok(())
}

/// By the proxy credentials, or by address if there are none. Wrong ones never fall back to the address.
pub(super) fn identify<'a>(
    exchange: &'a Exchange,
    snapshot: &Snapshot,
    headers: &HeaderMap,
) -> Result<&'a Arc<Space>, Refusal> {
    let peer = exchange.client.peer.ip();
    let (space, proof) = match headers.get(PROXY_AUTHORIZATION).map(decode_basic) {
        None => match &exchange.client.ingress {
            Ingress::Listener { at_address: Some(identity) } => {
                (Some(as_it_is_now(snapshot, identity, IdentifiedBy::Address, peer)?), IdentifiedBy::Address)
            }
            _ => (None, IdentifiedBy::Address),
        },
        Some(None) => (None, IdentifiedBy::Secret),
        Some(Some((name, password))) => {
            let is_its = |space: &Arc<Space>| space.identity.credentials.proxy_password().matches(&password);
            (snapshot.spaces.named(&name).filter(is_its), IdentifiedBy::Secret)
        }
    };
    let space = space.filter(|space| space.may_call_from(peer)).ok_or_else(|| {
        let why = "the proxy credentials are missing or wrong, or not for this address. \
                   Use the HTTPS_PROXY that `moatgate space env` prints";
        Refusal::new(Reason::IdentityRequired, why).with_status(StatusCode::PROXY_AUTHENTICATION_REQUIRED)
    })?;
    Ok(exchange.belongs_to(space, proof))
}

pub(super) fn at_address<'a>(exchange: &'a Exchange, snapshot: &Snapshot) -> Result<&'a Arc<Space>, Refusal> {
    let peer = exchange.client.peer.ip();
    let Ingress::Transparent { at_address: Some(identity), .. } = &exchange.client.ingress else {
        let why = format!("no space has the address {}. The gateway's operator can add it to one", peer.to_canonical());
        return Err(Refusal::new(Reason::IdentityRequired, why));
    };
    Ok(exchange.belongs_to(as_it_is_now(snapshot, identity, IdentifiedBy::Address, peer)?, IdentifiedBy::Address))
}

/// The space that opened a connection, if its proof still holds.
pub(super) fn as_it_is_now(
    snapshot: &Snapshot,
    identity: &Identity,
    proof: IdentifiedBy,
    peer: IpAddr,
) -> Result<Arc<Space>, Refusal> {
    let holds = |space: &Arc<Space>| {
        if proof == IdentifiedBy::Address { space.has_address(peer) } else { space.may_call_from(peer) }
    };
    snapshot.spaces.with_identity(identity).filter(holds).ok_or_else(|| {
        let why = "the space that opened this connection was removed, or got new credentials or addresses";
        Refusal::new(Reason::IdentityRequired, why)
    })
}

fn by_base_url(
    exchange: &Exchange,
    snapshot: &Snapshot,
    request: &mut Parts,
    path: &PathAndQuery,
) -> Result<(), Refusal> {
    let unknown = || {
        let why =
            "this is a proxy, and the URL is no space's base URL. Use the variables that `moatgate space env` prints";
        Refusal::new(Reason::IdentityRequired, why)
    };
    let url = BaseUrl::parse(path).ok_or_else(unknown)?;
    let space = url.space(snapshot).filter(|space| space.may_call_from(exchange.client.peer.ip()));
    let space = exchange.belongs_to(space.ok_or_else(unknown)?, IdentifiedBy::Secret);
    let (target, path) = url.resolve(space)?;
    request.uri = Uri::from(path.clone());
    set_host(&mut request.headers, &exchange.aim_at(target, Some(path)).authority())
}

/// Checks that the request names only its target, and keeps the client's spelling of it.
fn settle_host(target: &Target, request: &mut Parts) -> Result<(), Refusal> {
    let in_url = request.uri.authority().map(|authority| authority.as_str());
    let in_headers = || request.headers.get_all(HOST).into_iter().map(|value| value.to_str().unwrap_or_default());
    if let Some(other) = in_headers().chain(in_url).find(|name| !target.is_named_by(name)) {
        let host = other.split(':').next().and_then(|host| host.parse::<Host>().ok());
        let other = host
            .filter(|host| host != target.host())
            .map_or("another host or port".to_owned(), |host| host.to_string());
        return Err(mismatch(target, &format!("the request names {other}")));
    }
    if in_headers().count() != 1 {
        set_host(&mut request.headers, &in_url.map_or_else(|| target.authority(), str::to_owned))?;
    }
    Ok(())
}

pub(super) fn set_host(headers: &mut HeaderMap, authority: &str) -> Result<(), Refusal> {
    let value =
        HeaderValue::from_str(authority).map_err(|_| Refusal::new(Reason::BadRequest, "the host is invalid"))?;
    headers.insert(HOST, value);
    Ok(())
}

fn mismatch(target: &Target, other: &str) -> Refusal {
    let why = format!("the connection is to {}, but {other}. Open a connection for each host", target.endpoint);
    Refusal::new(Reason::HostMismatch, why)
}
