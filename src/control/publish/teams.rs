//! Bringing a draft's directory in line with the store's teams.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result};

use crate::{
    control::Draft,
    directory::{Directory, Stored, Team},
    model::{Invalid, Name},
};

impl Draft {
    /// Builds each team that the directory lacks, or has at another revision than the store.
    pub(in crate::control) async fn follow_teams(&mut self) -> Result<()> {
        let (revisions, config) = (self.store.team_revisions().await?, self.config.clone());
        let mut teams = BTreeMap::new();
        for name in config.teams.keys().chain(revisions.keys()).collect::<BTreeSet<_>>() {
            let (revision, known) =
                (revisions.get(name).cloned().unwrap_or_default(), self.directory.teams.get(name).cloned());
            if let Some(known) = known.as_ref().filter(|known| known.stored.revision == revision) {
                teams.insert(name.clone(), known.clone());
                continue;
            }
            let stored = self.stored_team(name, revision).await?;
            if stored.record.is_made_by_api || config.teams.contains_key(name) {
                let team = Team::build(name, &config, stored, known.as_deref()).await;
                for path in &team.clashes {
                    tracing::warn!("team {name}: the config file's {path} is used in place of the API's");
                }
                for (id, why) in &team.unusable {
                    tracing::warn!("team {name}: {id} is not connected: {why}");
                }
                teams.insert(name.clone(), team.into());
                self.changed_teams.push(name.clone());
            }
        }
        if !self.changed_teams.is_empty() || teams.len() != self.directory.teams.len() {
            self.directory = Directory::of(teams).into();
        }
        Ok(())
    }

    async fn stored_team(&mut self, name: &Name, revision: String) -> Result<Stored> {
        if revision.is_empty() {
            return Ok(Stored::default());
        }
        // The parser's error is dropped, because it could quote a key.
        let record = serde_json::from_str(self.store.team_record(name).await?.expose()).ok();
        Ok(Stored { revision, record: record.with_context(|| format!("a newer release wrote the team {name}"))? })
    }

    /// Refuses a config file that declares a key or a member which the API owns.
    pub(in crate::control) fn check_one_writer_each(&self) -> Result<(), Invalid> {
        let mut clashes = self.directory.teams.iter().filter_map(|(name, team)| Some((name, team.clashes.first()?)));
        let Some((team, path)) = clashes.next() else { return Ok(()) };
        let here: Vec<_> = ["teams", team].into_iter().chain(path.split('.')).collect();
        Err(Invalid::at(&here, "the admin API owns this; remove it there first, or take it out of this file"))
    }

    /// Records the keys and members that differ from an earlier directory.
    pub(in crate::control) fn record_team_changes(&mut self, old: &Directory) {
        let (new, bare) = (self.directory.clone(), Arc::new(Team::default()));
        for name in old.teams.keys().chain(new.teams.keys()).collect::<BTreeSet<_>>() {
            let [before, after] = [old, &new].map(|directory| directory.teams.get(name).unwrap_or(&bare));
            if !Arc::ptr_eq(before, after) {
                let events = after.changes_since(before, &self.actor);
                self.events.extend(events.into_iter().map(|event| event.in_team(name)));
            }
        }
    }
}
