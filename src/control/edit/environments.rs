//! What can be done to an environment.

use std::collections::HashSet;

use crate::{
    config::check_services,
    control::{
        Draft, Rejection,
        rejection::{Result, check_not_declared, name_is_taken},
    },
    model::{Invalid, Name, Within},
    settings::{AiProfile, Settings},
    store::{EnvironmentRow, Owner, Page, SpaceRow, UpgradeScope},
};

impl Draft {
    /// The team's default. A team with no environment gets `base`.
    pub(crate) async fn default_environment(&mut self, team: &Name) -> Result<Option<EnvironmentRow>> {
        if let Some(row) = self.store.default_environment(team).await? {
            return Ok(Some(row));
        }
        if !self.should_get_base(team).await? {
            return Ok(None);
        }
        let base = Name::built_in("base");
        let mut row = EnvironmentRow { is_default: true, ..EnvironmentRow::new(team, &base, Owner::Nobody) };
        self.add_version(&mut row, Settings::default()).await?;
        Ok(Some(row))
    }

    pub(crate) async fn should_get_base(&mut self, team: &Name) -> Result<bool> {
        let has_any = !self.store.active_environments(team, Page { after: "", limit: 1 }).await?.is_empty();
        Ok(!has_any && self.store.environment(team, "base").await?.is_none())
    }

    pub(crate) async fn create_environment(
        &mut self,
        team: &Name,
        name: &Name,
        copy_from: Option<&str>,
    ) -> Result<EnvironmentRow> {
        let mut settings = Settings::default();
        if let Some(key) = copy_from {
            let original = self.environment(team, key).await.map_err(|error| error.in_field(&["copy_from"]))?;
            settings = self.settings(&original, original.version).await?;
            // A copy is often given more than its original has, so it starts closed to members.
            settings.usable_by = None;
        }
        self.check_name_is_free(team, name).await?;
        let is_first = self.store.active_environments(team, Page { after: "", limit: 1 }).await?.is_empty();
        let mut row = EnvironmentRow { is_default: is_first, ..EnvironmentRow::new(team, name, Owner::Api) };
        self.check_grant(&row, &settings)?;
        self.add_version(&mut row, settings).await?;
        if let (Some(key), Some(event)) = (copy_from, self.events.last_mut()) {
            event.detail = Some(format!("copy of {key}"));
        }
        Ok(row)
    }

    /// Saves what `edit` makes of the newest settings as the next version.
    pub(crate) async fn save(
        &mut self,
        row: &mut EnvironmentRow,
        edit: impl FnOnce(&Settings) -> Result<Settings, Invalid>,
    ) -> Result<()> {
        let (_, new) = self.edited(row, edit).await?;
        claim(row)?;
        self.add_version(row, new).await
    }

    /// The newest settings, and what `edit` makes of them, checked as for a save.
    pub(crate) async fn edited(
        &mut self,
        row: &EnvironmentRow,
        edit: impl FnOnce(&Settings) -> Result<Settings, Invalid>,
    ) -> Result<(Settings, Settings)> {
        check_not_declared(row.owner, "environment", &row.name)?;
        let old = self.settings(row, row.version).await?;
        let new = edit(&old)?;
        check_services(&new, &old, &self.config.services, &self.team(&row.team)?.keys)?;
        let new = new.prepared()?;
        // A profile that has since been removed must not stand in the way of other edits.
        if let AiProfile::Named(name) = &new.ai_profile
            && new.ai_profile != old.ai_profile
        {
            self.team(&row.team)?.keys.check_profile(name).within(&["ai_profile"])?;
        }
        self.check_grant(row, &new)?;
        Ok((old, new))
    }

    pub(crate) async fn restore(&mut self, row: &mut EnvironmentRow, number: u32) -> Result<()> {
        let settings = self.restored(row, number).await?;
        claim(row)?;
        self.record("environment.restored", row).version = Some(number);
        self.add_version(row, settings).await
    }

    /// The settings that restoring a version would save.
    pub(crate) async fn restored(&mut self, row: &EnvironmentRow, number: u32) -> Result<Settings> {
        check_not_declared(row.owner, "environment", &row.name)?;
        let settings = self.settings_as_shown(row, number).await.map_err(|error| error.in_field(&["version"]))?;
        self.check_grant(row, &settings)?;
        Ok(settings)
    }

    pub(crate) fn check_grant(&self, row: &EnvironmentRow, settings: &Settings) -> Result<()> {
        Ok(self.compile(row, row.version, settings.clone())?.grant.check_passthrough()?)
    }

    pub(crate) async fn add_version(&mut self, row: &mut EnvironmentRow, settings: Settings) -> Result<()> {
        let sections = match row.version {
            0 => None,
            newest => Some(match self.store.settings(row, newest).await? {
                Ok(old) => old.sections_changed(&settings),
                Err(_) => "in place of a version from a newer release".to_owned(),
            }),
        };
        if sections.is_some() && settings.hidden_variables().next().is_some() {
            self.changed_environments.insert(row.id.clone());
        }
        // A new environment must not inherit the hosts and usage of one that had its name before.
        if row.version == 0 && self.store.environment_filed_as(&row.team, &row.name).await?.is_some() {
            row.filed_as = row.id.replace('.', "-").parse().map_err(Invalid::new)?;
        }
        row.version += 1;
        self.store.put_environment(row).await?;
        let (taken, limit) =
            (self.store.add_version(row, &settings, &self.actor).await?, self.config.limits.stored_versions_per_team);
        if taken > limit.0 && row.owner == Owner::Api {
            let why = format!(
                "{}'s saved versions have reached limits.stored_versions_per_team, which is {limit}. The gateway's operator can raise it",
                row.team
            );
            return Err(Rejection::conflict(&[], why));
        }
        let kind = if sections.is_some() { "environment.saved" } else { "environment.created" };
        self.record(kind, row).detail = sections;
        self.upgrade_all(row, UpgradeScope::of_save(settings.auto_upgrade)).await.map(drop)
    }

    pub(crate) async fn rename(&mut self, row: &mut EnvironmentRow, name: Name) -> Result<()> {
        if name == row.name {
            return Ok(());
        }
        claim(row)?;
        self.check_not_named_by_declared_space(row).await?;
        self.check_name_is_free(&row.team, &name).await?;
        let old = std::mem::replace(&mut row.name, name);
        self.store.put_environment(row).await?;
        self.record("environment.renamed", row).detail = Some(format!("from {old}"));
        self.changed_environments.insert(row.id.clone());
        Ok(())
    }

    pub(crate) async fn set_default(&mut self, row: &mut EnvironmentRow, is_default: bool) -> Result<()> {
        if is_default == row.is_default {
            return Ok(());
        }
        if !is_default {
            return Err(Rejection::conflict(&["default"], "make another environment the default instead"));
        }
        if let Some(marked) = self.config.teams.get(&row.team).and_then(|team| team.default_environment.as_ref()) {
            let why = format!("the config file makes {marked} the default; edit it there and reload");
            return Err(Rejection::conflict(&["default"], why));
        }
        row.is_default = true;
        self.store.put_environment(row).await?;
        self.record("environment.made_default", row);
        Ok(())
    }

    /// Deletes an environment. Its spaces keep their versions.
    pub(crate) async fn delete_environment(&mut self, mut row: EnvironmentRow) -> Result<()> {
        check_not_declared(row.owner, "environment", &row.name)?;
        if row.is_default && row.is_active() {
            let why = format!("{} is the default environment; make another the default first", row.name);
            return Err(Rejection::conflict(&[], why));
        }
        self.check_not_named_by_declared_space(&row).await?;
        row.is_deleted = true;
        row.is_default = false;
        self.store.put_environment(&row).await?;
        self.record("environment.deleted", &row).detail = Some(row.id.clone());
        Ok(())
    }

    /// Returns the spaces that moved.
    pub(crate) async fn upgrade_all(&mut self, row: &EnvironmentRow, which: UpgradeScope) -> Result<Vec<Name>> {
        self.check_readable(row).await?;
        let moved = self.store.upgrade_spaces(row, which).await?;
        let mut names: Vec<Name> = moved.iter().map(|space| space.name.clone()).collect();
        names.sort_unstable();
        if !names.is_empty() {
            self.record("environment.upgraded", row).of_spaces(names.iter());
        }
        self.changed.extend(moved);
        Ok(names)
    }

    /// Upgrades the named spaces, all or none, and returns those that moved.
    pub(crate) async fn upgrade(&mut self, row: &EnvironmentRow, names: &[Name]) -> Result<Vec<Name>> {
        self.check_readable(row).await?;
        let mut moved = Vec::new();
        for space in self.behind_among(row, names).await? {
            moved.push(space.name.clone());
            self.put_space(SpaceRow { version: row.version, ..space }).await?;
        }
        if !moved.is_empty() {
            self.record("environment.upgraded", row).of_spaces(moved.iter());
        }
        Ok(moved)
    }

    /// The named spaces that an upgrade would move.
    pub(crate) async fn behind_among(&mut self, row: &EnvironmentRow, names: &[Name]) -> Result<Vec<SpaceRow>> {
        let (mut behind, mut seen) = (Vec::new(), HashSet::new());
        for (index, name) in names.iter().enumerate().filter(|(_, name)| seen.insert(*name)) {
            let here = ["spaces", &index.to_string()];
            let found = self.store.space(name).await?;
            let space = found.filter(|space| space.environment == row.id && space.owner != Owner::Undeclared);
            let space = space.ok_or_else(|| Invalid::at(&here, format!("{} has no space `{name}`", row.name)))?;
            if space.version == row.version {
                continue;
            }
            if space.pin.names_version() {
                let why = format!("the config file pins {name} to version {}", space.version);
                return Err(Rejection::conflict(&here, why));
            }
            behind.push(space);
        }
        Ok(behind)
    }

    /// Takes a key out of every version and copy that has it, for good.
    pub(crate) async fn revoke_legacy_key(
        &mut self,
        row: &EnvironmentRow,
        name: &Name,
        version: Option<u32>,
    ) -> Result<()> {
        let number = version.unwrap_or(row.version);
        let settings = self.settings(row, number).await.map_err(|error| error.in_field(&["version"]))?;
        let missing =
            || Invalid::at(&["name"], format!("version {number} of {} has no legacy entry `{name}`", row.name));
        self.store.revoke_legacy_key(settings.legacy_key(name).ok_or_else(missing)?).await?;
        let event = self.record("legacy_key.revoked", row);
        event.version = Some(number);
        event.detail = Some(name.to_string());
        self.affects_every_space = true;
        Ok(())
    }

    async fn check_name_is_free(&mut self, team: &Name, name: &Name) -> Result<()> {
        let other = self.store.environment(team, name).await?;
        other.map_or(Ok(()), |other| Err(name_is_taken(other.owner, "environment", name)))
    }

    /// Refuses if the config file puts a space on this environment by name, because the file would
    /// then be rejected at the next start.
    async fn check_not_named_by_declared_space(&mut self, row: &EnvironmentRow) -> Result<()> {
        let Some(space) = self.store.space_that_names(&row.id).await? else { return Ok(()) };
        let why = format!("the config file puts the space {} on {}; edit it first", space.name, row.name);
        Err(Rejection::conflict(&[], why))
    }
}

fn claim(row: &mut EnvironmentRow) -> Result<()> {
    check_not_declared(row.owner, "environment", &row.name)?;
    row.owner = Owner::Api;
    Ok(())
}
