//! Hosts, endpoints and the targets of requests.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
    sync::Arc,
};

use http::Uri;

use super::serde_as_text;

/// Where the gateway answers a space about itself.
pub(crate) const INTERNAL_HOST: &str = "moatgate.internal";

/// A host in one spelling: lower case, no trailing dot, IPv4 never wrapped in IPv6.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Host {
    Name(Arc<str>),
    Address(IpAddr),
}

impl Host {
    /// The host without the brackets that a URL puts around an IPv6 address.
    pub(crate) fn bare(&self) -> String {
        match self {
            Self::Name(name) => name.to_string(),
            Self::Address(address) => address.to_string(),
        }
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        matches!(self, Self::Name(own) if **own == *name)
    }
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const INVALID: &str = "expected a host name in ASCII or an IP address";
        if let Some(inner) = text.strip_prefix('[').and_then(|t| t.strip_suffix(']')) {
            let address: Ipv6Addr = inner.parse().map_err(|_| INVALID)?;
            return Ok(Self::Address(address.to_canonical()));
        }
        let text = text.strip_suffix('.').unwrap_or(text);
        if let Ok(address) = text.parse::<Ipv4Addr>() {
            return Ok(Self::Address(address.into()));
        }
        let is_label = |label: &str| {
            let allowed = |b: u8| b.is_ascii_alphanumeric() || b == b'-' || b == b'_';
            (1..=63).contains(&label.len()) && label.bytes().all(allowed)
        };
        if text.len() > 253 || !text.split('.').all(is_label) {
            return Err(INVALID);
        }
        Ok(Self::Name(text.to_ascii_lowercase().into()))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}
serde_as_text!(Host);

/// A host, or a pattern of hosts, with a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Endpoint<H = Host> {
    pub(crate) host: H,
    pub(crate) port: u16,
}

impl<H: FromStr<Err = &'static str>> Endpoint<H> {
    pub(crate) fn parse(text: &str, default_port: Option<u16>) -> Result<Self, &'static str> {
        const NO_PORT: &str = "expected HOST:PORT, with a port from 1 to 65535";
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => {
                let is_plain = port.bytes().all(|b| b.is_ascii_digit());
                (host, port.parse().ok().filter(|&port| is_plain && port != 0))
            }
            _ => (text, default_port),
        };
        Ok(Self { port: port.ok_or(NO_PORT)?, host: host.parse()? })
    }
}

impl<H: FromStr<Err = &'static str>> FromStr for Endpoint<H> {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, None)
    }
}

impl<H: fmt::Display> fmt::Display for Endpoint<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
serde_as_text!(Endpoint);

/// Where a request goes: the one name that drives policy, dialling and certificate checks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) endpoint: Endpoint,
    pub(crate) tls: bool,
}

impl Target {
    pub(crate) fn of_url(url: &Uri) -> Result<Self, &'static str> {
        Self::under_scheme(url.scheme_str(), url)
    }

    /// The same for a request's URL, which may be a WebSocket's.
    pub(crate) fn of_request(url: &Uri) -> Result<Self, &'static str> {
        match url.scheme_str() {
            Some("ws") => Self::under_scheme(Some("http"), url),
            Some("wss") => Self::under_scheme(Some("https"), url),
            other => Self::under_scheme(other, url),
        }
    }

    fn under_scheme(scheme: Option<&str>, url: &Uri) -> Result<Self, &'static str> {
        let (tls, default_port) = match scheme {
            Some("https") => (true, 443),
            Some("http") => (false, 80),
            _ => return Err("expected a URL that starts with https:// or http://"),
        };
        let authority = url.authority().map_or("", |authority| authority.as_str());
        if authority.contains('@') {
            return Err("a user name or password does not belong in this URL");
        }
        Ok(Self { endpoint: Endpoint::parse(authority, Some(default_port))?, tls })
    }

    pub(crate) fn host(&self) -> &Host {
        &self.endpoint.host
    }

    /// Whether a `Host` header or `:authority` names this target. It may leave the port out.
    pub(crate) fn is_named_by(&self, authority: &str) -> bool {
        self.host().is(authority) || Endpoint::parse(authority, Some(self.endpoint.port)).as_ref() == Ok(&self.endpoint)
    }

    /// The target as a `Host` header spells it.
    pub(crate) fn authority(&self) -> String {
        match (self.tls, self.endpoint.port) {
            (true, 443) | (false, 80) => self.host().to_string(),
            _ => self.endpoint.to_string(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(text: &str) -> Host {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_host_are_equal() {
        assert_eq!(host("API.Stripe.com."), host("api.stripe.com"));
        assert_eq!(host("[::ffff:127.0.0.1]"), host("127.0.0.1"));
        assert_eq!(host("[0:0::1]").to_string(), "[::1]");
    }

    #[test]
    fn hosts_that_could_be_read_two_ways_are_refused() {
        for bad in ["", ".", "a..b", "a.com..", "a@b", "a%2eb", "a/b", "a b", "::1", "[fe80::1%1]"] {
            assert!(bad.parse::<Host>().is_err(), "{bad}");
        }
        for bad in ["a", "a:", "a:0", "a:+1", "a:65536", "[::1]", ":443"] {
            assert!(bad.parse::<Endpoint>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_host_header_may_omit_the_port_but_not_contradict_it() {
        let target = Target::of_url(&Uri::from_static("https://a.test")).unwrap();
        assert!(["a.test", "A.test.", "a.test:443"].iter().all(|name| target.is_named_by(name)));
        assert!(!["b.test", "a.test:80", "b@a.test"].iter().any(|name| target.is_named_by(name)));
    }
}
