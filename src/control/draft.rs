//! A transaction, with the config that it is judged by and a record of what it did.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{Rejection, Turn, rejection::Result};
use crate::{
    audit::{Event, SpaceTally},
    config::Config,
    directory::{Directory, Team},
    model::{Name, did_you_mean},
    settings::Settings,
    store::{EnvironmentRow, Page, SpaceRow, Transaction},
};

/// The actor of the changes that the config file asks for.
pub(super) const CONFIG: &str = "config";

pub(crate) struct Draft {
    pub(crate) store: Transaction,
    pub(crate) config: Arc<Config>,
    pub(crate) directory: Arc<Directory>,
    pub(super) actor: String,
    pub(super) events: Vec<Event>,
    pub(super) changed: Vec<SpaceRow>,
    /// The spaces whose new keys have yet to be stored, and all that were issued one or lost one.
    pub(super) rekeyed: Vec<SpaceRow>,
    pub(super) keys_issued: SpaceTally,
    pub(super) keys_withdrawn: SpaceTally,
    /// The IDs of the environments that have a new name or new hidden values.
    pub(super) changed_environments: BTreeSet<String>,
    pub(super) removed: Vec<Name>,
    /// The teams that have changed since their versions were compiled.
    pub(super) changed_teams: Vec<Name>,
    pub(super) affects_every_space: bool,
    /// How many spaces have been looked up for standing approvals, and once that is many, all that have one.
    pub(super) standing: (usize, Option<HashSet<String>>),
    /// The turn of the person who asked, which ends with the draft.
    pub(crate) turn: Turn,
    /// Whether the draft only compiles what other gateways wrote, in which case it issues no space key.
    pub(super) is_following: bool,
}

impl Draft {
    pub(super) fn new(store: Transaction, config: Arc<Config>, directory: Arc<Directory>, actor: &str) -> Self {
        let (events, changed, rekeyed, keys_issued, keys_withdrawn, changed_environments, removed) = Default::default();
        Self {
            store,
            config,
            directory,
            changed_teams: Vec::new(),
            actor: actor.to_owned(),
            events,
            changed,
            rekeyed,
            keys_issued,
            keys_withdrawn,
            changed_environments,
            removed,
            affects_every_space: false,
            standing: (0, None),
            turn: Turn::new(),
            is_following: false,
        }
    }

    pub(crate) fn team(&self, name: &str) -> Result<Arc<Team>> {
        let team = self.directory.teams.get(name).cloned();
        team.ok_or_else(|| Rejection::not_found(format!("there is no team `{name}`")))
    }

    /// The spaces that the commit will compile again.
    pub(crate) fn changed_spaces(&self) -> Vec<Name> {
        self.changed.iter().map(|row| row.name.clone()).collect()
    }

    pub(crate) async fn environment_even_if_undeclared(
        &mut self,
        team: &str,
        key: &str,
    ) -> Result<Option<EnvironmentRow>> {
        // NUL is replaced because not every database accepts it. No name contains one, so no match is lost.
        Ok(self.store.environment(team, &key.trim().replace('\0', " ")).await?)
    }

    /// Finds an environment even if it is undeclared or, by ID, deleted, because spaces may still run it.
    pub(crate) async fn environment_even_if_gone(&mut self, team: &str, key: &str) -> Result<EnvironmentRow> {
        let deleted = self.store.deleted_environment(team, &key.trim().replace('\0', " ")).await?;
        match deleted.or(self.environment_even_if_undeclared(team, key).await?) {
            Some(row) => Ok(row),
            None => self.environment(team, key).await,
        }
    }

    /// Finds an active environment by name or ID.
    pub(crate) async fn environment(&mut self, team: &str, key: &str) -> Result<EnvironmentRow> {
        if let Some(row) = self.environment_even_if_undeclared(team, key).await?.filter(EnvironmentRow::is_active) {
            return Ok(row);
        }
        let known = self.store.active_environments(team, Page { after: "", limit: 1000 }).await?;
        let hint = did_you_mean(key, known.iter().map(|row| &*row.name));
        Err(Rejection::not_found(format!("unknown environment `{key}`{hint}")))
    }

    pub(super) fn check_version(row: &EnvironmentRow, number: u32) -> Result<u32> {
        let why = || format!("{} has no version {number}; its newest is {}", row.name, row.version);
        (1..=row.version).contains(&number).then_some(number).ok_or_else(|| Rejection::not_found(why()))
    }

    /// A space may be put only on a version that this release can read, or its space key would be left wrong.
    pub(super) async fn check_readable(&mut self, row: &EnvironmentRow) -> Result<()> {
        self.settings(row, row.version).await.map(drop)
    }

    /// The settings of a version, which may not exist or be readable.
    pub(crate) async fn settings(&mut self, row: &EnvironmentRow, number: u32) -> Result<Settings> {
        Ok(self.store.settings(row, Self::check_version(row, number)?).await??)
    }

    /// A version's settings as people may see them: a variable that has since been made hidden is hidden here too.
    pub(crate) async fn settings_as_shown(&mut self, row: &EnvironmentRow, number: u32) -> Result<Settings> {
        let settings = self.settings(row, number).await?;
        Ok(settings.hiding(&self.store.hidden_later(row, number, &settings).await?))
    }

    pub(super) fn record(&mut self, kind: &'static str, row: &EnvironmentRow) -> &mut Event {
        self.events.push_mut(Event::new(kind, &self.actor).in_environment(
            &row.team,
            &row.name,
            &row.filed_as,
            row.version,
        ))
    }
}
