//! IP addresses and CIDR ranges.

use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;

use super::{Invalid, serde_as_text};

const MOST_PER_SPACE: usize = 64;

/// One IP address or a CIDR range of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AddressRange(pub(crate) IpNet);

impl AddressRange {
    pub(crate) fn holds(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.0.contains(&other.0) || other.0.contains(&self.0)
    }

    /// The rules for one space's `addresses`.
    pub(crate) fn check_list(ranges: &[Self]) -> Result<(), Invalid> {
        if ranges.len() > MOST_PER_SPACE {
            return Err(Invalid::at(&["addresses"], format!("at most {MOST_PER_SPACE} are allowed")));
        }
        for (index, range) in ranges.iter().enumerate() {
            if let Some(other) = ranges[..index].iter().find(|other| other.overlaps(range)) {
                return Err(Invalid::at(&["addresses", &index.to_string()], format!("{range} overlaps {other}")));
            }
        }
        Ok(())
    }
}

impl FromStr for AddressRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(|address| address.to_canonical().into()));
        let range: IpNet = range.map_err(|_| "expected an IP address or a range such as 10.1.0.0/16")?;
        if range.addr() != range.addr().to_canonical() {
            return Err("write an IPv4 range in IPv4's own notation".to_owned());
        }
        // `ip addr` prints one address this way, and taking it for the subnet would admit the neighbours.
        if range != range.trunc() {
            return Err(format!("write {} for the one address, or {} for the range", range.addr(), range.trunc()));
        }
        Ok(Self(range))
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.prefix_len() == self.0.max_prefix_len() { self.0.addr().fmt(f) } else { self.0.fmt(f) }
    }
}
serde_as_text!(AddressRange);
