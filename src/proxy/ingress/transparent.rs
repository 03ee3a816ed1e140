//! Connections that do not know of the gateway: redirected by a firewall, or sent here by DNS.

use std::sync::Arc;

use http::Method;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::intercept::{self, Interception};
use crate::{
    model::{Endpoint, Host, Target},
    net::ReadAhead,
    policy::{Intent, Reason, Refusal},
    proxy::{
        client::{ClientConnection, Ingress},
        exchange::Record,
        request::identify::{self, Identified},
        tunnel::{
            passthrough::{self, Passthrough},
            sniff::Protocol,
        },
    },
};

pub(super) async fn serve(client: Arc<ClientConnection>, stream: TcpStream) {
    let Ingress::Transparent { destination, .. } = client.ingress else { return };
    let mut socket = ReadAhead::new(stream);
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
    let (Identified { caller, space }, target) = match admit(&record, endpoint) {
        Ok(admitted) => admitted,
        Err(refusal) => return record.note_refusal(&refusal, None),
    };
    let is_inspected = passthrough::decide(&space, &target.endpoint).is_none();
    // The space's present version must not stay in memory for as long as the connection lasts.
    drop(space);
    if is_inspected {
        return Interception { record: record.into(), caller, target }.serve(socket, protocol).await;
    }
    let intent = Intent::of_tunnel(&target.endpoint);
    if let Some(tunnel) = Passthrough::dial_or_log(record, caller, target, intent).await {
        tunnel.relay(socket, |_| false).await;
    }
}

fn admit(record: &Record, endpoint: Option<Endpoint>) -> Result<(Identified, Target), Refusal> {
    let target = endpoint.map(|endpoint| Target { endpoint, tls: true });
    if let Some(target) = &target {
        record.note_destination(target, None);
    }
    let identified = identify::redirected(record, &record.client.proxy.live.current())?;
    Ok((identified, target.ok_or_else(|| Refusal::new(Reason::BadRequest, "the connection names no server"))?))
}
