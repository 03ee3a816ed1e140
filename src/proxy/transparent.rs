//! Connections that do not know of the gateway: redirected by a firewall, or sent here by DNS.

use std::sync::Arc;

use http::Method;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::exchange::Exchange;
use super::sniff::{Peeked, Protocol};
use super::{ClientConnection, Ingress, admit, inside, tunnel};
use crate::model::{Endpoint, Host, Target};
use crate::policy::{Reason, Refusal};

pub(super) async fn serve(client: Arc<ClientConnection>, stream: TcpStream) {
    let Ingress::Transparent { destination, .. } = client.ingress else { return };
    let mut socket = Peeked::new(stream);
    let opening = async {
        let protocol = socket.protocol(destination.is_none_or(|address| [80, 443].contains(&address.port()))).await?;
        let name = if protocol == Protocol::Tls { socket.server_name().await? } else { None };
        std::io::Result::Ok((protocol, name))
    };
    let patience = client.proxy.live.snapshot().limits.handshake_timeout.0;
    let Some(Ok(Ok((protocol, name)))) = client.proxy.draining.run_until_cancelled(timeout(patience, opening)).await
    else {
        return;
    };
    if protocol == Protocol::Http {
        return inside::serve_plain(client, socket).await;
    }

    let exchange = Exchange::begin(client, &Method::CONNECT);
    let host = name.or(destination.map(|address| Host::Address(address.ip().to_canonical())));
    let endpoint = host.map(|host| Endpoint { host, port: destination.map_or(443, |address| address.port()) });
    match open(&exchange, endpoint).await {
        Ok(Some(upstream)) => super::relay::run(&exchange, socket, upstream).await,
        Ok(None) => inside::serve(exchange, socket, protocol).await,
        Err(refusal) => exchange.dropped(refusal.reason),
    }
}

/// The way out, or `None` where there is more to decide inside.
async fn open(exchange: &Arc<Exchange>, endpoint: Option<Endpoint>) -> Result<Option<TcpStream>, Refusal> {
    let reading = exchange.client.proxy.live.read();
    let target = endpoint.map(|endpoint| exchange.aim_at(Target { endpoint, tls: true }, None));
    let space = admit::at_address(exchange, &reading.snapshot)?;
    let target = target.ok_or_else(|| Refusal::new(Reason::BadRequest, "the connection names no server"))?;
    match super::tunnel::decide(&space.version.grant, &target.endpoint) {
        Some(permit) => tunnel::dial(exchange, permit?, &reading).await.map(Some),
        None => Ok(None),
    }
}
