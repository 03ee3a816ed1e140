//! CONNECT: a look inside where there is something to decide, an untouched tunnel elsewhere.

use std::sync::Arc;

use http::{Request, Response};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use super::intercept::Interception;
use crate::{
    model::{Endpoint, Target},
    net::ReadAhead,
    policy::{Intent, Reason, Refusal},
    proxy::{
        client::ClientConnection,
        exchange::{Claim, Exchange, Record},
        request::{
            identify::{self, Identified},
            refuse,
        },
        tunnel::{
            passthrough::{self, Passthrough},
            sniff::Protocol,
        },
    },
    upstream::Body,
};

pub(super) async fn handle(client: Arc<ClientConnection>, mut request: Request<Incoming>) -> Response<Body> {
    let record = Record::begin(client.clone(), request.method());
    let (Identified { caller, space }, target) = match admit(&record, &request) {
        Ok(admitted) => admitted,
        Err(refusal) => return refuse::respond(&record, &refusal),
    };
    let (proxy, upgrade) = (client.proxy.clone(), hyper::upgrade::on(&mut request));
    // A CONNECT to the gateway itself carries base URLs.
    let is_gateway = target.endpoint == proxy.live.current().advertise.endpoint;
    if is_gateway || passthrough::decide(&space, &target.endpoint).is_none() {
        let expects_http = is_gateway || space.version.grant.expects_http(&target.endpoint);
        proxy.tasks.spawn(look_inside(Interception { record: record.into(), caller, target }, upgrade, expects_http));
        return Response::default();
    }
    let restricts_hosts = space.version.grant.restricts_hosts();
    let exchange = match Claim::new(&record, caller.clone(), 0, &proxy.live.current().limits) {
        Ok(claim) => Exchange::begin(record, claim, target.clone()),
        Err(refusal) => return refuse::respond(&record, &refusal),
    };
    let tunnel = match Passthrough::dial(&exchange, Intent::of_tunnel(&target.endpoint)).await {
        Ok(tunnel) => tunnel,
        Err(refusal) => return refuse::end(&exchange, &refusal),
    };
    proxy.tasks.spawn(async move {
        let Ok(space_side) = upgrade.await else { return };
        // Each plain request names its own site, and there is nothing to decrypt in order to check it.
        let is_for_inspection = |protocol: &Protocol| restricts_hosts && *protocol == Protocol::Http;
        if let Some((socket, protocol)) =
            tunnel.relay(ReadAhead::new(TokioIo::new(space_side)), is_for_inspection).await
        {
            Box::pin(Interception::anew(client, caller, target).serve(socket, protocol)).await;
        }
    });
    Response::default()
}

fn admit(record: &Record, request: &Request<Incoming>) -> Result<(Identified, Target), Refusal> {
    let snapshot = record.client.proxy.live.current();
    let authority = request.uri().authority().map_or("", |authority| authority.as_str());
    let target = authority.parse::<Endpoint>().map(|endpoint| Target { endpoint, tls: true });
    if let Ok(target) = &target {
        record.note_destination(target, None);
    }
    let identified = identify::on_listener(record, &snapshot, request.headers())?;
    record.client.slot.claim(&identified.caller.identity, &snapshot.limits)?;
    let target = target.map_err(|why| Refusal::new(Reason::BadRequest, format!("bad CONNECT target: {why}")))?;
    Ok((identified, target))
}

async fn look_inside(interception: Interception, upgrade: OnUpgrade, expects_http: bool) {
    let Ok(upgraded) = upgrade.await else { return interception.record.leave_out_of_audit() };
    let (proxy, mut socket) = (&interception.record.client.proxy, ReadAhead::new(TokioIo::new(upgraded)));
    let deadline = proxy.live.current().limits.handshake_timeout.0;
    match proxy.draining.run_until_cancelled(timeout(deadline, socket.protocol(expects_http))).await {
        Some(Ok(Ok(protocol))) => interception.serve(socket, protocol).await,
        // Clients open connections ahead of need, and an unused connection is not worth an audit line.
        _ => interception.record.leave_out_of_audit(),
    }
}
