//! The config file as a writer: bringing the store in line with what it declares, and destroying nothing.

use crate::{
    config::{DeclaredSpaces, Document, Space},
    control::{Draft, Rejection, publish::Versions},
    describe::Report,
    model::{Invalid, Name},
    settings::{Form, Settings},
    snapshot::Spaces,
    store::{EnvironmentRow, Owner},
};

/// Writes the file's declarations into the draft, and compiles every space.
pub(crate) async fn apply(
    draft: &mut Draft,
    document: &Document,
    declared: DeclaredSpaces,
) -> anyhow::Result<(Spaces, Versions, Report)> {
    let applying = async {
        let mut report = Report::default();
        draft.store.preload_environments().await?;
        draft.declare_environments(&mut report).await?;
        let (spaces, versions) = draft.declare_spaces(declared, &mut report).await?;
        draft.save_keys().await?;
        if let Some(fingerprints) = fingerprints(draft, document)? {
            draft.store.note_declarations(&fingerprints).await?;
        }
        if !draft.events.is_empty() {
            draft.store.log_change(None).await?;
        }
        Ok((spaces, versions, report))
    };
    applying.await.map_err(|rejection| located(rejection, document))
}

fn located(rejection: Rejection, document: &Document) -> anyhow::Error {
    match rejection {
        Rejection::Invalid(why) | Rejection::NotFound(why) | Rejection::Conflict(why) => document.locate(&why),
        Rejection::Store(error) => error,
    }
}

/// A guest must not put an edit in force for a gateway that has not been told to reload. So it changes nothing in the
/// store, and a run only adds its space if that is missing.
pub(crate) async fn start_as_guest(
    draft: &mut Draft,
    document: &Document,
    mut declared: DeclaredSpaces,
) -> anyhow::Result<(Spaces, Versions)> {
    let starting = async {
        if let Some((name, space)) = draft.config.run_space.as_ref().and_then(|run| declared.remove_entry(&run.name))
            && draft.store.space(&name).await?.is_none()
        {
            draft.add_missing_environment(&space).await?;
            draft.add_missing_space(&name, space).await?;
        }
        draft.is_following = true;
        draft.compile_all_spaces().await
    };
    starting.await.map_err(|rejection| located(rejection, document))
}

/// Like [`apply`], but a gateway that starts with a file which others have since replaced must not undo their changes.
pub(crate) async fn start(
    draft: &mut Draft,
    document: &Document,
    declared: DeclaredSpaces,
) -> anyhow::Result<(Spaces, Versions)> {
    if let Some(fingerprints) = fingerprints(draft, document)?
        && draft.store.is_superseded(&fingerprints).await?
    {
        tracing::warn!(
            "a newer config has superseded {}, so nothing is written to the store; `moatgate reload` would write it",
            document.label
        );
        draft.is_following = true;
        return draft.compile_all_spaces().await.map_err(Rejection::into_error);
    }
    apply(draft, document, declared).await.map(|(spaces, versions, _)| (spaces, versions))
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

    async fn add_missing_environment(&mut self, space: &Space) -> Result<(), Rejection> {
        let config = self.config.clone();
        let Some(team) = config.teams.get(&space.team) else { return Ok(()) };
        let only = team.environments.keys().next().filter(|_| team.environments.len() == 1);
        let name = space.environment.as_ref().or(team.default_environment.as_ref()).or(only);
        let Some((name, settings)) = name.and_then(|name| team.environments.get_key_value(name)) else { return Ok(()) };
        if self.store.environment(&space.team, name).await?.is_some() {
            return Ok(());
        }
        let is_default = space.environment.is_none() && self.store.default_environment(&space.team).await?.is_none();
        self.declare_environment(&space.team, name, settings, is_default, &mut Report::default()).await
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
            let why = "the admin API owns an environment of this name; rename or delete that one";
            return Err(Invalid::new(why).into());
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
        row.owner = Owner::Config;
        row.is_default |= is_default;

        let Some(old) = old else {
            say("added");
            return self.add_version(&mut row, settings).await;
        };
        let difference = match self.store.settings(&row, row.version).await? {
            Ok(stored) if stored == settings => None,
            Ok(stored) => Some(stored.sections_changed(&settings)),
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
}
