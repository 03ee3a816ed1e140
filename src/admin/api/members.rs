//! The routes about a team's people.

use axum::Json;
use http::StatusCode;
use utoipa_axum::routes;

use super::openapi::Api;
use crate::{
    admin::{
        caller::{Caller, Permission},
        input::{Body, Paging, Path, Query},
        problem::{Created, Problem, Reply},
        requests::{MemberEdit, NewMember},
        views::{self, Member, Members, Removal},
    },
    config::{self, Role},
    control::{Change, Rejection},
    directory::Team,
    model::{Lifetime, Moment, Name},
};

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(list_members, add_member)).routes(routes!(edit_member, remove_member))
}

impl Member {
    fn of(team: &Team, member: &config::Member) -> Self {
        let declared = team.is_declared_member(&member.name);
        Self { name: member.name.clone(), role: member.role, expires_at: member.expires_at, declared, token: None }
    }
}

/// List a team's members.
#[utoipa::path(get, path = "/teams/{team}/members", params(Paging), responses((status = OK, body = Members)))]
async fn list_members(caller: Caller, Path(team): Path<String>, Query(paging): Query<Paging>) -> Reply<Members> {
    let name = caller.team(&team, Permission::Read)?;
    let (team, page) = (caller.read().await?.team(&name)?, paging.page()?);
    let rest = team.members.values().filter(|member| *member.name > *page.after);
    let mut members = rest.map(|member| Member::of(&team, member)).collect();
    let next = views::cut(&mut members, page.limit, |member| member.name.to_string());
    Ok(Json(Members { members, next }))
}

/// Add a member. The reply has their token, which is never shown again.
#[utoipa::path(post, path = "/teams/{team}/members", request_body = NewMember, responses((status = CREATED, body = Member)))]
async fn add_member(caller: Caller, Path(team): Path<String>, body: Body) -> Created<Json<Member>> {
    let team = caller.team(&team, Permission::Manage)?;
    let NewMember { name, role, expires_in } = body.parse()?;
    let (mut change, expires_at) = (caller.change().await?, expires_in.map(Lifetime::ahead));
    check_within_own_time(&caller, &team, expires_at)?;
    let token = change.draft.add_member(&team, &name, role, expires_at).await?;
    change.commit().await?;
    let member = Member { name, role, expires_at, declared: false, token: Some(token.expose().to_owned()) };
    Ok((StatusCode::CREATED, Json(member)))
}

/// Change a member's role or expiry.
#[utoipa::path(patch, path = "/teams/{team}/members/{member}", request_body = MemberEdit, responses((status = OK, body = Member)))]
async fn edit_member(caller: Caller, Path((team, name)): Path<(String, Name)>, body: Body) -> Reply<Member> {
    let team = caller.team(&team, Permission::Manage)?;
    let MemberEdit { role, expires_in } = body.parse()?;
    let mut change = caller.change().await?;
    let new_end = expires_in.map(|lifetime| lifetime.map(Lifetime::ahead));
    if let Some(old) = change.draft.team(&team)?.members.get(&name) {
        let end = new_end.unwrap_or(old.expires_at);
        let gains_a_role = role.is_some_and(|role| Permission::of(role) > Permission::of(old.role));
        if gains_a_role || is_later(end, old.expires_at) {
            check_within_own_time(&caller, &team, end)?;
        }
    }
    let editing = change.draft.edit_member(&team, &name, |member| {
        member.role = role.unwrap_or(member.role);
        member.expires_at = new_end.unwrap_or(member.expires_at);
    });
    editing.await?;
    let edited = change.draft.team(&team)?;
    let view = edited.members.get(&name).map(|member| Member::of(&edited, member));
    commit(&caller, change, &team).await?;
    Ok(Json(view.ok_or_else(|| Rejection::not_found("the member is gone"))?))
}

/// Refuses to give a role that outlasts the caller's own, which would let a temporary owner stay for good.
fn check_within_own_time(caller: &Caller, team: &Name, end: Option<Moment>) -> Result<(), Problem> {
    match caller.leaves(team) {
        Some(own_end) if is_later(end, Some(own_end)) => {
            let why = format!(
                "you are a member until {own_end}, so you can give nobody a role past that. \
                 Set a shorter expires_in, or ask a permanent owner or the operator"
            );
            Err(Problem::new(StatusCode::FORBIDDEN, why))
        }
        _ => Ok(()),
    }
}

/// An end of `None` is never.
fn is_later(end: Option<Moment>, other: Option<Moment>) -> bool {
    other.is_some_and(|other| end.is_none_or(|end| end > other))
}

/// Remove a member. Their token stops at once, and their spaces are paused.
#[utoipa::path(delete, path = "/teams/{team}/members/{member}", responses((status = OK, body = Removal)))]
async fn remove_member(caller: Caller, Path((team, name)): Path<(String, Name)>) -> Reply<Removal> {
    let team = caller.team(&team, Permission::Manage)?;
    let mut change = caller.change().await?;
    let paused = change.draft.remove_member(&team, &name).await?;
    commit(&caller, change, &team).await?;
    Ok(Json(Removal { paused }))
}

/// Only the operator can leave a team without an owner, because only the operator could give it one again.
async fn commit(caller: &Caller, change: Change<'_>, team: &Name) -> Result<(), Problem> {
    let has_owner = |team: &Team, for_good: bool| {
        team.members.values().any(|member| member.role == Role::Owner && !(for_good && member.expires_at.is_some()))
    };
    let had_one_for_good = caller.control.directory().teams.get(team).is_some_and(|team| has_owner(team, true));
    if !has_owner(&*change.draft.team(team)?, had_one_for_good) && caller.member_name().is_some() {
        return Err(Problem::new(StatusCode::CONFLICT, "the team would have no owner; make another member one first"));
    }
    Ok(change.commit().await?)
}
