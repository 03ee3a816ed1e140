//! The body of the reply to a request that carried a real key, with that key blanked out.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;
use tokio::time::{Sleep, sleep};

use super::decode;
use crate::mask::{Field, Framing, Mask, Masker};
use crate::policy::Refusal;
use crate::proxy::exchange::Exchange;
use crate::upstream::{Aborted, Body};
use crate::vendors::{ReplySearch, Search};

/// How long a stream may be quiet before what is held back goes out.
const LONGEST_HOLD: Duration = Duration::from_millis(250);

pub(crate) fn masked(
    exchange: &Exchange,
    mask: Mask,
    search: ReplySearch,
    head: &mut Parts,
    body: Body,
) -> Result<Body, Refusal> {
    let search = if head.status.is_success() { search.on_success } else { search.on_failure };
    let field = match search {
        _ if body.is_end_stream() => return Ok(body),
        Search::Skipped => return Ok(body),
        Search::ForKey => None,
        Search::ForKeyAnd(field) => Some(field),
    };
    let label = head.headers.get(CONTENT_TYPE).map_or(&[][..], |label| label.as_bytes());
    let framing = Framing::of(label);
    let source = Some(decode::decoded(exchange, &mut head.headers, body)?);
    Ok(Masked {
        source,
        masker: Masker::new(mask),
        field,
        framing,
        ready: VecDeque::new(),
        trailers: None,
        quiet: None,
    }
    .boxed())
}

struct Masked {
    /// The upstream's body. `None` once it has ended.
    source: Option<Body>,
    masker: Masker,
    field: Option<Field>,
    framing: Option<Framing>,
    ready: VecDeque<Bytes>,
    trailers: Option<HeaderMap>,
    quiet: Option<Pin<Box<Sleep>>>,
}

impl Masked {
    fn take_in(&mut self, chunk: Bytes, is_last: bool) {
        let chunk = match &mut self.field {
            Some(field) => field.blank(chunk),
            None => chunk,
        };
        let finished = if is_last {
            Some(chunk.len())
        } else {
            self.framing.as_mut().and_then(|framing| framing.last_end(&chunk))
        };
        self.ready.extend(self.masker.push(chunk, finished).into_iter().filter(|bytes| !bytes.is_empty()));
        self.quiet = None;
        if is_last {
            self.source = None;
        }
    }
}

impl http_body::Body for Masked {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        let this = self.get_mut();
        loop {
            if let Some(bytes) = this.ready.pop_front() {
                return Poll::Ready(Some(Ok(Frame::data(bytes))));
            }
            let Some(source) = &mut this.source else {
                return Poll::Ready(this.trailers.take().map(|trailers| Ok(Frame::trailers(trailers))));
            };
            match Pin::new(&mut *source).poll_frame(context)?.map(|frame| frame.map(Frame::into_data)) {
                Poll::Ready(Some(Ok(chunk))) => {
                    let is_last = source.is_end_stream();
                    this.take_in(chunk, is_last);
                }
                Poll::Ready(end) => {
                    this.trailers = end.and_then(|frame| frame.err()?.into_trailers().ok());
                    if let Some(trailers) = &mut this.trailers {
                        this.masker.mask().blank_headers(trailers);
                    }
                    this.take_in(Bytes::new(), true);
                }
                Poll::Pending if this.masker.is_holding() => {
                    ready!(this.quiet.get_or_insert_with(|| Box::pin(sleep(LONGEST_HOLD))).as_mut().poll(context));
                    this.ready.push_back(this.masker.release());
                }
                Poll::Pending => return Poll::Pending,
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_none() && self.ready.is_empty() && self.trailers.is_none()
    }
}
