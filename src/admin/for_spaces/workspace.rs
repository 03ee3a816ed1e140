//! The routes of `moatgate.internal` that set a workspace up. They take no token: the proxy says who is calling.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use axum::{
    Extension, Json, Router,
    extract::State,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{
    HeaderMap, StatusCode,
    header::{ETAG, IF_NONE_MATCH},
};
use serde::Deserialize;
use tokio::sync::Notify;

use crate::admin::{
    input::{Body, Query},
    problem::{Problem, Reply},
};
use crate::{
    control::{Control, Receipt, UNLESS_QUEUED},
    model::{Invalid, Target},
    snapshot::{Snapshot, Space, Watcher},
    tls::Roots,
};

/// A wait for the next manifest ends before common load balancers would call it idle.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

type Shared = State<Arc<Control>>;
type Calling = Extension<Arc<Space>>;

/// The routes that read only memory, and never the store.
pub(in crate::admin) fn snapshot_routes() -> Router<Arc<Control>> {
    let access = async |State(control): Shared, Extension(space): Calling| space.describe_access(&control.ledger);
    let usage = async |State(control): Shared, Extension(space): Calling| Json(space.usage(&control.ledger));
    let ca = async |State(control): Shared| Roots::pem(&control.live.snapshot().leaves.authority().trusted());
    Router::new()
        .route("/", get(access))
        .route("/usage", get(usage))
        .route("/ca.pem", get(ca))
        .route("/manifest", get(manifest))
}

pub(in crate::admin) fn report_route() -> Router<Arc<Control>> {
    Router::new().route("/setup", post(report))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ManifestQuery {
    /// How the space reaches the proxy listener, if not as advertised.
    proxy: Option<String>,
}

struct Waiter(Notify);

impl Watcher for Waiter {
    fn end_if_revoked(&self, _: &Snapshot) -> bool {
        self.0.notify_one();
        false
    }
}

/// Serves the manifest. With `If-None-Match`, it first waits a while for the manifest to change, or with
/// [`UNLESS_QUEUED`] for the set-up to be reset.
async fn manifest(
    State(control): Shared,
    Extension(space): Calling,
    Query(asked): Query<ManifestQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let proxy = asked.proxy.map(|url| url.parse().ok().and_then(|url| Target::of_url(&url).ok()));
    let proxy = proxy
        .map(|target| target.ok_or_else(|| Invalid::at(&["proxy"], "expected a URL without a password")))
        .transpose()?;
    let (waiter, deadline) = (Arc::new(Waiter(Notify::new())), tokio::time::Instant::now() + LONGEST_WAIT);
    let _watch = control.live.watch(&space.identity.name, Arc::<Waiter>::downgrade(&waiter));
    loop {
        let tag = {
            let snapshot = control.live.snapshot();
            let space = snapshot.spaces.with_identity(&space.identity).ok_or_else(gone)?;
            let manifest = snapshot.manifest(&space, proxy.as_ref().unwrap_or(&snapshot.advertise));
            let manifest = manifest.map_err(|why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why))?;
            let text = serde_json::to_vec(&manifest).map_err(anyhow::Error::from)?;
            let tag = format!("\"{}\"", hex::encode(&digest(&SHA256, &text).as_ref()[..16]));
            let is_new = headers.get(IF_NONE_MATCH).is_none_or(|known| *known != tag);
            if is_new || headers.contains_key(UNLESS_QUEUED) && control.is_setup_queued(&space).await {
                return Ok(([(ETAG, &*tag), (http::header::CONTENT_TYPE, "application/json")], text).into_response());
            }
            tag
        };
        if tokio::time::timeout_at(deadline, waiter.0.notified()).await.is_err() {
            return Ok((StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response());
        }
    }
}

async fn report(State(control): Shared, Extension(space): Calling, body: Body) -> Reply<Receipt> {
    control.report_setup(&space.identity, body.parse()?).await?.map(Json).ok_or_else(gone)
}

fn gone() -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "the space was removed, or got new credentials")
}
