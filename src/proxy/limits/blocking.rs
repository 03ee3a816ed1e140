//! Work that is too long for a traffic worker, such as hashing or searching a large body.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::policy::{Reason, Refusal};

/// Each job holds one of the runtime's 512 blocking threads, even after its request has gone.
const MOST_AT_ONCE: usize = 16;

/// One space's jobs on the blocking pool.
pub(crate) struct BlockingJobs(Arc<Semaphore>);

impl Default for BlockingJobs {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_AT_ONCE)))
    }
}

impl BlockingJobs {
    pub(crate) fn is_idle(&self) -> bool {
        self.0.available_permits() == MOST_AT_ONCE
    }

    pub(crate) async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
        let permit = self.0.clone().acquire_owned().await;
        let running = tokio::task::spawn_blocking(move || {
            let _held_until_the_job_ends = permit;
            job()
        });
        running.await.map_err(|_| Refusal::new(Reason::BadRequest, "the request's body could not be read"))
    }
}
