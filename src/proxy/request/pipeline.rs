//! The order of the stages. A refusal at any of them becomes the response.

use std::{convert::Infallible, future::ready, sync::Arc};

use futures_util::future::BoxFuture;
use http::{
    HeaderValue, Request, Response, Version,
    header::{CONNECTION, EXPECT},
};
use hyper::body::Incoming;
use tower::{Service, ServiceBuilder, ServiceExt};
use tracing::{Instrument, field::Empty};

use super::{
    add_key::add_key,
    admit::{self, admit},
    answer::AnswerLocally,
    ask_for_usage::AskForUsage,
    authorize::authorize,
    forward::forward,
    layer::stage,
    meter::meter,
    refuse,
    respond::respond,
    stages::Received,
};
use crate::{
    policy::Refusal,
    proxy::{
        client::ClientConnection,
        exchange::{Exchange, Record},
    },
    upstream::Body,
};

/// The future is boxed, so that an idle connection keeps no room for a request.
pub(crate) type Responding = BoxFuture<'static, Result<Response<Body>, Infallible>>;

fn stages() -> impl Service<Received, Response = Response<Body>, Error = Refusal, Future: Send> {
    ServiceBuilder::new()
        .layer(stage(admit)) // Received → Admitted
        .layer(stage(authorize)) // → Permitted
        .layer_fn(AnswerLocally) // The gateway's own answers end here.
        .layer(stage(meter)) // → Budgeted
        .and_then(|replied| ready(respond(replied))) // On the way back: Replied → Response
        .layer_fn(AskForUsage) // It may send a chat call twice.
        .layer(stage(add_key)) // → Keyed
        .service_fn(forward) // → Replied
}

pub(in crate::proxy) fn handle(client: Arc<ClientConnection>, request: Request<Incoming>) -> Responding {
    let (mut head, body) = request.into_parts();
    let record = Record::begin(client, &head.method);
    record.up.hold(body, None);
    if head.headers.contains_key(EXPECT) {
        record.up.note_expects_continue();
    }
    // The span leaves the path out, because a base URL's token is in it.
    let span = tracing::debug_span!("request", id = %record.id(), method = %head.method, space = Empty, host = Empty);
    let is_last = head.version < Version::HTTP_2 && record.client.proxy.is_replaced();
    let received = match span.in_scope(|| admit::claim(&record, &mut head)) {
        Ok((claim, space, target)) => {
            Ok(Received { exchange: Exchange::begin(record, claim, target), space, head: head.into() })
        }
        Err(refusal) => Err(Box::new(span.in_scope(|| refuse::respond(&record, &refusal)))),
    };
    let responding = async move {
        let mut response = match received {
            Ok(request) => {
                let exchange = request.exchange.clone();
                stages().oneshot(request).await.unwrap_or_else(|refusal| refuse::end(&exchange, &refusal))
            }
            Err(refused) => *refused,
        };
        if is_last {
            response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        Ok(response)
    };
    Box::pin(responding.instrument(span))
}
