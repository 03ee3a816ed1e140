//! A body as it arrives, read out of its flow.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;

use crate::{
    proxy::exchange::{Direction, Exchange},
    upstream::{Aborted, Body},
};

/// The body keeps the request in flight for as long as it lasts.
pub(crate) fn relayed(exchange: &Arc<Exchange>, direction: Direction) -> Body {
    let relayed = Relayed { exchange: exchange.clone(), direction };
    if relayed.is_end_stream() { Body::default() } else { relayed.boxed() }
}

struct Relayed {
    exchange: Arc<Exchange>,
    direction: Direction,
}

impl http_body::Body for Relayed {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        self.exchange.record.flow(self.direction).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.exchange.record.flow(self.direction).is_finished()
    }

    /// The size is left unknown, so that the forwarded headers alone decide the framing.
    fn size_hint(&self) -> SizeHint {
        SizeHint::default()
    }
}

impl Drop for Relayed {
    fn drop(&mut self) {
        // Nobody wants the rest of the response, so an upload still in progress ends too.
        if matches!(self.direction, Direction::Down) && !self.is_end_stream() {
            self.exchange.record.down.abort();
            self.exchange.record.up.abort();
        }
    }
}
