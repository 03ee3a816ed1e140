//! A connection whose space and destination are settled, and whose requests are decided one by one.

use std::io;
use std::sync::Arc;

use rustls::server::Acceptor;
use time::OffsetDateTime;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use super::exchange::Exchange;
use super::serve::{self, Handler, HeaderCase, Socket};
use super::sniff::Protocol;
use super::{ClientConnection, Ingress, admit, pipeline, relay, tunnel};
use crate::model::{Host, Target};
use crate::policy::{self, Halt, Intent, Reason, Refusal};

/// Each request inside gets an audit line of its own, so `exchange` gets one only if there can be none.
pub(super) async fn serve(exchange: Arc<Exchange>, socket: impl Socket, protocol: Protocol) {
    match protocol {
        // Node's fetch sends plain HTTP through CONNECT too.
        Protocol::Http => Box::pin(serve_plain(enter(exchange, false, None), socket)).await,
        Protocol::Other => {
            Box::pin(pass_other(&exchange, socket)).await.unwrap_or_else(|refusal| exchange.dropped(refusal.reason))
        }
        Protocol::Tls => {
            let Some((tls, name)) = Box::pin(handshake(&exchange, socket)).await else { return };
            let client = enter(exchange, true, name);
            match tls.get_ref().1.alpn_protocol() {
                Some(b"h2") => Box::pin(serve::http2(&client, tls, handler(&client))).await,
                _ => Box::pin(serve::http1(&client.proxy, tls, handler(&client), HeaderCase::Lowered)).await,
            }
        }
    }
}

pub(super) async fn serve_plain(client: Arc<ClientConnection>, socket: impl Socket) {
    serve::http1(&client.proxy, socket, handler(&client), HeaderCase::Kept).await;
}

fn handler(client: &Arc<ClientConnection>) -> impl Handler + use<> {
    let client = client.clone();
    move |request| pipeline::handle(client.clone(), request)
}

fn enter(exchange: Arc<Exchange>, tls: bool, server_name: Option<Host>) -> Arc<ClientConnection> {
    exchange.leave_out_of_audit();
    let ((space, target), outer) = (exchange.admitted(), &exchange.client);
    let target = Target { endpoint: target.endpoint.clone(), tls };
    let ingress = Ingress::Tunnel { identity: space.identity.clone(), proof: exchange.proof(), target, server_name };
    ClientConnection::new(outer.proxy.clone(), outer.peer, outer.slot.clone(), ingress)
}

/// Such as SSH, where there is only the host to decide on.
async fn pass_other(exchange: &Arc<Exchange>, socket: impl Socket) -> Result<(), Refusal> {
    let (client, (space, target)) = (&exchange.client, exchange.admitted());
    let upstream = {
        let reading = client.proxy.live.read();
        let space = admit::as_it_is_now(&reading.snapshot, &space.identity, exchange.proof(), client.peer.ip())?;
        tunnel::dial(
            exchange,
            policy::decide(&space.version.grant, Intent::of_other_protocol(&target.endpoint))
                .map_err(Halt::into_refusal)?,
            &reading,
        )
        .await?
    };
    relay::run(exchange, socket, upstream).await;
    Ok(())
}

/// With the server name that the client asked for.
async fn handshake<S: Socket>(exchange: &Exchange, socket: S) -> Option<(Box<TlsStream<S>>, Option<Host>)> {
    let (proxy, (space, target)) = (&exchange.client.proxy, exchange.admitted());
    let patience = proxy.live.snapshot().limits.handshake_timeout.0;
    let Some(result) = proxy.draining.run_until_cancelled(timeout(patience, accept_tls(exchange, socket))).await else {
        exchange.leave_out_of_audit();
        return None;
    };
    match result.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(Ok(accepted)) => return Some(accepted),
        Ok(Err(refusal)) => exchange.dropped(refusal.reason),
        Err(error) => {
            tracing::warn!(
                space = %space.identity.name, host = %target.host(), %error,
                "a client broke off its TLS handshake; it may not trust the gateway's CA"
            );
            exchange.dropped(Reason::HandshakeFailed);
        }
    }
    None
}

/// Answers for the name that the client asks for, even a wrong one, so that it can read the refusal.
async fn accept_tls<S: Socket>(
    exchange: &Exchange,
    socket: S,
) -> io::Result<Result<(Box<TlsStream<S>>, Option<Host>), Refusal>> {
    let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
    let name = start.client_hello().server_name().map(str::parse::<Host>).transpose().map_err(io::Error::other)?;
    let (client, (space, target), now) = (&exchange.client, exchange.admitted(), OffsetDateTime::now_utc());
    let (snapshot, host) = (client.proxy.live.snapshot(), name.as_ref().unwrap_or(target.host()));
    let config = match snapshot.leaves.cached(host, now) {
        Some(config) => config,
        None => {
            let limits = &snapshot.limits;
            let quota = client.slot.claim(&space.identity, limits);
            if let Err(refusal) = quota.and_then(|quota| quota.mint_certificate(limits)) {
                return Ok(Err(refusal));
            }
            snapshot.leaves.server_config(host, now).map_err(io::Error::other)?
        }
    };
    Ok(Ok((Box::new(start.into_stream(config).await?), name)))
}
