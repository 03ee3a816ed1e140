//! The decision on a request that is never sent.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Uri};
use serde::{Deserialize, Serialize};

use super::add_key;
use crate::audit::Decision;
use crate::model::{Invalid, Target};
use crate::policy::{Content, Halt, Refusal, RequestView};
use crate::proxy::{
    base_url::BaseUrl,
    failure::{message, upstream_failure},
    tunnel::passthrough,
};
use crate::services::KeyPlace;
use crate::snapshot::{Snapshot, Space};
use crate::upstream::Failure;
use crate::vendors;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Explanation {
    pub(crate) decision: Decision,
    pub(crate) reason: Option<String>,
    pub(crate) service: Option<String>,
    pub(crate) message: String,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Question {
    method: String,
    url: String,
    /// Ask about a request that carries no placeholder.
    #[serde(default)]
    no_key: bool,
}

/// Assumes what a client would do: it sends the placeholder of the service at that URL, and git sends none.
pub(crate) fn explain(snapshot: &Snapshot, space: &Space, question: &Question) -> Result<Explanation, Invalid> {
    let Question { method, url, no_key } = question;
    let method = method.trim().to_ascii_uppercase().parse::<Method>();
    let method = method.map_err(|_| Invalid::at(&["method"], "expected an HTTP method such as GET"))?;
    let url: Uri = url.trim().parse().map_err(|_| Invalid::at(&["url"], "expected a URL"))?;
    let mut target = Target::of_request(&url).map_err(|why| Invalid::at(&["url"], why))?;
    let mut path = url.path_and_query().cloned().unwrap_or(http::uri::PathAndQuery::from_static("/"));

    let base_url = BaseUrl::parse(&path).filter(|_| target.endpoint == snapshot.advertise.endpoint);
    let tunnel = passthrough::decide(space, &target.endpoint).filter(|_| target.tls);
    if let Some(base_url) = base_url {
        if base_url.space(snapshot).is_none_or(|owner| owner.identity != space.identity) {
            return Err(Invalid::at(&["url"], "this base URL is not that space's"));
        }
        match base_url.resolve(space) {
            Ok(resolved) => (target, path) = resolved,
            Err(refusal) => return Ok(refused(space, &refusal, None)),
        }
    }
    let service = space.version.grant.service_at(&target, path.path()).map(|service| service.name.to_string());
    let (mut request, ()) = Request::new(()).into_parts();
    (request.method, request.uri) = (method, path.into());

    if !no_key {
        add_placeholder(space, &target, &mut request);
    }
    let view = RequestView::new(&target, &request, Content::Whole(&[]));
    let permit = match tunnel.unwrap_or_else(|| space.decide(&view).map_err(Halt::into_refusal)) {
        Ok(permit) => permit,
        Err(refusal) => return Ok(refused(space, &refusal, service)),
    };
    let decision = Decision::under(&permit);
    let route = add_key::route(space, &target, &permit);
    if decision != Decision::Answered && snapshot.upstream.refuses_outright(&route) {
        return Ok(refused(space, &upstream_failure(&route.target, &Failure::PrivateAddress), service));
    }
    Ok(Explanation { decision, reason: None, service, message: permit.explain() })
}

fn refused(space: &Space, refusal: &Refusal, service: Option<String>) -> Explanation {
    let reason = Some(refusal.reason.code().to_owned());
    Explanation { decision: Decision::Refused, reason, service, message: message(Some(space), refusal) }
}

fn add_placeholder(space: &Space, target: &Target, request: &mut Parts) -> Option<()> {
    let path = request.uri.path();
    let service = space
        .version
        .grant
        .service_at(target, path)
        .filter(|service| service.git_at(target).is_none_or(|git| git.host.is_none()))?;
    if service.takes_key_in_frames(target.host()) {
        request.headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
        return Some(());
    }
    let placeholder = space.identity.credentials.placeholder(service);
    if let Some(value) = vendors::of(service).example_authorization(&placeholder, target.host()) {
        request.headers.insert(AUTHORIZATION, value.try_into().ok()?);
        return Some(());
    }
    let (name, value) = match service.key_places.first()? {
        KeyPlace::Header { name, prefix } => (name.clone(), format!("{prefix}{placeholder}")),
        KeyPlace::Basic | KeyPlace::BasicPassword(_) => {
            (AUTHORIZATION, format!("Basic {}", STANDARD.encode(placeholder + ":")))
        }
        KeyPlace::Form(_) => return None,
        KeyPlace::Query(name) => {
            request.uri = format!("{path}?{name}={placeholder}").parse().ok()?;
            return Some(());
        }
    };
    request.headers.insert(name, HeaderValue::try_from(value).ok()?);
    Some(())
}
