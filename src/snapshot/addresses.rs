//! Which space has which addresses.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ipnet::IpNet;

use crate::model::{AddressRange, Name};

/// An index from address ranges to spaces. No two ranges overlap.
#[derive(Default)]
pub(super) struct Addresses {
    /// Ranges sort by their first address.
    owners: BTreeMap<IpNet, Name>,
    /// The prefix lengths in use. Finding an owner takes one look-up for each.
    prefix_lengths: BTreeSet<u8>,
}

/// A range that a space wants, and another space's that is in its way.
#[derive(Debug, thiserror::Error)]
#[error("{} of space {} overlaps {} of space {}", wanted.0, wanted.1, taken.0, taken.1)]
pub(crate) struct Overlap {
    pub(crate) wanted: (AddressRange, Name),
    pub(crate) taken: (AddressRange, Name),
}

impl Addresses {
    pub(super) fn owner(&self, address: IpAddr) -> Option<&Name> {
        let mut ranges =
            self.prefix_lengths.iter().filter_map(|length| IpNet::new(address.to_canonical(), *length).ok());
        ranges.find_map(|range| self.owners.get(&range.trunc()))
    }

    pub(super) fn check_free_for(&self, space: &Name, ranges: &[AddressRange]) -> Result<(), Overlap> {
        for range in ranges {
            let starting_before_its_end = self.owners.range(..=IpNet::from(range.0.broadcast())).rev();
            let mut overlapping =
                starting_before_its_end.take_while(|(other, _)| AddressRange(**other).overlaps(range));
            if let Some((other, owner)) = overlapping.find(|(_, owner)| *owner != space) {
                return Err(Overlap { wanted: (*range, space.clone()), taken: (AddressRange(*other), owner.clone()) });
            }
        }
        Ok(())
    }

    pub(super) fn insert(&mut self, space: &Name, ranges: &[AddressRange]) {
        for range in ranges {
            self.owners.insert(range.0, space.clone());
            self.prefix_lengths.insert(range.0.prefix_len());
        }
    }

    /// Frees the ranges that the space still owns. When several changes are followed at once, another space may have
    /// taken a range already.
    pub(super) fn remove(&mut self, space: &Name, ranges: &[AddressRange]) {
        for range in ranges {
            if self.owners.get(&range.0) == Some(space) {
                self.owners.remove(&range.0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(text: &str) -> Vec<AddressRange> {
        text.split(' ').map(|range| range.parse().unwrap()).collect()
    }

    fn example() -> Addresses {
        let mut addresses = Addresses::default();
        addresses.insert(&Name::built_in("a"), &ranges("10.0.0.5 10.0.2.0/24 fd00::/64"));
        addresses.insert(&Name::built_in("b"), &ranges("10.0.1.0/24"));
        addresses
    }

    #[test]
    fn an_address_belongs_to_the_space_whose_range_holds_it() {
        let addresses = example();
        let owner = |address: &str| addresses.owner(address.parse().unwrap()).map_or("", |name| name);
        assert_eq!(["10.0.0.5", "::ffff:10.0.1.255", "fd00::9"].map(owner), ["a", "b", "a"]);
        assert_eq!(["10.0.0.4", "10.0.3.0", "fd00:0:0:1::", "::a00:5"].map(owner), [""; 4]);
    }

    #[test]
    fn a_range_inside_around_or_equal_to_anothers_is_taken() {
        let is_free = |range| example().check_free_for(&Name::built_in("a"), &ranges(range)).is_ok();
        assert_eq!(["10.0.1.7", "10.0.0.0/16", "10.0.1.0/24", "0.0.0.0/0"].map(is_free), [false; 4]);
        assert_eq!(["10.0.0.0/24", "10.0.2.0/23", "10.0.2.9", "::/0"].map(is_free), [true; 4]);
    }
}
