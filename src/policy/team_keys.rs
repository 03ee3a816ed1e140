//! Which keys a team has, by name. The keys themselves are in `credentials`.

use std::{collections::BTreeMap, fmt, sync::Arc};

use crate::{
    model::{Invalid, Name, Within, did_you_mean},
    services::{Kind, Service},
    settings::{AiProfile, Budget, Settings},
};

/// Names one of a team's keys by where the config declares it. It outlives the key's rotation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KeyId(Arc<str>);

impl KeyId {
    pub(crate) fn new(path: &[&str]) -> Self {
        Self(path.join(".").into())
    }

    pub(crate) fn text(&self) -> Arc<str> {
        self.0.clone()
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ServiceKey {
    pub(crate) service: Arc<Service>,
    pub(crate) id: KeyId,
    pub(crate) options: Arc<KeyOptions>,
}

impl ServiceKey {
    pub(crate) fn new(service: Arc<Service>, id: KeyId) -> Self {
        Self { service, id, options: Arc::default() }
    }

    /// Whether both are the same key, even if its options have changed.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.id == other.id && (Arc::ptr_eq(&self.service, &other.service) || self.service == other.service)
    }
}

/// What the config says beside a key.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct KeyOptions {
    /// The names of the minting calls that are let through.
    pub(crate) allow_minting: Vec<String>,
    /// Whether the credential mints tokens that can be held to some repositories.
    pub(crate) narrows_tokens: bool,
    /// Whether a team connected it, and not the operator, in which case it reaches no private address.
    pub(crate) is_from_api: bool,
    /// What a space's clients need beside the placeholder, such as a region.
    pub(crate) variables: Vec<(&'static str, String)>,
}

/// The services that a team has connected, and what it may spend with them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TeamKeys {
    pub(crate) default_ai_profile: Option<Name>,
    pub(crate) ai_profiles: BTreeMap<Name, Vec<ServiceKey>>,
    pub(crate) integrations: Vec<ServiceKey>,
    /// For all of its spaces together.
    pub(crate) budget: Option<Budget>,
}

impl TeamKeys {
    pub(crate) fn all(&self) -> impl Iterator<Item = &ServiceKey> {
        self.ai_profiles.values().flatten().chain(&self.integrations)
    }

    /// Refuses an operator's service that shares its name or its variable with another of the team's.
    pub(crate) fn check_own_services_are_apart(&self) -> Result<(), Invalid> {
        for own in self.integrations.iter().filter(|key| !key.service.is_built_in()) {
            let here = ["integrations", &own.service.name];
            for other in self.all().filter(|other| other.id != own.id) {
                if other.service.name == own.service.name {
                    return Err(Invalid::at(&here, format!("{} has the same name", other.id)));
                }
                own.service.check_apart_from(&other.service).within(&here)?;
            }
        }
        Ok(())
    }

    pub(crate) fn check_profile(&self, name: &Name) -> Result<(), Invalid> {
        if self.ai_profiles.contains_key(name) {
            return Ok(());
        }
        let hint = did_you_mean(name, self.ai_profiles.keys().map(|name| &**name));
        Err(Invalid::new(format!("unknown AI profile `{name}`{hint}")))
    }

    /// The AI keys that a version gets: a profile picked by name first, then legacy keys, then the team's default.
    pub(super) fn ai_for<'a>(&'a self, settings: &Settings, legacy: &'a [ServiceKey]) -> Vec<ServiceKey> {
        let safe = settings.safe_for_third_parties;
        let (picked, fallback) = match &settings.ai_profile {
            AiProfile::Named(name) if !self.ai_profiles.contains_key(name) => return Vec::new(),
            AiProfile::Named(name) => (Some(name), None),
            AiProfile::TeamDefault if !safe => (None, self.default_ai_profile.as_ref()),
            AiProfile::TeamDefault | AiProfile::None => (None, None),
        };
        let profile = |name: Option<&Name>| name.and_then(|name| self.ai_profiles.get(name)).into_iter().flatten();
        let legacy = legacy.iter().filter(|key| !safe || key.service.kind == Kind::CustomApi);
        let mut keys: Vec<ServiceKey> = Vec::new();
        for key in profile(picked).chain(legacy).chain(profile(fallback)) {
            if !keys.iter().any(|earlier| earlier.service.name == key.service.name) {
                keys.push(key.clone());
            }
        }
        keys
    }
}
