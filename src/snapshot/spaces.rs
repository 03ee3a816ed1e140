//! Every space that can call, by name and by address.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use dashmap::DashMap;
use parking_lot::RwLock;

use super::{Identity, Overlap, Space, addresses::Addresses, space::SPACE_KEY_PREFIX};
use crate::model::{AddressRange, Name};

/// The one part of a snapshot that changes in place, so that a change to one space costs the same at any number.
#[derive(Default)]
pub(crate) struct Spaces {
    by_name: DashMap<Name, Arc<Space>, foldhash::fast::RandomState>,
    addresses: RwLock<Addresses>,
}

impl Spaces {
    /// Adds, replaces or removes one space. Its addresses must be free.
    pub(crate) fn set(&self, name: &Name, space: Option<Space>) {
        let space = space.map(Arc::new);
        let old = match &space {
            Some(space) => self.by_name.insert(name.clone(), space.clone()),
            None => self.by_name.remove(name).map(|(_, old)| old),
        };
        let [old, new] = [&old, &space].map(|space| space.as_ref().map_or(&[][..], |space| &space.addresses));
        if old != new {
            let mut addresses = self.addresses.write();
            addresses.remove(name, old);
            addresses.insert(name, new);
        }
    }

    /// Says which other space already has part of the ranges.
    pub(crate) fn check_free_for(&self, name: &Name, ranges: &[AddressRange]) -> Result<(), Overlap> {
        self.addresses.read().check_free_for(name, ranges)
    }

    pub(crate) fn named(&self, name: &str) -> Option<Arc<Space>> {
        self.by_name.get(name).map(|space| space.clone())
    }

    pub(crate) fn at_address(&self, peer: IpAddr) -> Option<Arc<Space>> {
        let name = self.addresses.read().owner(peer)?.clone();
        self.named(&name).filter(|space| space.has_address(peer))
    }

    pub(crate) fn with_key(&self, key: &str) -> Option<Arc<Space>> {
        let (name, _) = key.strip_prefix(SPACE_KEY_PREFIX)?.rsplit_once('_')?;
        self.named(name)
            .filter(|space| !space.version.grant.is_paused && space.key().is_some_and(|own| own.matches(key)))
    }

    /// The same space as it is now, unless it is gone or its name has passed to another.
    pub(crate) fn with_identity(&self, identity: &Identity) -> Option<Arc<Space>> {
        self.named(&identity.name).filter(|space| space.identity == *identity)
    }

    pub(crate) fn count(&self) -> usize {
        self.by_name.len()
    }

    pub(crate) fn names_where(&self, is_wanted: impl Fn(&Space) -> bool) -> Vec<Name> {
        self.by_name.iter().filter(|space| is_wanted(space)).map(|space| space.key().clone()).collect()
    }

    /// The spaces whose names come first, in order.
    pub(crate) fn first_by_name(&self, count: usize) -> Vec<Arc<Space>> {
        let mut first = BTreeMap::new();
        for space in &self.by_name {
            if first.len() < count || first.last_key_value().is_some_and(|(last, _)| space.key() < last) {
                first.insert(space.key().clone(), space.clone());
            }
            if first.len() > count {
                first.pop_last();
            }
        }
        first.into_values().collect()
    }
}
