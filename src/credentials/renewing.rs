//! A value that a vendor issues for a while: fetched on first use and renewed early, with one fetch for all waiters.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::SetOnce, time::Instant};

/// The shortest pause after a failed fetch, so that the vendor does not get a call for each request.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct RenewalFailure {
    pub(crate) why: String,
    pub(crate) pause: Duration,
}

impl<S: Into<String>> From<S> for RenewalFailure {
    fn from(why: S) -> Self {
        Self { why: why.into(), pause: SHORTEST_PAUSE }
    }
}

/// A fetched value and how long it lasts, or why the fetch failed.
pub(crate) type Issued<T> = Result<(T, Duration), RenewalFailure>;

type PendingFetch<T> = Arc<SetOnce<Result<T, Arc<str>>>>;

#[derive(Clone)]
pub(crate) struct Renewing<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    good: Option<Current<T>>,
    /// The last fetch's error, and the time to try again.
    failed: Option<(Arc<str>, Instant)>,
    pending: Option<PendingFetch<T>>,
}

struct Current<T> {
    value: T,
    since: Instant,
    lifetime: Duration,
}

impl<T> Default for Renewing<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(State { good: None, failed: None, pending: None })))
    }
}

impl<T: Clone + Send + Sync + 'static> Renewing<T> {
    pub(crate) async fn get<F>(&self, was_rejected: fn(&T) -> bool, fetch: impl FnOnce() -> F) -> Result<T, Arc<str>>
    where
        F: Future<Output = Issued<T>> + Send + 'static,
    {
        let pending = {
            let mut state = self.0.lock();
            let lasts = |current: &&Current<T>, margin: u64, share: u32| {
                let (age, margin) =
                    (current.since.elapsed(), Duration::from_secs(margin).min(current.lifetime / share));
                age < current.lifetime - margin && !(age > SHORTEST_PAUSE && was_rejected(&current.value))
            };
            if let Some(current) = state.good.as_ref().filter(|current| lasts(current, 300, 2)) {
                return Ok(current.value.clone());
            }
            let usable =
                state.good.as_ref().filter(|current| lasts(current, 60, 3)).map(|current| current.value.clone());
            if let Some((why, _)) = state.failed.as_ref().filter(|(_, until)| Instant::now() < *until) {
                return usable.ok_or_else(|| why.clone());
            }
            let pending = state.pending.get_or_insert_with(|| self.start(fetch())).clone();
            if let Some(value) = usable {
                return Ok(value);
            }
            pending
        };
        pending.wait().await.clone()
    }

    /// Runs the fetch in a task of its own, so that a client which hangs up does not cause another fetch.
    fn start(&self, fetching: impl Future<Output = Issued<T>> + Send + 'static) -> PendingFetch<T> {
        let (state, pending, since) = (self.0.clone(), Arc::new(SetOnce::new()), Instant::now());
        let result = pending.clone();
        tokio::spawn(async move {
            let issued = fetching.await;
            let mut state = state.lock();
            state.pending = None;
            let _ = result.set(match issued {
                Ok((value, lifetime)) => Ok(state.good.insert(Current { value, since, lifetime }).value.clone()),
                Err(RenewalFailure { why, pause }) => {
                    tracing::warn!("{why}");
                    Err(state.failed.insert((why.into(), Instant::now() + pause)).0.clone())
                }
            });
        });
        pending
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Issues 1, 2, … for an hour each, and fails from `fails_from` on.
    async fn ask(cell: &Renewing<u32>, count: &Arc<AtomicU32>, fails_from: u32) -> Result<u32, Arc<str>> {
        let count = count.clone();
        let fetch = || async move {
            let number = count.fetch_add(1, SeqCst) + 1;
            sleep(Duration::from_secs(1)).await;
            if number < fails_from {
                Ok((number, HOUR))
            } else {
                Err(RenewalFailure { why: "down".into(), pause: HOUR })
            }
        };
        cell.get(|_| false, fetch).await
    }

    #[tokio::test(start_paused = true)]
    async fn many_share_one_fetch_and_nobody_waits_for_a_renewal() {
        let (cell, count) = Default::default();
        assert_eq!(join_all((0..50).map(|_| ask(&cell, &count, 9))).await, vec![Ok(1); 50]);
        sleep(HOUR - Duration::from_secs(200)).await;
        assert_eq!(join_all((0..50).map(|_| ask(&cell, &count, 9))).await, vec![Ok(1); 50]);
        sleep(Duration::from_secs(2)).await;
        assert_eq!((ask(&cell, &count, 9).await, count.load(SeqCst)), (Ok(2), 2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_renewal_keeps_the_value_until_it_expires_and_is_not_repeated() {
        let (cell, count) = Default::default();
        for (pause, expected) in [(0, Ok(1)), (3400, Ok(1)), (10, Ok(1)), (200, Err("down".into()))] {
            sleep(Duration::from_secs(pause)).await;
            assert_eq!(ask(&cell, &count, 2).await, expected);
        }
        assert_eq!(count.load(SeqCst), 2);
    }
}
