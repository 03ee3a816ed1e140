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
    sniff::Protocol,
};
use crate::{
    approvals::HeldRequest,
    model::{Endpoint, Target},
    net::ReadAhead,
    policy::{Consent, Halt, Intent, Permit, Refusal, ServerName},
    proxy::{
        client::Caller,
        exchange::{Attempt, Claim, Decidable, Exchange, Record},
        failure::upstream_failure,
    },
    snapshot::Space,
    upstream::Route,
};

/// The decision on a connection that is not to be decrypted. `None` where there is more to decide inside.
pub(crate) fn decide(space: &Space, endpoint: &Endpoint) -> Option<Result<Permit, Halt>> {
    Some(space.decide_on(Intent::of_tunnel(endpoint))).filter(|decided| !matches!(decided, Err(Halt::NeedsContent)))
}

impl Decidable for Intent {
    type Allowed = Permit;

    async fn decide(
        &mut self,
        exchange: &Exchange,
        space: &Arc<Space>,
        consent: Option<Consent>,
    ) -> Result<Attempt<Permit>, Refusal> {
        match space.decide_on(self.clone().with_consent(consent)) {
            Err(Halt::NeedsApproval(question)) => {
                let request = HeldRequest::tunnel(&space.version, &question, &exchange.target.endpoint);
                Ok(Attempt::NeedsApproval(question, request.into()))
            }
            decided => decided.map(Attempt::Allowed).map_err(Halt::into_refusal),
        }
    }
}

/// A permitted tunnel whose far end is connected.
pub(crate) struct Passthrough {
    exchange: Arc<Exchange>,
    upstream: TcpStream,
}

impl Passthrough {
    /// Like [`Self::dial`], where there is no HTTP to refuse in. A refusal is only logged.
    pub(in crate::proxy) async fn dial_or_log(
        record: Record,
        caller: Caller,
        target: Target,
        intent: Intent,
    ) -> Option<Self> {
        let claim = Claim::new(&record, caller, 0, &record.client.proxy.live.current().limits);
        let claim = claim.inspect_err(|refusal| record.note_refusal(refusal, None)).ok()?;
        let exchange = Exchange::begin(record, claim, target);
        Self::dial(&exchange, intent).await.inspect_err(|refusal| exchange.record.note_refusal(refusal, None)).ok()
    }

    /// Decides on the tunnel, which may wait for a person, and connects it.
    pub(crate) async fn dial(exchange: &Arc<Exchange>, mut intent: Intent) -> Result<Self, Refusal> {
        let (permit, space) = Box::pin(exchange.decide_or_hold(&mut intent)).await?;
        exchange.hold_permit(&Arc::new(permit), &space)?;
        let route = Route::keyless(exchange.target.clone());
        let way_out = exchange.proxy().live.current().upstream.clone();
        let dialled = exchange.unless_cut(way_out.tunnel(&route, &exchange.quota().lookups)).await?;
        let (upstream, address) = dialled.map_err(|failure| upstream_failure(&route.target, &failure))?;
        exchange.note_connected(address)?;
        exchange.record.note_answer(StatusCode::OK);
        Ok(Self { exchange: exchange.clone(), upstream })
    }

    /// Relays the tunnel, unless the space opens it with something that should be looked into after all. That is
    /// returned, and the server has had none of it.
    pub(crate) async fn relay<S: AsyncRead + AsyncWrite + Unpin>(
        self,
        mut space_side: ReadAhead<S>,
        is_for_inspection: impl Fn(&Protocol) -> bool,
    ) -> Option<(ReadAhead<S>, Protocol)> {
        let server_speaks = async { self.upstream.peek(&mut [0]).await };
        let first_words = async {
            tokio::select! {
                biased;
                protocol = space_side.first_protocol() => protocol,
                _ = server_speaks => None,
            }
        };
        let silence = self.exchange.limits().tunnel_idle_timeout.0;
        match self.exchange.unless_cut(timeout(silence, first_words)).await.ok()?.ok()? {
            Some(protocol) if is_for_inspection(&protocol) => {
                self.exchange.record.leave_out_of_audit();
                return Some((space_side, protocol));
            }
            _ => {}
        }
        let mut check = NameCheck { exchange: &self.exchange, names: ServerNames::default() };
        relay::run_filtered(&self.exchange, space_side, self.upstream, Some(&mut check), None).await;
        self.exchange.end();
        None
    }
}

/// Holds a tunnel to the site that it was permitted for.
struct NameCheck<'a> {
    exchange: &'a Exchange,
    names: ServerNames,
}

impl Filter for NameCheck<'_> {
    fn pass<'a>(&mut self, input: &'a [u8]) -> io::Result<Cow<'a, [u8]>> {
        for name in self.names.push(input) {
            if !matches!(&name, ServerName::Named(host) if host == self.exchange.target.host())
                && let Err(refusal) = self.exchange.note_server_name(name)
            {
                self.exchange.record.note_refusal(&refusal, None);
                return Err(io::ErrorKind::PermissionDenied.into());
            }
        }
        Ok(input.into())
    }

    fn held(&self) -> usize {
        self.names.held()
    }
}
