//! Sending a request on a pooled connection, or on a new one.

use std::{net::SocketAddr, sync::Arc};

use http::{Request, Response, header::UPGRADE};
use http_body::Body as _;
use hyper::body::Incoming;
use tokio::{net::TcpStream, time::timeout};

use super::{
    Body, Failure, Lease, LookupLimit, Route, Settings, UpstreamAddress,
    connection::Connection,
    dial::{Dialer, Plan},
    pending::PendingDials,
    pool::Pool,
};
use crate::model::Host;

pub(crate) struct Reply {
    pub(crate) response: Response<Incoming>,
    /// The connection's lease, which the caller must keep until the body ends.
    pub(crate) lease: Lease,
}

/// The client for all upstreams. New settings get a new client, so that no pooled connection outlives its checks.
pub(crate) struct Upstream {
    dialer: Dialer,
    pool: Arc<Pool>,
    pending: PendingDials,
}

impl Upstream {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { dialer: Dialer::new(settings), pool: Pool::start(), pending: PendingDials::default() }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.dialer.settings
    }

    pub(crate) fn allows(&self, route: &Route, address: UpstreamAddress) -> bool {
        match address {
            UpstreamAddress::Known(address) => self.settings().guard.allows(address, self.dialer.next_hop(route).1),
            UpstreamAddress::ByName => true,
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
        !self.allows(route, UpstreamAddress::Known(SocketAddr::new(ip, endpoint.port)))
    }

    pub(crate) async fn tunnel(
        &self,
        route: &Route,
        lookups: &LookupLimit,
    ) -> Result<(TcpStream, UpstreamAddress), Failure> {
        self.in_time(async { self.dialer.tcp(route, &self.dialer.plan(route, lookups).await?).await }).await
    }

    /// Sends a request that has a `Host` header and only a path for its URI. `still_allowed` sees
    /// the server's address just before anything is sent there.
    pub(crate) async fn send(
        &self,
        route: &Route,
        mut request: Box<Request<Body>>,
        lookups: &LookupLimit,
        still_allowed: impl Fn(UpstreamAddress) -> bool,
    ) -> Result<Reply, Failure> {
        let check =
            |connection: &Connection| still_allowed(connection.address).then_some(()).ok_or(Failure::PrivateAddress);
        let upgrades = request.headers().contains_key(UPGRADE);
        let has_body = !request.body().is_end_stream();
        // A connection is not reused after an upgrade, or after a GET or the like with a body. A server that ignores
        // such a body would read it as the start of another space's request.
        let is_reusable = !(upgrades || has_body && request.method().is_safe());
        let return_to = is_reusable.then(|| (self.pool.clone(), route.clone()));
        let reply = |response, connection: Connection| Reply {
            response,
            lease: Lease { connection: Some(connection), return_to },
        };

        if !upgrades && let Some(mut connection) = self.pool.take(route) {
            check(&connection)?;
            let repeat = (!has_body && request.method().is_idempotent()).then(|| Box::new(without_body(&request)));
            match connection.send(*request).await {
                Ok(response) => return Ok(reply(response, connection)),
                // The server may have closed the idle connection, so a request that is safe to resend gets a new one.
                Err(mut error) => match error.take_message().map(Box::new).or(repeat) {
                    Some(again) => request = again,
                    None => return Err(Failure::Http(error.into_error())),
                },
            }
        }
        // The future is boxed, so that requests on pooled connections do not carry room for a handshake.
        let mut connection = Box::pin(self.in_time(self.new_connection(route, lookups, upgrades))).await?;
        check(&connection)?;
        let response = connection.send(*request).await.map_err(|error| Failure::Http(error.into_error()))?;
        Ok(reply(response, connection))
    }

    /// A connection that this request dials, or shares with another that is dialling the same route.
    async fn new_connection(
        &self,
        route: &Route,
        lookups: &LookupLimit,
        upgrades: bool,
    ) -> Result<Connection, Failure> {
        // The look-up comes first, so that no request waits in another space's queue of look-ups.
        let plan = self.dialer.plan(route, lookups).await?;
        if upgrades || !route.target.tls {
            return self.connect(route, &plan, upgrades).await;
        }
        let mut pending = self.pending.join(route);
        if let Some(connection) = pending.wait_for(|| self.pool.take(route)).await {
            return Ok(connection);
        }
        let connected = self.connect(route, &plan, false).await;
        if let Some(shared) = connected.as_ref().ok().and_then(Connection::share) {
            self.pool.put(route, shared);
        }
        pending.dialled(connected.as_ref().map_or(1, Connection::most_streams));
        connected
    }

    async fn connect(&self, route: &Route, plan: &Plan, http1_only: bool) -> Result<Connection, Failure> {
        let is_rerouted = *self.dialer.next_hop(route).0 != route.target.endpoint;
        let needs_tunnel = route.target.tls || http1_only || is_rerouted;
        if let Some((parent, _)) = plan.parent.as_ref().filter(|_| !needs_tunnel) {
            let (tcp, address) = plan.connect().await?;
            return Ok(Connection::http1(tcp, address, true).await?.through(parent.clone(), route.target.authority()));
        }
        let (tcp, address) = self.dialer.tcp(route, plan).await?;
        if !route.target.tls {
            // Plain HTTP goes to any server at all, and some mind the case of header names.
            return Connection::http1(tcp, address, true).await;
        }
        let tls = self.dialer.tls(tcp, route.target.host(), http1_only).await?;
        match tls.get_ref().1.alpn_protocol() {
            Some(b"h2") => Connection::http2(tls, address, route.key.is_some()).await,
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
