//! The routes about the gateway as a whole.

use std::sync::Arc;

use axum::{Extension, Json};
use http::StatusCode;
use utoipa::openapi::OpenApi;
use utoipa_axum::routes;

use super::openapi::Api;
use crate::admin::{
    caller::Caller,
    problem::{Problem, Reply},
};
use crate::{
    control::{LINK_LIFETIME, StoreUnreachable},
    describe::Report,
    model::Moment,
};

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(reload)).routes(routes!(make_sign_in_link)).routes(routes!(describe))
}

/// Read the config file and its secrets again, all or nothing. For the operator only.
#[utoipa::path(post, path = "/reload", responses((status = OK, body = Report)))]
async fn reload(caller: Caller) -> Reply<Report> {
    caller.check_is_operator()?;
    let rejected = |error: anyhow::Error| {
        let status = if error.is::<StoreUnreachable>() {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::UNPROCESSABLE_ENTITY
        };
        Problem::new(status, format!("{error:#}"))
    };
    caller.control.reload(caller.name()).await.map(Json).map_err(rejected)
}

#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub(crate) struct SignInLink {
    /// On the admin port.
    pub(crate) path: String,
    pub(crate) expires_at: Moment,
}

/// Make a link that signs the caller in to the dashboard, once.
#[utoipa::path(post, path = "/sign-in-links", responses((status = OK, body = SignInLink)))]
async fn make_sign_in_link(caller: Caller) -> Reply<SignInLink> {
    let code = caller.control.make_sign_in_link(&caller.person()?).await?;
    Ok(Json(SignInLink { path: format!("/sign-in?code={}", code.expose()), expires_at: LINK_LIFETIME.ahead() }))
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, body = Object)))]
pub(in crate::admin) async fn describe(_: Caller, Extension(document): Extension<Arc<OpenApi>>) -> Json<Arc<OpenApi>> {
    Json(document)
}
