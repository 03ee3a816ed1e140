//! One team as it is in force. Where the config file and the store both say something, the file wins.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use super::{KeyDetails, KeyName, StoredKey, TeamRecord};
use crate::{
    config::{Config, Member, Webhook},
    credentials::{CredentialSource, Keyring},
    model::{Invalid, Name},
    policy::{KeyId, KeyOptions, ServiceKey, TeamKeys},
    services::{self, Kind, OwnServices, Service},
    settings::{MOST_CUSTOM_APIS, secret_source::SecretSource},
    vendors,
};

/// A team's row in the store.
#[derive(Clone, Default)]
pub(crate) struct Stored {
    /// Changes with each write. Empty if there is no row.
    pub(crate) revision: String,
    pub(crate) record: TeamRecord,
}

#[derive(Default)]
pub(crate) struct Team {
    pub(crate) keys: TeamKeys,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) members: BTreeMap<Name, Member>,
    pub(crate) self_service: bool,
    pub(crate) notify: Option<Webhook>,
    pub(crate) stored: Stored,
    /// What the config file declares although the API owns it, as paths in the team's table.
    pub(crate) clashes: Vec<String>,
    /// The stored keys that cannot be used, such as one for a service that the operator has removed.
    pub(crate) unusable: BTreeMap<KeyId, Invalid>,
}

impl Team {
    /// A stored key that `earlier` has too keeps the tokens that were minted with it.
    pub(crate) async fn build(name: &Name, config: &Config, stored: Stored, earlier: Option<&Self>) -> Self {
        let (declared, record) = (config.teams.get(name), &stored.record);
        let members = declared.into_iter().flat_map(|team| &team.members);
        let notify = declared.and_then(|team| team.notify.clone());
        let mut team = Self {
            keys: declared.map(|team| team.keys.clone()).unwrap_or_default(),
            keyring: declared.map(|team| team.keyring.clone()).unwrap_or_default(),
            members: members.map(|member| (member.name.clone(), member.clone())).collect(),
            self_service: declared.and_then(|team| team.self_service).unwrap_or(record.self_service),
            notify: notify.or_else(|| Webhook::new(record.notify.clone()?.0, false).ok()),
            ..Self::default()
        };
        team.keys.budget = team.keys.budget.or(record.budget);
        team.keys.default_ai_profile = team.keys.default_ai_profile.or(record.default_ai_profile.clone());
        for profile in &record.ai_profiles {
            team.keys.ai_profiles.entry(profile.clone()).or_default();
        }
        for (member, stored) in &record.members {
            if team.members.contains_key(member) {
                team.clashes.push(format!("members.{member}"));
                continue;
            }
            let (role, token_hash, expires_at) = (stored.role, stored.token_hash.clone(), stored.expires_at);
            let entry = Member { team: name.clone(), name: member.clone(), role, token_hash, expires_at };
            team.members.insert(member.clone(), entry);
        }
        for key in &record.keys {
            let id = key.name.id();
            if team.keys.all().any(|declared| declared.id == id) {
                team.clashes.push(id.to_string());
            } else if let Err(why) = team.connect(key, &config.services).await {
                team.unusable.insert(id, why);
            } else if let Some(earlier) = earlier.filter(|earlier| earlier.stored.record.key(&id) == Some(key)) {
                Arc::make_mut(&mut team.keyring).share_from(&earlier.keyring, &id);
            }
        }
        Self { stored, ..team }
    }

    async fn connect(&mut self, stored: &StoredKey, own: &OwnServices) -> Result<(), Invalid> {
        let (service, source, options) = read_key(stored, own)?;
        let credential = source.load(Path::new("")).await?.ok_or_else(|| Invalid::new("the key is empty"))?;
        let options = KeyOptions { is_from_api: true, ..options }.into();
        let key = ServiceKey { service, id: stored.name.id(), options };
        let mut keys = self.keys.clone();
        match stored.name.profile() {
            None => keys.integrations.push(key),
            Some(profile) => add_to_profile(keys.ai_profiles.entry(profile.clone()).or_default(), key)?,
        }
        keys.check_own_services_are_apart().map_err(|why| Invalid::new(why.message))?;
        self.keys = keys;
        Arc::make_mut(&mut self.keyring).insert(stored.name.id(), credential);
        Ok(())
    }

    /// The API's entry for a key that is in force. `None` if the config file declares it.
    pub(crate) fn stored_key(&self, id: &KeyId) -> Option<&StoredKey> {
        self.stored.record.key(id).filter(|_| !self.clashes.contains(&id.to_string()))
    }

    pub(crate) fn is_declared_member(&self, name: &Name) -> bool {
        let stored = self.stored.record.members.get(name).map(|member| &member.token_hash);
        self.members.get(name).is_some_and(|member| Some(&member.token_hash) != stored)
    }
}

type KeyParts = (Arc<Service>, Arc<dyn CredentialSource>, KeyOptions);

fn read_key(stored: &StoredKey, own: &OwnServices) -> Result<KeyParts, Invalid> {
    let (found, values) = match (&stored.name, &stored.details) {
        (KeyName::CustomApi { name, .. }, KeyDetails::CustomApi(api)) => {
            return Ok((api.service(name)?.into(), Arc::new(SecretSource::given(&api.key)), KeyOptions::default()));
        }
        (KeyName::Integration(name), KeyDetails::Values(values)) => (own.find_integration(name), values),
        (KeyName::Provider { name, .. }, KeyDetails::Values(values)) => {
            (services::find(Kind::AiProvider, name), values)
        }
        _ => return Err(Invalid::new("the entry is of the wrong kind")),
    };
    let service = found.map_err(Invalid::new)?;

    let (source, options) = vendors::read_entry(service, values.entry())?;
    Ok((service.clone(), source, options))
}

fn add_to_profile(profile: &mut Vec<ServiceKey>, key: ServiceKey) -> Result<(), Invalid> {
    profile.iter().try_for_each(|other| key.service.check_apart_from(&other.service))?;
    profile.push(key);
    if profile.iter().filter(|key| key.service.kind == Kind::CustomApi).count() > MOST_CUSTOM_APIS {
        return Err(Invalid::new(format!("a profile has at most {MOST_CUSTOM_APIS} custom APIs")));
    }
    Ok(())
}
