//! One space, and the version of its environment that it runs.

use std::{net::IpAddr, sync::Arc};

use parking_lot::RwLock;

use crate::{
    credentials::{Keyring, SpaceCredentials},
    model::{AddressRange, Name, Secret},
    policy::{self, Grant, Halt, Permit, PlaceholderOwner, RequestView},
    services::Service,
    settings::Settings,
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
    pub(crate) version: Arc<Version>,
    pub(crate) addresses: Box<[AddressRange]>,
    /// The ID of its space key, if it has one.
    pub(crate) key_id: Option<Box<str>>,
    /// A cache of its placeholders by service, because deriving one costs as much as the rest of a decision.
    placeholders: RwLock<Vec<(Name, Secret)>>,
}

pub(super) const SPACE_KEY_PREFIX: &str = "mgk_";

impl Space {
    pub(crate) fn new(
        identity: Identity,
        version: Arc<Version>,
        addresses: &[AddressRange],
        key_id: Option<Box<str>>,
    ) -> Self {
        Self { identity, version, addresses: addresses.into(), key_id, placeholders: RwLock::default() }
    }

    pub(crate) fn key(&self) -> Option<Secret> {
        let token = self.identity.credentials.space_key_token(self.key_id.as_ref()?);
        Some(Secret::new(format!("{SPACE_KEY_PREFIX}{}_{}", self.identity.name, token.expose())))
    }

    /// Decides on one of its requests, under the version that it runs.
    pub(crate) fn decide(&self, request: &RequestView<'_>) -> Result<Permit, Halt> {
        let grant = &self.version.grant;
        policy::decide(grant, policy::read(grant, vendors::rules_of, self, request)?)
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
        if let Some((_, known)) = self.placeholders.read().iter().find(|(name, _)| *name == service.name) {
            return known.matches(shown);
        }
        let placeholder = Secret::new(self.identity.credentials.placeholder(service));
        self.placeholders.write().push_mut((service.name.clone(), placeholder)).1.matches(shown)
    }
}

/// One version of an environment, shared by the spaces that run it.
pub(crate) struct Version {
    pub(crate) team: Name,
    pub(crate) environment: Name,
    pub(crate) number: u32,
    pub(crate) settings: Settings,
    pub(crate) grant: Grant,
    pub(crate) keyring: Arc<Keyring>,
}
