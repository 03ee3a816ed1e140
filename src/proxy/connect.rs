//! CONNECT: a look inside where there is something to decide, an untouched tunnel elsewhere.

use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use super::exchange::Exchange;
use super::sniff::Peeked;
use super::{ClientConnection, admit, inside, refuse, relay, tunnel};
use crate::model::{Endpoint, Target};
use crate::policy::{Reason, Refusal};
use crate::upstream::Body;

pub(super) async fn handle(client: Arc<ClientConnection>, mut request: Request<Incoming>) -> Response<Body> {
    let exchange = Exchange::begin(client, request.method());
    match open(&exchange, &mut request).await {
        Ok(()) => Response::default(),
        Err(refusal) => refuse::respond(&exchange, &refusal),
    }
}

async fn open(exchange: &Arc<Exchange>, request: &mut Request<Incoming>) -> Result<(), Refusal> {
    let client = exchange.client.clone();
    let reading = client.proxy.live.read();
    let endpoint = request.uri().authority().map_or("", |authority| authority.as_str()).parse::<Endpoint>();
    let target = endpoint.map(|endpoint| exchange.aim_at(Target { endpoint, tls: true }, None));
    let space = admit::identify(exchange, &reading.snapshot, request.headers())?;
    client.slot.claim(&space.identity, &reading.snapshot.limits)?;
    let target = target.map_err(|why| Refusal::new(Reason::BadRequest, format!("bad CONNECT target: {why}")))?;
    let upgrade = hyper::upgrade::on(request);

    let (grant, is_gateway) = (&space.version.grant, target.endpoint == reading.snapshot.advertise.endpoint);
    let Some(permit) = super::tunnel::decide(grant, &target.endpoint).filter(|_| !is_gateway) else {
        let expects_http = is_gateway || grant.expects_http(&target.endpoint);
        client.proxy.tasks.spawn(look_inside(exchange.clone(), upgrade, expects_http));
        return Ok(());
    };
    let (upstream, exchange) = (tunnel::dial(exchange, permit?, &reading).await?, exchange.clone());
    client.proxy.tasks.spawn(async move {
        if let Ok(space_side) = upgrade.await {
            relay::run(&exchange, TokioIo::new(space_side), upstream).await;
        }
    });
    Ok(())
}

async fn look_inside(exchange: Arc<Exchange>, upgrade: OnUpgrade, expects_http: bool) {
    let Ok(upgraded) = upgrade.await else { return exchange.leave_out_of_audit() };
    let (proxy, mut socket) = (&exchange.client.proxy, Peeked::new(TokioIo::new(upgraded)));
    let patience = proxy.live.snapshot().limits.handshake_timeout.0;
    match proxy.draining.run_until_cancelled(timeout(patience, socket.protocol(expects_http))).await {
        Some(Ok(Ok(protocol))) => inside::serve(exchange, socket, protocol).await,
        // Clients open connections ahead of need.
        _ => exchange.leave_out_of_audit(),
    }
}
