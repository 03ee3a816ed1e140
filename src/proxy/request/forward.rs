//! The stage that sends a request on, and waits for the head of its reply.

use std::{pin::pin, time::Duration};

use http::header::UPGRADE;
use hyper::upgrade::OnUpgrade;

use super::stages::{Keyed, Replied};
use crate::{
    policy::Refusal,
    proxy::{exchange::Flow, failure::upstream_failure},
    upstream::{Failure, Reply},
};

pub(super) async fn forward(Keyed { exchange, permit, key, route, mut request }: Keyed) -> Result<Replied, Refusal> {
    let upgrade = request.extensions_mut().remove::<OnUpgrade>().filter(|_| request.headers().contains_key(UPGRADE));
    let upstream = exchange.proxy().live.current().upstream.clone();
    let sent = {
        let is_still_allowed = |address| exchange.note_connected(address).is_ok();
        // Kept chunks count against the space, and may take only half of its memory.
        let has_room = || {
            let memory = exchange.memory().empty();
            Box::new(move || memory.check_room_for(memory.limit() / 2).is_ok()) as _
        };
        // Each future is pinned where it is made. Passed by value, it would be copied into each one that wraps it.
        let sending = pin!(upstream.send(
            &route,
            exchange.space_name(),
            request,
            &exchange.quota().lookups,
            is_still_allowed,
            has_room
        ));
        let sending = pin!(within(upstream.settings().response_timeout, &exchange.record.up, sending));
        exchange.unless_cut(sending).await?
    };
    let reply = sent.map_err(|failure| upstream_failure(&route.target, &failure))?;
    Ok(Replied { exchange, permit, key, reply, upgrade })
}

/// Waits for the reply's head. An upload that is still moving does not count as waiting.
async fn within(
    timeout: Duration,
    upload: &Flow,
    mut sending: impl Future<Output = Result<Reply, Failure>> + Unpin,
) -> Result<Reply, Failure> {
    loop {
        let sent = upload.bytes();
        match tokio::time::timeout(timeout, &mut sending).await {
            Ok(result) => return result,
            Err(_) if upload.bytes() == sent => return Err(Failure::ResponseTimeout),
            Err(_) => {}
        }
    }
}
