//! From the store's rows to the spaces and versions that requests read.

use std::collections::HashMap;
use std::mem::take;
use std::sync::{Arc, Weak};

use anyhow::Result;
use parking_lot::RwLock;

use super::team_memory::TeamMemory;
use crate::config::RunSpace;
use crate::control::{Draft, Rejection, draft::CONFIG};
use crate::credentials::{SpaceCredentials, Token, random_hex};
use crate::model::{Invalid, Name};
use crate::policy::{Grant, KeyId, ServiceKey, StandingApproval};
use crate::redact::HiddenValues;
use crate::services::{self, Kind};
use crate::settings::Settings;
use crate::snapshot::{Identity, Overlap, SharedByVersions, Space, Spaces, Version};
use crate::store::{AllSpaces, EnvironmentRow, KeyState, Owner, SpaceRow};

#[derive(Default)]
pub(crate) struct Versions {
    /// The versions that some space runs, by environment ID, number, and whether it is for paused spaces.
    compiled: HashMap<(String, u32, bool), Weak<Version>>,
    /// By environment ID.
    shared: HashMap<String, Weak<RwLock<SharedByVersions>>>,
    pub(super) memory: TeamMemory,
    /// The last one that was compiled.
    pub(super) newest: Weak<Version>,
}

impl Versions {
    pub(super) fn forget_teams(&mut self, teams: &[Name]) {
        if !teams.is_empty() {
            self.compiled.retain(|_, version| version.upgrade().is_some_and(|version| !teams.contains(&version.team)));
        }
    }

    pub(super) fn update(&self, environment_id: &str, new: SharedByVersions) {
        if let Some(shared) = self.shared_in(environment_id) {
            *shared.write() = new;
        }
    }

    fn shared_in(&self, environment_id: &str) -> Option<Arc<RwLock<SharedByVersions>>> {
        self.shared.get(environment_id)?.upgrade()
    }

    fn add(&mut self, key: (String, u32, bool), version: Version) -> Arc<Version> {
        if self.compiled.len() == self.compiled.capacity() {
            self.compiled.retain(|_, version| version.strong_count() > 0);
            self.shared.retain(|_, shared| shared.strong_count() > 0);
        }
        self.shared.insert(key.0.clone(), Arc::downgrade(&version.shared));
        let version = Arc::new(version);
        self.memory.add(&version);
        self.newest = Arc::downgrade(&version);
        self.compiled.insert(key, Arc::downgrade(&version));
        version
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
        let mut grant = Grant::compile(&team.keys, &settings, &legacy).knowing(self.config.services.0.values());
        grant.environment_id = row.id.as_str().into();
        let shared =
            Arc::new(RwLock::new(SharedByVersions { name: row.name.clone(), recently_hidden: Arc::default() }));
        let hidden = HiddenValues::of_variables(settings.hidden_variables()).into();
        Ok(Version {
            team: row.team.clone(),
            filed_as: row.filed_as.clone(),
            shared,
            hidden,
            number,
            settings,
            grant,
            keyring,
        })
    }

    pub(super) async fn shared_by_versions_of(&mut self, environment_id: &str) -> Result<SharedByVersions> {
        let environment = self.store.environment_by_id(environment_id).await?;
        let recent = self.store.recent_variables(&environment).await?;
        let recently_hidden = HiddenValues::of_variables(recent.iter().flat_map(Settings::hidden_variables)).into();
        Ok(SharedByVersions { name: environment.name, recently_hidden })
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

    /// The run's environment as its own file had it at the start, with what its options change.
    async fn compile_for_run(&mut self, run: &RunSpace, row: &SpaceRow) -> Result<Version, Rejection> {
        let environment = self.store.environment_by_id(&row.environment).await?;
        let settings = match run.settings.get() {
            Some(settings) => settings.clone(),
            None => {
                let name = run.environment.as_ref().unwrap_or(&environment.name);
                let declared = self.config.teams.get(&row.team).and_then(|team| team.environments.get(name)).cloned();
                let settings = match declared.filter(|_| !run.is_pinned) {
                    Some(declared) => declared,
                    None => self.settings(&environment, row.version).await?,
                };
                run.settings.get_or_init(|| settings).clone()
            }
        };
        let access = run.access.lock().clone();
        let settings = access.applied_to(self.store.without_revoked(settings).await?);
        let mut version = self.compile(&environment, row.version, settings)?;
        version.grant.fit_to_run(&access);
        Ok(version)
    }

    /// Compiles one space. `None` while the config file no longer declares the space or its team, and in a run for
    /// every space but its own.
    pub(crate) async fn compile_space(
        &mut self,
        row: &SpaceRow,
        versions: &mut Versions,
    ) -> Result<Option<Space>, Rejection> {
        let run = self.config.run_space.clone();
        let is_served = run.as_ref().map_or(row.owner != Owner::Undeclared, |run| run.name == row.name);
        if !is_served || !self.directory.teams.contains_key(&row.team) {
            return Ok(None);
        }
        let key = (row.environment.clone(), row.version, row.paused_by.is_some());
        let version = match versions.compiled.get(&key).and_then(Weak::upgrade) {
            Some(version) => version,
            None => {
                let mut version = match &run {
                    Some(run) => self.compile_for_run(run, row).await?,
                    None => self.compile_stored(&row.environment, row.version).await?,
                };
                version.grant.is_paused = row.paused_by.is_some();
                version.shared = match versions.shared_in(&row.environment) {
                    Some(shared) => shared,
                    None => Arc::new(self.shared_by_versions_of(&row.environment).await?.into()),
                };
                versions.add(key, version)
            }
        };
        // A run's command calls from loopback, wherever the space usually is.
        let addresses = if run.is_some() { &[][..] } else { &row.addresses };
        let identity = self.identity_of(row);
        let mut space = Space::new(identity, version, addresses, row.member_in_charge(), row.account.clone());
        let was_rotated = !row.previous_seed.is_empty();
        space.previous_credentials = was_rotated.then(|| self.credentials_of(row, &row.previous_seed).into());
        if space.version.grant.unreadable.is_some() {
            // The stored key is left alone, for the gateways that can read the version.
            return Ok(Some(space));
        }
        // Every move of a space ends here, so this is where its key is issued and withdrawn.
        // A run's settings may differ from the store's, except while it writes them there.
        let issues_keys = !self.is_following && (run.is_none() || self.actor == CONFIG);
        let key = match (&row.key, space.version.settings.space_key_scopes()) {
            (_, None) => KeyState::Off,
            (KeyState::Off, Some(_)) if issues_keys => KeyState::Issued(random_hex::<6>().into()),
            (kept, Some(_)) => kept.clone(),
        };
        if key != row.key && issues_keys {
            let tally = if key == KeyState::Off { &mut self.keys_withdrawn } else { &mut self.keys_issued };
            tally.add(&row.name);
            self.rekeyed.push(SpaceRow { key: key.clone(), ..row.clone() });
        }
        space.key_id = if let KeyState::Issued(id) = key { Some(id) } else { None };
        space.expires_at = row.expires_at;
        let standing = self.standing_of(&space.identity).await?;
        let holds_here =
            |standing: &StandingApproval| standing.environment_id.as_ref().is_none_or(|id| *id == row.environment);
        space.standing = standing.into_iter().filter(holds_here).collect();
        Ok(Some(space))
    }

    pub(crate) fn identity_of(&self, row: &SpaceRow) -> Identity {
        Identity { name: row.name.clone(), credentials: self.credentials_of(row, &row.seed) }
    }

    fn credentials_of(&self, row: &SpaceRow, seed: &str) -> SpaceCredentials {
        let project = self.config.run_space.as_ref().map(|run| format!("/{}", run.project_id)).unwrap_or_default();
        self.store.master().credentials_for(&format!("{}/{seed}{project}", row.team))
    }

    /// Stores the space keys that compiling issued or withdrew. Call it just before the commit.
    pub(crate) async fn save_keys(&mut self) -> Result<()> {
        self.store.put_spaces(&take(&mut self.rekeyed)).await?;
        self.events.extend(take(&mut self.keys_issued).into_event("space_keys.issued", &self.actor));
        self.events.extend(take(&mut self.keys_withdrawn).into_event("space_keys.withdrawn", &self.actor));
        Ok(())
    }

    pub(crate) async fn compile_all_spaces(&mut self) -> Result<(Spaces, Versions), Rejection> {
        self.store.preload_environments().await?;
        let (spaces, mut versions, mut all) = (Spaces::default(), Versions::default(), AllSpaces::default());
        while let Some(rows) = all.next_page(&mut self.store).await? {
            self.compile_page(&rows, &spaces, &mut versions).await?;
        }
        Ok((spaces, versions))
    }

    /// Adds the rows to spaces that are not yet in force.
    pub(crate) async fn compile_page(
        &mut self,
        rows: &[SpaceRow],
        spaces: &Spaces,
        versions: &mut Versions,
    ) -> Result<(), Rejection> {
        for row in rows {
            let Some(space) = self.compile_space(row, versions).await? else { continue };
            if let Err(mut overlap) = spaces.check_free_for(&row.name, &row.addresses) {
                // The declared space gets the blame, so that it is reported at a line of the config file.
                if row.owner != Owner::Config {
                    overlap = Overlap { wanted: overlap.taken, taken: overlap.wanted };
                }
                return Err(Invalid::at(&["spaces", &overlap.wanted.1, "addresses"], overlap.to_string()).into());
            }
            spaces.set(&row.name, Some(space));
        }
        Ok(self.store.put_spaces(&take(&mut self.rekeyed)).await?)
    }
}
