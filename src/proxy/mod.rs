//! The listeners and the one pipeline that every request goes through.

mod admit;
mod base_url;
mod body;
mod connect;
mod decode;
mod exchange;
mod explain;
mod failure;
mod forward;
mod gather;
mod headers;
mod inside;
mod internal;
mod limits;
mod listener;
mod masking;
mod origin;
mod pipeline;
mod refuse;
mod relay;
mod serve;
mod signed_chunks;
pub(crate) mod sniff;
mod transparent;
mod tunnel;
pub(crate) mod websocket;

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU8, AtomicU64, Ordering::Relaxed},
    },
};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    audit::Audit,
    metrics::Metrics,
    model::{Host, Target},
    snapshot::{Identity, Live},
};

#[cfg(any(test, fuzzing))]
pub(crate) use base_url::BaseUrl;
pub(crate) use explain::{Explanation, explain};
pub(crate) use listener::{Listener, accept};

pub(crate) struct Proxy {
    live: Arc<Live>,
    audit: Audit,
    metrics: Arc<Metrics>,
    /// Answers for `moatgate.internal`.
    internal: axum::Router,
    /// Every connection and tunnel, so that shutdown can wait for them.
    tasks: TaskTracker,
    draining: CancellationToken,
    slots: Arc<limits::ConnectionSlots>,
    /// Counts down by the second after a connection could not be accepted.
    overloaded_for: AtomicU8,
}

impl Proxy {
    pub(crate) fn new(live: Arc<Live>, audit: Audit, metrics: Arc<Metrics>, internal: axum::Router) -> Arc<Self> {
        Arc::new(Self {
            live,
            audit,
            metrics,
            internal,
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            slots: Arc::default(),
            overloaded_for: AtomicU8::new(0),
        })
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.slots.taken()
    }

    /// Why a load balancer should send connections elsewhere.
    pub(crate) fn unreadiness(&self) -> Option<&'static str> {
        let is_full = self.overloaded_for.load(Relaxed) > 0;
        self.draining.is_cancelled().then_some("draining").or(is_full.then_some("out of connections"))
    }

    /// Stops accepting, closes idle connections, and waits for the rest to end.
    pub(crate) async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// One connection from a space.
struct ClientConnection {
    proxy: Arc<Proxy>,
    peer: SocketAddr,
    slot: Arc<limits::ConnectionSlot>,
    ingress: Ingress,
    /// Counts of its exchanges.
    begun: AtomicU64,
    ended: AtomicU64,
}

impl ClientConnection {
    fn new(proxy: Arc<Proxy>, peer: SocketAddr, slot: Arc<limits::ConnectionSlot>, ingress: Ingress) -> Arc<Self> {
        Arc::new(Self { proxy, peer, slot, ingress, begun: AtomicU64::new(0), ended: AtomicU64::new(0) })
    }
}

enum Ingress {
    /// Each request says who sends it and where it goes. One that does not is from the space that
    /// had the peer's address when the connection was accepted.
    Listener { at_address: Option<Identity> },
    /// Redirected here. Only the address says who sends a request.
    Transparent { at_address: Option<Identity>, destination: Option<SocketAddr> },
    /// Inside a CONNECT or a redirected TLS connection, which settled both for the whole connection.
    Tunnel { identity: Identity, proof: admit::IdentifiedBy, target: Target, server_name: Option<Host> },
}
