//! Telling a client that has left from one that has only finished sending.
//!
//! Both send the same FIN. One that half-closes does so right after its request, and one that gives up does so after
//! waiting or reading. hyper can take every FIN in only one way, so it takes each for a half-close, and the rest are
//! found here.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::sockets;

const HALF_CLOSES_WITHIN: Duration = Duration::from_millis(500);

/// A socket that one handle reads and writes while another watches it.
pub(super) struct Watched<S>(Arc<Mutex<State<S>>>);

struct State<S> {
    socket: S,
    /// What the watcher came upon or put back, which the reader gets next.
    unread: Bytes,
    /// Whether the reader is waiting for input, or the input has ended. Either way there is nothing to watch for.
    needs_no_watch: bool,
    /// When the client last sent something. `None` once it has been written to since.
    unanswered_since: Option<Instant>,
    is_flushed: bool,
}

impl<S: AsyncRead + Unpin> State<S> {
    /// Reads into `unread`, and keeps no buffer while it waits.
    fn poll_peek(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut room = [MaybeUninit::uninit(); 2048];
        let mut buffer = ReadBuf::uninit(&mut room);
        ready!(Pin::new(&mut self.socket).poll_read(context, &mut buffer))?;
        self.unread = Bytes::copy_from_slice(buffer.filled());
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> Watched<S> {
    pub(super) fn new(socket: S) -> Self {
        let state =
            State { socket, unread: Bytes::new(), needs_no_watch: true, unanswered_since: None, is_flushed: true };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(super) fn another_handle(&self) -> Self {
        Self(self.0.clone())
    }

    /// Whether all that the writer had has gone out.
    pub(super) fn is_flushed(&self) -> bool {
        self.0.lock().is_flushed
    }

    /// Takes back what a reader read and did not use.
    pub(super) fn put_back(&self, unused: &[u8]) {
        let state = &mut *self.0.lock();
        state.unread = [unused, &state.unread].concat().into();
    }

    /// Ready once a request has begun. It is also ready if the socket has ended or failed, which the next read finds.
    pub(super) fn poll_input(&self, context: &mut Context<'_>) -> Poll<()> {
        let state = &mut *self.0.lock();
        loop {
            // Some clients send a blank line after a body, which must not count as the start of a request.
            if matches!(&*state.unread, b"\r\n" | b"\n") {
                state.unread.clear();
            }
            if !state.unread.is_empty() || ready!(state.poll_peek(context)).is_err() || state.unread.is_empty() {
                return Poll::Ready(());
            }
        }
    }

    /// Ready once the client has left. Call it in the reader's task, after the reader has had its turn.
    pub(super) fn poll_departure(&self, context: &mut Context<'_>) -> Poll<()> {
        let state = &mut *self.0.lock();
        if state.needs_no_watch || !state.unread.is_empty() {
            return Poll::Pending;
        }
        // TLS gives a FIN with no alert before it as an error.
        if ready!(state.poll_peek(context)).is_err_and(|error| error.kind() != io::ErrorKind::UnexpectedEof) {
            return Poll::Ready(());
        }
        state.needs_no_watch = state.unread.is_empty();
        let is_half_close = || state.unanswered_since.is_some_and(|since| since.elapsed() < HALF_CLOSES_WITHIN);
        if !state.unread.is_empty() || is_half_close() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        let read = if state.unread.is_empty() {
            Pin::new(&mut state.socket).poll_read(context, buffer)
        } else {
            sockets::read_from(&mut state.unread, buffer);
            Poll::Ready(Ok(()))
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
        (state.unanswered_since, state.is_flushed) = (None, false);
        sockets::write_parts(&mut state.socket, context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.lock().socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        let flushed = Pin::new(&mut state.socket).poll_flush(context);
        state.is_flushed = flushed.is_ready();
        flushed
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().socket).poll_shutdown(context)
    }
}
