//! Sizes in bytes, as the config writes them.

use std::str::FromStr;

use super::serde_as_text;

/// A number of bytes as the config spells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size(pub(crate) usize);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = bytes_in(text).filter(|bytes| (1..=2 << 30).contains(bytes));
        bytes.map(|bytes| Self(bytes as usize)).ok_or("expected a size of up to 2GiB, such as \"64KiB\" or \"8MiB\"")
    }
}

fn bytes_in(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let units =
        [("kib", 1 << 10), ("mib", 1 << 20), ("gib", 1 << 30), ("kb", 1000), ("mb", 1_000_000), ("gb", 1_000_000_000)];
    units.iter().find_map(|(name, unit)| text.strip_suffix(name)?.trim().parse::<u64>().ok()?.checked_mul(*unit))
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}KiB", self.0.div_ceil(1 << 10))
    }
}
serde_as_text!(Size);

/// A size that is not held in memory, and so may be larger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DiskSize(pub(crate) u64);

impl FromStr for DiskSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        bytes_in(text)
            .filter(|bytes| (1..1 << 50).contains(bytes))
            .map(Self)
            .ok_or("expected a size such as \"500MiB\" or \"20GiB\"")
    }
}

impl std::fmt::Display for DiskSize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}KiB", self.0.div_ceil(1 << 10))
    }
}

serde_as_text!(DiskSize);
