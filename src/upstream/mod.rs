//! Resolving, guarding, dialling and pooling.

mod connection;
mod dial;
mod failure;
mod fetch;
mod guard;
mod parent;
mod pool;
mod resolver;
mod socket;
mod wire;

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, header::UPGRADE};
use http_body::Body as _;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::body::Incoming;
use tokio::{net::TcpStream, time::timeout};

pub(crate) use failure::Failure;
pub(crate) use guard::Guard;
pub(crate) use parent::Parent;
pub(crate) use pool::Lease;
pub(crate) use resolver::LookupLimit;

use crate::{
    model::{Endpoint, Host, HostPattern, Name, Target},
    tls::Roots,
};
use connection::Connection;
use dial::Dialer;
use pool::Pool;

/// A body that ended early. It has no cause inside, since hyper would copy an HTTP/2 cause of
/// "no error" to the other side, where it could pass for a clean end.
#[derive(Debug, thiserror::Error)]
#[error("the body was cut short")]
pub(crate) struct Aborted;

pub(crate) type Body = BoxBody<Bytes, Aborted>;

pub(crate) fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed()
}

#[derive(Clone, PartialEq)]
pub(crate) struct Settings {
    pub(crate) roots: Roots,
    pub(crate) guard: Guard,
    pub(crate) connect_to: HashMap<Endpoint<HostPattern>, Endpoint>,
    pub(crate) parent: Option<Arc<Parent>>,
    /// Covers DNS, TCP, TLS and HTTP/2's set-up together.
    pub(crate) connect_timeout: Duration,
    pub(crate) response_timeout: Duration,
}

impl Settings {
    /// With no exception to the guard, and the default time-outs.
    pub(crate) fn direct(roots: Roots) -> Self {
        let (connect_timeout, response_timeout) = (Duration::from_secs(15), Duration::from_secs(15 * 60));
        Self {
            roots,
            guard: Guard::default(),
            connect_to: HashMap::new(),
            parent: None,
            connect_timeout,
            response_timeout,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    pub(crate) target: Target,
    pub(crate) may_be_private: bool,
    /// The team and the name of the key that requests carry. Only requests with the same key share
    /// a connection, so a server that mixes requests up cannot show a key to a space without it.
    pub(crate) key: Option<(Name, Arc<str>)>,
}

impl Route {
    pub(crate) fn keyless(target: Target) -> Self {
        Self { target, may_be_private: false, key: None }
    }
}

/// Where a connection leads, as far as the guard has seen.
#[derive(Clone, Copy)]
pub(crate) enum Reached {
    Address(SocketAddr),
    /// Only the parent proxy can resolve it.
    ByName,
}

pub(crate) struct Reply {
    pub(crate) response: Response<Incoming>,
    /// To be kept until the body ends.
    pub(crate) lease: Lease,
}

/// The way out. New settings get a new one, so that no pooled connection outlives its checks.
pub(crate) struct Upstream {
    dialer: Dialer,
    pool: Arc<Pool>,
}

impl Upstream {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { dialer: Dialer::new(settings), pool: Pool::start() }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.dialer.settings
    }

    pub(crate) fn allows(&self, route: &Route, reached: Reached) -> bool {
        match reached {
            Reached::Address(address) => self.settings().guard.allows(address, self.dialer.next_hop(route).1),
            Reached::ByName => true,
        }
    }

    /// Whether the guard refuses a route, as far as can be told without asking DNS.
    pub(crate) fn refuses_outright(&self, route: &Route) -> bool {
        let (endpoint, _) = self.dialer.next_hop(route);
        let ip = match &endpoint.host {
            Host::Address(ip) => *ip,
            host if host.is("localhost") => std::net::Ipv4Addr::LOCALHOST.into(),
            Host::Name(_) => return false,
        };
        !self.allows(route, Reached::Address(SocketAddr::new(ip, endpoint.port)))
    }

    pub(crate) async fn tunnel(&self, route: &Route, lookups: &LookupLimit) -> Result<(TcpStream, Reached), Failure> {
        self.in_time(self.dialer.tcp(route, lookups)).await
    }

    /// Sends a request that has a `Host` header and only a path for its URI. `still_allowed` sees
    /// the server's address just before anything is sent there.
    pub(crate) async fn send(
        &self,
        route: &Route,
        mut request: Box<Request<Body>>,
        lookups: &LookupLimit,
        still_allowed: impl Fn(Reached) -> bool,
    ) -> Result<Reply, Failure> {
        let check =
            |connection: &Connection| still_allowed(connection.address).then_some(()).ok_or(Failure::PrivateAddress);
        let upgrades = request.headers().contains_key(UPGRADE);
        let has_body = !request.body().is_end_stream();
        // A server that ignores such a body would read it as the start of another space's request.
        let leaves_it_clean = !(upgrades || has_body && request.method().is_safe());
        let home = leaves_it_clean.then(|| (self.pool.clone(), route.clone()));
        let reply =
            |response, connection: Connection| Reply { response, lease: Lease { connection: Some(connection), home } };

        if !upgrades && let Some(mut connection) = self.pool.take(route) {
            check(&connection)?;
            let repeat = (!has_body && request.method().is_idempotent()).then(|| Box::new(without_body(&request)));
            match connection.send(*request).await {
                Ok(response) => return Ok(reply(response, connection)),
                // The server closed the connection while it was idle.
                Err(mut error) => match error.take_message().map(Box::new).or(repeat) {
                    Some(again) => request = again,
                    None => return Err(Failure::Http(error.into_error())),
                },
            }
        }
        // Boxed, so that requests on pooled connections do not carry room for a handshake.
        let mut connection = Box::pin(self.in_time(self.connect(route, lookups, upgrades))).await?;
        check(&connection)?;
        if let Some(shared) = connection.share() {
            self.pool.put(route, shared);
        }
        let response = connection.send(*request).await.map_err(|error| Failure::Http(error.into_error()))?;
        Ok(reply(response, connection))
    }

    async fn connect(&self, route: &Route, lookups: &LookupLimit, http1_only: bool) -> Result<Connection, Failure> {
        let is_rerouted = *self.dialer.next_hop(route).0 != route.target.endpoint;
        if let Some(parent) = self.dialer.parent_for(route).filter(|_| !(route.target.tls || http1_only || is_rerouted))
        {
            let (tcp, address) = self.dialer.to_parent(parent, route, lookups).await?;
            return Ok(Connection::http1(tcp, address, true).await?.through(parent.clone(), route.target.authority()));
        }
        let (tcp, address) = self.dialer.tcp(route, lookups).await?;
        if !route.target.tls {
            // Plain HTTP goes to any server at all, and some mind the case of header names.
            return Connection::http1(tcp, address, true).await;
        }
        let tls = self.dialer.tls(tcp, route.target.host(), http1_only).await?;
        match tls.get_ref().1.alpn_protocol() {
            Some(b"h2") => Connection::http2(tls, address).await,
            _ => Connection::http1(tls, address, false).await,
        }
    }

    async fn in_time<T>(&self, connecting: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        timeout(self.settings().connect_timeout, connecting).await.unwrap_or(Err(Failure::ConnectTimeout))
    }
}

fn without_body(request: &Request<Body>) -> Request<Body> {
    let mut copy = Request::new(Body::default());
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    copy
}
