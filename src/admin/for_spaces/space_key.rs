//! The part of the API that a space key opens, from inside the space or on the admin port.

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};
use http::Uri;

use crate::{
    admin::{
        api::{gateway, keys, no_such_route, spaces, teams, usage},
        caller::{Caller, Permission, only_own_space},
        problem::Problem,
    },
    control::Control,
};

pub(in crate::admin) fn routes() -> Router<Arc<Control>> {
    let routes = Router::new()
        .route("/spaces/{space}", get(spaces::get_space))
        .route("/spaces/{space}/environment", get(spaces::get_space_environment))
        .route("/spaces/{space}/explain", get(spaces::explain))
        .route("/spaces/{space}/usage", get(usage::space_usage))
        .route("/teams", get(teams::list_teams))
        .route("/keys/introspect", post(keys::introspect))
        .route("/openapi.json", get(gateway::describe))
        .fallback(refuse)
        .method_not_allowed_fallback(refuse);
    Router::new().nest("/api/v1", routes).fallback(async || no_such_route())
}

/// Another space or team gets the same 404 as one that does not exist.
async fn refuse(caller: Caller, uri: Uri) -> Problem {
    let unknown = match uri.path().split('/').take(3).collect::<Vec<_>>()[..] {
        ["", "spaces", name] => caller.live_space(&caller.control.live.snapshot(), name, Permission::Know).err(),
        ["", "teams", name] => caller.team(name, Permission::Know).err(),
        _ => None,
    };
    unknown.unwrap_or_else(only_own_space)
}
