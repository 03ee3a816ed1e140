//! Counts a streamed body against its space's memory, so that a reader who stalls makes us hold a bounded amount.
//!
//! Two things are counted. Each chunk counts until it has been written out. And while the reader is behind, the
//! sender may fill its flow-control window, which we cannot see or take back, so the whole window counts.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Version, header::CONTENT_LENGTH};
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;

use crate::{
    net::MOST_READ_AHEAD,
    policy::Refusal,
    proxy::{
        exchange::{Direction, Exchange},
        limits::Reservation,
    },
    upstream::{Aborted, Body, STREAM_WINDOW},
};

/// How far an HTTP/2 client may send ahead of us on one stream.
pub(crate) const UPLOAD_WINDOW: u32 = 512 << 10;
/// hyper's read buffer for HTTP/1, and what the wrappers around a body and its connection's TLS hold.
const HTTP1_READ_AHEAD: usize = (640 << 10) + MOST_READ_AHEAD;
/// The bytes that it takes to queue a chunk or to keep a header, however short it is.
const PER_ITEM: usize = 256;
/// A body that declares more than this is a transfer of a file, and anything else may be a stream of events.
pub(super) const LARGEST_MESSAGE: usize = 64 << 10;
/// A shorter chunk suggests that the reader is keeping up.
const FULL_CHUNK: usize = 8 << 10;
/// A reader that keeps up asks for the next chunk well within this time.
const CATCH_UP_TIME: Duration = Duration::from_millis(100);

/// The most memory that a body may fill while it is not being read.
fn read_ahead(direction: Direction, version: Version) -> usize {
    let window = match direction {
        _ if version != Version::HTTP_2 => return HTTP1_READ_AHEAD,
        Direction::Up => UPLOAD_WINDOW,
        Direction::Down => STREAM_WINDOW,
    };
    // h2 keeps frames in buffers that they do not fill. A full window was measured at 1.6 times its size.
    window as usize * 7 / 4
}

pub(crate) fn declared_length(headers: &HeaderMap) -> Option<usize> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// `version` and `headers` are those that the body arrives with.
pub(crate) fn charged(
    exchange: &Arc<Exchange>,
    direction: Direction,
    version: Version,
    headers: &HeaderMap,
    source: Body,
) -> Result<Body, Refusal> {
    if source.is_end_stream() {
        note_delivered(exchange, direction);
        return Ok(source);
    }
    let (remaining, read_ahead) = (declared_length(headers).unwrap_or(usize::MAX), read_ahead(direction, version));
    let is_transfer = declared_length(headers).is_some_and(|length| length > LARGEST_MESSAGE);
    let unread = exchange.memory().another(read_ahead.min(remaining) + PER_ITEM)?;
    if is_transfer {
        // A transfer is better refused at its start than cut, so it leaves room for the chunks of those under way.
        unread.check_room_for(unread.limit() / 4)?;
    }
    let exchange = exchange.clone();
    Ok(Charged { exchange, direction, source, remaining, read_ahead, is_transfer, unread, uncounted: None }.boxed())
}

/// This is a reply's outermost wrapper, so when it ends the meter has seen all of the reply.
fn note_delivered(exchange: &Exchange, direction: Direction) {
    if matches!(direction, Direction::Down) {
        exchange.end();
    }
}

struct Charged {
    exchange: Arc<Exchange>,
    direction: Direction,
    source: Body,
    remaining: usize,
    read_ahead: usize,
    /// A transfer keeps its reservation to the end. A stream of events has one only while its reader is behind.
    is_transfer: bool,
    unread: Reservation,
    /// Set until the next poll, if there was no room to count the read-ahead.
    uncounted: Option<Arc<()>>,
}

impl Charged {
    fn charge(&mut self, chunk: Bytes) -> Result<Bytes, Refusal> {
        self.remaining = self.remaining.saturating_sub(chunk.len());
        let ahead = if self.source.is_end_stream() { 0 } else { self.read_ahead.min(self.remaining) };
        let cost = chunk.len() + PER_ITEM;
        match self.unread.resize(ahead + cost) {
            Ok(()) => {}
            Err(refusal) if self.is_transfer || chunk.len() >= FULL_CHUNK => return Err(refusal),
            Err(refusal) => {
                self.unread.resize(cost)?;
                self.cut_unless_it_catches_up(refusal);
            }
        }
        Ok(self.unread.split_off(cost).attach_to(chunk))
    }

    /// Spares a stream whose reader keeps up, when others have used up the space's memory.
    fn cut_unless_it_catches_up(&mut self, refusal: Refusal) {
        let uncounted = Arc::downgrade(self.uncounted.insert(Arc::new(())));
        let exchange = Arc::downgrade(&self.exchange);
        tokio::spawn(async move {
            tokio::time::sleep(CATCH_UP_TIME).await;
            if let (Some(_), Some(exchange)) = (uncounted.upgrade(), exchange.upgrade()) {
                exchange.cut(refusal);
            }
        });
    }
}

impl http_body::Body for Charged {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        self.uncounted = None;
        let frame = match Pin::new(&mut self.source).poll_frame(context) {
            Poll::Ready(Some(Ok(frame))) => frame,
            // The reader has caught up and will read new data at once, so the window need not be counted.
            caught_up => {
                if matches!(caught_up, Poll::Ready(None)) {
                    note_delivered(&self.exchange, self.direction);
                }
                if !(self.is_transfer && caught_up.is_pending()) {
                    self.unread.shrink_to(0);
                }
                return caught_up;
            }
        };
        let charged = match frame.into_data() {
            Ok(chunk) => self.charge(chunk).map(Frame::data),
            Err(frame) => charge_trailers(&self.unread, frame),
        };
        if charged.as_ref().is_ok_and(|frame| frame.is_trailers() || self.source.is_end_stream()) {
            note_delivered(&self.exchange, self.direction);
        }
        Poll::Ready(Some(charged.map_err(|refusal| {
            // The chunk is lost, so the flow is not complete even if it was the last.
            let flow = self.exchange.record.flow(self.direction);
            if flow.is_finished() {
                flow.restart();
            }
            self.exchange.cut(refusal);
            Aborted
        })))
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_end_stream()
    }
}

fn charge_trailers(memory: &Reservation, mut frame: Frame<Bytes>) -> Result<Frame<Bytes>, Refusal> {
    if let Some(trailers) = frame.trailers_mut() {
        charge_headers(memory, trailers)?;
    }
    Ok(frame)
}

/// Counts unusually large headers until they have been written out, which may be long after their request has ended.
pub(crate) fn charge_headers(memory: &Reservation, headers: &mut HeaderMap) -> Result<(), Refusal> {
    const USUAL: usize = 32 << 10;
    let size = memory_of_headers(headers);
    if size > USUAL
        && let Some(value) = headers.values_mut().last()
    {
        let reserved = memory.another(size)?.attach_to(Bytes::copy_from_slice(value.as_bytes()));
        if let Ok(same) = http::HeaderValue::from_maybe_shared(reserved) {
            *value = same;
            // Sensitive values stay out of HTTP/2's header table, which would keep the value and its reservation.
            value.set_sensitive(true);
        }
    }
    Ok(())
}

/// Many short headers take far more than their text.
pub(crate) fn memory_of_headers(headers: &HeaderMap) -> usize {
    size_of_headers(headers) + headers.len() * PER_ITEM
}

pub(crate) fn size_of_headers(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum()
}
