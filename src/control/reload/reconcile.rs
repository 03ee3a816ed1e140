//! The config file as a writer: bringing the store in line with what it declares, and destroying nothing.

use std::collections::{BTreeMap, HashMap};

use crate::{
    audit::Event,
    config::{self, Document},
    control::{Draft, Rejection, publish::Versions},
    describe::Report,
    model::{Invalid, Name},
    settings::{Form, Settings},
    snapshot::Spaces,
    store::{ConfigPin, EnvironmentRow, Owner, SpaceRow},
};

/// The environments found so far, by team and by name or ID. `None` stands for the team's default.
type Resolved = HashMap<(Name, Option<String>), EnvironmentRow>;

/// Writes the file's declarations into the draft, and compiles every space.
pub(crate) async fn apply(draft: &mut Draft, document: &Document) -> anyhow::Result<(Spaces, Versions, Report)> {
    let applying = async {
        let mut report = Report::default();
        draft.store.preload_environments().await?;
        draft.declare_environments(&mut report).await?;
        let mut rows = draft.declare_spaces().await?;
        draft.pause_spaces_of_former_members(&mut rows, &mut report).await?;
        report.add_spaces_behind(&draft.store.declared_environments().await?, &rows);
        let (spaces, versions) = draft.compile_spaces(rows).await?;
        draft.save_keys().await?;
        if let Some(fingerprints) = fingerprints(draft, document)? {
            draft.store.note_declarations(&fingerprints).await?;
        }
        if !draft.events.is_empty() {
            draft.store.log_change(None).await?;
        }
        Ok((spaces, versions, report))
    };
    applying.await.map_err(|rejection| match rejection {
        Rejection::Invalid(why) | Rejection::NotFound(why) | Rejection::Conflict(why) => document.locate(&why),
        Rejection::Store(error) => error,
    })
}

/// Like [`apply`], but a gateway that starts with a file which others have since replaced must not undo their changes.
pub(crate) async fn start(draft: &mut Draft, document: &Document) -> anyhow::Result<(Spaces, Versions)> {
    if let Some(fingerprints) = fingerprints(draft, document)?
        && draft.store.is_superseded(&fingerprints).await?
    {
        tracing::warn!(
            "a newer config has superseded {}, so nothing is written to the store; `moatgate reload` would write it",
            document.label
        );
        draft.is_following = true;
        let rows = draft.store.all_spaces().await?;
        return draft.compile_spaces(rows).await.map_err(Rejection::into_error);
    }
    apply(draft, document).await.map(|(spaces, versions, _)| (spaces, versions))
}

/// Two fingerprints: of the file's declarations, and of those plus the values that their secret sources gave. Either
/// can be out of date alone. `None` unless the store is shared.
fn fingerprints(draft: &Draft, document: &Document) -> anyhow::Result<Option<[String; 2]>> {
    if !draft.store.is_shared() {
        return Ok(None);
    }
    let environments = draft.config.teams.values().flat_map(|team| team.environments.values());
    let (text, values) =
        (document.declarations()?, serde_json::to_string(&environments.map(Form::revealing).collect::<Vec<_>>())?);
    Ok(Some([text.clone(), text + &values].map(|subject| draft.store.master().fingerprint("declarations", &subject))))
}

impl Draft {
    async fn declare_environments(&mut self, report: &mut Report) -> Result<(), Rejection> {
        let config = self.config.clone();
        for mut row in self.store.declared_environments().await? {
            if !config.teams.get(&row.team).is_some_and(|team| team.environments.contains_key(&row.name)) {
                row.owner = Owner::Undeclared;
                self.store.put_environment(&row).await?;
                self.record("environment.undeclared", &row);
                report.changes.push(format!("environment {}/{}: removed; its versions are kept", row.team, row.name));
            }
        }
        for (team_name, team) in &config.teams {
            let old_default = self.store.default_environment(team_name).await?.filter(|row| row.owner != Owner::Nobody);
            let only =
                team.environments.keys().next().filter(|_| team.environments.len() == 1 && old_default.is_none());
            let default = team.default_environment.as_ref().or(only);
            for (name, settings) in &team.environments {
                let declared = self.declare_environment(team_name, name, settings, default == Some(name), report).await;
                declared.map_err(|error| error.in_field(&["teams", team_name, "environments", name]))?;
            }
        }
        Ok(())
    }

    async fn declare_environment(
        &mut self,
        team: &Name,
        name: &Name,
        declared: &Settings,
        is_default: bool,
        report: &mut Report,
    ) -> Result<(), Rejection> {
        let old = self.store.environment(team, name).await?;
        let mut row = old.clone().unwrap_or_else(|| EnvironmentRow::new(team, name, Owner::Config));
        if row.owner == Owner::Api {
            return Err(
                Invalid::new("the admin API owns an environment of this name; rename or delete that one").into()
            );
        }
        let settings = self.store.without_revoked(declared.clone()).await?;
        if settings != *declared {
            report.notes.push(format!("environment {team}/{name}: a legacy key that it declares is revoked"));
        }
        self.check_grant(&row, declared)?;
        let mut say = |what: &str| report.changes.push(format!("environment {team}/{name}: {what}"));
        if row.owner == Owner::Undeclared {
            self.record("environment.declared", &row);
            say("declared again");
        }
        if is_default && !row.is_default && self.store.default_environment(team).await?.is_some() {
            self.record("environment.made_default", &row);
            say("now the default; existing spaces stay where they are");
        }
        (row.owner, row.is_default) = (Owner::Config, row.is_default || is_default);

        let Some(old) = old else {
            say("added");
            return self.add_version(&mut row, settings).await;
        };
        let difference = match self.store.settings(&row, row.version).await? {
            Ok(stored) if stored == settings => None,
            Ok(stored) => Some(stored.sections_changed(&settings).join(", ")),
            Err(_) => Some("in place of a version from a newer release".to_owned()),
        };
        if let Some(difference) = difference {
            say(&format!("saved as version {} ({difference})", row.version + 1));
            self.add_version(&mut row, settings).await?;
        } else if row != old {
            self.store.put_environment(&row).await?;
        }
        Ok(())
    }

    async fn pause_spaces_of_former_members(
        &mut self,
        rows: &mut [SpaceRow],
        report: &mut Report,
    ) -> Result<(), Rejection> {
        for row in rows.iter_mut().filter(|row| row.paused_by.is_none()) {
            if let Some(member) = self.former_member(row) {
                report.changes.push(format!("space {}: paused, because {member} is no longer a member", row.name));
                self.pause(row).await?;
            }
        }
        Ok(())
    }

    /// Returns every space in the store.
    async fn declare_spaces(&mut self) -> Result<Vec<SpaceRow>, Rejection> {
        let config = self.config.clone();
        let mut rows: BTreeMap<_, _> =
            self.store.all_spaces().await?.into_iter().map(|row| (row.name.clone(), row)).collect();
        let (mut created, mut changed, mut undeclared) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows.values_mut().filter(|row| row.owner == Owner::Config && !config.spaces.contains_key(&row.name))
        {
            row.owner = Owner::Undeclared;
            undeclared.push(row.clone());
        }
        let mut resolved = Resolved::new();
        for (name, space) in &config.spaces {
            let row = self.declare_space(name, space, rows.get(name), &mut resolved).await;
            let row = row.map_err(|error| error.in_field(&["spaces", name]))?;
            match rows.insert(name.clone(), row.clone()) {
                None => created.push(row),
                Some(old) if old != row => changed.push(row),
                Some(_) => {}
            }
        }
        for (kind, rows) in
            [("spaces.created", created), ("spaces.changed", changed), ("spaces.undeclared", undeclared)]
        {
            if !rows.is_empty() {
                self.store.put_spaces(&rows).await?;
                self.events.push_mut(Event::new(kind, &self.actor)).of_spaces(rows.iter().map(|row| &row.name));
            }
        }
        Ok(rows.into_values().collect())
    }

    async fn declare_space(
        &mut self,
        name: &Name,
        space: &config::Space,
        old: Option<&SpaceRow>,
        resolved: &mut Resolved,
    ) -> Result<SpaceRow, Rejection> {
        if old.is_some_and(|old| old.owner == Owner::Api) {
            return Err(
                Invalid::new("the admin API owns a space of this name; delete that one, or pick another name").into()
            );
        }
        // A space that names no environment gets the default only once. After that it keeps that environment, by ID.
        let kept =
            old.filter(|old| space.environment.is_none() && old.team == space.team && !old.pin.names_environment());
        let key = match kept {
            Some(old) => (space.team.clone(), Some(old.environment.as_str().into())),
            None => (space.team.clone(), space.environment.as_deref().map(Into::into)),
        };
        let environment = match (resolved.get(&key), kept) {
            (Some(known), _) => known.clone(),
            (None, Some(old)) => self.store.environment_by_id(&old.environment).await?,
            (None, None) => self.environment_for_new_space(&space.team, space.environment.as_deref()).await?,
        };
        let pinned = space.version.map(|number| Self::check_version(&environment, number)).transpose();
        let mut row = SpaceRow::new(name, &environment, Owner::Config);
        row.version = pinned.map_err(|error| error.in_field(&["version"]))?.unwrap_or(environment.version);
        row.pin = ConfigPin::of(space.environment.is_some(), space.version.is_some());
        row.addresses.clone_from(&space.addresses);
        match old {
            Some(old) if old.team == row.team => {
                (row.seed, row.key, row.account) = (old.seed.clone(), old.key.clone(), old.account.clone());
                (row.paused_by, row.created_at) = (old.paused_by.clone(), old.created_at);
            }
            // A space that changes team counts as a new space, and the new team must not read the old set-up's output.
            Some(_) => self.store.delete_setup(name).await?,
            None => {}
        }
        resolved.entry(key).or_insert(environment);
        Ok(row)
    }
}
