//! Counting connections: in total, by space, and those whose space is not yet known.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use dashmap::DashMap;
use futures_util::future::AbortHandle;
use parking_lot::Mutex;

use super::quota::{Quota, Reservation, Resource};
use crate::{
    policy::Refusal,
    snapshot::{Identity, Limits},
};

#[derive(Default)]
pub(crate) struct ConnectionSlots {
    taken: AtomicUsize,
    unidentified: Mutex<UnidentifiedConnections>,
    quotas: DashMap<Identity, Arc<Quota>>,
}

#[derive(Default)]
struct UnidentifiedConnections {
    /// By number of arrival.
    by_peer: HashMap<IpAddr, BTreeMap<u64, (Instant, AbortHandle)>>,
    count: usize,
    arrivals: u64,
}

/// One machine can have a whole /64.
fn network_of(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(address) => std::net::Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl UnidentifiedConnections {
    fn insert(&mut self, peer: IpAddr, number: u64, closer: AbortHandle) {
        self.by_peer.entry(peer).or_default().insert(number, (Instant::now(), closer));
        self.count += 1;
    }

    fn remove(&mut self, peer: IpAddr, number: u64) -> Option<AbortHandle> {
        let waiting = self.by_peer.get_mut(&peer)?;
        let (_, closer) = waiting.remove(&number)?;
        if waiting.is_empty() {
            self.by_peer.remove(&peer);
        }
        self.count -= 1;
        Some(closer)
    }

    /// Closes the oldest of the peer that has the most, so that a flood pushes out only its own.
    fn make_room(&mut self) -> Option<()> {
        let (peer, waiting) = self.by_peer.iter().max_by_key(|(_, waiting)| waiting.len())?;
        self.remove(*peer, *waiting.first_key_value()?.0).map(|closer| closer.abort())
    }
}

/// One connection from a client, for as long as it or a tunnel inside it lasts.
pub(crate) struct ConnectionSlot {
    slots: Arc<ConnectionSlots>,
    network: Mutex<IpAddr>,
    number: u64,
    owner: OnceLock<(Identity, Reservation)>,
}

impl ConnectionSlots {
    /// `closer` ends the connection if it stays a stranger. `None` if the gateway is full.
    pub(crate) fn take(
        self: &Arc<Self>,
        peer: IpAddr,
        closer: AbortHandle,
        limits: &Limits,
    ) -> Option<Arc<ConnectionSlot>> {
        let mut unidentified = self.unidentified.lock();
        if self.taken() >= limits.connections.get() as usize
            || unidentified.count >= limits.unidentified_connections.get() as usize
        {
            unidentified.make_room()?;
        }
        unidentified.arrivals += 1;
        let number = unidentified.arrivals;
        unidentified.insert(network_of(peer), number, closer);
        self.taken.fetch_add(1, Relaxed);
        Some(Arc::new(ConnectionSlot {
            slots: self.clone(),
            network: network_of(peer).into(),
            number,
            owner: OnceLock::new(),
        }))
    }

    pub(crate) fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    /// Closes the unidentified that have had their time, and forgets the quotas that nothing uses.
    pub(crate) fn sweep(&self, limits: &Limits) {
        for waiting in self.unidentified.lock().by_peer.values() {
            let overdue = waiting.values().take_while(|(since, _)| since.elapsed() > limits.handshake_timeout.0);
            overdue.for_each(|(_, closer)| closer.abort());
        }
        self.quotas.retain(|_, quota| Arc::strong_count(quota) > 1 || !quota.is_fresh());
    }
}

impl ConnectionSlot {
    /// Counts the connection against the first space that uses it, and returns this space's quota.
    pub(crate) fn claim(&self, space: &Identity, limits: &Limits) -> Result<Arc<Quota>, Refusal> {
        let owner = self.owner.get();
        if let Some((_, share)) = owner.filter(|(identity, _)| identity == space) {
            return Ok(share.quota.clone());
        }
        let quota = self.slots.quotas.entry(space.clone()).or_default().clone();
        if owner.is_none() {
            let _ = self.owner.set((space.clone(), quota.take(Resource::Connections, 1, limits)?));
            self.slots.unidentified.lock().remove(*self.network.lock(), self.number);
        }
        Ok(quota)
    }

    /// A load balancer has said who is behind it.
    pub(crate) fn comes_from(&self, peer: IpAddr) {
        let mut unidentified = self.slots.unidentified.lock();
        let before = std::mem::replace(&mut *self.network.lock(), network_of(peer));
        if let Some(closer) = unidentified.remove(before, self.number) {
            unidentified.insert(network_of(peer), self.number, closer);
        }
    }

    fn is_claimed(&self) -> bool {
        self.owner.get().is_some()
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.slots.taken.fetch_sub(1, Relaxed);
        if !self.is_claimed() {
            self.slots.unidentified.lock().remove(*self.network.lock(), self.number);
        }
    }
}
