//! What can be done to a space.

use crate::{
    audit::Event,
    config::Role,
    control::{
        Draft,
        rejection::{Result, check_not_declared, name_is_taken},
    },
    model::{AddressRange, Invalid, Moment, Name},
    settings::may_use,
    store::{EnvironmentRow, KeyState, Owner, SpaceRow},
    usage::Account,
};

impl Draft {
    /// The named environment, or else the team's default.
    pub(crate) async fn environment_for_new_space(&mut self, team: &Name, key: Option<&str>) -> Result<EnvironmentRow> {
        let default = self.default_environment(team).await?;
        match (key, default) {
            (Some(key), _) => self.environment(team, key).await.map_err(|error| error.in_field(&["environment"])),
            (None, Some(default)) => Ok(default),
            (None, None) => {
                let why = format!(
                    "{team} has no default environment; set environment, or make one and mark it as the default"
                );
                Err(Invalid::new(why).into())
            }
        }
    }

    /// Whether a member may make a space there by self-service. The newest version decides.
    pub(crate) async fn is_usable_by(&mut self, row: &EnvironmentRow, member: &Name) -> Result<bool> {
        let newest = self.store.settings(row, row.version).await?;
        Ok(newest.is_ok_and(|settings| may_use(member, settings.usable_by.as_deref(), row.is_default)))
    }

    /// The parent's environment, as it was at the parent's version, and the parent's account.
    pub(crate) async fn environment_for_fork(
        &mut self,
        team: &Name,
        parent: &Name,
    ) -> Result<(EnvironmentRow, Account)> {
        let found = self.store.space(parent).await?.filter(|row| row.team == *team && row.owner != Owner::Undeclared);
        let parent = found.ok_or_else(|| Invalid::at(&["fork_of"], format!("{team} has no space `{parent}`")))?;
        let environment = self.store.environment_by_id(&parent.environment).await?;
        if environment.owner == Owner::Undeclared {
            let why = format!(
                "{} runs {}, which the config file no longer declares, so it takes no new spaces",
                parent.name, environment.name
            );
            return Err(Invalid::at(&["fork_of"], why).into());
        }
        Ok((EnvironmentRow { version: parent.version, ..environment }, parent.account))
    }

    pub(crate) async fn create_space(
        &mut self,
        row: &SpaceRow,
        environment: &EnvironmentRow,
        parent: Option<&Name>,
    ) -> Result<()> {
        let name = &row.name;
        AddressRange::check_list(&row.addresses)?;
        if let Some(other) = self.store.space(name).await? {
            let owner = if other.team == environment.team { other.owner } else { Owner::Api };
            return Err(name_is_taken(owner, "space", name));
        }
        self.check_readable(environment).await?;
        self.record_for_space("space.created", row).await?.detail = parent.map(|parent| format!("fork of {parent}"));
        self.put_space(row.clone()).await
    }

    /// Puts a space on a version of an environment, by default the newest.
    pub(crate) async fn move_space(&mut self, row: &mut SpaceRow, key: &str, version: Option<u32>) -> Result<()> {
        check_not_declared(row.owner, "space", &row.name)?;
        let environment = self.environment(&row.team, key).await.map_err(|error| error.in_field(&["environment"]))?;
        let number = version.unwrap_or(environment.version);
        let settings = self.settings(&environment, number).await;
        settings.map_err(|error| if version.is_some() { error.in_field(&["version"]) } else { error })?;
        if row.environment != environment.id {
            self.close_approvals_of(&row.name).await?;
        }
        let from = format!("from {} v{}", self.store.environment_by_id(&row.environment).await?.name, row.version);
        row.environment = environment.id;
        row.version = number;
        self.record_for_space("space.moved", row).await?.detail = Some(from);
        self.put_space(row.clone()).await
    }

    pub(crate) async fn set_addresses(&mut self, row: &mut SpaceRow, addresses: Vec<AddressRange>) -> Result<()> {
        check_not_declared(row.owner, "space", &row.name)?;
        AddressRange::check_list(&addresses)?;
        row.addresses = addresses;
        self.update_space("space.addresses_set", row).await
    }

    /// Gives a space new credentials. The config file does not declare those, so this works for declared spaces too.
    pub(crate) async fn rotate(&mut self, row: &mut SpaceRow) -> Result<()> {
        row.previous_seed = std::mem::replace(&mut row.seed, SpaceRow::new_seed());
        row.key = KeyState::Off;
        self.close_approvals_of(&row.name).await?;
        self.update_space("space.rotated", row).await
    }

    pub(crate) async fn pause(&mut self, row: &mut SpaceRow) -> Result<()> {
        row.paused_by = self.actor.parse().ok().or(Some(Name::built_in("operator")));
        self.update_space("space.paused", row).await
    }

    pub(crate) async fn resume(&mut self, row: &mut SpaceRow) -> Result<()> {
        // The space of someone who has left becomes nobody's, or the next reload would pause it again.
        if self.former_member(row).is_some() {
            row.member = None;
        }
        row.paused_by = None;
        self.update_space("space.resumed", row).await
    }

    /// The space's owner, if they are no longer in its team.
    pub(crate) fn former_member(&self, row: &SpaceRow) -> Option<Name> {
        let team = self.directory.teams.get(&row.team)?;
        row.member.clone().filter(|member| !team.members.contains_key(member))
    }

    pub(crate) async fn revoke_space_key(&mut self, row: &mut SpaceRow) -> Result<()> {
        row.key = KeyState::Revoked;
        self.update_space("space_key.revoked", row).await
    }

    pub(crate) async fn delete_space(&mut self, row: SpaceRow) -> Result<()> {
        check_not_declared(row.owner, "space", &row.name)?;
        self.store.delete_space(&row.name).await?;
        let members = self.directory.teams.get(&row.team).map(|team| &team.members);
        let owner = row.member.as_ref().and_then(|name| members?.get(name)).filter(|owner| owner.role == Role::Member);
        // An admin may change a budget, and so may also start one anew.
        if let Some(owner) =
            owner.filter(|owner| *owner.name == *self.actor || row.expires_at.is_some_and(Moment::has_passed))
        {
            self.store.keep_spare_account(&owner.name, &row).await?;
        }
        self.close_approvals_of(&row.name).await?;
        self.record_for_space("space.deleted", &row).await?;
        self.removed.push(row.name);
        Ok(())
    }

    pub(crate) async fn put_space(&mut self, row: SpaceRow) -> Result<()> {
        self.store.put_spaces(std::slice::from_ref(&row)).await?;
        self.changed.push(row);
        Ok(())
    }

    async fn update_space(&mut self, kind: &'static str, row: &SpaceRow) -> Result<()> {
        self.record_for_space(kind, row).await?;
        self.put_space(row.clone()).await
    }

    pub(crate) async fn record_for_space(&mut self, kind: &'static str, row: &SpaceRow) -> Result<&mut Event> {
        let environment = self.store.environment_by_id(&row.environment).await?;
        let event = self.record(kind, &environment).of_space(&row.name);
        event.version = Some(row.version);
        Ok(event)
    }
}
