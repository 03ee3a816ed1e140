//! One space, and the version of its environment that it runs.

use std::{net::IpAddr, sync::Arc};

use parking_lot::RwLock;

use crate::{
    credentials::{Keyring, SpaceCredentials},
    model::{AddressRange, Moment, Name, Secret},
    policy::{self, Consent, Grant, Halt, Intent, Permit, PlaceholderOwner, RequestView, StandingApproval},
    redact::HiddenValues,
    services::{Author, Service},
    settings::Settings,
    usage::{Account, Payer},
    vendors,
};

/// Tells a space from an earlier or later one of the same name, and from itself before a rotation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) name: Name,
    pub(crate) credentials: SpaceCredentials,
}

pub(crate) struct Space {
    pub(crate) identity: Identity,
    /// From before its last rotation. They open nothing, and only tell its stale clients from strangers.
    pub(crate) previous_credentials: Option<Box<SpaceCredentials>>,
    pub(crate) version: Arc<Version>,
    pub(crate) addresses: Box<[AddressRange]>,
    /// The ID of its space key, if it has one.
    pub(crate) key_id: Option<Box<str>>,
    /// The member who may use it.
    pub(crate) owner: Option<Name>,
    pub(crate) standing: Box<[StandingApproval]>,
    pub(crate) expires_at: Option<Moment>,
    account: Account,
    /// A cache of its placeholders by service, because deriving one costs as much as the rest of a decision.
    placeholders: RwLock<Vec<(Author, Name, Secret)>>,
}

pub(super) const SPACE_KEY_PREFIX: &str = "mgk_";

impl Space {
    /// A space with no key, no standing approval and no end.
    pub(crate) fn new(
        identity: Identity,
        version: Arc<Version>,
        addresses: &[AddressRange],
        owner: Option<Name>,
        account: Account,
    ) -> Self {
        Self {
            identity,
            previous_credentials: None,
            version,
            addresses: addresses.into(),
            key_id: None,
            owner,
            standing: Box::default(),
            expires_at: None,
            account,
            placeholders: RwLock::default(),
        }
    }

    pub(crate) fn key(&self) -> Option<Secret> {
        let token = self.identity.credentials.space_key_token(self.key_id.as_ref()?);
        Some(Secret::new(format!("{SPACE_KEY_PREFIX}{}_{}", self.identity.name, token.expose())))
    }

    /// Decides on one of its requests, under the version that it runs.
    pub(crate) fn decide(&self, request: &RequestView<'_>) -> Result<Permit, Halt> {
        self.decide_on(self.read(request)?)
    }

    pub(crate) fn decide_with(&self, request: &RequestView<'_>, consent: Option<Consent>) -> Result<Permit, Halt> {
        self.decide_on(self.read(request)?.with_consent(consent))
    }

    pub(crate) fn decide_on(&self, intent: Intent) -> Result<Permit, Halt> {
        policy::decide(&self.version.grant, &self.standing, intent)
    }

    fn read(&self, request: &RequestView<'_>) -> Result<Intent, Halt> {
        policy::read(&self.version.grant, vendors::rules_of, &self.identity.name, self, request)
    }

    /// Whether a request that was permitted earlier may go on.
    pub(crate) fn recheck(&self, permit: &Permit) -> Result<(), Halt> {
        permit.recheck(&self.version.grant, &self.standing)
    }

    pub(crate) fn payer(&self) -> Payer {
        let Version { team, grant, .. } = &*self.version;
        let accounts = [(self.account.clone(), grant.space_budget), (Account::of_team(team), grant.team_budget)];
        let environment = self.version.filed_as.clone();
        Payer { team: team.clone(), space: self.identity.name.clone(), environment, accounts }
    }

    pub(crate) fn has_address(&self, peer: IpAddr) -> bool {
        self.addresses.iter().any(|range| range.holds(peer))
    }

    /// Whether the space's credentials work from that address.
    pub(crate) fn may_call_from(&self, peer: IpAddr) -> bool {
        self.addresses.is_empty() || self.has_address(peer)
    }
}

impl PlaceholderOwner for Space {
    fn holds(&self, service: &Service, shown: &str) -> bool {
        // The author is compared too, because an operator's service can have the name of a newer built-in one.
        let is_its_own =
            |(author, name, _): &&(Author, Name, Secret)| *author == service.author && *name == service.name;
        if let Some((_, _, known)) = self.placeholders.read().iter().find(is_its_own) {
            return known.matches(shown);
        }
        let placeholder = Secret::new(self.identity.credentials.placeholder(service));
        self.placeholders.write().push_mut((service.author, service.name.clone(), placeholder)).2.matches(shown)
    }
}

/// A change to this reaches the spaces on all of an environment's versions at once.
#[derive(Clone)]
pub(crate) struct SharedByVersions {
    pub(crate) name: Name,
    /// The newest versions' hidden values. A running program keeps an old one after its space is upgraded.
    pub(crate) recently_hidden: Arc<HiddenValues>,
}

/// One version of an environment, shared by the spaces that run it.
pub(crate) struct Version {
    pub(crate) team: Name,
    /// The name under which history and usage keep its environment.
    pub(crate) filed_as: Name,
    pub(crate) shared: Arc<RwLock<SharedByVersions>>,
    pub(crate) hidden: Arc<HiddenValues>,
    pub(crate) number: u32,
    pub(crate) settings: Settings,
    pub(crate) grant: Grant,
    pub(crate) keyring: Arc<Keyring>,
}

impl Version {
    pub(crate) fn environment(&self) -> Name {
        self.shared.read().name.clone()
    }

    pub(crate) fn hidden_values(&self) -> [Arc<HiddenValues>; 2] {
        [self.hidden.clone(), self.shared.read().recently_hidden.clone()]
    }
}

#[cfg(test)]
mod tests {
    use http::Request;
    use serde_json::json;

    use super::*;
    use crate::{
        credentials::MasterKey,
        model::Target,
        policy::{Content, KeyId, ServiceKey, TeamKeys},
        services::{self, CustomApi},
    };

    #[test]
    fn a_custom_api_works_beside_a_newer_built_in_service_of_its_name() {
        // GitHub plays the newer service. The custom API is made past the check that reserves that name.
        let built_in = services::find(services::Kind::Integration, "github").unwrap().clone();
        let api: CustomApi<()> = serde_json::from_value(json!({"base_url": "https://own.test", "key": null})).unwrap();
        let mut custom = api.service(&"own".parse().unwrap()).unwrap();
        custom.name = built_in.name.clone();
        let [built_in, custom] = [("built-in", built_in), ("custom", custom.into())]
            .map(|(id, service)| ServiceKey::new(service, KeyId::new(&[id])));

        let team = TeamKeys { integrations: vec![built_in.clone()], ..TeamKeys::default() };
        let settings = Settings::default();
        let grant = Grant::compile(&team, &settings, std::slice::from_ref(&custom));
        assert_eq!(grant.service_named("github"), Some(&custom.service));
        let name = Name::built_in("dev");
        let version = Version {
            team: name.clone(),
            filed_as: name.clone(),
            shared: Arc::new(SharedByVersions { name: name.clone(), recently_hidden: Arc::default() }.into()),
            hidden: Arc::default(),
            number: 1,
            settings,
            grant,
            keyring: Arc::default(),
        };
        let credentials = MasterKey::parse(&Secret::new("0".repeat(64))).unwrap().credentials_for("dev");
        let space = Space::new(Identity { name, credentials }, version.into(), &[], None, Account("a".into()));

        for (key, url) in [(custom, "https://own.test/a"), (built_in, "https://api.github.com/user")] {
            let bearer = format!("Bearer {}", space.identity.credentials.placeholder(&key.service));
            let (head, ()) = Request::get(url).header("authorization", bearer).body(()).unwrap().into_parts();
            let target = Target::of_url(&head.uri).unwrap();
            let permit = space.decide(&RequestView::new(&target, &head, Content::Whole(&[]))).unwrap();
            assert_eq!(permit.key().unwrap().0.id, key.id);
        }
    }
}
