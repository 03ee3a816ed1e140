//! Connections that pass untouched.

use std::sync::Arc;

use tokio::net::TcpStream;

use super::exchange::Exchange;
use crate::{
    audit::Decision,
    model::Endpoint,
    policy::{self, Grant, Halt, Intent, Permit, Refusal},
    snapshot::Reading,
    upstream::Route,
};

pub(super) async fn dial(exchange: &Arc<Exchange>, permit: Permit, reading: &Reading) -> Result<TcpStream, Refusal> {
    let quota = exchange.count_against_space(&reading.snapshot.limits)?;
    exchange.permit(permit, Decision::Tunnelled, reading);
    let route = Route::keyless(exchange.admitted().1.clone());
    let dialling = exchange.unless_cut(reading.snapshot.upstream.tunnel(&route, &quota.lookups)).await?;
    let (upstream, address) = dialling.map_err(|failure| super::failure::upstream_failure(&route.target, &failure))?;
    exchange.connected_to(address)?;
    exchange.answered(http::StatusCode::OK);
    Ok(upstream)
}

/// The decision on a connection that is not to be decrypted. `None` where there is more to decide inside.
pub(super) fn decide(grant: &Grant, endpoint: &Endpoint) -> Option<Result<Permit, Refusal>> {
    match policy::decide(grant, Intent::of_tunnel(endpoint)) {
        Err(Halt::NeedsContent) => None,
        decided => Some(decided.map_err(Halt::into_refusal)),
    }
}
