//! Connections that pass untouched.

use std::{borrow::Cow, io, sync::Arc};

use http::StatusCode;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};

use super::{
    relay::{self, Filter},
    server_names::ServerNames,
    sniff::{Peeked, Protocol},
};
use crate::{
    model::Endpoint,
    policy::{Halt, Intent, Permit, Refusal, ServerName},
    proxy::{exchange::InFlight, failure::upstream_failure},
    snapshot::Space,
    upstream::Route,
};

/// The decision on a connection that is not to be decrypted. `None` where there is more to decide inside.
pub(crate) fn decide(space: &Space, endpoint: &Endpoint) -> Option<Result<Permit, Halt>> {
    Some(space.decide_on(Intent::of_tunnel(endpoint))).filter(|decided| !matches!(decided, Err(Halt::NeedsContent)))
}

/// A permitted tunnel whose far end is connected.
pub(crate) struct Passthrough {
    in_flight: Arc<InFlight>,
    upstream: TcpStream,
}

impl Passthrough {
    /// Decides on the tunnel, which may wait for a person, and connects it.
    pub(crate) async fn dial(in_flight: Arc<InFlight>, intent: Intent) -> Result<Self, Refusal> {
        let (permit, space) = Box::pin(in_flight.permit_tunnel(intent)).await?;
        in_flight.hold_permit(&Arc::new(permit), &space)?;
        let route = Route::keyless(in_flight.target.clone());
        let way_out = in_flight.proxy().live.current().upstream.clone();
        let dialled = in_flight.unless_cut(way_out.tunnel(&route, &in_flight.quota().lookups)).await?;
        let (upstream, address) = dialled.map_err(|failure| upstream_failure(&route.target, &failure))?;
        in_flight.note_connected(address)?;
        in_flight.record.note_answer(StatusCode::OK);
        Ok(Self { in_flight, upstream })
    }

    /// Relays the tunnel, unless the space opens it with something that should be looked into after all. That is
    /// returned, and the server has had none of it.
    pub(crate) async fn relay<S: AsyncRead + AsyncWrite + Unpin>(
        self,
        mut space_side: Peeked<S>,
        is_for_inspection: impl Fn(&Protocol) -> bool,
    ) -> Option<(Peeked<S>, Protocol)> {
        let server_speaks = async { self.upstream.peek(&mut [0]).await };
        let first_words = async {
            tokio::select! {
                biased;
                protocol = space_side.first_protocol() => protocol,
                _ = server_speaks => None,
            }
        };
        let silence = self.in_flight.limits().tunnel_idle_timeout.0;
        match self.in_flight.unless_cut(timeout(silence, first_words)).await.ok()?.ok()? {
            Some(protocol) if is_for_inspection(&protocol) => {
                self.in_flight.record.leave_out_of_audit();
                return Some((space_side, protocol));
            }
            _ => {}
        }
        let mut check = NameCheck { in_flight: &self.in_flight, names: ServerNames::default() };
        relay::run_filtered(&self.in_flight, space_side, self.upstream, Some(&mut check), None).await;
        None
    }
}

/// Holds a tunnel to the site that it was permitted for.
struct NameCheck<'a> {
    in_flight: &'a InFlight,
    names: ServerNames,
}

impl Filter for NameCheck<'_> {
    fn pass<'a>(&mut self, input: &'a [u8]) -> io::Result<Cow<'a, [u8]>> {
        for name in self.names.push(input) {
            if !matches!(&name, ServerName::Named(host) if host == self.in_flight.target.host())
                && let Err(refusal) = self.in_flight.note_server_name(name)
            {
                self.in_flight.record.note_refusal(refusal.reason, None);
                return Err(io::ErrorKind::PermissionDenied.into());
            }
        }
        Ok(input.into())
    }

    fn held(&self) -> usize {
        self.names.held()
    }
}
