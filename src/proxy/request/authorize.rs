//! The stage at which a request is decided. The rules themselves are in `policy`, behind [`Space::decide`].

use std::sync::Arc;

use http::request::Parts;

use super::stages::{Admitted, Permitted, Upload};
use crate::{
    audit::Decision,
    policy::{Content, Halt, Permit, Refusal, RequestView, access},
    proxy::{body::Buffered, exchange::InFlight},
    snapshot::Space,
    upstream::Body,
    vendors,
};

pub(super) async fn authorize(Admitted { in_flight, space, head, body }: Admitted) -> Result<Permitted, Refusal> {
    let view = RequestView::new(&in_flight.target, &head, Content::Unread);
    let decided = space.decide(&view);
    note_error_shape(&in_flight, &space, decided.as_ref().ok(), &view);
    let (permit, decided_on, body) = match decided {
        Ok(permit) => (permit, space, Upload::Streamed(body)),
        Err(halt @ (Halt::Refused(_) | Halt::NeedsApproval(_))) => return Err(halt.into_refusal()),
        Err(Halt::NeedsContent) => Box::pin(in_flight.unless_cut(decide_with_body(&in_flight, &head, body))).await??,
    };
    let permit = Arc::new(permit);
    let space = in_flight.hold_permit(&permit, &decided_on)?;
    let decision = Decision::under(&permit);
    tracing::debug!(decision = decision.word(), "permitted");
    Ok(Permitted { in_flight, space, permit, head, body })
}

/// Waits for the body, and then decides on the space as it is by then, which it returns too.
async fn decide_with_body(
    in_flight: &InFlight,
    head: &Parts,
    body: Body,
) -> Result<(Permit, Arc<Space>, Upload), Refusal> {
    let head = Arc::new(head.clone());
    in_flight.await_body(head.clone())?;
    let is_push = access::is_push(&RequestView::new(&in_flight.target, &head, Content::Unread));
    let buffered = Box::new(Buffered::read(in_flight, &head.headers, body, is_push).await?);
    let (space, target, is_slow) = (in_flight.space_now()?, in_flight.target.clone(), buffered.is_slow_to_process());
    let decide = move || (space.decide(&RequestView::new(&target, &head, buffered.content())), space, buffered);
    match if is_slow { in_flight.quota().blocking.run(decide).await? } else { decide() } {
        (Ok(permit), space, buffered) => Ok((permit, space, Upload::Buffered(buffered))),
        (Err(halt), _, buffered) => {
            if is_push {
                buffered.discard(in_flight.limits().body_deadline()).await;
            }
            Err(halt.into_refusal())
        }
    }
}

fn note_error_shape(in_flight: &InFlight, space: &Space, permit: Option<&Permit>, view: &RequestView<'_>) {
    let service = match permit {
        Some(permit) => permit.service(),
        None => space.version.grant.service_at(view.target, view.path),
    };
    if let Some(shape) = service.and_then(|service| vendors::of(service).error_shape(view)) {
        in_flight.record.subject().error_shape = Some(shape);
    }
}
