//! The parts of a request, with a problem document for each that is malformed.

use std::time::Duration;

use axum::extract::{self, FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use http::{StatusCode, header::IF_MATCH, request::Parts};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use utoipa::IntoParams;

use super::{
    problem::Problem,
    views::{self, PAGE_SIZE},
};
use crate::{
    model::{Invalid, from_json, redact},
    store::{EnvironmentRow, Page},
};

const MOST_BODY_BYTES: usize = 1 << 20;
pub(super) const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_PAGE: u32 = 10_000;

pub(super) struct Path<T>(pub(super) T);

/// A team, and the name or ID of something in it.
pub(super) type Named = Path<(String, String)>;

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = extract::Path::from_request_parts(request, state).await;
        path.map(|path| Self(path.0)).map_err(|_| Problem::new(StatusCode::NOT_FOUND, "the path names nothing"))
    }
}

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let given: String = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs.filter(|(_, value)| !value.is_empty()))
            .finish();
        let input = serde_urlencoded::Deserializer::new(form_urlencoded::parse(given.as_bytes()));
        let query = serde_path_to_error::deserialize(input);
        query.map(Self).map_err(|error| Invalid::from_serde(error.path(), &error.inner().to_string()).into())
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// From 1 to 10,000; 1,000 by default.
    pub(super) limit: Option<u32>,
    /// The `next` of the page before.
    pub(super) after: Option<String>,
}

impl Paging {
    pub(super) fn page(&self) -> Result<Page<'_>, Invalid> {
        let (after, limit) = (self.after.as_deref().unwrap_or_default(), self.limit.unwrap_or(PAGE_SIZE));
        if !(1..=LARGEST_PAGE).contains(&limit) {
            return Err(Invalid::at(&["limit"], format!("expected a number from 1 to {LARGEST_PAGE}")));
        }
        if after.contains('\0') {
            return Err(Invalid::at(&["after"], "expected the `next` of the page before"));
        }
        Ok(Page { after, limit })
    }
}

/// A request's body. Handlers parse it only once the caller's rights are known.
pub(super) struct Body {
    bytes: Bytes,
    if_match: Vec<String>,
}

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let lists = request.headers().get_all(IF_MATCH).iter().map(|value| value.to_str().unwrap_or_default());
        let if_match = lists.flat_map(|list| list.split(',')).map(|tag| tag.trim().to_owned()).collect();
        let mut body = request.into_body();
        match tokio::time::timeout(BODY_TIMEOUT, Limited::new(&mut body, MOST_BODY_BYTES).collect()).await {
            Ok(Ok(collected)) => Ok(Self { bytes: collected.to_bytes(), if_match }),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                // The rest is read and dropped, or a client still sending would see a reset instead of the answer.
                tokio::spawn(tokio::time::timeout(BODY_TIMEOUT, async move {
                    while let Some(Ok(_)) = body.frame().await {}
                }));
                Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "a request has at most 1 MiB of JSON"))
            }
            Ok(Err(_)) => Err(Problem::new(StatusCode::BAD_REQUEST, "the body was cut short")),
            Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took over 30 s to arrive")),
        }
    }
}

impl Body {
    fn object(&self) -> Result<Map<String, Value>, Problem> {
        match serde_json::from_slice(self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes)) {
            Ok(Value::Object(object)) => Ok(object),
            Ok(_) => Err(Invalid::new("expected a JSON object").into()),
            Err(error) => Err(Problem::new(StatusCode::BAD_REQUEST, redact(&format!("the body is not JSON: {error}")))),
        }
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        Ok(from_json(self.object()?)?)
    }

    pub(super) fn check_if_match(&self, row: &EnvironmentRow) -> Result<(), Problem> {
        let current = views::entity_tag(row);
        // `W/` is ignored, because a proxy that compresses replies marks their tags as weak.
        if self.if_match.is_empty()
            || self.if_match.iter().any(|tag| tag == "*" || tag.trim_start_matches("W/") == current)
        {
            return Ok(());
        }
        let why =
            format!("{} has changed since it was read, and is at version {}; read it again", row.name, row.version);
        Err(Problem::new(StatusCode::PRECONDITION_FAILED, why))
    }
}
