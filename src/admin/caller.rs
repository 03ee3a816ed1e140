//! Who is calling the API, and what they may do.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use http::{StatusCode, header::AUTHORIZATION, request::Parts};

use super::Problem;
use crate::{
    config::{Member, Role},
    control::{Change, Control, Draft, Rejection},
    model::{Name, did_you_mean},
    settings::Scope,
    snapshot::{Snapshot, Space},
    store::{EnvironmentRow, Owner, SpaceRow},
};

/// Looking for a near miss reads every name.
const MOST_SPACES_FOR_HINT: usize = 1000;

pub(super) struct Caller {
    pub(super) control: Arc<Control>,
    principal: Principal,
}

enum Principal {
    Operator,
    /// One entry for each of their teams.
    Person(Vec<Member>),
    /// By its space key.
    Space(Arc<Space>),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Permission {
    /// That the thing exists, and no more.
    Know,
    Read,
    Write,
    Operate,
}

impl FromRequestParts<Arc<Control>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, control: &Arc<Control>) -> Result<Self, Problem> {
        let header = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim());
        // From inside a space only its own key works, so that a leaked token is no use there.
        let inside = request.extensions.get::<Arc<Space>>();
        if inside.is_none() && !token.is_empty() {
            control.sync_if_reachable().await;
        }
        let (snapshot, config) = (control.live.snapshot(), control.config());
        let space = snapshot
            .spaces
            .with_key(token)
            .filter(|space| inside.is_none_or(|caller| caller.identity == space.identity));
        let principal = match (space, config.members.with_token(token)) {
            (Some(space), _) => Principal::Space(space),
            _ if inside.is_some() => {
                return Err(Problem::new(
                    StatusCode::UNAUTHORIZED,
                    "send MOATBOX_SPACE_KEY as `Authorization: Bearer`",
                ));
            }
            _ if control.admin_token.matches(token) => Principal::Operator,
            (_, []) => {
                return Err(Problem::new(StatusCode::UNAUTHORIZED, "send a valid token as `Authorization: Bearer`"));
            }
            (_, memberships) => Principal::Person(memberships.to_vec()),
        };
        if control.live.is_stale() {
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the store has been out of reach for too long"));
        }
        Ok(Self { control: control.clone(), principal })
    }
}

impl Caller {
    pub(super) fn name(&self) -> &str {
        match &self.principal {
            Principal::Operator => "operator",
            Principal::Person(memberships) => &memberships[0].name,
            Principal::Space(_) => "space",
        }
    }

    /// The most that they may do in a team, if they may know of it.
    pub(super) fn permission_in(&self, team: &str) -> Option<Permission> {
        match &self.principal {
            Principal::Operator => Some(Permission::Operate),
            Principal::Space(own) => (*own.version.team == *team).then_some(Permission::Know),
            Principal::Person(memberships) => {
                let member = memberships.iter().find(|member| *member.team == *team)?;
                Some(if member.role == Role::Member { Permission::Read } else { Permission::Write })
            }
        }
    }

    /// Likewise for one space.
    pub(super) fn permission_over(&self, team: &str, space: &Name) -> Option<Permission> {
        let Principal::Space(own) = &self.principal else { return self.permission_in(team) };
        let may_read = own.version.settings.space_key.scopes.contains(&Scope::READ_SPACE);
        (own.identity.name == *space).then_some(if may_read { Permission::Read } else { Permission::Know })
    }

    pub(super) fn check_is_operator(&self) -> Result<(), Problem> {
        check(
            if matches!(self.principal, Principal::Operator) { Permission::Operate } else { Permission::Read },
            Permission::Operate,
        )
    }

    pub(super) fn team(&self, name: &str, needed: Permission) -> Result<Name, Problem> {
        let config = self.control.config();
        let teams = &config.teams;
        let Some(((name, _), held)) = teams.get_key_value(name).zip(self.permission_in(name)) else {
            let hint =
                did_you_mean(name, teams.keys().map(|name| &**name).filter(|name| self.permission_in(name).is_some()));
            return Err(Rejection::not_found(format!("there is no team `{name}`{hint}")).into());
        };
        check(held, needed).map(|()| name.clone())
    }

    pub(super) async fn read_environment(&self, team: &str, key: &str) -> Result<(Draft, EnvironmentRow), Problem> {
        self.team(team, Permission::Read)?;
        let mut draft = self.control.read().await?;
        let row = draft.environment(team, key).await?;
        Ok((draft, row))
    }

    pub(super) async fn change_environment(
        &self,
        team: &str,
        key: &str,
        needed: Permission,
    ) -> Result<(Change<'_>, EnvironmentRow), Problem> {
        self.team(team, needed)?;
        let mut change = self.control.change(self.name()).await?;
        let row = change.draft.environment(team, key).await?;
        Ok((change, row))
    }

    /// The space as requests see it.
    pub(super) fn live_space(
        &self,
        snapshot: &Snapshot,
        name: &str,
        needed: Permission,
    ) -> Result<Arc<Space>, Problem> {
        let found = snapshot
            .spaces
            .named(name)
            .and_then(|space| self.permission_over(&space.version.team, &space.identity.name).zip(Some(space)));
        let (held, space) = found.ok_or_else(|| self.no_space(name))?;
        check(held, needed).map(|()| space)
    }

    pub(super) async fn space(&self, draft: &mut Draft, name: &str, needed: Permission) -> Result<SpaceRow, Problem> {
        let row = self.space_even_if_undeclared(draft, name, needed).await?;
        let is_declared = row.owner != Owner::Undeclared && draft.config.teams.contains_key(&row.team);
        if is_declared { Ok(row) } else { Err(self.no_space(name)) }
    }

    pub(super) async fn space_even_if_undeclared(
        &self,
        draft: &mut Draft,
        name: &str,
        needed: Permission,
    ) -> Result<SpaceRow, Problem> {
        let parsed: Name = name.parse().map_err(|_| self.no_space(name))?;
        let found =
            draft.store.space(&parsed).await?.and_then(|row| self.permission_over(&row.team, &row.name).zip(Some(row)));
        let (held, row) = found.ok_or_else(|| self.no_space(name))?;
        check(held, needed).map(|()| row)
    }

    fn no_space(&self, name: &str) -> Problem {
        let snapshot = self.control.live.snapshot();
        let is_person = !matches!(self.principal, Principal::Space(_));
        let spaces = if is_person && snapshot.spaces.count() <= MOST_SPACES_FOR_HINT {
            snapshot.spaces.sorted_by_name()
        } else {
            Vec::new()
        };
        let visible =
            spaces.iter().filter(|space| self.permission_over(&space.version.team, &space.identity.name).is_some());
        let hint = did_you_mean(name, visible.map(|space| &*space.identity.name));
        Rejection::not_found(format!("there is no space `{name}`{hint}")).into()
    }
}

fn check(held: Permission, needed: Permission) -> Result<(), Problem> {
    match needed {
        _ if held >= needed => Ok(()),
        _ if held == Permission::Know => Err(Problem::new(
            StatusCode::FORBIDDEN,
            "a space key can only read its own space, with the scope space.read",
        )),
        Permission::Operate => Err(Problem::new(StatusCode::FORBIDDEN, "only the gateway's operator can do this")),
        _ => Err(Problem::new(StatusCode::FORBIDDEN, "only the team's owners and admins can do this")),
    }
}
