//! Connections that pass untouched.

use std::sync::Arc;

use tokio::net::TcpStream;

use super::{exchange::Exchange, refuse};
use crate::{
    audit::Decision,
    policy::{Permit, Refusal},
    snapshot::Reading,
    upstream::Route,
};

pub(super) async fn dial(exchange: &Arc<Exchange>, permit: Permit, reading: &Reading) -> Result<TcpStream, Refusal> {
    let quota = exchange.count_against_space(&reading.snapshot.limits)?;
    exchange.permit(permit, Decision::Tunnelled, reading);
    let route = Route::keyless(exchange.admitted().1.clone());
    let dialling = exchange.unless_cut(reading.snapshot.upstream.tunnel(&route, &quota.lookups)).await?;
    let (upstream, address) = dialling.map_err(|failure| refuse::upstream_failure(&route.target, &failure))?;
    exchange.connected_to(address)?;
    exchange.answered(http::StatusCode::OK);
    Ok(upstream)
}
