//! Knowing when hyper is between two HTTP/1 requests, so that the connection can do without it and its buffers.
//!
//! hyper has no call that says so. But it asks its timer for a sleep whenever it starts to wait for a request's
//! head, so this stands in for the timer. Counting requests would not serve: hyper may still be reading the rest of
//! an unwanted body, which would then be taken for the next request. Keeping hyper doubles an idle connection's memory.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use hyper::rt::{Sleep, Timer};
use parking_lot::Mutex;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
    /// This hyper connection has yet to read a whole head.
    #[default]
    FirstHead,
    Request,
    /// A request and its response have ended, and the next head has not come whole.
    NextHead {
        deadline: Instant,
    },
}

#[derive(Clone, Default)]
pub(super) struct Progress(Arc<Mutex<Phase>>);

impl Progress {
    pub(super) fn phase(&self) -> Phase {
        *self.0.lock()
    }

    pub(super) fn enter(&self, phase: Phase) {
        *self.0.lock() = phase;
    }
}

impl Timer for Progress {
    fn sleep(&self, _: Duration) -> Pin<Box<dyn Sleep>> {
        Box::pin(Forever)
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        if self.phase() == Phase::Request {
            self.enter(Phase::NextHead { deadline });
        }
        Box::pin(Forever)
    }
}

/// The idle time-out is kept outside hyper, because it must outlast it.
struct Forever;

impl Sleep for Forever {}

impl Future for Forever {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        Poll::Pending
    }
}
