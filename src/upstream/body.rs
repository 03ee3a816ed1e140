//! The one type of body that passes through the gateway, in either direction.

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::BoxBody};

/// A body that ended early. It has no cause inside, since hyper would copy an HTTP/2 cause of
/// "no error" to the other side, where it could pass for a clean end.
#[derive(Debug, thiserror::Error)]
#[error("the body was cut short")]
pub(crate) struct Aborted;

pub(crate) type Body = BoxBody<Bytes, Aborted>;

pub(crate) fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed()
}
