//! A request after each stage. Its type says what is known by then, so no stage can run before the one it needs.

use std::sync::Arc;

use http::{Request, request::Parts};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;

use crate::{
    credentials::AppliedKey,
    policy::{Permit, Refusal},
    proxy::{body::Buffered, exchange::Exchange},
    snapshot::Space,
    upstream::{Body, Reply, Route},
    vendors::ReplySearch,
};

/// The space and the target are known. The body waits in the exchange's record.
pub(super) struct Received {
    pub(super) exchange: Arc<Exchange>,
    pub(super) space: Arc<Space>,
    pub(super) head: Box<Parts>,
}

/// The space has room for the request, and the head is what the upstream would get.
pub(super) struct Admitted {
    pub(super) exchange: Arc<Exchange>,
    pub(super) space: Arc<Space>,
    pub(super) head: Box<Parts>,
    pub(super) body: Body,
}

/// Policy allows the request.
pub(super) struct Permitted {
    pub(super) exchange: Arc<Exchange>,
    pub(super) space: Arc<Space>,
    pub(super) permit: Arc<Permit>,
    pub(super) head: Box<Parts>,
    pub(super) body: Upload,
}

/// If the request is an AI call, its budgets have room for it, and its record has a meter.
pub(super) struct Budgeted(pub(super) Permitted);

/// The request has the real key, if its permit names one, and is ready to send.
pub(super) struct Keyed {
    pub(super) exchange: Arc<Exchange>,
    pub(super) permit: Arc<Permit>,
    pub(super) key: KeyUse,
    pub(super) route: Route,
    pub(super) request: Box<Request<Body>>,
}

/// The head of the upstream's reply has arrived, and is not yet masked.
pub(super) struct Replied {
    pub(super) exchange: Arc<Exchange>,
    pub(super) permit: Arc<Permit>,
    pub(super) key: KeyUse,
    pub(super) reply: Reply,
    /// The space's connection, if it asked for a WebSocket.
    pub(super) upgrade: Option<OnUpgrade>,
}

pub(super) enum Upload {
    Streamed(Body),
    /// The body was read ahead, because policy needed to see it.
    Buffered(Box<Buffered>),
}

impl Upload {
    pub(super) fn into_body(self) -> Body {
        match self {
            Self::Streamed(body) => body,
            Self::Buffered(buffered) => buffered.boxed(),
        }
    }
}

pub(super) enum KeyUse {
    Added(AppliedKey, ReplySearch),
    /// `not_covered` says why the team's credential had no token for the request, if one was wanted.
    Keyless {
        not_covered: Option<Refusal>,
    },
}
