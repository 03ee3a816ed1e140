//! The hosts that are reached without the parent proxy, as companies write that list.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de::Error};

use crate::model::{Endpoint, Host, HostRule, schema_as};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct NoProxy(Vec<Exception>);

#[derive(Clone, PartialEq)]
enum Exception {
    Everything,
    /// Names without a dot.
    Local,
    Addresses(IpNet),
    Hosts(HostRule),
}

impl NoProxy {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn covers(&self, endpoint: &Endpoint) -> bool {
        self.0.iter().any(|exception| match (exception, &endpoint.host) {
            (Exception::Everything, _) => true,
            (Exception::Local, Host::Name(name)) => !name.contains('.'),
            (Exception::Addresses(range), Host::Address(address)) => range.contains(address),
            (Exception::Hosts(rule), _) => rule.matches(endpoint),
            _ => false,
        })
    }

    fn add(&mut self, entry: &str, covers_subdomains: bool) -> Result<(), &'static str> {
        if let Some(range) = address_range(entry) {
            self.0.push(Exception::Addresses(range));
        } else if entry == "*" {
            self.0.push(Exception::Everything);
        } else if entry.eq_ignore_ascii_case("<local>") {
            self.0.push(Exception::Local);
        } else {
            let name = entry.strip_prefix('.').unwrap_or(entry);
            self.0.push(Exception::Hosts(name.parse()?));
            if covers_subdomains || name != entry {
                self.0.extend(format!("*.{name}").parse().map(Exception::Hosts));
            }
        }
        Ok(())
    }
}

/// An address, a CIDR range, or one written as `10.*`.
fn address_range(entry: &str) -> Option<IpNet> {
    if let Some((start, _)) = entry.split_once(".*").filter(|(_, rest)| rest.replace(".*", "").is_empty()) {
        let given = start.split('.').count();
        return format!("{start}{}/{}", ".0".repeat(4_usize.checked_sub(given)?), 8 * given).parse().ok();
    }
    entry.parse().ok().or_else(|| entry.parse::<IpAddr>().ok().map(IpNet::from))
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(untagged, expecting = "expected a list of hosts, or the text of a no_proxy variable")]
enum Written {
    Pasted(String),
    List(Vec<String>),
}
schema_as!(NoProxy, Written);

impl<'de> Deserialize<'de> for NoProxy {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // In the variable, a name covers its subdomains, as curl and Go read it.
        let (texts, covers_subdomains) = match Written::deserialize(input)? {
            Written::Pasted(text) => (vec![text], true),
            Written::List(texts) => (texts, false),
        };
        let mut list = Self::default();
        let entries = texts.iter().flat_map(|text| text.split(|c: char| c.is_whitespace() || ",;|".contains(c)));
        for (index, entry) in entries.filter(|entry| !entry.is_empty()).enumerate() {
            list.add(entry, covers_subdomains)
                .map_err(|why| D::Error::custom(format!("entry {}: {why}", index + 1)))?;
        }
        Ok(list)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_list_covers_what_other_programs_would_take_it_to() {
        for (written, covered, others) in [
            (json!(["corp.test"]), "corp.test", "a.corp.test"),
            (json!([".corp.test", "b.test:8443"]), "corp.test a.b.corp.test b.test:8443", "xcorp.test b.test"),
            (json!("localhost, Corp.test,::1,,10.0.0.0/8"), "a.corp.test [::1] 10.1.2.3", "xcorp.test 11.0.0.1"),
            (json!("192.168.*;<local>|*.b.test"), "192.168.9.9 wiki a.b.test", "192.169.0.1 b.test"),
        ] {
            let list: NoProxy = from_value(written.clone()).unwrap();
            let covers = |endpoint| list.covers(&Endpoint::parse(endpoint, Some(443)).unwrap());
            assert!(covered.split(' ').all(covers) && !others.split(' ').any(covers), "{written}");
        }
        assert!(from_value::<NoProxy>(json!("a.test,http://b.test")).err().unwrap().to_string().starts_with("entry 2"));
    }
}
