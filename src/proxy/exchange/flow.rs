//! Bodies in transit. They are kept here, so that a revocation can drop them even while nobody is reading.

use std::{
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;

use crate::upstream::{Aborted, Lease};

const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Up,
    Down,
}

/// One direction of an exchange.
#[derive(Default)]
pub(crate) struct Flow(Mutex<State>);

#[derive(Default)]
struct State {
    phase: Phase,
    bytes: u64,
    awaits_continue: bool,
    /// Whether the sender broke off.
    has_failed: bool,
    reader: Option<Waker>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Unstarted,
    /// The body is dropped before the lease, so the pool sees the connection as the body left it.
    Open(Incoming, #[expect(dead_code, reason = "held until the body ends")] Option<Box<Lease>>),
    Finished,
    Aborted,
}

impl Flow {
    pub(crate) fn hold(&self, body: Incoming, lease: Option<Lease>) {
        let mut state = self.0.lock();
        if matches!(state.phase, Phase::Unstarted) {
            state.phase = if body.is_end_stream() { Phase::Finished } else { Phase::Open(body, lease.map(Box::new)) };
        }
    }

    pub(crate) fn count(&self, bytes: usize) {
        self.0.lock().bytes += bytes as u64;
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0.lock().bytes
    }

    pub(crate) fn finish(&self) {
        self.0.lock().phase = Phase::Finished;
    }

    /// Takes back a finish: more follows an upgrade, or the last chunk could not be delivered.
    pub(crate) fn restart(&self) {
        self.0.lock().phase = Phase::Unstarted;
    }

    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.0.lock().phase, Phase::Finished)
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.0.lock().phase, Phase::Open(..))
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.0.lock().has_failed
    }

    pub(crate) fn abort(&self) {
        self.take();
    }

    /// Notes that the sender waits for 100 Continue, which the first read sends.
    pub(crate) fn note_expects_continue(&self) {
        self.0.lock().awaits_continue = true;
    }

    /// Reads an unwanted body to its end, or its sender would see a reset and not the response.
    pub(crate) fn discard(&self) {
        let is_coming = !self.0.lock().awaits_continue;
        if let Some(mut body) = self.take().filter(|_| is_coming)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(tokio::time::timeout(DISCARD_TIMEOUT, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
    }

    fn take(&self) -> Option<Incoming> {
        let mut state = self.0.lock();
        if matches!(state.phase, Phase::Finished) {
            return None;
        }
        if let Some(reader) = state.reader.take() {
            reader.wake();
        }
        match std::mem::replace(&mut state.phase, Phase::Aborted) {
            Phase::Open(body, _) => Some(body),
            _ => None,
        }
    }

    pub(crate) fn poll_frame(&self, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        let state = &mut *self.0.lock();
        state.awaits_continue = false;
        let body = match &mut state.phase {
            Phase::Open(body, _) => body,
            Phase::Finished => return Poll::Ready(None),
            Phase::Unstarted | Phase::Aborted => return Poll::Ready(Some(Err(Aborted))),
        };
        match Pin::new(&mut *body).poll_frame(context) {
            Poll::Ready(Some(Ok(frame))) => {
                state.bytes += frame.data_ref().map_or(0, Bytes::len) as u64;
                if frame.is_trailers() || body.is_end_stream() {
                    state.phase = Phase::Finished;
                }
                Poll::Ready(Some(Ok(frame)))
            }
            Poll::Ready(None) => {
                state.phase = Phase::Finished;
                Poll::Ready(None)
            }
            Poll::Ready(Some(Err(error))) => {
                tracing::debug!(%error, "a body was cut short");
                state.phase = Phase::Aborted;
                state.has_failed = true;
                // hyper drops what it has buffered on an error, so give it one turn to flush first.
                context.waker().wake_by_ref();
                Poll::Pending
            }
            Poll::Pending => {
                state.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}
