//! The routes that list, make, edit and delete environments.

use axum::Json;
use http::{HeaderName, StatusCode, header::ETAG};
use utoipa_axum::routes;

use super::{
    openapi::Api,
    previews::{notes_on, overlay},
};
use crate::admin::{
    caller::{Caller, Permission},
    input::{Body, Named, Paging, Path, Query},
    problem::{Created, Problem, Reply},
    requests::{EnvironmentEdit, NewEnvironment},
    views::{self, Environment, Environments},
};
use crate::{
    control::{Change, Draft},
    model::{Invalid, Name},
    settings::Form,
    store::{EnvironmentRow, Owner},
};

pub(super) type Tagged = ([(HeaderName, String); 1], Json<Environment>);

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(list_environments, create_environment)).routes(routes!(
        get_environment,
        save_environment,
        edit_environment,
        delete_environment
    ))
}

/// List a team's environments. A team with none gets `base`.
#[utoipa::path(get, path = "/teams/{team}/environments", params(Paging), responses((status = OK, body = Environments)))]
async fn list_environments(
    caller: Caller,
    Path(team): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Environments> {
    let team = caller.team(&team, Permission::Read)?;
    let page = paging.page()?;
    ensure_base(&caller, &team).await?;
    let mut draft = caller.read().await?;
    let mut rows = draft.store.active_environments(&team, views::one_more(page)).await?;
    let next = views::cut(&mut rows, page.limit, |row| row.name.to_string());
    let environments = views::environments(&mut draft, &rows).await?;
    Ok(Json(Environments { environments, next }))
}

pub(in crate::admin) async fn ensure_base(caller: &Caller, team: &Name) -> Result<(), Problem> {
    let lacks_base = caller.read().await?.should_get_base(team).await?;
    if lacks_base {
        let mut change = caller.change().await?;
        change.draft.default_environment(team).await?;
        change.commit().await?;
    }
    Ok(())
}

/// Make an environment, at version 1.
#[utoipa::path(post, path = "/teams/{team}/environments", request_body = NewEnvironment, responses((status = CREATED, body = Environment)))]
async fn create_environment(caller: Caller, Path(team): Path<String>, body: Body) -> Created<Tagged> {
    let team = caller.team(&team, Permission::Write)?;
    let NewEnvironment { name, copy_from } = body.parse()?;
    let name = environment_name(&name)?;
    let mut change = caller.change().await?;
    let row = change.draft.create_environment(&team, &name, copy_from.as_deref()).await?;
    Ok((StatusCode::CREATED, commit(change, &row).await?))
}

/// Read an environment by its name or ID. The reply's `ETag` serves as `If-Match` on any edit.
#[utoipa::path(get, path = "/teams/{team}/environments/{environment}", responses((status = OK, body = Environment)))]
async fn get_environment(caller: Caller, Path((team, key)): Named) -> Result<Tagged, Problem> {
    let (mut draft, row) = caller.read_environment(&team, &key).await?;
    Ok(([(ETAG, views::entity_tag(&row))], Json(views::environment(&mut draft, &row).await?)))
}

/// Save the next version. A key that is present is replaced whole, an absent one is kept, and null resets it.
#[utoipa::path(put, path = "/teams/{team}/environments/{environment}", request_body = Form, responses((status = OK, body = Environment)))]
async fn save_environment(caller: Caller, Path((team, key)): Named, body: Body) -> Result<Tagged, Problem> {
    let (mut change, mut row, edits) = caller.change_environment(&team, &key, &body).await?;
    change.draft.save(&mut row, |stored| overlay(stored, edits)).await?;
    let settings = change.draft.settings(&row, row.version).await?;
    let notes = notes_on(&change.draft, &row, settings)?;
    let (tag, Json(view)) = commit(change, &row).await?;
    Ok((tag, Json(Environment { notes, ..view })))
}

/// Rename an environment, or make it the team's default.
#[utoipa::path(patch, path = "/teams/{team}/environments/{environment}", request_body = EnvironmentEdit, responses((status = OK, body = Environment)))]
async fn edit_environment(caller: Caller, Path((team, key)): Named, body: Body) -> Result<Tagged, Problem> {
    let (mut change, mut row, EnvironmentEdit { name, default }) =
        caller.change_environment(&team, &key, &body).await?;
    if let Some(name) = name {
        change.draft.rename(&mut row, environment_name(&name)?).await?;
    }
    if let Some(default) = default {
        change.draft.set_default(&mut row, default).await?;
    }
    commit(change, &row).await
}

/// Delete an environment other than the default. Its spaces keep their versions.
#[utoipa::path(delete, path = "/teams/{team}/environments/{environment}", responses((status = NO_CONTENT)))]
async fn delete_environment(caller: Caller, Path((team, key)): Named, body: Body) -> Result<StatusCode, Problem> {
    caller.team(&team, Permission::Write)?;
    body.check_if_match(&deletable(&mut caller.read().await?, &team, &key).await?)?;
    let mut change = caller.change().await?;
    let row = deletable(&mut change.draft, &team, &key).await?;
    body.check_if_match(&row)?;
    change.draft.delete_environment(row).await?;
    change.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// An environment that the config file no longer declares can be deleted, to free its name.
async fn deletable(draft: &mut Draft, team: &str, key: &str) -> Result<EnvironmentRow, Problem> {
    match draft.environment_even_if_undeclared(team, key).await? {
        Some(row) if row.owner == Owner::Undeclared => Ok(row),
        _ => Ok(draft.environment(team, key).await?),
    }
}

fn environment_name(text: &str) -> Result<Name, Invalid> {
    Name::of_environment(text).map_err(|why| Invalid::at(&["name"], why))
}

pub(super) async fn commit(mut change: Change<'_>, row: &EnvironmentRow) -> Result<Tagged, Problem> {
    let view = views::environment(&mut change.draft, row).await?;
    change.commit().await?;
    Ok(([(ETAG, views::entity_tag(row))], Json(view)))
}
