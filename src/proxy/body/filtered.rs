//! An upload that its key rewrites as it passes, such as one whose chunks are each signed.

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
    proxy::{exchange::InFlight, limits::Reservation},
    upstream::{Aborted, Body},
};

pub(crate) fn filtered(in_flight: &Arc<InFlight>, source: Body, filter: Box<dyn BodyFilter>) -> Result<Body, Refusal> {
    let held_back = in_flight.memory().empty();
    Ok(Filtered { in_flight: in_flight.clone(), source, filter, held_back }.boxed())
}

struct Filtered {
    in_flight: Arc<InFlight>,
    source: Body,
    filter: Box<dyn BodyFilter>,
    held_back: Reservation,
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
            let pending = self.filter.pending();
            if let Err(refusal) = self.held_back.resize(pending) {
                break refusal;
            }
            match ready!(Pin::new(&mut self.source).poll_frame(context)).transpose()?.map(Frame::into_data) {
                Some(Ok(bytes)) => match self.filter.push(&bytes) {
                    Ok(ready) if ready.is_empty() => {}
                    Ok(ready) => match self.charge(ready) {
                        Ok(ready) => return Poll::Ready(Some(Ok(Frame::data(ready)))),
                        Err(refusal) => break refusal,
                    },
                    Err(why) => break malformed(why),
                },
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => match self.filter.finish() {
                    Ok(()) => return Poll::Ready(None),
                    Err(why) => break malformed(why),
                },
            }
        };
        self.in_flight.cut(refusal);
        Poll::Ready(Some(Err(Aborted)))
    }
}
