//! Durations, as the config writes them.

use std::{str::FromStr, time::Duration};

use super::serde_as_text;

/// A duration as the config spells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span(pub(crate) Duration);

impl Span {
    pub(crate) fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }
}

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let span = humantime::parse_duration(&text.replace('S', "s").replace('H', "h")).ok().map(Self);
        span.filter(|span| (Duration::from_millis(1)..=Duration::from_secs(7 * 86_400)).contains(&span.0))
            .ok_or("expected a duration from 1ms to 7d, such as \"30s\" or \"10m\"")
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}
serde_as_text!(Span);
