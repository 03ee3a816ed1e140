//! Names to addresses, as the system's `resolv.conf` and hosts file say, with a cache.

use std::{
    fs, io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, SystemTime},
};

use hickory_resolver::{
    Hosts, TokioResolver,
    config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig},
    proto::{
        op::Query,
        rr::{Name, RecordType},
    },
};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

use crate::model::{Endpoint, Host};

const SYSTEM_FILES: [&str; 2] = ["/etc/resolv.conf", "/etc/hosts"];
/// Each look-up holds sockets until it is answered.
const MOST_LOOKUPS_PER_SPACE: usize = 16;
/// A failed look-up is cached only briefly, so that a name that was just created starts to work soon.
const LONGEST_NEGATIVE_CACHING: Duration = Duration::from_secs(5);

/// Bounds one space's look-ups in progress, so that its slow names do not hold up other spaces.
pub(crate) struct LookupLimit(Semaphore);

impl Default for LookupLimit {
    fn default() -> Self {
        Self(Semaphore::new(MOST_LOOKUPS_PER_SPACE))
    }
}

/// Follows changes to the system's files, as when a laptop joins another network.
#[derive(Default)]
pub(super) struct Resolver(Mutex<Option<(Modified, Arc<NameService>)>>);

type Modified = [Option<SystemTime>; 2];

impl Resolver {
    /// `patience` counts from the start of the look-up, so that a queue of slow ones cannot use it up.
    pub(super) async fn resolve(
        &self,
        endpoint: &Endpoint,
        limit: &LookupLimit,
        patience: Duration,
    ) -> io::Result<Vec<SocketAddr>> {
        let addresses = match &endpoint.host {
            Host::Address(address) => vec![*address],
            Host::Name(name) => {
                let _permit = limit.0.acquire().await;
                timeout(patience, self.current().look_up(name)).await??
            }
        };
        Ok(addresses.into_iter().map(|address| SocketAddr::new(address, endpoint.port)).collect())
    }

    fn current(&self) -> Arc<NameService> {
        let modified = SYSTEM_FILES.map(|path| fs::metadata(path).and_then(|file| file.modified()).ok());
        let mut loaded = self.0.lock();
        match &*loaded {
            Some((when, service)) if *when == modified => service.clone(),
            _ => loaded.insert((modified, Arc::new(NameService::of_system()))).1.clone(),
        }
    }
}

struct NameService {
    hosts: Hosts,
    /// The DNS resolver, or why there is none.
    dns: Result<TokioResolver, String>,
}

impl NameService {
    fn of_system() -> Self {
        let mut builder = TokioResolver::builder_tokio().unwrap_or_else(|error| {
            // The C library does the same.
            tracing::warn!(%error, "cannot use /etc/resolv.conf, so names are looked up at 127.0.0.1");
            let local = NameServerConfig::udp_and_tcp([127, 0, 0, 1].into());
            TokioResolver::builder_with_config(
                ResolverConfig::from_parts(None, Vec::new(), vec![local]),
                Default::default(),
            )
        });
        let options = builder.options_mut();
        options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
        options.use_hosts_file = ResolveHosts::Never;
        options.negative_max_ttl = Some(LONGEST_NEGATIVE_CACHING);
        options.max_active_requests = 64 * MOST_LOOKUPS_PER_SPACE;
        let dns = builder.build();
        Self { hosts: Hosts::from_system().unwrap_or_default(), dns: dns.map_err(|error| error.to_string()) }
    }

    async fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        // The C library reads `127.1` and `0x7f000001` as addresses, so the guard must see them as such.
        if let Ok(url::Host::Ipv4(address)) = url::Host::parse(name) {
            return Ok(vec![address.into()]);
        }
        let name = Name::from_ascii(name).map_err(io::Error::other)?;
        // Left to itself, hickory would ask DNS for the address family that the hosts file lacks.
        let listed = self.in_hosts_file(&name);
        if !listed.is_empty() {
            return Ok(listed);
        }
        let dns = self.dns.as_ref().map_err(|why| io::Error::other(format!("there is no resolver: {why}")))?;
        match dns.lookup_ip(name).await {
            Ok(found) => Ok(found.iter().collect()),
            Err(error) if error.is_no_records_found() => Err(io::Error::other("the name has no address")),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn in_hosts_file(&self, name: &Name) -> Vec<IpAddr> {
        let mut addresses = Vec::new();
        for kind in [RecordType::A, RecordType::AAAA] {
            if let Some(found) = self.hosts.lookup_static_host(&Query::query(name.clone(), kind)) {
                addresses.extend(found.answers().iter().filter_map(|record| record.data.ip_addr()));
            }
        }
        addresses
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use hickory_resolver::{
        config::ConnectionConfig,
        net::runtime::TokioRuntimeProvider,
        proto::{
            op::Message,
            rr::{RData, Record},
        },
    };
    use tokio::net::UdpSocket;

    use super::*;

    /// A name service with one line in its hosts file, whose server gives every name two addresses.
    async fn example(queries: Arc<AtomicUsize>) -> NameService {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let mut connection = ConnectionConfig::udp();
        connection.port = socket.local_addr().unwrap().port();
        let server = NameServerConfig::new([127, 0, 0, 1].into(), true, vec![connection]);
        tokio::spawn(async move {
            let mut packet = [0; 512];
            while let Ok((length, peer)) = socket.recv_from(&mut packet).await {
                queries.fetch_add(1, SeqCst);
                let mut message = Message::from_vec(&packet[..length]).unwrap().into_response();
                let query = message.queries[0].clone();
                let address = if query.query_type() == RecordType::A { "192.0.2.1" } else { "2001:db8::1" };
                let data = RData::from(address.parse::<IpAddr>().unwrap());
                message.add_answer(Record::from_rdata(query.name().clone(), 60, data));
                socket.send_to(&message.to_vec().unwrap(), peer).await.unwrap();
            }
        });
        let config = ResolverConfig::from_parts(None, Vec::new(), vec![server]);
        let dns = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default()).build().unwrap();
        let mut hosts = Hosts::default();
        hosts.read_hosts_conf(&b"10.0.0.7 listed.test\n"[..]).unwrap();
        NameService { hosts, dns: Ok(dns) }
    }

    #[tokio::test]
    async fn an_answer_is_cached() {
        let queries = Arc::new(AtomicUsize::new(0));
        let service = example(queries.clone()).await;
        let first = service.look_up("a_b.test").await.unwrap();
        let asked = queries.load(SeqCst);
        assert!(first.contains(&[192, 0, 2, 1].into()) && asked > 0);
        assert_eq!((service.look_up("a_b.test").await.unwrap().len(), queries.load(SeqCst)), (first.len(), asked));
    }

    #[tokio::test]
    async fn the_hosts_file_and_old_spellings_of_addresses_need_no_query() {
        let queries = Arc::new(AtomicUsize::new(0));
        let service = example(queries.clone()).await;
        for name in ["listed.test", "10.7", "167772167", "0xa000007", "012.0.0.07"] {
            assert_eq!(service.look_up(name).await.unwrap(), [IpAddr::from([10, 0, 0, 7])], "{name}");
        }
        assert_eq!(queries.load(SeqCst), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_behind_other_lookups_does_not_count_as_a_slow_one() {
        let (resolver, limit, patience) = (Resolver::default(), LookupLimit::default(), Duration::from_secs(1));
        let held = limit.0.acquire_many(MOST_LOOKUPS_PER_SPACE as u32).await;
        let release = async {
            tokio::time::sleep(patience * 2).await;
            drop(held);
        };
        let endpoint = "127.1:1".parse().unwrap();
        assert_eq!(tokio::join!(resolver.resolve(&endpoint, &limit, patience), release).0.unwrap().len(), 1);
    }
}
