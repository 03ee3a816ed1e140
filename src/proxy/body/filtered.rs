//! A body that is rewritten as it passes, such as an upload whose chunks are each signed.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;

use crate::{
    credentials::BodyFilter,
    policy::{Reason, Refusal},
    proxy::{exchange::Exchange, limits::Reservation},
    upstream::{Aborted, Body},
};

pub(crate) fn filtered(exchange: &Arc<Exchange>, source: Body, filter: Box<dyn BodyFilter>) -> Result<Body, Refusal> {
    let held_back = exchange.memory().empty();
    Ok(Filtered { exchange: exchange.clone(), source, filter, held_back, last: None }.boxed())
}

struct Filtered {
    exchange: Arc<Exchange>,
    source: Body,
    filter: Box<dyn BodyFilter>,
    held_back: Reservation,
    /// Set once the source has ended, with its trailers until they are passed on.
    last: Option<Option<Frame<Bytes>>>,
}

impl Filtered {
    fn charge(&mut self, ready: Bytes) -> Result<Bytes, Refusal> {
        self.held_back.resize(self.filter.pending() + ready.len())?;
        Ok(self.held_back.split_off(ready.len()).attach_to(ready))
    }
}

impl http_body::Body for Filtered {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        let malformed = |why| Refusal::new(Reason::BadRequest, why);
        let refusal = loop {
            if let Some(trailers) = &mut self.last {
                return Poll::Ready(trailers.take().map(Ok));
            }
            let pending = self.filter.pending();
            if let Err(refusal) = self.held_back.resize(pending) {
                break refusal;
            }
            let ready = match ready!(Pin::new(&mut self.source).poll_frame(context)).transpose()?.map(Frame::into_data)
            {
                Some(Ok(bytes)) => self.filter.push(bytes),
                end => {
                    self.last = Some(end.and_then(Result::err));
                    self.filter.finish()
                }
            };
            match ready.map_err(malformed).and_then(|ready| self.charge(ready)) {
                Ok(ready) if ready.is_empty() => {}
                Ok(ready) => return Poll::Ready(Some(Ok(Frame::data(ready)))),
                Err(refusal) => break refusal,
            }
        };
        self.exchange.cut(refusal);
        Poll::Ready(Some(Err(Aborted)))
    }
}
