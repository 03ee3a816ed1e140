//! Errors as RFC 9457 problem documents.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, StatusCode,
    header::{CONTENT_TYPE, WWW_AUTHENTICATE},
};
use serde::{Deserialize, Serialize};

use crate::{control::Rejection, model::Invalid};

pub(super) type Reply<T> = Result<Json<T>, Problem>;
pub(super) type Created<T> = Result<(StatusCode, T), Problem>;

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Problem {
    pub(crate) title: String,
    pub(crate) status: u16,
    pub(crate) detail: String,
    /// The dotted key of the offending input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<String>,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        Self { title, status: status.as_u16(), detail: detail.into(), field: None }
    }

    /// The detail, without the field's name before it.
    pub(super) fn message(&self) -> &str {
        let rest = self.field.as_ref().and_then(|field| self.detail.strip_prefix(field.as_str())?.strip_prefix(": "));
        rest.unwrap_or(&self.detail)
    }
}

impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        let (status, invalid) = match rejection {
            Rejection::Invalid(invalid) => (StatusCode::UNPROCESSABLE_ENTITY, invalid),
            Rejection::NotFound(invalid) => (StatusCode::NOT_FOUND, invalid),
            Rejection::Conflict(invalid) => (StatusCode::CONFLICT, invalid),
            Rejection::Store(error) => {
                tracing::error!("the store failed: {error}");
                (StatusCode::SERVICE_UNAVAILABLE, Invalid::new(format!("the store failed: {error}")))
            }
        };
        Self { field: (!invalid.path.is_empty()).then(|| invalid.key()), ..Self::new(status, invalid.to_string()) }
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        Rejection::Invalid(invalid).into()
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Rejection::Store(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(CONTENT_TYPE, "application/problem+json")], Json(self)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
