//! Counts a streamed body against its space's memory, so that a reader who stalls makes us hold a bounded amount.
//!
//! Two things are counted. Each chunk counts until it has been written out. And while the reader is behind, the
//! sender may fill its flow-control window, which we cannot see or take back, so the whole window counts.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderMap, header::CONTENT_LENGTH};
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;

use crate::{
    policy::Refusal,
    proxy::{
        exchange::{Direction, InFlight},
        limits::Reservation,
    },
    upstream::{Aborted, Body, STREAM_WINDOW},
};

/// How far an HTTP/2 client may send ahead of us on one stream. HTTP/1.1 reads less than this ahead.
pub(crate) const UPLOAD_WINDOW: u32 = 512 << 10;
/// What the wrappers around a body, and its connection's TLS, hold beside the window.
const WRAPPERS: usize = 128 << 10;
/// The bytes that it takes to queue a chunk, however short the chunk is.
const PER_CHUNK: usize = 256;

/// The most that may arrive while a body is not being read.
fn read_ahead(direction: Direction, declared_length: Option<usize>) -> usize {
    let window = match direction {
        Direction::Up => UPLOAD_WINDOW,
        Direction::Down => STREAM_WINDOW,
    };
    (window as usize + WRAPPERS).min(declared_length.unwrap_or(usize::MAX))
}

pub(crate) fn declared_length(headers: &HeaderMap) -> Option<usize> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

pub(crate) fn charged(
    in_flight: &Arc<InFlight>,
    direction: Direction,
    headers: &HeaderMap,
    source: Body,
) -> Result<Body, Refusal> {
    if source.is_end_stream() {
        return Ok(source);
    }
    let remaining = declared_length(headers);
    let unread = in_flight.memory().another(read_ahead(direction, remaining) + PER_CHUNK)?;
    Ok(Charged { in_flight: in_flight.clone(), direction, source, remaining, unread }.boxed())
}

struct Charged {
    in_flight: Arc<InFlight>,
    direction: Direction,
    source: Body,
    remaining: Option<usize>,
    unread: Reservation,
}

impl Charged {
    fn charge(&mut self, chunk: Bytes) -> Result<Bytes, Refusal> {
        self.remaining = self.remaining.map(|remaining| remaining.saturating_sub(chunk.len()));
        let ahead = if self.source.is_end_stream() { 0 } else { read_ahead(self.direction, self.remaining) };
        let cost = chunk.len() + PER_CHUNK;
        self.unread.resize(ahead + cost)?;
        Ok(self.unread.split_off(cost).attach_to(chunk))
    }
}

impl http_body::Body for Charged {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        let frame = match Pin::new(&mut self.source).poll_frame(context) {
            Poll::Ready(Some(Ok(frame))) => frame,
            // The reader has caught up and will read new data at once, so the window need not be counted.
            caught_up => {
                self.unread.shrink_to(0);
                return caught_up;
            }
        };
        let charged = match frame.into_data() {
            Ok(chunk) => self.charge(chunk).map(Frame::data),
            Err(frame) => charge_trailers(&self.unread, frame),
        };
        Poll::Ready(Some(charged.map_err(|refusal| {
            // The chunk is lost, so the flow is not complete even if it was the last.
            let flow = self.in_flight.flows.going(self.direction);
            if flow.is_finished() {
                flow.restart();
            }
            self.in_flight.cut(refusal);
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
    const USUAL: usize = 8 << 10;
    let size = size_of_headers(headers);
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

pub(crate) fn size_of_headers(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum()
}
