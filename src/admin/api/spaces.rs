//! The routes about spaces.

use axum::Json;
use http::StatusCode;
use utoipa_axum::routes;

use super::openapi::Api;
use crate::admin::{
    caller::{Caller, Permission},
    input::{Body, Paging, Path, Query},
    problem::{Created, Problem, Reply},
    requests::{Move, NewSpace, SpaceEdit},
    views::{self, Placement, Space, Spaces},
};
use crate::{
    audit::Event,
    control::{Change, Draft, Work},
    model::{Invalid, Lifetime, Name, did_you_mean},
    proxy::{self, Explanation, Question},
    snapshot::Manifest,
    store::{Owner, SpaceRow},
};

const MOST_SPACES_OF_MEMBER: usize = 10;

pub(super) fn routes() -> Api {
    Api::new()
        .routes(routes!(list_spaces, create_space))
        .routes(routes!(get_space, edit_space, delete_space))
        .routes(routes!(get_space_environment, move_space))
        .routes(routes!(get_manifest))
        .routes(routes!(rotate))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(explain))
}

/// List a team's spaces.
#[utoipa::path(get, path = "/teams/{team}/spaces", params(Paging), responses((status = OK, body = Spaces)))]
async fn list_spaces(caller: Caller, Path(team): Path<String>, Query(paging): Query<Paging>) -> Reply<Spaces> {
    let team = caller.team(&team, Permission::Read)?;
    let page = paging.page()?;
    let mut draft = caller.read().await?;
    let mut rows = draft.store.spaces_of_team(&team, views::one_more(page)).await?;
    let next = views::cut(&mut rows, page.limit, |row| row.name.to_string());
    Ok(Json(Spaces { spaces: views::spaces(&mut draft, rows).await?, next }))
}

/// Make a space.
#[utoipa::path(post, path = "/teams/{team}/spaces", request_body = NewSpace, responses((status = CREATED, body = Space)))]
async fn create_space(caller: Caller, Path(team): Path<String>, body: Body) -> Created<Json<Space>> {
    let least = if caller.has_self_service(&team) { Permission::Read } else { Permission::Write };
    let team = caller.team(&team, least)?;
    let NewSpace { name, environment, addresses, fork_of, owner, expires_in } = body.parse()?;
    let owner = owner.or(caller.member_name().cloned());
    // A fork would let a member pick a version.
    if fork_of.is_some() || owner.as_ref() != caller.member_name() {
        caller.team(&team, Permission::Write)?;
    }
    let addresses = addresses.unwrap_or_default();
    if !addresses.is_empty() {
        caller.check_is_operator()?;
    }
    if fork_of.is_some() && environment.is_some() {
        return Err(Invalid::at(&["environment"], "a fork keeps its parent's environment").into());
    }
    let mut change = caller.change().await?;
    if let Some(owner) = &owner {
        check_may_own_another(&caller, &mut change.draft, &team, owner).await?;
    }
    let (environment, parents_account) = match &fork_of {
        Some(parent) => {
            change.draft.environment_for_fork(&team, parent).await.map(|(row, account)| (row, Some(account)))?
        }
        None => (change.draft.environment_for_new_space(&team, environment.as_deref()).await?, None),
    };
    if let Some(member) = caller.plain_member_of(&team)
        && !change.draft.is_usable_by(&environment, member).await?
    {
        let why = format!(
            "{member} may not make spaces in {}. An admin can add them to the environment's usable_by",
            environment.name
        );
        return Err(Problem::new(StatusCode::FORBIDDEN, why));
    }
    let mut row = SpaceRow {
        addresses,
        member: owner,
        expires_at: expires_in.map(Lifetime::ahead),
        ..SpaceRow::new(&name, &environment, Owner::Api)
    };
    let inherited = match caller.plain_member_of(&team) {
        Some(member) => change.draft.store.take_spare_account(member, &row).await?,
        None => parents_account,
    };
    row.account = inherited.unwrap_or(row.account);
    change.draft.create_space(&row, &environment, fork_of.as_ref()).await?;
    Ok((StatusCode::CREATED, Json(commit(change, row).await?)))
}

async fn check_may_own_another(caller: &Caller, draft: &mut Draft, name: &Name, owner: &Name) -> Result<(), Problem> {
    let team = draft.team(name)?;
    if !team.members.contains_key(owner) {
        let hint = did_you_mean(owner, team.members.keys().map(|name| &**name));
        return Err(Invalid::at(&["owner"], format!("{name} has no member `{owner}`{hint}")).into());
    }
    match caller.team(name, Permission::Write) {
        Err(refusal) if !team.self_service => Err(refusal),
        Err(_) if draft.store.spaces_of_member(name, owner).await?.len() >= MOST_SPACES_OF_MEMBER => Err(Invalid::new(
            format!("a member can make at most {MOST_SPACES_OF_MEMBER} spaces; delete one, or ask an admin"),
        )
        .into()),
        _ => Ok(()),
    }
}

/// Read a space.
#[utoipa::path(get, path = "/spaces/{space}", responses((status = OK, body = Space)))]
pub(in crate::admin) async fn get_space(caller: Caller, Path(name): Path<String>) -> Reply<Space> {
    let mut draft = caller.read().await?;
    let row = caller.space(&mut draft, &name, Permission::Read).await?;
    Ok(Json(views::space(&mut draft, row).await?))
}

/// Set the addresses that a space calls from. For the operator only.
#[utoipa::path(patch, path = "/spaces/{space}", request_body = SpaceEdit, responses((status = OK, body = Space)))]
async fn edit_space(caller: Caller, Path(name): Path<String>, body: Body) -> Reply<Space> {
    caller.check_space(&name, Permission::Operate).await?;
    let SpaceEdit { addresses } = body.parse()?;
    let mut change = caller.change().await?;
    // Undeclared spaces count too: a removed team's space may hold an address that blocks the team's return.
    let mut row = caller.space_even_if_undeclared(&mut change.draft, &name, Permission::Operate).await?;
    change.draft.set_addresses(&mut row, addresses).await?;
    commit(change, row).await.map(Json)
}

/// Delete a space. Its credentials never work again.
#[utoipa::path(delete, path = "/spaces/{space}", responses((status = NO_CONTENT)))]
async fn delete_space(caller: Caller, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    caller.check_space(&name, Permission::Use).await?;
    let mut change = caller.change().await?;
    let row = caller.space_even_if_undeclared(&mut change.draft, &name, Permission::Use).await?;
    change.draft.delete_space(row).await?;
    change.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read which environment and version a space runs.
#[utoipa::path(get, path = "/spaces/{space}/environment", responses((status = OK, body = Placement)))]
pub(in crate::admin) async fn get_space_environment(caller: Caller, name: Path<String>) -> Reply<Placement> {
    let Json(Space { environment, version, .. }) = get_space(caller, name).await?;
    Ok(Json(Placement { environment, version }))
}

/// Put a space on a version of an environment.
#[utoipa::path(put, path = "/spaces/{space}/environment", request_body = Move, responses((status = OK, body = Placement)))]
async fn move_space(caller: Caller, Path(name): Path<String>, body: Body) -> Reply<Placement> {
    caller.check_space(&name, Permission::Write).await?;
    let Move { environment, version } = body.parse()?;
    let mut change = caller.change().await?;
    let mut row = caller.space(&mut change.draft, &name, Permission::Write).await?;
    change.draft.move_space(&mut row, &environment, version).await?;
    let Space { environment, version, .. } = commit(change, row).await?;
    Ok(Json(Placement { environment, version }))
}

/// Read what goes into a space. It holds credentials and hidden values, so each reading is an audit event.
#[utoipa::path(get, path = "/spaces/{space}/manifest", responses((status = OK, body = Manifest)))]
async fn get_manifest(caller: Caller, Path(name): Path<String>) -> Reply<Manifest> {
    let _turn = caller.turn(Work::ReadCredentials).await;
    caller.check_rights_still_hold()?;
    let snapshot = caller.control.live.snapshot();
    let space = caller.live_space(&snapshot, &name, Permission::Use)?;
    let manifest =
        snapshot.manifest(&space, &snapshot.advertise).map_err(|why| Problem::new(StatusCode::CONFLICT, why))?;
    let version = &space.version;
    let event = Event::new("space.credentials_read", caller.name());
    let mut event = event.in_environment(&version.team, &version.environment(), &version.filed_as, version.number);
    caller.control.audit.record(event.of_space(&space.identity.name));
    Ok(Json(manifest))
}

/// Give a space new proxy credentials, base URLs and placeholders. The old ones stop.
#[utoipa::path(post, path = "/spaces/{space}/rotate", responses((status = OK, body = Space)))]
async fn rotate(caller: Caller, Path(name): Path<String>) -> Reply<Space> {
    caller.check_space(&name, Permission::Use).await?;
    let mut change = caller.change().await?;
    let mut row = caller.space(&mut change.draft, &name, Permission::Use).await?;
    change.draft.rotate(&mut row).await?;
    commit(change, row).await.map(Json)
}

/// End a space's streams, and refuse its requests until it is resumed.
#[utoipa::path(post, path = "/spaces/{space}/pause", responses((status = OK, body = Space)))]
async fn pause(caller: Caller, Path(name): Path<String>) -> Reply<Space> {
    caller.check_space(&name, Permission::Use).await?;
    let mut change = caller.change().await?;
    let mut row = caller.space(&mut change.draft, &name, Permission::Use).await?;
    // An admin's pause takes the place of the owner's own, so that the owner cannot undo it.
    if row.paused_by.is_none() || row.paused_by == row.member {
        change.draft.pause(&mut row).await?;
    }
    commit(change, row).await.map(Json)
}

/// Let a paused space go on. A member can undo only their own pause.
#[utoipa::path(post, path = "/spaces/{space}/resume", responses((status = OK, body = Space)))]
async fn resume(caller: Caller, Path(name): Path<String>) -> Reply<Space> {
    caller.check_space(&name, Permission::Use).await?;
    let mut change = caller.change().await?;
    let mut row = caller.space(&mut change.draft, &name, Permission::Use).await?;
    if row.paused_by.is_some() {
        change.draft.resume(&mut row).await?;
    }
    commit(change, row).await.map(Json)
}

/// Say what would become of a request from the space. Nothing is sent.
#[utoipa::path(get, path = "/spaces/{space}/explain", params(Question), responses((status = OK, body = Explanation)))]
pub(in crate::admin) async fn explain(
    caller: Caller,
    Path(name): Path<String>,
    Query(question): Query<Question>,
) -> Reply<Explanation> {
    let snapshot = caller.control.live.snapshot();
    let space = caller.live_space(&snapshot, &name, Permission::Read)?;
    Ok(Json(proxy::explain(&snapshot, &caller.control.ledger, &space, &question)?))
}

async fn commit(mut change: Change<'_>, row: SpaceRow) -> Result<Space, Problem> {
    let view = views::space(&mut change.draft, row).await?;
    change.commit().await?;
    Ok(view)
}
