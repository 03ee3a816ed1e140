//! A connection whose space and destination are settled, and whose requests are decided one by one.

use std::{io, sync::Arc};

use http::Method;
use rustls::{ServerConfig, server::Acceptor};
use time::OffsetDateTime;
use tokio::time::timeout;
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};

use super::serve::{self, Handler, HeaderCase, Socket};
use crate::{
    model::{Host, Target},
    net::ReadAhead,
    policy::{Intent, Reason, Refusal},
    proxy::{
        client::{Caller, ClientConnection, Ingress},
        exchange::Record,
        request::pipeline,
        tunnel::{passthrough::Passthrough, sniff::Protocol},
    },
    services::catalogue,
};

/// A connection that the gateway inspects. Each request inside gets its own audit line, so `record` is written only if
/// the connection never carries requests.
pub(super) struct Interception {
    /// It is boxed, or the connection's task would keep room for it while it idles.
    pub(super) record: Box<Record>,
    pub(super) caller: Caller,
    pub(super) target: Target,
}

enum HandshakeFailure {
    Refused(Refusal),
    Broken(io::Error),
}

impl From<io::Error> for HandshakeFailure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

impl Interception {
    /// For a connection that began as a tunnel, and whose record is closed.
    pub(super) fn anew(client: Arc<ClientConnection>, caller: Caller, target: Target) -> Self {
        let record = Record::begin(client, &Method::CONNECT);
        record.note_destination(&target, None);
        record.notes().space = caller.space_in(&record.client.proxy.live.current()).ok();
        Self { record: record.into(), caller, target }
    }

    pub(super) async fn serve<S: Socket>(mut self, mut socket: ReadAhead<S>, mut protocol: Protocol) {
        if protocol == Protocol::Other {
            let (client, caller, target) = (self.record.client.clone(), self.caller.clone(), self.target.clone());
            let Some(late) = Box::pin(self.pass_on(socket)).await else { return };
            (socket, protocol) = late;
            self = Self::anew(client, caller, target);
        }
        if protocol == Protocol::Http {
            // Node's fetch sends plain HTTP through CONNECT too.
            return Box::pin(serve_plain(self.into_client(false, None), socket)).await;
        }
        let Some((tls, server_name)) = Box::pin(self.handshake(socket.for_tls())).await else { return };
        let is_vendors = catalogue().iter().any(|service| service.has_host(self.target.host()));
        let case = if is_vendors { HeaderCase::Lowered } else { HeaderCase::Kept };
        let client = self.into_client(true, server_name);
        match tls.get_ref().1.alpn_protocol() {
            Some(b"h2") => Box::pin(serve::http2(&client, tls, handler(&client))).await,
            _ => Box::pin(serve::http1(&client.proxy, tls, handler(&client), case)).await,
        }
    }

    fn into_client(self, tls: bool, server_name: Option<Host>) -> Arc<ClientConnection> {
        self.record.leave_out_of_audit();
        let outer = &self.record.client;
        let ingress = Ingress::Intercepted { caller: self.caller, target: Target { tls, ..self.target }, server_name };
        ClientConnection::new(outer.proxy.clone(), outer.peer, outer.slot.clone(), ingress)
    }

    /// Relays a protocol such as SSH, where there is only the host to decide on.
    /// A client that was only slow to begin its TLS or HTTP is handed back.
    async fn pass_on<S: Socket>(self, socket: ReadAhead<S>) -> Option<(ReadAhead<S>, Protocol)> {
        let intent = Intent::of_other_protocol(&self.target.endpoint);
        let tunnel = Passthrough::dial_or_log(*self.record, self.caller, self.target, intent).await?;
        tunnel.relay(socket, |protocol| *protocol != Protocol::Other).await
    }

    /// Returns the decrypted connection, and the server name that the client asked for.
    async fn handshake<S: Socket>(&self, socket: S) -> Option<(Box<TlsStream<S>>, Option<Host>)> {
        let proxy = &self.record.client.proxy;
        let deadline = proxy.live.current().limits.handshake_timeout.0;
        let Some(ended) = proxy.draining.run_until_cancelled(timeout(deadline, self.accept_tls(socket))).await else {
            self.record.leave_out_of_audit();
            return None;
        };
        match ended.unwrap_or_else(|elapsed| Err(HandshakeFailure::Broken(elapsed.into()))) {
            Ok(accepted) => return Some(accepted),
            Err(HandshakeFailure::Refused(refusal)) => self.record.note_refusal(&refusal, None),
            Err(HandshakeFailure::Broken(error)) => {
                tracing::info!(
                    space = %self.caller.identity.name, host = %self.target.host(), %error,
                    "a client broke off its TLS handshake; it may not trust the gateway's CA"
                );
                self.record.note_refusal(&Refusal::new(Reason::HandshakeFailed, "the handshake was broken off"), None);
            }
        }
        None
    }

    /// Answers for the name that the client asks for, even a wrong one, so that it can read the refusal.
    async fn accept_tls<S: Socket>(&self, socket: S) -> Result<(Box<TlsStream<S>>, Option<Host>), HandshakeFailure> {
        let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
        let name = start.client_hello().server_name().map(str::parse::<Host>).transpose().map_err(io::Error::other)?;
        let config = self.server_config(name.as_ref().unwrap_or(self.target.host()))?;
        Ok((Box::new(start.into_stream(config).await?), name))
    }

    /// A certificate that is not in the cache counts against the space's rate.
    fn server_config(&self, host: &Host) -> Result<Arc<ServerConfig>, HandshakeFailure> {
        let (client, now) = (&self.record.client, OffsetDateTime::now_utc());
        let snapshot = client.proxy.live.current();
        if let Some(config) = snapshot.leaves.cached(host, now) {
            return Ok(config);
        }
        let quota = client.slot.claim(&self.caller.identity, &snapshot.limits).map_err(HandshakeFailure::Refused)?;
        quota.mint_certificate(&snapshot.limits).map_err(HandshakeFailure::Refused)?;
        Ok(snapshot.leaves.server_config(host, now).map_err(io::Error::other)?)
    }
}

pub(super) async fn serve_plain(client: Arc<ClientConnection>, socket: impl Socket) {
    serve::http1(&client.proxy, socket, handler(&client), HeaderCase::Kept).await;
}

fn handler(client: &Arc<ClientConnection>) -> impl Handler + use<> {
    let client = client.clone();
    move |request| pipeline::handle(client.clone(), request)
}
