//! From a name to a checked, connected and verified stream.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use rustls::{client::Resumption, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{Failure, LookupLimit, Parent, Route, Settings, UpstreamAddress, resolver::Resolver, socket::Socket};
use crate::{
    model::{Endpoint, Host},
    net::ReadAhead,
    net::sockets,
};

/// How long one address has to itself before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// The most addresses tried at once. A space can name a host with any number of them, and each takes a descriptor.
const MOST_ATTEMPTS: usize = 3;
/// The wait for DNS is short, because behind a parent proxy there is often no DNS for outside names.
const LOOKUP_BEFORE_PARENT: Duration = Duration::from_secs(2);

pub(super) type Tls = TlsStream<ReadAhead<Socket<TcpStream>>>;

pub(super) struct Dialer {
    pub(super) settings: Settings,
    resolver: Resolver,
    any_version: TlsConnector,
    http1_only: TlsConnector,
}

impl Dialer {
    pub(super) fn new(settings: Settings) -> Self {
        let mut config = settings.roots.client_config();
        config.resumption = Resumption::in_memory_sessions(4096);
        let offering = |protocols: &[&[u8]]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Self {
            resolver: Resolver::default(),
            any_version: offering(&[b"h2", b"http/1.1"]),
            http1_only: offering(&[b"http/1.1"]),
            settings,
        }
    }

    /// The endpoint to dial, and whether the operator chose it.
    pub(super) fn next_hop<'a>(&'a self, route: &'a Route) -> (&'a Endpoint, bool) {
        let wanted = &route.target.endpoint;
        let rules = self.settings.connect_to.iter();
        let matching = rules.filter(|(from, _)| from.port == wanted.port && from.host.matches(&wanted.host));
        match matching.max_by_key(|(from, _)| from.host.specificity()) {
            Some((_, to)) => (to, true),
            None => (wanted, route.may_be_private),
        }
    }

    fn parent_for(&self, route: &Route) -> Option<&Arc<Parent>> {
        self.settings.parent.as_ref().filter(|parent| !parent.except.covers(&route.target.endpoint))
    }

    /// Finds the addresses that the guard allows for a route.
    pub(super) async fn plan(&self, route: &Route, lookups: &LookupLimit) -> Result<Plan, Failure> {
        let (endpoint, operator_chose) = self.next_hop(route);
        let Some(parent) = self.parent_for(route) else {
            let addresses = self.allowed_addresses(endpoint, operator_chose, lookups).await?;
            return Ok(Plan { addresses, parent: None });
        };
        // The parent picks among a name's addresses, so all that are known here must be allowed.
        let known = self.resolver.resolve(endpoint, lookups, LOOKUP_BEFORE_PARENT).await.unwrap_or_default();
        if !known.iter().all(|address| self.settings.guard.allows(*address, operator_chose)) {
            return Err(Failure::PrivateAddress);
        }
        let server = known.first().map_or(UpstreamAddress::ByName, |address| UpstreamAddress::Known(*address));
        let addresses = self.allowed_addresses(&parent.endpoint, true, lookups).await.map_err(of_parent)?;
        Ok(Plan { addresses, parent: Some((parent.clone(), server)) })
    }

    async fn allowed_addresses(
        &self,
        endpoint: &Endpoint,
        operator_chose: bool,
        lookups: &LookupLimit,
    ) -> Result<Vec<SocketAddr>, Failure> {
        let resolving = self.resolver.resolve(endpoint, lookups, self.settings.connect_timeout);
        let mut addresses = resolving.await.map_err(Failure::Dns)?;
        addresses.retain(|address| self.settings.guard.allows(*address, operator_chose));
        Ok(addresses)
    }

    /// A stream to the route's server, through the parent proxy if there is one.
    pub(super) async fn tcp(&self, route: &Route, plan: &Plan) -> Result<(TcpStream, UpstreamAddress), Failure> {
        let (mut stream, address) = plan.connect().await?;
        if let Some((parent, _)) = &plan.parent {
            parent.open_tunnel(&mut stream, self.next_hop(route).0).await?;
        }
        Ok((stream, address))
    }

    pub(super) async fn tls(&self, tcp: TcpStream, host: &Host, http1_only: bool) -> Result<Tls, Failure> {
        let name = ServerName::try_from(host.bare()).map_err(|error| Failure::Tls(io::Error::other(error)))?;
        let connector = if http1_only { &self.http1_only } else { &self.any_version };
        connector.connect(name, ReadAhead::new(Socket::new(tcp).0).for_tls()).await.map_err(Failure::Tls)
    }
}

/// Where to dial for one route.
pub(super) struct Plan {
    /// The server's addresses, or the parent proxy's if there is one.
    addresses: Vec<SocketAddr>,
    /// The parent proxy, with the server's address as far as it is known here.
    pub(super) parent: Option<(Arc<Parent>, UpstreamAddress)>,
}

impl Plan {
    /// A stream to the next hop, with the address of the server at the far end.
    pub(super) async fn connect(&self) -> Result<(TcpStream, UpstreamAddress), Failure> {
        let connected = connect_to_any(&self.addresses).await;
        match &self.parent {
            Some((_, server)) => Ok((connected.map_err(of_parent)?.0, *server)),
            None => connected.map(|(stream, address)| (stream, UpstreamAddress::Known(address))),
        }
    }
}

fn of_parent(failure: Failure) -> Failure {
    Failure::Parent(failure.to_string())
}

async fn connect_to_any(addresses: &[SocketAddr]) -> Result<(TcpStream, SocketAddr), Failure> {
    let mut waiting = alternating_families(addresses).into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure = Failure::PrivateAddress;
    loop {
        let next = (attempts.len() < MOST_ATTEMPTS).then(|| waiting.next()).flatten();
        attempts.extend(next.map(|address| async move { (TcpStream::connect(address).await, address) }));
        match tokio::time::timeout(HEAD_START, attempts.next()).await {
            Ok(Some((Ok(stream), address))) => {
                sockets::tune(&stream);
                return Ok((stream, address));
            }
            Ok(Some((Err(error), _))) => failure = Failure::Connect(error),
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}

/// Interleaves IPv4 and IPv6, so that a machine with broken IPv6 loses one head start, not one for each address.
fn alternating_families(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let mut seen = [0, 0];
    let mut ranked: Vec<(usize, SocketAddr)> = Vec::new();
    for address in addresses {
        let count = &mut seen[usize::from(address.is_ipv6())];
        *count += 1;
        ranked.push((*count, *address));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_dead_address_does_not_hide_a_live_one() {
        let live = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let dead = tokio::net::TcpSocket::new_v4().unwrap();
        dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let addresses = [dead.local_addr().unwrap(), live.local_addr().unwrap()];
        assert_eq!(connect_to_any(&addresses).await.unwrap().1, addresses[1]);
        assert!(matches!(connect_to_any(&addresses[..1]).await, Err(Failure::Connect(_))));
    }
}
