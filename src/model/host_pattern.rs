//! Patterns of hosts, as people write them in lists.

use std::{fmt, str::FromStr, sync::Arc};

use super::{Endpoint, Host, serde_as_text};

/// One host, or with `*.` its subdomains at any depth.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum HostPattern {
    Exact(Host),
    Below(Arc<str>),
    /// A name with a `*` further in, which stands for any text within its label.
    Starred(Arc<str>),
}

impl HostPattern {
    pub(crate) fn matches(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Exact(exact), _) => exact == host,
            (Self::Below(parent), Host::Name(name)) => {
                name.strip_suffix(&**parent).is_some_and(|rest| rest.ends_with('.'))
            }
            (Self::Starred(pattern), Host::Name(name)) => matches_labels(pattern, name),
            (_, Host::Address(_)) => false,
        }
    }

    /// One host that the pattern matches, with `label` for each `*`.
    pub(crate) fn example(&self, label: &str) -> Host {
        match self {
            Self::Exact(host) => host.clone(),
            _ => Host::Name(self.to_string().replace('*', label).into()),
        }
    }

    /// Among patterns that match one host, the highest is the most specific.
    pub(crate) fn specificity(&self) -> usize {
        match self {
            Self::Exact(_) => usize::MAX,
            Self::Below(text) | Self::Starred(text) => text.len(),
        }
    }
}

fn matches_labels(pattern: &str, name: &str) -> bool {
    let (is_below, pattern) = pattern.strip_prefix("*.").map_or((false, pattern), |parent| (true, parent));
    let mut labels = name.rsplit('.');
    let fits = |wanted: &str, label: &str| match wanted.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => wanted == label,
    };
    pattern.rsplit('.').all(|wanted| labels.next().is_some_and(|label| fits(wanted, label)))
        && labels.next().is_some() == is_below
}

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const INVALID: &str = "expected a host such as example.com or *.example.com";
        if text.strip_prefix("*.").unwrap_or(text).contains('*') {
            let text = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
            let stars = text.rsplit('.').map(|label| label.matches('*').count());
            if stars.enumerate().any(|(place, count)| count > usize::from(place >= 2)) {
                return Err("a label may have one *, but not the last two labels, as in *-api.example.com");
            }
            let is_name = matches!(text.replace('*', "1").parse(), Ok(Host::Name(_)));
            return if is_name { Ok(Self::Starred(text.into())) } else { Err(INVALID) };
        }
        match text.strip_prefix("*.").map(str::parse) {
            None => text.parse().map(Self::Exact).map_err(|_| INVALID),
            Some(Ok(Host::Name(parent))) => Ok(Self::Below(parent)),
            Some(_) => Err(INVALID),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(host) => host.fmt(f),
            Self::Below(parent) => write!(f, "*.{parent}"),
            Self::Starred(pattern) => f.write_str(pattern),
        }
    }
}
serde_as_text!(HostPattern);

/// An entry of an allowlist or the like. Without a port, it holds for every port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HostRule {
    pub(crate) hosts: HostPattern,
    pub(crate) port: Option<u16>,
}

impl HostRule {
    pub(crate) fn matches(&self, endpoint: &Endpoint) -> bool {
        self.port.is_none_or(|port| port == endpoint.port) && self.hosts.matches(&endpoint.host)
    }

    /// Whether one of the two covers some of the other's endpoints.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let covers = |a: &Self, b: &Self| a.hosts.matches(&b.hosts.example("any"));
        self.port.zip(other.port).is_none_or(|(a, b)| a == b) && (covers(self, other) || covers(other, self))
    }
}

impl FromStr for HostRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains('/') || text.ends_with(']') || !text.contains(':') {
            return Ok(Self { hosts: text.parse()?, port: None });
        }
        text.parse().map(|Endpoint { host, port }| Self { hosts: host, port: Some(port) })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.hosts.fmt(f)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
serde_as_text!(HostRule);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_what_it_says_and_nothing_else() {
        for (rule, covered, others) in [
            ("*.Example.com", "a.example.com a.b.example.com:1", "example.com badexample.com a.example.com.evil.test"),
            ("*-AI.example.com", "us-ai.example.com", "a.us-ai.example.com ai.example.com us-ai.example.com.evil.test"),
            ("s3.*.example.com", "s3.eu.example.com", "s3.example.com s3.a.b.example.com b.s3.eu.example.com"),
            ("*.ab*ba.example.com", "x.y.abba.example.com", "abba.example.com x.aba.example.com"),
            ("*.example.com:443", "a.example.com", "a.example.com:80"),
            ("[::1]:8443", "[::1]:8443", "[::1]"),
        ] {
            let parsed: HostRule = rule.parse().unwrap();
            let matches = |endpoint| parsed.matches(&Endpoint::parse(endpoint, Some(443)).unwrap());
            assert!(covered.split(' ').all(matches) && !others.split(' ').any(matches), "{rule}");
            assert_eq!(parsed.to_string(), rule.to_lowercase());
        }
    }

    #[test]
    fn a_star_cannot_stand_for_somebody_elses_domain() {
        for bad in
            ["*", "*example.com", "example.*", "api.*.com", "a*b*.example.com", "10.*.0.1", "a.test:0", "a.test:*"]
        {
            assert!(bad.parse::<HostRule>().is_err(), "{bad}");
        }
    }
}
