//! Reading a request's body before deciding on it.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, StatusCode};
use http_body::Frame;
use http_body_util::BodyExt;
use percent_encoding::percent_decode_str;
use tokio::time::timeout;

use super::{
    PushReader, UPLOAD_WINDOW,
    charged::{LARGEST_MESSAGE, declared_length},
};
use crate::{
    approvals::{BodyRead, MOST_SHOWN},
    policy::{Content, Grant, Reason, Refusal, RequestView},
    proxy::{
        exchange::Exchange,
        limits::{Reservation, Resource},
    },
    upstream::{Aborted, Body},
};

const LARGEST_ON_WORKER: usize = 16 << 10;
/// Copies of smaller bodies are bounded by the number of a space's blocking jobs.
const LARGE: usize = 1 << 20;
const DECODER_MEMORY: usize = 96 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    /// As much of a push as is judged.
    Start,
    /// The body is over this limit.
    TooLarge(usize),
}

/// The start of a body, or all of it. It is sent on with whatever was not read.
pub(crate) struct Buffered {
    data: Bytes,
    trailers: Option<HeaderMap>,
    rest: Body,
    extent: Extent,
    has_ended: bool,
    /// Whether a person was shown the request, and so must have seen any trailers that are sent.
    was_shown: bool,
    push: Option<PushReader>,
    whole_bodies: Reservation,
    memory: Reservation,
}

impl Buffered {
    /// Reads up to `limits.buffered_body`, within `limits.body_timeout`. Of a push it reads only the commands.
    pub(crate) async fn read(
        exchange: &Exchange,
        headers: &HeaderMap,
        body: Body,
        push: Option<PushReader>,
    ) -> Result<Self, Refusal> {
        let limits = exchange.limits();
        let whole_bodies = exchange.quota().take(Resource::WholeBodies, 0, &limits)?;
        let memory = exchange.memory().empty();
        let mut buffered = Self {
            data: Bytes::new(),
            trailers: None,
            rest: body,
            extent: Extent::Whole,
            has_ended: false,
            was_shown: false,
            push,
            whole_bodies,
            memory,
        };
        let (limit, deadline) = (limits.buffered_body.0, limits.body_deadline());
        if buffered.push.is_none() && declared_length(headers).is_some_and(|length| length > limit) {
            buffered.extent = Extent::TooLarge(limit);
            return Ok(buffered);
        }
        buffered.extent = timeout(deadline, buffered.fill(limit, declared_length(headers)))
            .await
            .map_err(|_| too_slow(deadline))??;
        Ok(buffered)
    }

    /// Reads as much as a person is shown, even of a body that is too large to judge.
    pub(crate) async fn read_to_show(&mut self, deadline: Duration) -> Result<(), Refusal> {
        self.was_shown = true;
        if matches!(self.extent, Extent::TooLarge(_)) && !self.has_ended && self.data.len() <= MOST_SHOWN {
            timeout(deadline, self.fill(MOST_SHOWN, None)).await.map_err(|_| too_slow(deadline))??;
        }
        Ok(())
    }

    pub(crate) fn as_read(&self, headers: &HeaderMap) -> BodyRead<'_> {
        let (declared_length, trailers) = (declared_length(headers), self.trailers.as_ref());
        BodyRead { start: &self.data, is_whole: self.has_ended, declared_length, trailers }
    }

    async fn fill(&mut self, limit: usize, declared_length: Option<usize>) -> Result<Extent, Refusal> {
        let mut data = BytesMut::from(std::mem::take(&mut self.data));
        if let Some(length) = declared_length.filter(|length| *length > LARGEST_MESSAGE) {
            // `charged` counts this much of such a body against the space until it has come.
            data.reserve(length.min(UPLOAD_WINDOW as usize));
        }
        let extent = loop {
            let Some(frame) = self.rest.frame().await else {
                self.has_ended = true;
                break Extent::Whole;
            };
            let frame = frame.map_err(|_| Refusal::new(Reason::BadRequest, "the request's body was cut short"))?;
            match frame.into_data() {
                Ok(bytes) => {
                    self.whole_bodies.resize(data.len() + bytes.len())?;
                    self.memory.resize(data.len() + bytes.len())?;
                    // Growing by steps would leave copies behind. Room that is never written takes no memory.
                    if data.len() > LARGE && data.capacity() < data.len() + bytes.len() && self.push.is_none() {
                        data.reserve(declared_length.unwrap_or(limit).saturating_sub(data.len()));
                    }
                    data.extend_from_slice(&bytes);
                }
                Err(frame) => self.trailers = frame.into_trailers().ok(),
            }
            let has_enough = self.push.as_mut().is_some_and(|push| push.has_enough_in(&data));
            if let Some(decoded) = self.push.as_ref().and_then(PushReader::decoded_start) {
                self.memory.resize(data.len() + decoded.len() + DECODER_MEMORY)?;
            }
            if has_enough {
                break Extent::Start;
            }
            if data.len() > limit {
                break Extent::TooLarge(limit);
            }
        };
        self.data = data.freeze();
        Ok(extent)
    }

    /// Whether parsing or hashing the body on a traffic worker would stall other spaces.
    pub(crate) fn is_slow_to_process(&self) -> bool {
        matches!(self.content(), Content::Whole(text) | Content::Start(text) if text.len() > LARGEST_ON_WORKER)
    }

    /// Reserves memory for what reading a large body copies out of it. A body that is only passed on or hashed needs none.
    pub(crate) fn reserve_for_copies(&self, view: &RequestView<'_>, grant: &Grant) -> Result<Reservation, Refusal> {
        let may_be_graphql = || {
            let path = percent_decode_str(view.path).decode_utf8_lossy().to_lowercase();
            let mounts =
                grant.service_at(view.target, view.path).into_iter().flat_map(|service| &service.conventions.graphql);
            let mut last_parts = mounts.filter_map(|mount| mount.path.trim_end_matches('/').rsplit(['/', '*']).next());
            path.contains("graphql") || last_parts.any(|part| path.contains(&part.to_lowercase()))
        };
        let is_copied = self.data.len() > LARGE && (may_be_graphql() || view.media_type().contains("urlencoded"));
        self.memory.another(if is_copied { 2 * self.data.len() } else { 0 })
    }

    pub(crate) fn content(&self) -> Content<'_> {
        match self.extent {
            Extent::Whole => Content::Whole(&self.data),
            Extent::Start => {
                Content::Start(self.push.as_ref().and_then(PushReader::decoded_start).unwrap_or(&self.data))
            }
            Extent::TooLarge(limit) => Content::TooLarge(limit),
        }
    }

    pub(crate) fn whole_mut(&mut self) -> Option<&mut Bytes> {
        (self.extent == Extent::Whole).then_some(&mut self.data)
    }

    /// A copy of a whole body with one part replaced. `None` if the space has no room for it.
    pub(crate) fn edited(&self, part: std::ops::Range<usize>, text: &[u8]) -> Option<Self> {
        let pieces = [self.data.get(..part.start)?, text, self.data.get(part.end..)?];
        let memory = self.memory.another(pieces.iter().map(|piece| piece.len()).sum()).ok()?;
        (self.extent == Extent::Whole).then(|| Self {
            data: pieces.concat().into(),
            trailers: self.trailers.clone(),
            rest: Body::default(),
            push: None,
            whole_bodies: self.whole_bodies.empty(),
            memory,
            ..*self
        })
    }

    /// Reads the rest and drops it, for as long as it keeps coming. git hears a refusal only once it has sent its pack.
    pub(crate) async fn discard(self, patience: Duration) {
        let Self { mut rest, .. } = self;
        while let Ok(Some(Ok(_))) = timeout(patience, rest.frame()).await {}
    }
}

impl http_body::Body for Buffered {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        if !self.data.is_empty() {
            let data = std::mem::take(&mut self.data);
            self.push = None;
            // The reservation goes with the data, which may wait for a slow upstream after this body is dropped.
            return Poll::Ready(Some(Ok(Frame::data(self.memory.split_off(usize::MAX).attach_to(data)))));
        }
        if let Some(trailers) = self.trailers.take() {
            return Poll::Ready(Some(Ok(Frame::trailers(trailers))));
        }
        let frame = ready!(Pin::new(&mut self.rest).poll_frame(context));
        Poll::Ready(frame.filter(|frame| !(self.was_shown && frame.as_ref().is_ok_and(Frame::is_trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.trailers.is_none() && self.rest.is_end_stream()
    }
}

fn too_slow(deadline: Duration) -> Refusal {
    let why = format!(
        "the gateway must read this request whole, and its body took over {}. \
         Send it faster; the gateway's operator can raise limits.body_timeout",
        humantime::format_duration(deadline)
    );
    Refusal::new(Reason::LimitExceeded, why).with_status(StatusCode::REQUEST_TIMEOUT)
}
