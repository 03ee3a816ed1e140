//! A connection from a space, and what it says about who is calling.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, atomic::AtomicU64},
};

use super::{limits::ConnectionSlot, state::Proxy};
use crate::{
    model::{Host, Target},
    policy::{Reason, Refusal},
    snapshot::{Identity, Snapshot, Space},
};

pub(super) struct ClientConnection {
    pub(super) proxy: Arc<Proxy>,
    pub(super) peer: SocketAddr,
    pub(super) slot: Arc<ConnectionSlot>,
    pub(super) ingress: Ingress,
    /// The connection is idle while these two counts are equal.
    pub(super) requests_begun: AtomicU64,
    pub(super) requests_ended: AtomicU64,
}

impl ClientConnection {
    pub(super) fn new(proxy: Arc<Proxy>, peer: SocketAddr, slot: Arc<ConnectionSlot>, ingress: Ingress) -> Arc<Self> {
        Arc::new(Self { proxy, peer, slot, ingress, requests_begun: 0.into(), requests_ended: 0.into() })
    }
}

/// How a connection came in.
pub(super) enum Ingress {
    /// On the proxy listener, each request says who sends it and where it goes. One that does not is from the space
    /// that had the peer's address when the connection was accepted.
    Listener { at_address: Option<Identity> },
    /// The connection was redirected here, so only the address says who sends a request.
    Transparent { at_address: Option<Identity>, destination: Option<SocketAddr> },
    /// The inside of a CONNECT or a redirected TLS connection, which fixes the caller and target of all its requests.
    Intercepted { caller: Caller, target: Target, server_name: Option<Host> },
}

/// A space that has shown who it is. Unlike a [`Space`], it stays valid when the space gets another version.
#[derive(Clone)]
pub(super) struct Caller {
    pub(super) identity: Identity,
    pub(super) identified_by: IdentifiedBy,
    pub(super) peer: IpAddr,
}

#[derive(Clone, Copy)]
pub(super) enum IdentifiedBy {
    Secret,
    Address,
}

impl Caller {
    /// The space as the snapshot has it, if the caller's proof still holds.
    pub(super) fn space_in(&self, snapshot: &Snapshot) -> Result<Arc<Space>, Refusal> {
        let proof_holds = |space: &Arc<Space>| match self.identified_by {
            IdentifiedBy::Secret => space.may_call_from(self.peer),
            IdentifiedBy::Address => space.has_address(self.peer),
        };
        snapshot.spaces.with_identity(&self.identity).filter(proof_holds).ok_or_else(|| {
            let why = "the space that opened this connection was removed, or got new credentials or addresses";
            Refusal::new(Reason::IdentityRequired, why)
        })
    }
}
