//! The stage at which a request is decided. The rules themselves are in `policy`, behind [`Space::decide`].

use std::sync::Arc;

use http::request::Parts;

use super::stages::{Admitted, Permitted, Upload};
use crate::{
    approvals::HeldRequest,
    policy::{Consent, Content, Halt, Permit, Refusal, RequestView, access},
    proxy::{
        body::{Buffered, PushReader},
        exchange::{Attempt, Decidable, Exchange},
    },
    snapshot::Space,
    vendors,
};

pub(super) async fn authorize(request: Admitted) -> Result<Permitted, Refusal> {
    let view = RequestView::new(&request.exchange.target, &request.head, Content::Unread);
    let decided = request.space.decide(&view);
    note_error_shape(&request.exchange, &request.space, decided.as_ref().ok(), &view);
    match decided {
        Ok(permit) => {
            let (Admitted { exchange, space, head, body }, permit) = (request, Arc::new(permit));
            let space = exchange.hold_permit(&permit, &space)?;
            Ok(Permitted { exchange, space, permit, head, body: Upload::Streamed(body) })
        }
        Err(Halt::Refused(refusal)) => Err(refusal),
        // A person is shown the body too.
        Err(Halt::NeedsContent | Halt::NeedsApproval(_)) => {
            let exchange = request.exchange.clone();
            Box::pin(exchange.unless_cut(authorize_with_body(request))).await?
        }
    }
}

/// Waits for the body, and for a person if one is needed, and decides on the space as it is by then.
async fn authorize_with_body(Admitted { exchange, space, head, body }: Admitted) -> Result<Permitted, Refusal> {
    let head: Arc<Parts> = head.into();
    exchange.await_body(head.clone(), &space)?;
    let view = RequestView::new(&exchange.target, &head, Content::Unread);
    let push = PushReader::of(&view).filter(|_| space.version.grant.may_be_git(&view));
    let is_push = push.is_some();
    let body = Buffered::read(&exchange, &head.headers, body, push).await?;

    let mut request = WithBody { head, body: Some(body.into()) };
    let decided = exchange.decide_or_hold(&mut request).await;
    let body = request.take_body();
    let (permit, space) = match decided {
        Ok((permit, space)) => (Arc::new(permit), space),
        Err(refusal) => {
            if let (Ok(body), true) = (body, is_push) {
                body.discard(exchange.limits().body_deadline()).await;
            }
            return Err(refusal);
        }
    };
    let space = exchange.hold_permit(&permit, &space)?;
    let head = Box::new(Arc::unwrap_or_clone(request.head));
    Ok(Permitted { exchange, space, permit, head, body: Upload::Buffered(body?) })
}

struct WithBody {
    head: Arc<Parts>,
    /// A job on the blocking pool takes it along, so that it counts against the space for as long as the job runs.
    body: Option<Box<Buffered>>,
}

impl WithBody {
    fn take_body(&mut self) -> Result<Box<Buffered>, Refusal> {
        self.body.take().ok_or_else(Refusal::unreadable_body)
    }
}

impl Decidable for WithBody {
    type Allowed = Permit;

    async fn decide(
        &mut self,
        exchange: &Exchange,
        space: &Arc<Space>,
        consent: Option<Consent>,
    ) -> Result<Attempt<Permit>, Refusal> {
        let body = self.take_body()?;
        let is_slow = body.is_slow_to_process();
        let view = RequestView::new(&exchange.target, &self.head, Content::Unread);
        let copies = body.reserve_for_copies(&view, &space.version.grant)?;
        let (own_space, target, head) = (space.clone(), exchange.target.clone(), self.head.clone());
        let deciding = move || {
            let _held_until_the_job_ends = copies;
            (own_space.decide_with(&RequestView::new(&target, &head, body.content()), consent), body)
        };
        let (decided, mut body) = if is_slow { exchange.quota().blocking.run(deciding).await? } else { deciding() };
        let Err(Halt::NeedsApproval(mut question)) = decided else {
            self.body = Some(body);
            return decided.map(Attempt::Allowed).map_err(Halt::into_refusal);
        };

        body.read_to_show(exchange.limits().body_deadline()).await?;
        let (version, target, head) = (space.version.clone(), exchange.target.clone(), self.head.clone());
        let id = exchange.record.id();
        let describing = move || {
            let view = RequestView::new(&target, &head, body.content());
            // A host's rule knows nothing of git, which shows a reason only in a report on its refs.
            if question.ruling.form.is_none() {
                question.ruling.form = access::PushStart::of(&view).map(|push| (push.refusal_form(), 0));
            }
            let request = HeldRequest::request(&version, &question, &view, &body.as_read(view.headers), &id);
            (Attempt::NeedsApproval(question, request.into()), body)
        };
        let (attempt, body) = exchange.quota().blocking.run(describing).await?;
        self.body = Some(body);
        Ok(attempt)
    }
}

fn note_error_shape(exchange: &Exchange, space: &Space, permit: Option<&Permit>, view: &RequestView<'_>) {
    let service = match permit {
        Some(permit) => permit.service(),
        None => space.version.grant.service_at(view.target, view.path),
    };
    if let Some(shape) = service.and_then(|service| vendors::of(service).error_shape(view)) {
        exchange.record.notes().error_shape = Some(shape);
    }
}
