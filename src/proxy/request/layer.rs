//! A tower layer made from a function that takes a request from one stage to the next.
//!
//! tower's `filter` would not serve here: it boxes errors, and a refusal must stay a [`Refusal`].

use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tower::{Layer, Service, ServiceExt, layer::layer_fn};

use crate::policy::Refusal;

pub(super) fn stage<Step: Copy, Next>(step: Step) -> impl Layer<Next, Service = Stage<Step, Next>> {
    layer_fn(move |next| Stage { step, next })
}

#[derive(Clone)]
pub(super) struct Stage<Step, Next> {
    step: Step,
    next: Next,
}

impl<Before, After, Step, Stepping, Next> Service<Before> for Stage<Step, Next>
where
    Step: Fn(Before) -> Stepping,
    Stepping: Future<Output = Result<After, Refusal>> + Send + 'static,
    After: Send,
    Next: Service<After, Error = Refusal, Future: Send> + Clone + Send + 'static,
{
    type Response = Next::Response;
    type Error = Refusal;
    type Future = BoxFuture<'static, Result<Next::Response, Refusal>>;

    /// A stage is always ready. A space over its limits is refused, not made to wait.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Before) -> Self::Future {
        let (stepping, next) = ((self.step)(request), self.next.clone());
        Box::pin(async move {
            let request = stepping.await?;
            next.oneshot(request).await
        })
    }
}
