//! What one environment version may use, compiled from its settings and its team's keys.

use std::sync::Arc;

use super::{Reason, Refusal, RequestView, ServiceKey, TeamKeys, access::Rules};
use crate::{
    model::{Endpoint, Host, INTERNAL_HOST, Invalid, Repository, Target},
    services::{Kind, Service, catalogue},
    settings::{Budget, Hosts, Network, OwnKeysRefused, RunAccess, Settings},
};

/// The keys and hosts that a version may use. All spaces on the version share one grant.
#[derive(Debug)]
pub(crate) struct Grant {
    granted: Vec<ServiceKey>,
    /// The services that the team has connected, but this version does not get.
    withheld: Vec<Arc<Service>>,
    /// The services that are neither granted nor withheld.
    unconnected: Vec<Arc<Service>>,
    pub(super) repositories: Vec<Repository>,
    /// The key that reads the listed repositories, even if its integration is not granted.
    pub(super) repository_key: Option<ServiceKey>,
    pub(super) safe: bool,
    pub(super) network: Network,
    pub(crate) own_keys_refused: OwnKeysRefused,
    pub(super) rules: Rules,
    pub(crate) space_budget: Option<Budget>,
    pub(crate) team_budget: Option<Budget>,
    /// Why the version could not be read, in which case every request is refused.
    pub(crate) unreadable: Option<String>,
    /// Paused spaces share a grant of their own, which refuses every request.
    pub(crate) is_paused: bool,
    /// An approval holds only in the environment where it was given.
    pub(crate) environment_id: Arc<str>,
    /// In an isolated run, the person at the keyboard widens it, and not an admin.
    pub(crate) is_isolated_run: bool,
    /// Whether `--grant` chose its keys.
    pub(super) has_keys_by_flag: bool,
}

impl Grant {
    /// `legacy` stands for the keys that the version itself carries.
    pub(crate) fn compile(team: &TeamKeys, settings: &Settings, legacy: &[ServiceKey]) -> Self {
        // A setting that requests depend on is judged in `evaluate.rs`. If it is about what a request says, and not only
        // about where it goes, `inspects` and `restricts_hosts` must know of it too, or tunnels would bypass it.
        let Settings {
            repositories,
            integrations,
            safe_for_third_parties,
            network,
            access,
            budget,
            // `ai_for` and the caller read these.
            ai_profile: _,
            legacy_keys: _,
            legacy_custom_apis: _,
            // No request depends on the rest.
            variables: _,
            secret_files: _,
            setup_script: _,
            space_key: _,
            auto_upgrade: _,
            usable_by: _,
        } = settings;
        let safe = *safe_for_third_parties;
        let reachable = || team.integrations.iter().filter(|_| !safe);
        let integrations = reachable().filter(|key| integrations.includes(&key.service.name));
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
        let repository_key = reachable().find(|key| key.service.git.is_some() && key.service.is_built_in()).cloned();
        Self {
            rules: Rules::compile(access, granted.iter().chain(&repository_key).map(|key| &key.service)),
            unconnected: catalogue().iter().filter(|service| !is_connected(service)).cloned().collect(),
            granted,
            withheld,
            repositories: repositories.iter().map(|checkout| checkout.name.clone()).collect(),
            repository_key,
            safe,
            space_budget: *budget,
            team_budget: team.budget,
            network: network.clone(),
            own_keys_refused: OwnKeysRefused::under(network, access.keys()),
            unreadable: None,
            is_paused: false,
            environment_id: Arc::default(),
            is_isolated_run: false,
            has_keys_by_flag: false,
        }
    }

    /// The service at this host whose key the team has, and the version does not get.
    pub(super) fn withheld_at(&self, host: &Host) -> Option<&Arc<Service>> {
        self.withheld.iter().find(|service| service.has_host(host))
    }

    /// The hosts that a run may only read from.
    pub(crate) fn downloads(&self) -> impl Iterator<Item = &Hosts> {
        self.rules.downloads()
    }

    /// Adds what a run asks for and settings cannot say.
    pub(crate) fn fit_to_run(&mut self, access: &RunAccess) {
        self.is_isolated_run = access.is_isolated;
        self.has_keys_by_flag = access.grants.is_some();
        if self.has_keys_by_flag {
            self.rules.mark_as_from_flags();
        }
        for hosts in &access.download {
            self.rules.add_download(hosts);
        }
        let logins: Vec<_> = access.own_logins().map(|service| service.name.clone()).collect();
        if !logins.is_empty() && self.refuses_some_own_keys() {
            self.own_keys_refused = OwnKeysRefused::ExceptAt(logins);
        }
    }

    /// Adds the services that the operator describes, so that own keys are refused there before the team connects one.
    pub(crate) fn knowing<'a>(mut self, described: impl Iterator<Item = &'a Arc<Service>>) -> Self {
        let is_new = |service: &&Arc<Service>| !self.connected().any(|own| own.name == service.name);
        let new: Vec<_> = described.filter(is_new).cloned().collect();
        self.unconnected.splice(..0, new);
        self
    }

    pub(super) fn check_in_force(&self) -> Result<(), Refusal> {
        match &self.unreadable {
            Some(why) => Err(Refusal::new(Reason::UnreadableVersion, why)),
            None if self.is_paused => Err(Refusal::new(
                Reason::SpacePaused,
                "this space is paused. An admin of its team can resume it with `moatgate space resume`",
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn granted(&self) -> &[ServiceKey] {
        &self.granted
    }

    pub(super) fn grants(&self, key: &ServiceKey) -> bool {
        self.granted.iter().any(|granted| granted.is(key))
    }

    pub(super) fn lists(&self, repository: Option<&Repository>) -> bool {
        repository.is_some_and(|repository| self.repositories.contains(repository))
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.space_budget.or(self.team_budget).is_some()
    }

    pub(super) fn refuses_some_own_keys(&self) -> bool {
        self.own_keys_refused != OwnKeysRefused::Nowhere
    }

    /// The service at this host that refuses keys of the space's own, if there is one.
    pub(super) fn refuser_of_own_keys(&self, host: &Host) -> Option<&Arc<Service>> {
        // One service's login can be renewed at a host that is another's too.
        if let OwnKeysRefused::ExceptAt(names) = &self.own_keys_refused {
            let with_login = self.known().filter(|service| names.contains(&service.name));
            if with_login.flat_map(|service| &service.login_hosts).any(|login| login.hosts.matches(host)) {
                return None;
            }
        }
        self.known().find(|service| self.own_keys_refused.covers(&service.name) && service.takes_keys_at(host))
    }

    pub(super) fn refuses_own_keys_at(&self, host: &Host) -> bool {
        self.refuses_some_own_keys() && self.refuser_of_own_keys(host).is_some()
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
        let is_there = |service: &Arc<Service>| {
            service.has_endpoint(endpoint) || endpoint.port == 80 && service.has_host(&endpoint.host)
        };
        if endpoint.host.is(INTERNAL_HOST) || self.has_rules_at(endpoint) {
            return true;
        }
        // A service can be connected after the version that passes its host through was saved.
        if self.network.passes_through(endpoint) {
            return self.keyed().any(is_there);
        }
        let Network { allow, passthrough: _, own_keys: _, enforce: _, unlisted: _ } = &self.network;
        allow.is_some() || self.connected().any(is_there) || self.refuses_own_keys_at(&endpoint.host)
    }

    /// Whether nothing but HTTP(S) may pass to an endpoint that is looked into.
    pub(crate) fn expects_http(&self, endpoint: &Endpoint) -> bool {
        [80, 443].contains(&endpoint.port)
            || endpoint.host.is(INTERNAL_HOST)
            || self.refuses_own_keys_at(&endpoint.host)
            || self.has_rules_at(endpoint)
            || self.connected().any(|service| service.has_endpoint(endpoint))
    }

    /// Whether it matters which site a connection reaches.
    pub(crate) fn restricts_hosts(&self) -> bool {
        self.network.allow.is_some() || self.refuses_some_own_keys() || self.rules.has_hosts()
    }

    pub(super) fn has_rules_at(&self, endpoint: &Endpoint) -> bool {
        self.rules.at(endpoint).next().is_some()
            || self.rules.of_download(endpoint).is_some() && !self.network.allows(endpoint)
    }

    /// Whether the key is only for the repositories that the version lists.
    pub(super) fn keeps_to_listed(&self, key: &ServiceKey) -> bool {
        self.rules.of_service(&key.service).is_some_and(|entry| entry.keeps_to_listed())
    }

    fn keyed(&self) -> impl Iterator<Item = &Arc<Service>> {
        let for_clones = self.repository_key.iter().filter(|_| !self.repositories.is_empty());
        self.granted.iter().chain(for_clones).map(|key| &key.service)
    }

    /// The service that a base URL names. A granted one comes before any other of its name.
    pub(crate) fn service_named(&self, name: &str) -> Option<&Arc<Service>> {
        self.known().find(|service| *service.name == *name && service.base_url.is_some())
    }

    /// The service that a request without a placeholder is most likely meant for.
    pub(crate) fn service_at(&self, target: &Target, path: &str) -> Option<&Arc<Service>> {
        self.services_on(target.host(), path).into_iter().find(|service| service.is_at(target))
    }

    /// False where a service is known to take the request for something other than git's.
    pub(crate) fn may_be_git(&self, view: &RequestView<'_>) -> bool {
        let is_git = |service: &Arc<Service>| {
            service.git_at(view.target).is_some() && (service.is_built_in() || !view.path.starts_with("/api/"))
        };
        view.method == http::Method::POST && self.service_at(view.target, view.path).is_none_or(is_git)
    }

    /// Every service that takes credentials at the host, on any port: granted ones first, but those that do not cover the
    /// path last.
    pub(super) fn services_on(&self, host: &Host, path: &str) -> Vec<&Arc<Service>> {
        let mut services: Vec<_> = self.known().filter(|service| service.takes_keys_at(host)).collect();
        services.sort_by_key(|service| !service.covers(host, path));
        services
    }

    pub(crate) fn key_for(&self, service: &Arc<Service>) -> Result<&ServiceKey, Refusal> {
        let is_same = |key: &&ServiceKey| Arc::ptr_eq(&key.service, service) || key.service == *service;
        self.granted.iter().find(is_same).ok_or_else(|| self.refuse(service))
    }

    /// Why the version has no key for a service.
    pub(super) fn refuse(&self, service: &Arc<Service>) -> Refusal {
        let name = &service.name;
        let is_integration = service.kind == Kind::Integration;
        if self.safe {
            let remedy = if is_integration {
                "Integrations need an environment that is not"
            } else {
                "An admin can pick an ai_profile for it by name"
            };
            let why = format!("{name} is off because this environment is safe for third parties. {remedy}");
            return Refusal::new(Reason::SafeForThirdParties, why);
        }
        let remedy = match (self.withheld.contains(service), is_integration) {
            _ if self.has_keys_by_flag => "The user can export its key, and start the run with --grant",
            (false, _) => "The team has no key for it; the gateway's operator can connect one",
            (true, true) => "An admin can add it to the environment's integrations and upgrade the space",
            (true, false) => "An admin can pick an ai_profile that has it and upgrade the space",
        };
        Refusal::new(Reason::NotGranted, format!("{name} is not granted. {remedy}"))
    }

    fn connected(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.granted.iter().map(|key| &key.service).chain(&self.withheld)
    }

    pub(crate) fn known(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.connected().chain(&self.unconnected)
    }
}
