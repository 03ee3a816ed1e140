//! Telling a client that has left from one that has only finished sending.
//!
//! Both send the same FIN. One that half-closes does so right after its request, and one that gives up does so after
//! waiting or reading. hyper can take every FIN in only one way, so it takes each for a half-close, and the rest are
//! found here.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const HALF_CLOSES_WITHIN: Duration = Duration::from_millis(500);

/// A socket that one handle reads and writes while another watches it.
pub(super) struct Watched<S>(Arc<Mutex<State<S>>>);

struct State<S> {
    socket: S,
    /// A byte that the watcher came upon, which the reader gets next.
    peeked: Option<u8>,
    /// Whether the reader is waiting for input, or the input has ended. Either way there is nothing to watch for.
    needs_no_watch: bool,
    /// When the client last sent something. `None` once it has been written to since.
    unanswered_since: Option<Instant>,
}

impl<S: AsyncRead + Unpin> Watched<S> {
    pub(super) fn pair(socket: S) -> (Self, Self) {
        let state = Arc::new(Mutex::new(State { socket, peeked: None, needs_no_watch: true, unanswered_since: None }));
        (Self(state.clone()), Self(state))
    }

    /// Ready once the client has left. Call it in the reader's task, after the reader has had its turn.
    pub(super) fn poll_departure(&self, context: &mut Context<'_>) -> Poll<()> {
        let state = &mut *self.0.lock();
        if state.needs_no_watch || state.peeked.is_some() {
            return Poll::Pending;
        }
        let mut byte = [0];
        let mut buffer = ReadBuf::new(&mut byte);
        // TLS gives a FIN with no alert before it as an error.
        if ready!(Pin::new(&mut state.socket).poll_read(context, &mut buffer))
            .is_err_and(|error| error.kind() != io::ErrorKind::UnexpectedEof)
        {
            return Poll::Ready(());
        }
        state.peeked = buffer.filled().first().copied();
        state.needs_no_watch = state.peeked.is_none();
        let is_half_close = || state.unanswered_since.is_some_and(|since| since.elapsed() < HALF_CLOSES_WITHIN);
        if state.peeked.is_some() || is_half_close() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        // The peeked byte goes with whatever follows it, or a slow upload would come one byte at a time.
        let peeked = state.peeked.take_if(|_| buffer.remaining() > 0).inspect(|byte| buffer.put_slice(&[*byte]));
        let read = match Pin::new(&mut state.socket).poll_read(context, buffer) {
            Poll::Pending if peeked.is_some() => Poll::Ready(Ok(())),
            read => read,
        };
        state.needs_no_watch = read.is_pending();
        if read.is_ready() {
            state.unanswered_since = Some(Instant::now());
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let state = &mut *self.0.lock();
        state.unanswered_since = None;
        Pin::new(&mut state.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.lock().socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().socket).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().socket).poll_shutdown(context)
    }
}
