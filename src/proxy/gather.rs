//! Reading a request's body before deciding on it.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, header::CONTENT_LENGTH};
use http_body::Frame;
use http_body_util::BodyExt;

use super::{
    body::{self, Direction},
    exchange::Exchange,
    limits::{Reservation, Resource},
};
use crate::{
    policy::{Content, Reason, Refusal},
    snapshot::Limits,
    upstream::{Aborted, Body},
};

/// The start of a body, or all of it. It is sent on with whatever was not read.
pub(super) struct Gathered {
    data: Bytes,
    trailers: Option<HeaderMap>,
    rest: Body,
    /// The limit that the body is over.
    is_over: Option<usize>,
    _share: Reservation,
}

impl Gathered {
    pub(super) async fn read(exchange: &Arc<Exchange>, headers: &HeaderMap, limits: &Limits) -> Result<Self, Refusal> {
        let (limit, mut share) = (limits.buffered_body.0, exchange.quota().take(Resource::BufferedBytes, 0, limits)?);
        let declared = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        let mut is_too_large = declared.is_some_and(|length| length > limit as u64);
        let (mut data, mut trailers, mut rest) = (BytesMut::new(), None, body::relayed(exchange, Direction::Up));
        while !is_too_large {
            let frame = match tokio::time::timeout(limits.idle_timeout.0, rest.frame()).await {
                Ok(None) => break,
                Ok(Some(Ok(frame))) => frame,
                _ => return Err(Refusal::new(Reason::BadRequest, "the request's body stalled or was cut short")),
            };
            match frame.into_data() {
                Ok(bytes) => {
                    share.grow_to(data.len() + bytes.len())?;
                    data.extend_from_slice(&bytes);
                }
                Err(frame) => trailers = frame.into_trailers().ok(),
            }
            is_too_large = data.len() > limit;
        }
        Ok(Self { data: data.freeze(), trailers, rest, is_over: is_too_large.then_some(limit), _share: share })
    }

    pub(super) fn content(&self) -> Content<'_> {
        self.is_over.map_or(Content::Whole(&self.data), Content::TooLarge)
    }

    pub(super) fn whole_mut(&mut self) -> Option<&mut Bytes> {
        self.is_over.is_none().then_some(&mut self.data)
    }
}

impl http_body::Body for Gathered {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        if !self.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.data)))));
        }
        match self.trailers.take() {
            Some(trailers) => Poll::Ready(Some(Ok(Frame::trailers(trailers)))),
            None => Pin::new(&mut self.rest).poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.trailers.is_none() && self.rest.is_end_stream()
    }
}
