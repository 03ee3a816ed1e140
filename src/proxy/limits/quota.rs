//! What one space has in use, against its limits.

use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use super::{blocking::BlockingJobs, rate::RateLimiter};
use crate::{
    policy::{Reason, Refusal},
    snapshot::Limits,
    upstream::LookupLimit,
};

#[derive(Default)]
pub(crate) struct Quota {
    counts: [AtomicUsize; 3],
    requests: RateLimiter,
    certificates: RateLimiter,
    questions: RateLimiter,
    pub(crate) blocking: BlockingJobs,
    pub(crate) lookups: LookupLimit,
}

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Connections,
    OpenRequests,
    BufferedBytes,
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
            Resource::BufferedBytes => limits.buffered_per_space.0,
        };
        let mut share = Reservation { quota: self.clone(), resource, amount: 0, limit };
        share.grow_to(amount)?;
        Ok(share)
    }

    pub(crate) fn start_request(self: &Arc<Self>, limits: &Limits) -> Result<Reservation, Refusal> {
        if let Some(rate) = limits.requests_per_second_per_space
            && !self.requests.admits(rate, Duration::from_secs(1))
        {
            return Err(exceeded("requests_per_second_per_space", rate.get() as usize));
        }
        self.take(Resource::OpenRequests, 1, limits)
    }

    pub(crate) fn mint_certificate(&self, limits: &Limits) -> Result<(), Refusal> {
        let rate = limits.certificates_per_minute_per_space;
        match self.certificates.admits(rate, Duration::from_secs(60)) {
            true => Ok(()),
            false => Err(exceeded("certificates_per_minute_per_space", rate.get() as usize)),
        }
    }

    /// Some of these calls write to the store, which all spaces share.
    pub(crate) fn ask_gateway(&self) -> Result<(), Refusal> {
        const PER_MINUTE: NonZeroU32 = NonZeroU32::new(300).expect("it is not zero");
        let why = || format!("the space has called the gateway over {PER_MINUTE} times in a minute. Wait a moment");
        self.questions
            .admits(PER_MINUTE, Duration::from_secs(60))
            .then_some(())
            .ok_or_else(|| Refusal::new(Reason::LimitExceeded, why()))
    }

    /// Whether a new quota would be the same.
    pub(crate) fn is_fresh(&self) -> bool {
        self.requests.is_rested()
            && self.certificates.is_rested()
            && self.questions.is_rested()
            && self.blocking.is_idle()
    }
}

impl Reservation {
    pub(crate) fn grow_to(&mut self, amount: usize) -> Result<(), Refusal> {
        let more = amount.saturating_sub(self.amount);
        let within_limit = |count: usize| count.checked_add(more).filter(|sum| *sum <= self.limit);
        if more > 0 && self.quota.counts[self.resource as usize].fetch_update(Relaxed, Relaxed, within_limit).is_err() {
            let keys = ["connections_per_space", "open_requests_per_space", "buffered_per_space"];
            return Err(exceeded(keys[self.resource as usize], self.limit));
        }
        self.amount += more;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.quota.counts[self.resource as usize].fetch_sub(self.amount, Relaxed);
    }
}

fn exceeded(key: &str, limit: usize) -> Refusal {
    let why =
        format!("the space is at limits.{key}, which is {limit}. Do less at once; the gateway's operator can raise it");
    Refusal::new(Reason::LimitExceeded, why)
}
