//! Asking a chat stream for its usage. Some servers refuse the field that does so, and then get the call as it came.

use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, Either};
use http::{StatusCode, header::CONTENT_LENGTH};
use tower::{Service, ServiceExt};

use super::stages::{Budgeted, Permitted, Replied, Upload};
use crate::policy::{Refusal, Spending};

/// Hands every other request to the service inside it.
#[derive(Clone)]
pub(super) struct AskForUsage<Next>(pub(super) Next);

impl<Next> Service<Budgeted> for AskForUsage<Next>
where
    Next: Service<Budgeted, Response = Replied, Error = Refusal, Future: Send> + Clone + Send + 'static,
{
    type Response = Replied;
    type Error = Refusal;
    type Future = Either<BoxFuture<'static, Result<Replied, Refusal>>, Next::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, Budgeted(request): Budgeted) -> Self::Future {
        let Some(asking) = with_usage_request(&request) else { return Either::Right(self.0.call(Budgeted(request))) };
        let (first, second) = (self.0.clone(), self.0.clone());
        Either::Left(Box::pin(async move {
            let replied = first.oneshot(Budgeted(asking)).await?;
            if ![StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY].contains(&replied.reply.response.status()) {
                replied.exchange.record.with_usage(|usage| usage.has_asked_for_usage = true);
                return Ok(replied);
            }
            // A call that was turned down has cost nothing. If the fault is the client's, it now hears its own error.
            drop(replied);
            second.oneshot(Budgeted(request)).await
        }))
    }
}

/// A copy of the request that asks. `None` if there is no need to, or no room for the copy.
fn with_usage_request(Permitted { exchange, space, permit, head, body }: &Permitted) -> Option<Permitted> {
    let (Spending::Metered(call), Upload::Buffered(buffered)) = (permit.spending(), body) else { return None };
    let (range, text) = call.usage_request.as_ref()?;
    let mut edited = buffered.edited(range.clone(), text.as_bytes())?;
    let mut head = head.clone();
    if let Some(length) = head.headers.get_mut(CONTENT_LENGTH) {
        *length = edited.whole_mut()?.len().into();
    }
    for digest in ["content-md5", "content-digest", "repr-digest", "x-amz-content-sha256"] {
        head.headers.remove(digest);
    }
    let (exchange, space, permit) = (exchange.clone(), space.clone(), permit.clone());
    Some(Permitted { exchange, space, permit, head, body: Upload::Buffered(edited.into()) })
}
