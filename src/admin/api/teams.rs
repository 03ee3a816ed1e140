//! The routes that list, make and change teams.

use axum::Json;
use http::StatusCode;
use utoipa_axum::routes;

use super::openapi::Api;
use crate::{
    admin::{
        caller::{Caller, Permission},
        input::{Body, Paging, Path, Query},
        problem::{Created, Reply},
        requests::{NewTeam, TeamEdit},
        views::{self, Team, Teams},
    },
    control::{Change, Rejection},
    model::Name,
};

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(list_teams, create_team)).routes(routes!(get_team, edit_team))
}

/// List the caller's teams.
#[utoipa::path(get, path = "/teams", params(Paging), responses((status = OK, body = Teams)))]
pub(in crate::admin) async fn list_teams(caller: Caller, Query(paging): Query<Paging>) -> Reply<Teams> {
    let (page, config, directory) = (paging.page()?, caller.control.config(), caller.control.directory());
    let mut teams = Vec::new();
    for (name, team) in directory.teams.iter().filter(|(name, _)| ***name > *page.after) {
        match caller.permission_in(name) {
            None => {}
            // A space learns only its team's name.
            Some(Permission::Know) => teams.push(Team {
                name: name.clone(),
                declared: false,
                budget: None,
                self_service: false,
                notifies: false,
            }),
            Some(_) => teams.push(views::team(&config, name, team)),
        }
    }
    let next = views::cut(&mut teams, page.limit, |team| team.name.to_string());
    Ok(Json(Teams { teams, next }))
}

/// Make a team. For the operator only.
#[utoipa::path(post, path = "/teams", request_body = NewTeam, responses((status = CREATED, body = Team)))]
async fn create_team(caller: Caller, body: Body) -> Created<Json<Team>> {
    caller.check_is_operator()?;
    let NewTeam { name } = body.parse()?;
    let mut change = caller.change().await?;
    change.draft.create_team(&name).await?;
    Ok((StatusCode::CREATED, commit(change, &name).await?))
}

/// Read a team.
#[utoipa::path(get, path = "/teams/{team}", responses((status = OK, body = Team)))]
async fn get_team(caller: Caller, Path(team): Path<String>) -> Reply<Team> {
    let (name, directory) = (caller.team(&team, Permission::Read)?, caller.control.directory());
    let team = directory.teams.get(&name).ok_or_else(|| Rejection::not_found("the team is gone"))?;
    Ok(Json(views::team(&caller.control.config(), &name, team)))
}

/// Change a team's budget, self-service or webhook.
#[utoipa::path(patch, path = "/teams/{team}", request_body = TeamEdit, responses((status = OK, body = Team)))]
async fn edit_team(caller: Caller, Path(team): Path<String>, body: Body) -> Reply<Team> {
    let team = caller.team(&team, Permission::Manage)?;
    let TeamEdit { budget, self_service, notify } = body.parse()?;
    if budget.is_some() {
        caller.check_is_operator()?;
    }
    let mut change = caller.change().await?;
    if let Some(budget) = budget {
        change.draft.set_team_budget(&team, budget).await?;
    }
    if let Some(self_service) = self_service {
        change.draft.set_self_service(&team, self_service).await?;
    }
    if let Some(notify) = notify {
        change.draft.set_notify(&team, notify.map(|notify| notify.url)).await?;
    }
    commit(change, &team).await
}

async fn commit(change: Change<'_>, name: &Name) -> Reply<Team> {
    let view = views::team(&change.draft.config, name, &*change.draft.team(name)?);
    change.commit().await?;
    Ok(Json(view))
}
