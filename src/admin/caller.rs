//! Who is calling the API, and what they may do.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use http::{HeaderMap, StatusCode, header::AUTHORIZATION, request::Parts};

use serde::de::DeserializeOwned;

use super::{connections::Connection, input::Body, problem::Problem};
use crate::{
    config::{Member, Role},
    control::{Change, Control, Draft, Person, Rejection, Turn, Work},
    model::{Moment, Name, Secret, did_you_mean},
    settings::Scope,
    snapshot::{Snapshot, Space},
    store::{EnvironmentRow, Owner, SpaceRow},
};

/// Past this many spaces a misspelt name gets no hint, because finding one reads every name.
const MOST_SPACES_FOR_HINT: usize = 1000;

pub(super) struct Caller {
    pub(super) control: Arc<Control>,
    principal: Principal,
    /// It is kept so that it can be checked again after a wait.
    proof: Proof,
}

enum Proof {
    Token(Secret),
    /// The dashboard has checked a cookie, and put its person in the request's extensions.
    Session(Person),
}

enum Principal {
    Operator,
    /// A team member, with one entry for each of their teams.
    Person(Vec<Member>),
    /// A space that has shown its space key.
    Space(Arc<Space>),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Permission {
    /// The caller may learn that the thing exists, and no more.
    Know,
    Read,
    /// A member may connect to a space of their own, rotate it, pause it and delete it.
    Use,
    Write,
    /// An owner manages the team's people.
    Manage,
    Operate,
}

impl Permission {
    pub(super) fn of(role: Role) -> Self {
        match role {
            Role::Member => Self::Read,
            Role::Admin => Self::Write,
            Role::Owner => Self::Manage,
        }
    }
}

impl FromRequestParts<Arc<Control>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, control: &Arc<Control>) -> Result<Self, Problem> {
        let proof = match request.extensions.get::<Person>() {
            Some(person) => Proof::Session(person.clone()),
            None => Proof::Token(Secret::new(bearer_token(&request.headers))),
        };
        let principal = match (Principal::with(control, &proof), request.extensions.get::<Arc<Space>>()) {
            (principal, None) => principal.ok_or_else(unknown_token)?,
            (Some(Principal::Space(own)), Some(inside)) if own.identity == inside.identity => Principal::Space(own),
            // From inside a space only its own key works, so that a leaked token is no use there.
            (_, Some(_)) => {
                let why = "send MOATBOX_SPACE_KEY as `Authorization: Bearer`";
                return Err(Problem::new(StatusCode::UNAUTHORIZED, why));
            }
        };
        // A space is untrusted, so its key neither keeps a connection open nor makes the gateway catch up.
        if !matches!(principal, Principal::Space(_)) {
            if let Some(connection) = request.extensions.get::<Arc<Connection>>() {
                let member = if let Principal::Person(memberships) = &principal { memberships.first() } else { None };
                connection.note_identified(member.map(|member| (&member.team, &member.name)));
            }
            control.sync_if_reachable().await;
        }
        if control.live.is_stale() {
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the store has been out of reach for too long"));
        }
        let caller = Self { control: control.clone(), principal, proof };
        caller.check_rights_still_hold()?;
        Ok(caller)
    }
}

pub(super) fn bearer_token(headers: &HeaderMap) -> &str {
    match headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim(),
        _ => "",
    }
}

fn unknown_token() -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "send a valid token as `Authorization: Bearer`")
}

impl Principal {
    /// Looks only in memory, so that a wrong token costs the store nothing.
    fn with(control: &Control, proof: &Proof) -> Option<Self> {
        if let Proof::Token(token) = proof
            && let Some(space) = control.live.snapshot().spaces.with_key(token.expose())
        {
            return Some(Self::Space(space));
        }
        let Person::Member { token_hash } = proof.person(control)? else { return Some(Self::Operator) };
        let memberships = control.directory().members.with_hash(&token_hash);
        (!memberships.is_empty()).then_some(Self::Person(memberships))
    }
}

impl Proof {
    fn person(&self, control: &Control) -> Option<Person> {
        match self {
            Self::Token(token) => control.person_with(token.expose()),
            Self::Session(person) => Some(person.clone()),
        }
    }
}

impl Caller {
    /// Refuses a caller who has lost any right since the request began. Call it after every wait.
    pub(super) fn check_rights_still_hold(&self) -> Result<(), Problem> {
        let now = Principal::with(&self.control, &self.proof).ok_or_else(unknown_token)?;
        match (&self.principal, &now) {
            (Principal::Operator, Principal::Operator) | (Principal::Space(_), Principal::Space(_)) => Ok(()),
            (Principal::Person(before), Principal::Person(now)) if before.iter().all(|held| now.contains(held)) => {
                Ok(())
            }
            _ => Err(Problem::new(StatusCode::FORBIDDEN, "your role changed while this request was under way")),
        }
    }

    /// Takes the writer's lock, which holds up every gateway's writes. So check the caller's rights and input first.
    pub(super) async fn change(&self) -> Result<Change<'_>, Problem> {
        self.check_rights_still_hold()?;
        let turn = self.turn(Work::Change).await;
        let mut change = self.control.change(self.name()).await?;
        change.draft.turn = turn;
        // A reload needs the lock too, so the rights cannot change between here and the commit.
        self.check_rights_still_hold()?;
        Ok(change)
    }

    /// A view of the store, once it is the caller's turn. Drop one before asking for the next.
    pub(super) async fn read(&self) -> anyhow::Result<Draft> {
        let turn = self.turn(Work::Read).await;
        let mut draft = self.control.read().await?;
        draft.turn = turn;
        Ok(draft)
    }

    pub(super) async fn turn(&self, work: Work) -> Turn {
        let (team, caller): (&str, &str) = match &self.principal {
            Principal::Operator => ("", ""),
            Principal::Person(memberships) => (&memberships[0].team, &memberships[0].name),
            Principal::Space(space) => (&space.version.team, ""),
        };
        self.control.turns.take(work, team, caller).await
    }

    pub(super) fn name(&self) -> &str {
        match &self.principal {
            Principal::Operator => "operator",
            Principal::Person(memberships) => &memberships[0].name,
            Principal::Space(_) => "space",
        }
    }

    pub(super) fn person(&self) -> Result<Person, Problem> {
        self.proof.person(&self.control).ok_or_else(unknown_token)
    }

    /// The caller's highest permission in a team. `None` if they may not know that the team exists.
    pub(super) fn permission_in(&self, team: &str) -> Option<Permission> {
        match &self.principal {
            Principal::Operator => Some(Permission::Operate),
            Principal::Space(own) => (*own.version.team == *team).then_some(Permission::Know),
            Principal::Person(_) => Some(Permission::of(self.membership_in(team)?.role)),
        }
    }

    /// The caller's highest permission over one space. `None` if they may not know that the space exists.
    pub(super) fn permission_over(&self, team: &str, space: &Name) -> Option<Permission> {
        let Principal::Space(own) = &self.principal else { return self.permission_in(team) };
        let may_read = own.version.settings.space_key.scopes.contains(&Scope::READ_SPACE);
        (own.identity.name == *space).then_some(if may_read { Permission::Read } else { Permission::Know })
    }

    /// Like [`Self::permission_over`], with what a member gains over a space of their own.
    fn permission_as_owner(&self, team: &str, space: &Name, owner: Option<&Name>) -> Option<Permission> {
        let held = self.permission_over(team, space)?;
        let is_own = owner.is_some() && owner == self.member_name() && self.has_self_service(team);
        Some(if is_own && held < Permission::Use { Permission::Use } else { held })
    }

    pub(super) fn has_self_service(&self, team: &str) -> bool {
        self.control.directory().teams.get(team).is_some_and(|team| team.self_service)
    }

    /// `None` for the operator and for a space.
    pub(super) fn member_name(&self) -> Option<&Name> {
        if let Principal::Person(memberships) = &self.principal { Some(&memberships[0].name) } else { None }
    }

    /// The caller's name, if they are in the team as neither an admin nor an owner.
    pub(super) fn plain_member_of(&self, team: &str) -> Option<&Name> {
        self.membership_in(team).filter(|member| member.role == Role::Member).map(|member| &member.name)
    }

    /// When the caller is removed from the team, if they are in it only for a time.
    pub(super) fn leaves(&self, team: &str) -> Option<Moment> {
        self.membership_in(team)?.expires_at
    }

    fn membership_in(&self, team: &str) -> Option<&Member> {
        let Principal::Person(memberships) = &self.principal else { return None };
        memberships.iter().find(|member| *member.team == *team)
    }

    pub(super) fn check_is_operator(&self) -> Result<(), Problem> {
        match self.principal {
            Principal::Operator => Ok(()),
            Principal::Person(_) | Principal::Space(_) => check(Permission::Read, Permission::Operate),
        }
    }

    pub(super) fn team(&self, name: &str, needed: Permission) -> Result<Name, Problem> {
        let directory = self.control.directory();
        let teams = &directory.teams;
        let Some(((name, _), held)) = teams.get_key_value(name).zip(self.permission_in(name)) else {
            let hint =
                did_you_mean(name, teams.keys().map(|name| &**name).filter(|name| self.permission_in(name).is_some()));
            return Err(Rejection::not_found(format!("there is no team `{name}`{hint}")).into());
        };
        check(held, needed).map(|()| name.clone())
    }

    pub(super) async fn read_environment(&self, team: &str, key: &str) -> Result<(Draft, EnvironmentRow), Problem> {
        self.team(team, Permission::Read)?;
        let mut draft = self.read().await?;
        let row = draft.environment(team, key).await?;
        Ok((draft, row))
    }

    /// Begins an edit of an environment, and parses the body. Checks that need only a read run before the lock.
    pub(super) async fn change_environment<Edit: DeserializeOwned>(
        &self,
        team: &str,
        key: &str,
        body: &Body,
    ) -> Result<(Change<'_>, EnvironmentRow, Edit), Problem> {
        self.team(team, Permission::Write)?;
        body.check_if_match(&self.read().await?.environment(team, key).await?)?;
        let edit = body.parse()?;
        let mut change = self.change().await?;
        let row = change.draft.environment(team, key).await?;
        body.check_if_match(&row)?;
        Ok((change, row, edit))
    }

    /// Checks the caller's rights over a space without the writer's lock.
    pub(super) async fn check_space(&self, name: &str, needed: Permission) -> Result<(), Problem> {
        self.space_even_if_undeclared(&mut self.read().await?, name, needed).await.map(drop)
    }

    /// The space as requests see it.
    pub(super) fn live_space(
        &self,
        snapshot: &Snapshot,
        name: &str,
        needed: Permission,
    ) -> Result<Arc<Space>, Problem> {
        let found = snapshot.spaces.named(name).and_then(|space| {
            self.permission_as_owner(&space.version.team, &space.identity.name, space.owner.as_ref()).zip(Some(space))
        });
        let (held, space) = found.ok_or_else(|| self.no_space(name))?;
        check(held, needed).map(|()| space)
    }

    pub(super) async fn space(&self, draft: &mut Draft, name: &str, needed: Permission) -> Result<SpaceRow, Problem> {
        let row = self.space_even_if_undeclared(draft, name, needed).await?;
        let is_declared = row.owner != Owner::Undeclared && draft.directory.teams.contains_key(&row.team);
        if is_declared { Ok(row) } else { Err(self.no_space(name)) }
    }

    pub(super) async fn space_even_if_undeclared(
        &self,
        draft: &mut Draft,
        name: &str,
        needed: Permission,
    ) -> Result<SpaceRow, Problem> {
        let parsed: Name = name.parse().map_err(|_| self.no_space(name))?;
        let found = draft.store.space(&parsed).await?.and_then(|row| {
            self.permission_as_owner(&row.team, &row.name, row.member_in_charge().as_ref()).zip(Some(row))
        });
        let (held, row) = found.ok_or_else(|| self.no_space(name))?;
        check(held, needed).map(|()| row)
    }

    fn no_space(&self, name: &str) -> Problem {
        let snapshot = self.control.live.snapshot();
        let is_person = !matches!(self.principal, Principal::Space(_));
        let spaces = if is_person && snapshot.spaces.count() <= MOST_SPACES_FOR_HINT {
            snapshot.spaces.first_by_name(MOST_SPACES_FOR_HINT)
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
    let why = match needed {
        _ if held >= needed => return Ok(()),
        _ if held == Permission::Know => return Err(only_own_space()),
        Permission::Operate => "only the gateway's operator can do this",
        Permission::Manage => "only the team's owners can do this",
        Permission::Use => {
            "only the team's owners and admins can do this, or with self_service the space's owner unless another has paused it"
        }
        _ => "only the team's owners and admins can do this",
    };
    Err(Problem::new(StatusCode::FORBIDDEN, why))
}

pub(super) fn only_own_space() -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "a space key can only read its own space, with the scope space.read")
}
