//! Connections that do not know of the gateway: redirected by a firewall, or sent here by DNS.

use std::sync::Arc;

use http::Method;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::intercept::{self, Interception};
use crate::{
    model::{Endpoint, Host, Target},
    policy::{Intent, Reason, Refusal},
    proxy::{
        client::{ClientConnection, Ingress},
        exchange::{InFlight, Record},
        request::identify::{self, Identified},
        tunnel::{
            passthrough::{self, Passthrough},
            sniff::{Peeked, Protocol},
        },
    },
};

enum Opened {
    Passthrough(Passthrough),
    /// There is more to decide inside.
    Intercepted(Interception),
}

pub(super) async fn serve(client: Arc<ClientConnection>, stream: TcpStream) {
    let Ingress::Transparent { destination, .. } = client.ingress else { return };
    let mut socket = Peeked::new(stream);
    let opening = async {
        let protocol = socket.protocol(destination.is_none_or(|address| [80, 443].contains(&address.port()))).await?;
        let name = if protocol == Protocol::Tls { socket.server_name().await? } else { None };
        std::io::Result::Ok((protocol, name))
    };
    let deadline = client.proxy.live.current().limits.handshake_timeout.0;
    let Some(Ok(Ok((protocol, name)))) = client.proxy.draining.run_until_cancelled(timeout(deadline, opening)).await
    else {
        return;
    };
    if protocol == Protocol::Http {
        return intercept::serve_plain(client, socket).await;
    }

    let record = Record::begin(client, &Method::CONNECT);
    let host = name.or(destination.map(|address| Host::Address(address.ip().to_canonical())));
    let endpoint = host.map(|host| Endpoint { host, port: destination.map_or(443, |address| address.port()) });
    match open(record.clone(), endpoint).await {
        Ok(Opened::Passthrough(tunnel)) => drop(tunnel.relay(socket, |_| false).await),
        Ok(Opened::Intercepted(interception)) => {
            // The record would keep the space's present version in memory for as long as the connection lasts.
            drop(record);
            interception.serve(socket, protocol).await;
        }
        Err(refusal) => record.note_refusal(refusal.reason, None),
    }
}

async fn open(record: Arc<Record>, endpoint: Option<Endpoint>) -> Result<Opened, Refusal> {
    let target = endpoint.map(|endpoint| Target { endpoint, tls: true });
    if let Some(target) = &target {
        record.note_destination(target, None);
    }
    let live = &record.client.proxy.live;
    let Identified { caller, space } = identify::redirected(&record, &live.current())?;
    let target = target.ok_or_else(|| Refusal::new(Reason::BadRequest, "the connection names no server"))?;
    if passthrough::decide(&space, &target.endpoint).is_none() {
        return Ok(Opened::Intercepted(Interception { record, caller, target }));
    }
    let intent = Intent::of_tunnel(&target.endpoint);
    let in_flight = InFlight::begin(record.clone(), caller, target, 0, &live.current().limits)?;
    Passthrough::dial(in_flight, intent).await.map(Opened::Passthrough)
}
