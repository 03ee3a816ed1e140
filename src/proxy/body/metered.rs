//! The reply to an AI call, which its meter reads on the way.

use std::sync::Arc;

use bytes::Bytes;
use http::{header::CONTENT_LENGTH, response::Parts};
use http_body_util::BodyExt;

use super::{events::Events, filtered::filtered};
use crate::{
    credentials::BodyFilter,
    policy::{Refusal, json},
    proxy::exchange::Exchange,
    upstream::Body,
};

/// The chunk that has only the usage is far shorter than this.
const LARGEST_HELD: usize = 16 << 10;

/// The body must already be decoded.
pub(crate) fn metered(exchange: &Arc<Exchange>, head: &mut Parts, body: Body) -> Result<Body, Refusal> {
    let metered = exchange.clone();
    if exchange.record.with_usage(|usage| usage.has_asked_for_usage) == Some(true) {
        head.headers.remove(CONTENT_LENGTH);
        return filtered(
            exchange,
            body,
            Box::new(WithoutUsageChunk { exchange: metered, events: Events::new(true, LARGEST_HELD) }),
        );
    }
    let reading = body.map_frame(move |frame| {
        if let Some(bytes) = frame.data_ref() {
            metered.record.with_usage(|usage| usage.push(bytes));
        }
        frame
    });
    Ok(reading.boxed())
}

/// Drops the last chunk of a chat stream, which the gateway asked for and the client does not expect.
struct WithoutUsageChunk {
    exchange: Arc<Exchange>,
    events: Events,
}

impl BodyFilter for WithoutUsageChunk {
    fn push(&mut self, bytes: Bytes) -> Result<Bytes, &'static str> {
        let has_usage = self.exchange.record.with_usage(|usage| usage.push(&bytes)) == Some(true);
        Ok(self.events.push(&bytes, |event| (has_usage && is_only_usage(event)).then(Vec::new)))
    }

    fn pending(&self) -> usize {
        self.events.pending()
    }

    fn finish(&mut self) -> Result<Bytes, &'static str> {
        Ok(self.events.release(|_| None).into())
    }
}

fn is_only_usage(event: &[u8]) -> bool {
    let members = event.trim_ascii().strip_prefix(b"data:").and_then(|data| json::members(data, ["usage", "choices"]));
    let is_empty = |list: &[u8]| list.iter().all(|byte| byte.is_ascii_whitespace() || b"[]".contains(byte));
    matches!(members, Some([Some(_), choices]) if choices.is_none_or(is_empty))
}
