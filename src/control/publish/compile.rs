//! From the store's rows to the spaces and versions that requests read.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::Result;

use crate::audit::Event;
use crate::control::{Draft, Rejection};
use crate::credentials::{Token, random_hex};
use crate::model::{Invalid, Name};
use crate::policy::{Grant, KeyId, ServiceKey};
use crate::services::{self, Kind};
use crate::settings::Settings;
use crate::snapshot::{Identity, Space, Spaces, Version};
use crate::store::{EnvironmentRow, KeyState, Owner, SpaceRow};

/// The compiled versions that some space runs, by environment ID, number, and whether it is for paused spaces.
#[derive(Default)]
pub(crate) struct Versions(HashMap<(String, u32, bool), Weak<Version>>);

impl Versions {
    pub(super) fn forget_teams(&mut self, teams: &[Name]) {
        if !teams.is_empty() {
            self.0.retain(|_, version| version.upgrade().is_some_and(|version| !teams.contains(&version.team)));
        }
    }
}

impl Draft {
    pub(crate) fn compile(&self, row: &EnvironmentRow, number: u32, settings: Settings) -> Result<Version, Rejection> {
        let team = self.team(&row.team)?;
        let providers = settings
            .legacy_keys
            .iter()
            .filter_map(|(name, key)| Some(("legacy_keys", services::find(Kind::AiProvider, name).ok()?.clone(), key)));
        let apis = settings.legacy_custom_apis.iter();
        let apis =
            apis.filter_map(|(name, api)| Some(("legacy_custom_apis", api.service(name).ok()?.into(), &api.key)));
        let (mut legacy, mut keyring) = (Vec::new(), team.keyring.clone());
        for (section, service, key) in providers.chain(apis) {
            // The ID includes the key's fingerprint, because versions can carry different keys under one name.
            let id = KeyId::new(&[section, &service.name, &self.store.master().legacy_fingerprint(key)[..12]]);
            Arc::make_mut(&mut keyring).insert(id.clone(), Token::new(key.clone()));
            legacy.push(ServiceKey::new(service, id));
        }
        let grant = Grant::compile(&team.keys, &settings, &legacy);
        Ok(Version { team: row.team.clone(), environment: row.name.clone(), number, settings, grant, keyring })
    }

    /// A version that this release cannot read refuses everything, because the unread part could be a restriction.
    async fn compile_stored(&mut self, environment_id: &str, number: u32) -> Result<Version, Rejection> {
        let environment = self.store.environment_by_id(environment_id).await?;
        match self.store.settings(&environment, number).await? {
            Ok(settings) => self.compile(&environment, number, settings),
            Err(unreadable) => {
                tracing::warn!(team = %environment.team, "the spaces on a version are refused: {unreadable}");
                let mut version = self.compile(&environment, number, Settings::granting_nothing())?;
                version.grant.unreadable = Some(unreadable.to_string());
                Ok(version)
            }
        }
    }

    /// Compiles one space. `None` while the config file no longer declares the space or its team.
    pub(crate) async fn compile_space(
        &mut self,
        row: &SpaceRow,
        versions: &mut Versions,
    ) -> Result<Option<Space>, Rejection> {
        if row.owner == Owner::Undeclared || !self.directory.teams.contains_key(&row.team) {
            return Ok(None);
        }
        let key = (row.environment.clone(), row.version, row.paused_by.is_some());
        let version = match versions.0.get(&key).and_then(Weak::upgrade) {
            Some(version) => version,
            None => {
                let mut version = self.compile_stored(&row.environment, row.version).await?;
                version.grant.is_paused = row.paused_by.is_some();
                let version = Arc::new(version);
                if versions.0.len() == versions.0.capacity() {
                    versions.0.retain(|_, version| version.strong_count() > 0);
                }
                versions.0.insert(key, Arc::downgrade(&version));
                version
            }
        };
        if version.grant.unreadable.is_some() {
            // The stored key is left alone, for the gateways that can read the version.
            return Ok(Some(Space::new(
                self.identity_of(row),
                version,
                &row.addresses,
                None,
                row.member_in_charge(),
                row.account.clone(),
            )));
        }
        // Every move of a space ends here, so this is where its key is issued and withdrawn.
        let key = match (&row.key, version.settings.space_key_scopes()) {
            (_, None) => KeyState::Off,
            (KeyState::Off, Some(_)) if !self.is_following => KeyState::Issued(random_hex::<6>().into()),
            (kept, Some(_)) => kept.clone(),
        };
        if key != row.key && !self.is_following {
            self.rekeyed.push(SpaceRow { key: key.clone(), ..row.clone() });
        }
        let key_id = if let KeyState::Issued(id) = key { Some(id) } else { None };
        let space = Space::new(
            self.identity_of(row),
            version,
            &row.addresses,
            key_id,
            row.member_in_charge(),
            row.account.clone(),
        );
        let standing = self.standing_of(|| space.identity.credentials.fingerprint()).await?;
        Ok(Some(space.with_standing(standing)))
    }

    pub(crate) fn identity_of(&self, row: &SpaceRow) -> Identity {
        let credentials = self.store.master().credentials_for(&format!("{}/{}", row.team, row.seed));
        Identity { name: row.name.clone(), credentials }
    }

    /// Stores the space keys that compiling issued or withdrew. Call it just before the commit.
    pub(crate) async fn save_keys(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rekeyed);
        self.store.put_spaces(&rows).await?;
        for (kind, is_off) in [("space_keys.issued", false), ("space_keys.withdrawn", true)] {
            let names: Vec<_> =
                rows.iter().filter(|row| (row.key == KeyState::Off) == is_off).map(|row| &row.name).collect();
            if !names.is_empty() {
                self.events.push_mut(Event::new(kind, &self.actor)).of_spaces(names.into_iter());
            }
        }
        Ok(())
    }

    pub(crate) async fn compile_spaces(&mut self, mut rows: Vec<SpaceRow>) -> Result<(Spaces, Versions), Rejection> {
        self.store.preload_environments().await?;
        let (spaces, mut versions) = (Spaces::default(), Versions::default());
        // Declared spaces go last, so that overlapping addresses are reported at a line of the config file.
        rows.sort_by_key(|row| row.owner == Owner::Config);
        for row in rows {
            let Some(space) = self.compile_space(&row, &mut versions).await? else { continue };
            let free = spaces.check_free_for(&row.name, &row.addresses);
            free.map_err(|why| Invalid::at(&["spaces", &row.name, "addresses"], why))?;
            spaces.set(&row.name, Some(space));
        }
        Ok((spaces, versions))
    }
}
