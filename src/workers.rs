//! The threads that serve traffic.

use std::{io, num::NonZeroUsize, thread, time::Duration};

use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};

pub(crate) const WORKER_THREAD: &str = "proxy";
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Workers {
    pub(crate) runtime: Handle,
    stop: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

impl Workers {
    /// Starts the workers: one per core, unless a count is given.
    pub(crate) fn start(count: Option<NonZeroUsize>) -> io::Result<Self> {
        let count = count.or_else(|| thread::available_parallelism().ok());
        let mut builder = match count.map_or(1, NonZeroUsize::get) {
            // A lone worker has nobody to steal work from, and this scheduler costs less.
            1 => Builder::new_current_thread(),
            count => {
                let mut builder = Builder::new_multi_thread();
                builder.worker_threads(count);
                builder
            }
        };
        let runtime = builder.thread_name(WORKER_THREAD).enable_all().build()?;
        let ((stop, stopping), (done, stopped)) = (oneshot::channel(), oneshot::channel());
        let workers = Self { runtime: runtime.handle().clone(), stop, stopped };
        thread::Builder::new().name(WORKER_THREAD.to_owned()).spawn(move || {
            let _ = runtime.block_on(stopping);
            runtime.shutdown_timeout(STOP_TIMEOUT);
            let _ = done.send(());
        })?;
        Ok(workers)
    }

    /// Drops every task.
    pub(crate) async fn stop(self) {
        drop(self.stop);
        let _ = tokio::time::timeout(2 * STOP_TIMEOUT, self.stopped).await;
    }
}
