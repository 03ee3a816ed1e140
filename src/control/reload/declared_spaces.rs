//! Bringing the store's spaces in line with the config file, and compiling them, a page of rows at a time.

use std::collections::{HashMap, hash_map::Entry};

use crate::{
    audit::SpaceTally,
    config::{self, DeclaredSpaces},
    control::{Draft, publish::Versions, rejection::Result},
    describe::{Report, SpacesBehind},
    model::{Invalid, Name},
    snapshot::Spaces,
    store::{AllSpaces, ConfigPin, EnvironmentRow, Owner, SpaceRow},
};

/// The environments found so far, by team and by name or ID. `None` stands for the team's default.
type Resolved = HashMap<(Name, Option<String>), EnvironmentRow>;

impl Draft {
    pub(super) async fn declare_spaces(
        &mut self,
        mut declared: DeclaredSpaces,
        report: &mut Report,
    ) -> Result<(Spaces, Versions)> {
        let (spaces, mut versions, mut resolved) = (Spaces::default(), Versions::default(), Resolved::new());
        let [mut created, mut changed, mut undeclared]: [SpaceTally; 3] = Default::default();
        let mut behind = SpacesBehind::of(self.store.declared_environments().await?);

        let asking = self.store.spaces_with_unclosed_approvals().await?;
        let mut stored = AllSpaces::default();
        while let Some(mut rows) = stored.next_page(&mut self.store).await? {
            let mut edited = Vec::new();
            for row in &mut rows {
                if let Some(space) = declared.remove(&row.name) {
                    let new = self.declare_space(&row.name, space, Some(row), &mut resolved).await?;
                    if new.environment != row.environment && asking.contains(&*row.name) {
                        self.close_approvals_of(&row.name).await?;
                    }
                    if new != *row {
                        changed.add(&row.name);
                        row.clone_from(edited.push_mut(new));
                    }
                } else if row.owner == Owner::Config {
                    row.owner = Owner::Undeclared;
                    undeclared.add(&row.name);
                    edited.push(row.clone());
                }
                behind.consider(row);
            }
            self.store.put_spaces(&edited).await?;
            self.pause_spaces_of_former_members(&mut rows, report).await?;
            self.compile_page(&rows, &spaces, &mut versions).await?;
        }

        let mut not_stored = declared.into_iter();
        while not_stored.len() > 0 {
            let mut rows = Vec::new();
            for (name, space) in not_stored.by_ref().take(AllSpaces::PAGE) {
                created.add(&name);
                behind.consider(rows.push_mut(self.declare_space(&name, space, None, &mut resolved).await?));
            }
            self.store.put_spaces(&rows).await?;
            self.compile_page(&rows, &spaces, &mut versions).await?;
        }

        for (kind, tally) in
            [("spaces.created", created), ("spaces.changed", changed), ("spaces.undeclared", undeclared)]
        {
            self.events.extend(tally.into_event(kind, &self.actor));
        }
        report.notes.extend(behind.into_notes());
        Ok((spaces, versions))
    }

    pub(super) async fn add_missing_space(&mut self, name: &Name, space: config::Space) -> Result<()> {
        let row = self.declare_space(name, space, None, &mut Resolved::new()).await?;
        self.store.put_spaces(std::slice::from_ref(&row)).await?;
        self.record_for_space("space.created", &row).await?;
        self.store.log_change(None).await?;
        Ok(())
    }

    async fn declare_space(
        &mut self,
        name: &Name,
        space: config::Space,
        old: Option<&SpaceRow>,
        resolved: &mut Resolved,
    ) -> Result<SpaceRow> {
        if old.is_some_and(|old| old.owner == Owner::Api) {
            let why = "the admin API owns a space of this name; delete that one, or pick another name";
            return Err(Invalid::at(&["spaces", name], why).into());
        }
        // A space that changes team counts as a new space, and the new team must not read the old set-up's output.
        if old.is_some_and(|old| old.team != space.team) {
            self.store.delete_setup(name).await?;
        }
        let old = old.filter(|old| old.team == space.team);
        let environment =
            self.environment_of(&space, old, resolved).await.map_err(|error| error.in_field(&["spaces", name]))?;
        let mut row = old.cloned().unwrap_or_else(|| SpaceRow::new(name, environment, Owner::Config));
        let pinned = space.version.map(|number| Self::check_version(environment, number)).transpose();
        let pinned = pinned.map_err(|error| error.in_field(&["spaces", name, "version"]))?;
        row.environment.clone_from(&environment.id);
        row.version = pinned.unwrap_or(environment.version);
        row.pin = ConfigPin::of(space.environment.is_some(), space.version.is_some());
        row.owner = Owner::Config;
        row.addresses = space.addresses;
        Ok(row)
    }

    async fn environment_of<'a>(
        &mut self,
        space: &config::Space,
        old: Option<&SpaceRow>,
        resolved: &'a mut Resolved,
    ) -> Result<&'a EnvironmentRow> {
        // A space that names no environment gets the default only once. After that it keeps that environment, by ID.
        let kept = old.filter(|old| space.environment.is_none() && !old.pin.names_environment());
        let (kept, named) = (kept.map(|old| &*old.environment), space.environment.as_deref());
        Ok(match resolved.entry((space.team.clone(), kept.or(named).map(str::to_owned))) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(match kept {
                Some(id) => self.store.environment_by_id(id).await?,
                None => self.environment_for_new_space(&space.team, named).await?,
            }),
        })
    }

    async fn pause_spaces_of_former_members(&mut self, rows: &mut [SpaceRow], report: &mut Report) -> Result<()> {
        for row in rows.iter_mut().filter(|row| row.paused_by.is_none()) {
            if let Some(member) = self.former_member(row) {
                report.changes.push(format!("space {}: paused, because {member} is no longer a member", row.name));
                self.pause(row).await?;
            }
        }
        Ok(())
    }
}
