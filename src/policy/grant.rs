use std::{collections::BTreeMap, fmt, sync::Arc};

use super::{Reason, Refusal, network};
use crate::{
    model::{Endpoint, INTERNAL_HOST, Invalid, Name, Repository, Target, did_you_mean},
    services::{Kind, Service, catalogue},
    settings::{AiProfile, Network, Settings},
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

    /// Whatever its options have become.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.id == other.id && (Arc::ptr_eq(&self.service, &other.service) || self.service == other.service)
    }
}

/// What the config says beside a key.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct KeyOptions {
    /// The names of the minting calls that are let through.
    pub(crate) allow_minting: Vec<String>,
    pub(crate) region: Option<String>,
}

/// The services that a team has connected.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TeamKeys {
    pub(crate) default_ai_profile: Option<Name>,
    pub(crate) ai_profiles: BTreeMap<Name, Vec<ServiceKey>>,
    pub(crate) integrations: Vec<ServiceKey>,
}

impl TeamKeys {
    pub(crate) fn all(&self) -> impl Iterator<Item = &ServiceKey> {
        self.ai_profiles.values().flatten().chain(&self.integrations)
    }

    pub(crate) fn check_profile(&self, name: &Name) -> Result<(), Invalid> {
        if self.ai_profiles.contains_key(name) {
            return Ok(());
        }
        let hint = did_you_mean(name, self.ai_profiles.keys().map(|name| &**name));
        Err(Invalid::new(format!("unknown AI profile `{name}`{hint}")))
    }

    /// The AI keys that a version gets: a profile picked by name first, then legacy keys, then the team's default.
    fn ai_for<'a>(&'a self, settings: &Settings, legacy: &'a [ServiceKey]) -> Vec<ServiceKey> {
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

/// What one environment version may use. All spaces on that version share it.
#[derive(Debug)]
pub(crate) struct Grant {
    granted: Vec<ServiceKey>,
    /// Connected by the team, but not for this version.
    withheld: Vec<Arc<Service>>,
    /// The built-in services that are neither.
    unconnected: Vec<Arc<Service>>,
    pub(super) repositories: Vec<Repository>,
    /// Reads the listed repositories, even without the integration.
    pub(super) repository_key: Option<ServiceKey>,
    pub(super) safe: bool,
    pub(super) network: Network,
}

impl Grant {
    /// `legacy` stands for the keys that the version itself carries.
    pub(crate) fn compile(team: &TeamKeys, settings: &Settings, legacy: &[ServiceKey]) -> Self {
        let safe = settings.safe_for_third_parties;
        let reachable = || team.integrations.iter().filter(|_| !safe);
        let integrations = reachable().filter(|key| settings.integrations.includes(&key.service.name));
        let mut granted = team.ai_for(settings, legacy);
        granted.extend(integrations.cloned());

        let mut withheld: Vec<Arc<Service>> = Vec::new();
        for ServiceKey { service, .. } in team.all().chain(legacy) {
            if !granted.iter().any(|key| key.service == *service) && !withheld.contains(service) {
                withheld.push(service.clone());
            }
        }
        let is_connected = |service: &Arc<Service>| {
            granted.iter().map(|key| &key.service).chain(&withheld).any(|other| Arc::ptr_eq(other, service))
        };
        Self {
            unconnected: catalogue().iter().filter(|service| !is_connected(service)).cloned().collect(),
            granted,
            withheld,
            repositories: settings.repositories.iter().map(|checkout| checkout.name.clone()).collect(),
            repository_key: reachable().find(|key| key.service.git.is_some()).cloned(),
            safe,
            network: settings.network.clone(),
        }
    }

    pub(crate) fn granted(&self) -> &[ServiceKey] {
        &self.granted
    }

    pub(super) fn grants(&self, key: &ServiceKey) -> bool {
        self.granted.iter().any(|granted| granted.is(key))
    }

    /// Whether listed repositories are read with the team's token.
    pub(crate) fn reads_private_repositories(&self) -> bool {
        self.repository_key.is_some()
    }

    /// Refuses a `passthrough` that covers a host where the version gets a key.
    pub(crate) fn check_passthrough(&self) -> Result<(), Invalid> {
        for (index, pattern) in self.network.passthrough.iter().enumerate() {
            if let Some(service) = self.keyed().find(|service| service.has_host_in(pattern)) {
                let why =
                    format!("{pattern} covers a host of {}, which must be decrypted to get its key", service.name);
                return Err(Invalid::at(&["network", "passthrough", &index.to_string()], why));
            }
        }
        Ok(())
    }

    /// Whether connections to an endpoint hold anything to decide. The rest are tunnelled untouched.
    pub(super) fn inspects(&self, endpoint: &Endpoint) -> bool {
        let is_there =
            |service: &Arc<Service>| service.has_host(&endpoint.host) && [service.port, 80].contains(&endpoint.port);
        if endpoint.host.is(INTERNAL_HOST) {
            return true;
        }
        // A service can be connected after the version that passes its host through was saved.
        if self.network.passes_through(&endpoint.host) {
            return self.keyed().any(is_there);
        }
        self.network.allow.is_some()
            || self.connected().any(is_there)
            || network::refuses_own_keys(self) && catalogue().iter().any(is_there)
    }

    /// Whether nothing but HTTP(S) may pass to an endpoint that is looked into.
    pub(crate) fn expects_http(&self, endpoint: &Endpoint) -> bool {
        [80, 443].contains(&endpoint.port)
            || endpoint.host.is(INTERNAL_HOST)
            || self.connected().any(|service| service.port == endpoint.port && service.has_host(&endpoint.host))
    }

    fn keyed(&self) -> impl Iterator<Item = &Arc<Service>> {
        let for_clones = self.repository_key.iter().filter(|_| !self.repositories.is_empty());
        self.granted.iter().chain(for_clones).map(|key| &key.service)
    }

    pub(crate) fn service_named(&self, name: &str) -> Option<&Arc<Service>> {
        self.known().find(|service| *service.name == *name)
    }

    /// The service that a request without a placeholder is most likely meant for.
    pub(crate) fn service_at(&self, target: &Target, path: &str) -> Option<&Arc<Service>> {
        self.services_at(target, path).first().copied()
    }

    /// Every service on the target: granted ones first, but those that do not cover the path last.
    pub(super) fn services_at(&self, target: &Target, path: &str) -> Vec<&Arc<Service>> {
        let mut services: Vec<_> = self.known().filter(|service| service.is_at(target)).collect();
        services.sort_by_key(|service| !service.covers(target.host(), path));
        services
    }

    pub(super) fn key_for(&self, service: &Arc<Service>) -> Result<&ServiceKey, Refusal> {
        let is_same = |key: &&ServiceKey| Arc::ptr_eq(&key.service, service) || key.service == *service;
        self.granted.iter().find(is_same).ok_or_else(|| self.refuse(service))
    }

    pub(super) fn refuse(&self, service: &Arc<Service>) -> Refusal {
        let name = &service.name;
        let is_integration = service.kind == Kind::Integration;
        if self.safe {
            let remedy = match is_integration {
                true => "Integrations need an environment that is not",
                false => "An admin can pick an ai_profile for it by name",
            };
            let why = format!("{name} is off because this environment is safe for third parties. {remedy}");
            return Refusal::new(Reason::SafeForThirdParties, why);
        }
        let remedy = match (self.withheld.contains(service), is_integration) {
            (false, _) => "The team has no key for it; the gateway's operator can connect one",
            (true, true) => "An admin can add it to the environment's integrations and upgrade the space",
            (true, false) => "An admin can pick an ai_profile that has it and upgrade the space",
        };
        Refusal::new(Reason::NotGranted, format!("{name} is not granted. {remedy}"))
    }

    fn connected(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.granted.iter().map(|key| &key.service).chain(&self.withheld)
    }

    fn known(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.connected().chain(&self.unconnected)
    }
}
