//! What one space has in use, against its limits.

use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;

use super::{blocking::BlockingJobs, rate::RateLimiter};
use crate::{
    policy::{Reason, Refusal},
    snapshot::Limits,
    upstream::LookupLimit,
};

#[derive(Default)]
pub(crate) struct Quota {
    counts: [AtomicUsize; 4],
    requests: RateLimiter,
    certificates: RateLimiter,
    internal_calls: RateLimiter,
    asks: RateLimiter,
    pub(crate) asking: tokio::sync::Mutex<()>,
    turns: tokio::sync::Mutex<()>,
    pub(crate) blocking: BlockingJobs,
    pub(crate) lookups: LookupLimit,
}

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Connections,
    OpenRequests,
    /// Bytes of the bodies that are read before they are sent. They count as `Memory` too.
    WholeBodies,
    /// Bytes that the space's requests and replies make the gateway hold.
    Memory,
}

impl Resource {
    fn config_key(self) -> &'static str {
        match self {
            Self::Connections => "connections_per_space",
            Self::OpenRequests => "open_requests_per_space",
            Self::WholeBodies | Self::Memory => "buffered_per_space",
        }
    }
}

/// An amount of a resource, given back when this is dropped.
pub(crate) struct Reservation {
    pub(crate) quota: Arc<Quota>,
    resource: Resource,
    amount: usize,
    limit: usize,
}

impl Quota {
    pub(crate) fn take(
        self: &Arc<Self>,
        resource: Resource,
        amount: usize,
        limits: &Limits,
    ) -> Result<Reservation, Refusal> {
        let limit = match resource {
            Resource::Connections => limits.connections_per_space.get() as usize,
            Resource::OpenRequests => limits.open_requests_per_space.get() as usize,
            Resource::WholeBodies => limits.buffered_per_space.0,
            Resource::Memory => limits.memory_per_space(),
        };
        let mut reservation = Reservation { quota: self.clone(), resource, amount: 0, limit };
        reservation.resize(amount)?;
        Ok(reservation)
    }

    pub(crate) fn start_request(self: &Arc<Self>, limits: &Limits) -> Result<Reservation, Refusal> {
        if let Some(rate) = limits.requests_per_second_per_space
            && !self.requests.admits(rate, Duration::from_secs(1))
        {
            return Err(exceeded("requests_per_second_per_space", rate.get() as usize));
        }
        self.take(Resource::OpenRequests, 1, limits)
    }

    /// Ends when one of the space's streams may compute a little more. Between two such turns the worker serves
    /// everybody else. It is a task, so that a stream that is no longer polled holds up no other.
    pub(crate) fn next_turn(self: &Arc<Self>) -> tokio::task::JoinHandle<()> {
        let quota = self.clone();
        tokio::spawn(async move {
            let _turn = quota.turns.lock().await;
            tokio::task::yield_now().await;
        })
    }

    pub(crate) fn mint_certificate(&self, limits: &Limits) -> Result<(), Refusal> {
        let rate = limits.certificates_per_minute_per_space;
        if !self.certificates.admits(rate, Duration::from_secs(60)) {
            return Err(exceeded("certificates_per_minute_per_space", rate.get() as usize));
        }
        Ok(())
    }

    /// Counts a call to the gateway itself. Such calls are limited because some write to the store,
    /// which all spaces share.
    pub(crate) fn count_internal_call(&self) -> Result<(), Refusal> {
        const PER_MINUTE: NonZeroU32 = NonZeroU32::new(300).expect("it is not zero");
        let why = || format!("the space has called the gateway over {PER_MINUTE} times in a minute. Wait a moment");
        self.internal_calls
            .admits(PER_MINUTE, Duration::from_secs(60))
            .then_some(())
            .ok_or_else(|| Refusal::new(Reason::LimitExceeded, why()))
    }

    /// Counts a request that needs a person. Each is looked up in the store, which all spaces share.
    pub(crate) fn count_ask(&self) -> Result<(), Refusal> {
        const PER_MINUTE: NonZeroU32 = NonZeroU32::new(1200).expect("it is not zero");
        let why =
            || format!("the space has sent over {PER_MINUTE} requests in a minute that need approval. Wait a moment");
        self.asks
            .admits(PER_MINUTE, Duration::from_secs(60))
            .then_some(())
            .ok_or_else(|| Refusal::new(Reason::LimitExceeded, why()))
    }

    /// Whether the quota is the same as a new one, and so can be forgotten.
    pub(crate) fn is_unused(&self) -> bool {
        self.requests.is_refilled()
            && self.certificates.is_refilled()
            && self.internal_calls.is_refilled()
            && self.asks.is_refilled()
            && self.blocking.is_idle()
    }
}

impl Reservation {
    /// Changes the amount reserved. If the space has no room, the reservation stays as it was.
    pub(crate) fn resize(&mut self, amount: usize) -> Result<(), Refusal> {
        if amount <= self.amount {
            self.shrink_to(amount);
            return Ok(());
        }
        let more = amount - self.amount;
        let within_limit = |count: usize| count.checked_add(more).filter(|sum| *sum <= self.limit);
        self.count().fetch_update(Relaxed, Relaxed, within_limit).map_err(|_| self.refusal())?;
        self.amount = amount;
        Ok(())
    }

    pub(crate) fn shrink_to(&mut self, amount: usize) {
        if amount < self.amount {
            self.count().fetch_sub(self.amount - amount, Relaxed);
            self.amount = amount;
        }
    }

    /// Reserves more of the same resource, as a separate reservation.
    pub(crate) fn another(&self, amount: usize) -> Result<Self, Refusal> {
        let mut another = self.empty();
        another.resize(amount)?;
        Ok(another)
    }

    /// Moves a part of this reservation to a new one.
    pub(crate) fn split_off(&mut self, amount: usize) -> Self {
        let amount = amount.min(self.amount);
        self.amount -= amount;
        Self { quota: self.quota.clone(), amount, ..*self }
    }

    /// Whether the space could take this much more just now.
    pub(crate) fn check_room_for(&self, amount: usize) -> Result<(), Refusal> {
        if self.count().load(Relaxed) + amount > self.limit {
            return Err(self.refusal());
        }
        Ok(())
    }

    /// Ties the reservation to the bytes, so that it lasts until they are dropped, whichever
    /// library's buffer holds them.
    pub(crate) fn attach_to(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Reserved { bytes, _reservation: self })
    }

    pub(crate) fn empty(&self) -> Self {
        Self { quota: self.quota.clone(), amount: 0, ..*self }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    fn count(&self) -> &AtomicUsize {
        &self.quota.counts[self.resource as usize]
    }

    fn refusal(&self) -> Refusal {
        exceeded(self.resource.config_key(), self.limit)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

struct Reserved {
    bytes: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for Reserved {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn exceeded(key: &str, limit: usize) -> Refusal {
    let why =
        format!("the space is at limits.{key}, which is {limit}. Do less at once; the gateway's operator can raise it");
    Refusal::new(Reason::LimitExceeded, why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_given_back_when_the_last_part_of_its_bytes_is_dropped() {
        let limits = Limits::default();
        let mut all = Arc::<Quota>::default().take(Resource::Memory, limits.memory_per_space(), &limits).unwrap();
        let mut bytes = all.split_off(10).attach_to(Bytes::from_static(b"0123456789"));
        let tail = bytes.split_off(5);
        drop(bytes);
        assert!(all.another(1).is_err());
        drop(tail);
        assert!(all.another(10).is_ok() && all.another(11).is_err());
    }
}
