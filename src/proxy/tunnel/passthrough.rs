//! Connections that pass untouched.

use std::sync::Arc;

use http::StatusCode;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use super::relay;
use crate::{
    model::Endpoint,
    policy::{self, Halt, Intent, Permit, Refusal},
    proxy::{exchange::InFlight, failure::upstream_failure},
    snapshot::Space,
    upstream::Route,
};

/// The decision on a connection that is not to be decrypted. `None` where there is more to decide inside.
pub(crate) fn decide(space: &Space, endpoint: &Endpoint) -> Option<Result<Permit, Refusal>> {
    match policy::decide(&space.version.grant, Intent::of_tunnel(endpoint)) {
        Err(Halt::NeedsContent) => None,
        decided => Some(decided.map_err(Halt::into_refusal)),
    }
}

/// A permitted tunnel whose far end is connected.
pub(crate) struct Passthrough {
    in_flight: Arc<InFlight>,
    upstream: TcpStream,
}

impl Passthrough {
    pub(crate) async fn dial(in_flight: Arc<InFlight>, space: Arc<Space>, permit: Permit) -> Result<Self, Refusal> {
        in_flight.hold_permit(&Arc::new(permit), &space)?;
        let route = Route::keyless(in_flight.target.clone());
        let way_out = in_flight.proxy().live.current().upstream.clone();
        let dialled = in_flight.unless_cut(way_out.tunnel(&route, &in_flight.quota().lookups)).await?;
        let (upstream, address) = dialled.map_err(|failure| upstream_failure(&route.target, &failure))?;
        in_flight.note_connected(address)?;
        in_flight.record.note_answer(StatusCode::OK);
        Ok(Self { in_flight, upstream })
    }

    pub(crate) async fn relay(self, space_side: impl AsyncRead + AsyncWrite) {
        relay::run(&self.in_flight, space_side, self.upstream).await;
    }
}
