//! The requests that the gateway answers itself: calls to `moatgate.internal`, and renewals of an access token.

use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::{BoxFuture, Either};
use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};
use http_body_util::BodyExt;
use serde_json::json;
use tower::{Service, ServiceExt};

use super::stages::Permitted;
use crate::{
    audit::Decision,
    policy::{Reason, Refusal},
    upstream::{Body, whole},
};

/// Hands every other request to the service inside it.
#[derive(Clone)]
pub(super) struct AnswerLocally<Next>(pub(super) Next);

impl<Next: Service<Permitted, Response = Response<Body>, Error = Refusal>> Service<Permitted> for AnswerLocally<Next> {
    type Response = Response<Body>;
    type Error = Refusal;
    type Future = Either<BoxFuture<'static, Result<Response<Body>, Refusal>>, Next::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Permitted) -> Self::Future {
        match Decision::under(&request.permit) {
            Decision::Answered => Either::Left(Box::pin(answer(request))),
            _ => Either::Right(self.0.call(request)),
        }
    }
}

async fn answer(request: Permitted) -> Result<Response<Body>, Refusal> {
    let exchange = request.exchange.clone();
    let response = match request.permit.renews() {
        Some(service) => renewal(&request.space.identity.credentials.placeholder(service)),
        None => ask_internal_routes(request).await?,
    };
    let memory = exchange.memory().another(response.body().len())?;
    exchange.record.note_answer(response.status());
    exchange.record.down.count(response.body().len());
    exchange.record.down.finish();
    exchange.end();
    Ok(response.map(|body| whole(memory.attach_to(body))))
}

/// An OAuth 2 token response in which the new access token is the placeholder.
fn renewal(placeholder: &str) -> Response<Bytes> {
    let reply = json!({"access_token": placeholder, "expires_in": 3599, "token_type": "Bearer"});
    let mut response = Response::new(reply.to_string().into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

async fn ask_internal_routes(
    Permitted { exchange, space, head, body, .. }: Permitted,
) -> Result<Response<Bytes>, Refusal> {
    exchange.quota().count_internal_call()?;
    let mut request = Request::from_parts(*head, body.into_body());
    request.extensions_mut().insert(space);
    let proxy = exchange.proxy();
    let answering = async {
        let Ok(response) = proxy.internal.clone().oneshot(request).await;
        let (mut head, body) = response.into_parts();
        head.headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Some(Response::from_parts(head, body.collect().await.ok()?.to_bytes()))
    };
    // A space that waits for its next version must not hold up a shutdown.
    let answered = exchange.unless_cut(proxy.draining.run_until_cancelled(answering)).await?;
    answered.flatten().ok_or_else(|| {
        Refusal::new(Reason::UpstreamFailed, "the gateway is stopping. Try again")
            .with_status(StatusCode::SERVICE_UNAVAILABLE)
    })
}
