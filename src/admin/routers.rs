//! Which route table answers whom, and on which threads.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header::CACHE_CONTROL};
use tokio::runtime::Handle;
use tower::ServiceExt;

use super::{api, caller::bearer_token, for_spaces, health, problem::Problem, ui};
use crate::{control::Control, proxy::Proxy};

pub(crate) struct Routers {
    control: Arc<Control>,
    for_people: Router,
    for_space_keys: Router,
    for_setup_reports: Router,
}

impl Routers {
    /// Routes that use the store will run on the caller's runtime, even when a traffic worker asks them.
    pub(crate) fn new(control: &Arc<Control>) -> Self {
        let (for_people, document) = api::router();
        let document = Arc::new(document);
        let complete = |routes: Router<Arc<Control>>| {
            routes
                .layer(Extension(document.clone()))
                .layer(middleware::from_fn_with_state((control.clone(), Handle::current()), run_to_the_end))
                .with_state(control.clone())
        };
        Self {
            control: control.clone(),
            for_people: complete(for_people),
            for_space_keys: complete(for_spaces::space_key_routes()),
            for_setup_reports: complete(for_spaces::report_route()),
        }
    }

    /// What `moatgate.internal` serves.
    pub(crate) fn internal(&self) -> Router {
        let from_snapshot = for_spaces::snapshot_routes().with_state(self.control.clone());
        from_snapshot.merge(self.for_setup_reports.clone()).fallback_service(self.for_space_keys.clone())
    }

    /// What the admin port serves. A space key gets the spaces' table here too, and never the dashboard.
    pub(crate) fn admin_port(self, proxy: Arc<Proxy>) -> Router {
        let Self { control, for_people, for_space_keys, .. } = self;
        let dashboard = ui::pages(ui::Dashboard { control: control.clone(), api: for_people.clone() })
            .layer(middleware::from_fn_with_state((control.clone(), Handle::current()), run_to_the_end));
        health::routes(control.clone(), proxy.clone()).merge(ui::assets()).fallback(async move |request: Request| {
            let space = control.live.snapshot().spaces.with_key(bearer_token(request.headers()));
            let router = match space.map(|space| proxy.count_internal_call(&space.identity)) {
                None if request.uri().path().starts_with("/api/") => for_people,
                None => dashboard,
                Some(Ok(())) => for_space_keys,
                Some(Err(refusal)) => return Problem::new(refusal.status, refusal.message).into_response(),
            };
            router.oneshot(request).await.into_response()
        })
    }
}

/// Answers in a task of its own, so that a client that hangs up cannot stop a change between its commit and its
/// taking effect.
async fn run_to_the_end(
    State((control, runtime)): State<(Arc<Control>, Handle)>,
    request: Request,
    next: Next,
) -> Response {
    // A database that has gone silent would otherwise hold the writer's lock for good.
    let deadline = Duration::from_secs(if request.uri().path().ends_with("/reload") { 600 } else { 60 });
    let is_write = !request.method().is_safe();
    let answering = runtime.spawn(async move { tokio::time::timeout(deadline, next.run(request)).await });
    let mut response = match answering.await {
        Ok(Ok(response)) => response,
        Ok(Err(_)) => Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the store did not answer in time").into_response(),
        Err(_) => {
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; see the gateway's log").into_response()
        }
    };
    if is_write && response.status() == StatusCode::SERVICE_UNAVAILABLE {
        control.note_failed_write();
    }
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
