//! Sizes in bytes, as the config writes them.

use std::str::FromStr;

use super::serde_as_text;

/// A number of bytes as the config spells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size(pub(crate) usize);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        let units = [
            ("kib", 1 << 10),
            ("mib", 1 << 20),
            ("gib", 1 << 30),
            ("kb", 1000),
            ("mb", 1_000_000),
            ("gb", 1_000_000_000),
        ];
        let bytes = units
            .iter()
            .find_map(|(name, unit)| text.strip_suffix(name)?.trim().parse::<usize>().ok()?.checked_mul(*unit));
        bytes
            .filter(|bytes| (1..=2 << 30).contains(bytes))
            .map(Self)
            .ok_or("expected a size of up to 2GiB, such as \"64KiB\" or \"8MiB\"")
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}KiB", self.0.div_ceil(1 << 10))
    }
}
serde_as_text!(Size);
