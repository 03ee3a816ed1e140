//! The routes about the gateway as a whole.

use std::sync::Arc;

use axum::{Extension, Json};
use http::StatusCode;
use utoipa::openapi::OpenApi;
use utoipa_axum::routes;

use super::openapi::Api;
use crate::admin::{
    caller::Caller,
    input::{Paging, Query},
    problem::{Problem, Reply},
    views::{self, Team, Teams},
};
use crate::{control::StoreUnreachable, describe::Report};

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(reload)).routes(routes!(list_teams)).routes(routes!(describe))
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

/// List the caller's teams.
#[utoipa::path(get, path = "/teams", params(Paging), responses((status = OK, body = Teams)))]
pub(in crate::admin) async fn list_teams(caller: Caller, Query(paging): Query<Paging>) -> Reply<Teams> {
    let (page, config) = (paging.page()?, caller.control.config());
    let names = config.teams.keys().filter(|name| ***name > *page.after && caller.permission_in(name).is_some());
    let mut teams = names.map(|name| Team { name: name.clone() }).collect();
    let next = views::cut(&mut teams, page.limit, |team| team.name.to_string());
    Ok(Json(Teams { teams, next }))
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, body = Object)))]
pub(in crate::admin) async fn describe(_: Caller, Extension(document): Extension<Arc<OpenApi>>) -> Json<Arc<OpenApi>> {
    Json(document)
}
