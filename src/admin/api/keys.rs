//! The routes about space keys.

use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::openapi::Api;
use crate::admin::{
    caller::{Caller, Permission},
    input::{Body, Named, Paging, Path, Query},
    problem::{Problem, Reply},
    views::{self, Keys, ListedKey},
};
use crate::{
    control::Rejection,
    model::Name,
    settings::Scope,
    snapshot::Space,
    store::{KeyState, SpaceRow},
};

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(list_keys)).routes(routes!(revoke_key)).routes(routes!(introspect))
}

impl ListedKey {
    pub(in crate::admin) fn of(space: &Space) -> Option<Self> {
        let (name, scopes) = (&space.identity.name, space.version.settings.space_key_scopes()?);
        Some(Self { id: format!("{name}.{}", space.key_id.as_ref()?), space: name.clone(), scopes })
    }
}

/// List a team's active space keys, without the keys themselves.
#[utoipa::path(get, path = "/teams/{team}/keys", params(Paging), responses((status = OK, body = Keys)))]
async fn list_keys(caller: Caller, Path(team): Path<String>, Query(paging): Query<Paging>) -> Reply<Keys> {
    let (team, page) = (caller.team(&team, Permission::Read)?, paging.page()?);
    let mut rows = caller.read().await?.store.spaces_with_keys(&team, views::one_more(page)).await?;
    let (next, snapshot) =
        (views::cut(&mut rows, page.limit, |row| row.name.to_string()), caller.control.live.snapshot());
    let spaces =
        rows.iter().filter_map(|row| snapshot.spaces.named(&row.name)).filter(|space| space.version.team == team);
    Ok(Json(Keys { keys: spaces.filter_map(|space| ListedKey::of(&space)).collect(), next }))
}

/// Revoke a space key. The space gets a new one when it is rotated, or the setting is turned off and on.
#[utoipa::path(delete, path = "/teams/{team}/keys/{id}", responses((status = NO_CONTENT)))]
async fn revoke_key(caller: Caller, Path((team, id)): Named) -> Result<StatusCode, Problem> {
    let team = caller.team(&team, Permission::Write)?;
    let unknown = || Rejection::not_found(format!("{team} has no active key with this ID"));
    let (name, rest) =
        id.split_once('.').and_then(|(name, rest)| Some((name.parse::<Name>().ok()?, rest))).ok_or_else(unknown)?;
    let has_key = |row: &SpaceRow| row.team == team && row.key == KeyState::Issued(rest.into());
    caller.read().await?.store.space(&name).await?.filter(has_key).ok_or_else(unknown)?;
    let mut change = caller.change().await?;
    let mut row = change.draft.store.space(&name).await?.filter(has_key).ok_or_else(unknown)?;
    change.draft.revoke_space_key(&mut row).await?;
    change.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Presented {
    key: String,
}

#[derive(Default, Serialize, ToSchema)]
pub(in crate::admin) struct Introspection {
    active: bool,
    team: Option<Name>,
    space: Option<Name>,
    scopes: Vec<Scope>,
}

/// Say whose a space key is, and what it may do. Another team's counts as inactive.
#[utoipa::path(post, path = "/keys/introspect", request_body = Presented, responses((status = OK, body = Introspection)))]
pub(in crate::admin) async fn introspect(caller: Caller, body: Body) -> Reply<Introspection> {
    caller.check_rights_still_hold()?;
    let space = caller.control.live.snapshot().spaces.with_key(body.parse::<Presented>()?.key.trim());
    let space = space.filter(|space| caller.permission_over(&space.version.team, &space.identity.name).is_some());
    Ok(Json(match space.and_then(|space| Some((ListedKey::of(&space)?, space.version.team.clone()))) {
        Some((ListedKey { space, scopes, .. }, team)) => {
            Introspection { active: true, team: Some(team), space: Some(space), scopes }
        }
        None => Introspection::default(),
    }))
}
