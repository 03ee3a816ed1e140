//! The routes about an environment's versions, and the spaces that run them.

use axum::Json;
use http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    environments::{Tagged, commit},
    openapi::Api,
    previews,
};
use crate::admin::{
    caller::{Caller, Permission},
    input::{Body, Named, Paging, Path, Query},
    problem::{Problem, Reply},
    requests::{Restore, Revocation, Upgrade},
    views::{self, Diff, Environment, SpaceVersions, Upgraded, VersionSettings, Versions},
};
use crate::{describe::Summary, model::Invalid, settings::Form, store::UpgradeScope};

pub(super) fn routes() -> Api {
    Api::new()
        .routes(routes!(list_versions))
        .routes(routes!(get_version))
        .routes(routes!(list_environment_spaces))
        .routes(routes!(summarize))
        .routes(routes!(diff))
        .routes(routes!(restore))
        .routes(routes!(upgrade))
        .routes(routes!(revoke_legacy_key))
}

/// List the versions, newest first.
#[utoipa::path(get, path = "/teams/{team}/environments/{environment}/versions", params(Paging), responses((status = OK, body = Versions)))]
async fn list_versions(caller: Caller, Path((team, key)): Named, Query(paging): Query<Paging>) -> Reply<Versions> {
    let (mut draft, row) = caller.read_environment(&team, &key).await?;
    let page = paging.page()?;
    let below = if page.after.is_empty() { Ok(u32::MAX) } else { page.after.parse() };
    let below = below.map_err(|_| Invalid::at(&["after"], "expected the `next` of the page before"))?;
    Ok(Json(views::versions(&mut draft, &row, below, page.limit).await?))
}

/// Read one version's settings.
#[utoipa::path(get, path = "/teams/{team}/environments/{environment}/versions/{version}", responses((status = OK, body = VersionSettings)))]
async fn get_version(
    caller: Caller,
    Path((team, key, version)): Path<(String, String, u32)>,
) -> Reply<VersionSettings> {
    let (mut draft, row) = caller.read_environment(&team, &key).await?;
    Ok(Json(VersionSettings { version, settings: Form::redacted(&draft.settings_as_shown(&row, version).await?) }))
}

/// List the spaces on an environment.
#[utoipa::path(get, path = "/teams/{team}/environments/{environment}/spaces", params(Paging), responses((status = OK, body = SpaceVersions)))]
async fn list_environment_spaces(
    caller: Caller,
    Path((team, key)): Named,
    Query(paging): Query<Paging>,
) -> Reply<SpaceVersions> {
    let (mut draft, row) = caller.read_environment(&team, &key).await?;
    Ok(Json(views::spaces_on(&mut draft, &row, paging.page()?).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OfVersion {
    /// The newest by default.
    version: Option<u32>,
}

/// Sum up what a new space gets.
#[utoipa::path(get, path = "/teams/{team}/environments/{environment}/summary", params(OfVersion), responses((status = OK, body = Summary)))]
async fn summarize(caller: Caller, Path((team, key)): Named, Query(asked): Query<OfVersion>) -> Reply<Summary> {
    let (mut draft, row) = caller.read_environment(&team, &key).await?;
    let number = asked.version.unwrap_or(row.version);
    let settings = draft.settings(&row, number).await.map_err(|error| error.in_field(&["version"]))?;
    let team = draft.team(&team)?;
    let version = draft.compile(&row, number, settings)?;
    Ok(Json(version.summary(|name| team.keys.ai_profiles.contains_key(name), |name| team.members.contains_key(name))))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Between {
    /// The one before `to` by default.
    from: Option<u32>,
    /// The newest by default.
    to: Option<u32>,
}

/// Compare two versions.
#[utoipa::path(get, path = "/teams/{team}/environments/{environment}/diff", params(Between), responses((status = OK, body = Diff)))]
async fn diff(caller: Caller, Path((team, key)): Named, Query(between): Query<Between>) -> Reply<Diff> {
    let (mut draft, row) = caller.read_environment(&team, &key).await?;
    let to = between.to.unwrap_or(row.version);
    let from = between.from.unwrap_or(to.max(2) - 1);
    let new = draft.settings(&row, to).await.map_err(|error| error.in_field(&["to"]))?;
    let old = draft.settings(&row, from).await.map_err(|error| error.in_field(&["from"]))?;
    let hidden = [draft.store.hidden_later(&row, from, &old).await?, draft.store.hidden_later(&row, to, &new).await?];
    Ok(Json(Diff { from, to, changes: old.differences(&new, [&hidden[0], &hidden[1]]) }))
}

/// Save an older version's settings as the next version.
#[utoipa::path(post, path = "/teams/{team}/environments/{environment}/restore", request_body = Restore, responses((status = OK, body = Environment)))]
async fn restore(caller: Caller, Path((team, key)): Named, body: Body) -> Result<Tagged, Problem> {
    let (mut change, mut row, Restore { version }) = caller.change_environment(&team, &key, &body).await?;
    change.draft.restore(&mut row, version).await?;
    commit(change, &row).await
}

/// Move spaces to the newest version.
#[utoipa::path(post, path = "/teams/{team}/environments/{environment}/upgrade", request_body = Upgrade, responses((status = OK, body = Upgraded)))]
async fn upgrade(caller: Caller, Path((team, key)): Named, body: Body) -> Reply<Upgraded> {
    let (mut change, row, Upgrade { spaces, from }) = caller.change_environment(&team, &key, &body).await?;
    if let Some(previewed) = from {
        let behind = previews::behind(&mut change.draft, &row, spaces.as_deref()).await?;
        if let Some((version, _)) = behind.iter().find(|(version, _)| !previewed.contains(version)) {
            let why = format!("a space now runs version {version}, which the preview did not cover; preview it again");
            return Err(Problem::new(StatusCode::PRECONDITION_FAILED, why));
        }
    }
    let upgraded = match spaces {
        Some(names) => change.draft.upgrade(&row, &names).await?,
        None => change.draft.upgrade_all(&row, UpgradeScope::All).await?,
    };
    change.commit().await?;
    Ok(Json(Upgraded { upgraded }))
}

/// Revoke a legacy key in every version and copy, for good. For the operator only.
#[utoipa::path(post, path = "/teams/{team}/environments/{environment}/revoke-legacy", request_body = Revocation, responses((status = NO_CONTENT)))]
async fn revoke_legacy_key(caller: Caller, Path((team, key)): Named, body: Body) -> Result<StatusCode, Problem> {
    caller.team(&team, Permission::Operate)?;
    caller.read().await?.environment_even_if_gone(&team, &key).await?;
    let Revocation { name, version } = body.parse()?;
    let mut change = caller.change().await?;
    let row = change.draft.environment_even_if_gone(&team, &key).await?;
    change.draft.revoke_legacy_key(&row, &name, version).await?;
    change.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
