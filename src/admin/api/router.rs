//! The route table for the operator and for teams' people.

use std::sync::Arc;

use axum::Router;
use http::StatusCode;
use utoipa::openapi::OpenApi;

use super::{
    approvals, environments, gateway, history, keys, members,
    openapi::{self, Api},
    setup, spaces, team_keys, teams, usage, versions,
};
use crate::{admin::problem::Problem, control::Control};

/// The routes, and the document that describes them.
pub(in crate::admin) fn router() -> (Router<Arc<Control>>, OpenApi) {
    let routes = gateway::routes()
        .merge(teams::routes())
        .merge(members::routes())
        .merge(team_keys::routes())
        .merge(environments::routes())
        .merge(versions::routes())
        .merge(super::previews::routes())
        .merge(spaces::routes())
        .merge(setup::routes())
        .merge(keys::routes())
        .merge(approvals::routes())
        .merge(usage::routes())
        .merge(history::routes());
    let (router, described) = Api::new().nest("/api/v1", routes).split_for_parts();
    let wrong_method = async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes other methods");
    (router.fallback(async || no_such_route()).method_not_allowed_fallback(wrong_method), openapi::completed(described))
}

pub(in crate::admin) fn no_such_route() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "there is no such route; GET /api/v1/openapi.json lists them")
}
