//! An S3 upload whose chunks are signed again as they pass.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::Frame;

use super::exchange::Exchange;
use super::limits::Reservation;
use crate::credentials::BodyFilter;
use crate::policy::{Reason, Refusal};
use crate::upstream::{Aborted, Body};

pub(super) struct SignedChunks {
    pub(super) exchange: Arc<Exchange>,
    pub(super) source: Body,
    pub(super) signer: Box<dyn BodyFilter>,
    pub(super) buffered: Reservation,
}

impl http_body::Body for SignedChunks {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        let malformed = |why| Refusal::new(Reason::BadRequest, why);
        let refusal = loop {
            let pending = self.signer.pending();
            if let Err(refusal) = self.buffered.grow_to(pending) {
                break refusal;
            }
            match ready!(Pin::new(&mut self.source).poll_frame(context)).transpose()?.map(Frame::into_data) {
                Some(Ok(bytes)) => match self.signer.push(&bytes) {
                    Ok(signed) if signed.is_empty() => {}
                    Ok(signed) => return Poll::Ready(Some(Ok(Frame::data(signed)))),
                    Err(why) => break malformed(why),
                },
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => match self.signer.finish() {
                    Ok(()) => return Poll::Ready(None),
                    Err(why) => break malformed(why),
                },
            }
        };
        self.exchange.cut(refusal);
        Poll::Ready(Some(Err(Aborted)))
    }
}
