//! What the gateway knows about each service, as data.

pub(crate) mod aws;
mod custom;
mod error_shape;
mod key_place;
mod minting;
mod placeholder;
mod variables;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use serde::Deserialize;

pub(crate) use custom::CustomApi;
pub(crate) use error_shape::ErrorShape;
pub(crate) use key_place::{KeyFields, KeyPlace, KeySlot, decode_basic};
pub(crate) use minting::{MintingCall, Route};
pub(crate) use placeholder::{PlaceholderShape, is_placeholder};
pub(crate) use variables::{
    CA_VARIABLES, CLIENT_VARIABLES, PROXY_CA_VARIABLE, PROXY_VARIABLES, is_system_variable, repoint_ca_variables,
};

use crate::model::{Endpoint, Host, HostPattern, Invalid, Name, Target, VariableName};

/// Anything with a key: an AI provider, a custom API or an integration.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Service {
    pub(crate) name: Name,
    pub(crate) kind: Kind,
    /// The only hosts that ever get the key. A base URL stands for the first.
    pub(crate) hosts: Vec<HostPattern>,
    pub(crate) only_hosts: Option<HostFilter>,
    #[serde(default = "https_port")]
    pub(crate) port: u16,
    /// For a host that also serves others, the only paths that get the key.
    #[serde(default)]
    pub(crate) only_under: HashMap<Host, Vec<String>>,
    pub(crate) key_places: Vec<KeyPlace>,
    /// The paths at which a request's body is a key place.
    #[serde(default)]
    pub(crate) keys_in_bodies_under: Vec<String>,
    /// Where clients renew an access token. The gateway answers these itself.
    #[serde(default)]
    pub(crate) token_paths: Vec<String>,
    /// Other places where the service takes a credential. No placeholder is swapped there.
    #[serde(default)]
    pub(crate) own_key_places: Vec<KeyPlace>,
    /// The variables in which a space holds its placeholder.
    pub(crate) key_variables: Vec<VariableName>,
    pub(crate) base_url: Option<BaseUrl>,
    pub(crate) placeholder: PlaceholderShape,
    pub(crate) error_shape: ErrorShape,
    /// From `minting.toml`.
    #[serde(skip)]
    pub(crate) minting: Vec<MintingCall>,
}

/// Narrows a wildcard that also covers hosts which must not get the key.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HostFilter {
    AwsApis,
    DiscordGateways,
}

fn https_port() -> u16 {
    443
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    AiProvider,
    CustomApi,
    Integration,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BaseUrl {
    pub(crate) variable: VariableName,
    /// The path in the vendor SDK's default base URL.
    #[serde(default)]
    pub(crate) path: String,
}

impl Service {
    pub(crate) fn has_host(&self, host: &Host) -> bool {
        self.hosts.iter().any(|pattern| match (pattern, self.only_hosts, host) {
            _ if !pattern.matches(host) => false,
            (HostPattern::Below(parent), Some(filter), Host::Name(name)) => {
                let labels = &name[..name.len() - parent.len() - 1];
                match filter {
                    HostFilter::AwsApis => aws::is_own_api(labels),
                    HostFilter::DiscordGateways => labels.starts_with("gateway") && !labels.contains('.'),
                }
            }
            _ => true,
        })
    }

    pub(crate) fn has_host_in(&self, pattern: &HostPattern) -> bool {
        match pattern {
            HostPattern::Exact(host) => self.has_host(host),
            // Both filters pass this label wherever they pass any.
            HostPattern::Below(parent) => {
                let sample = |parent| Host::Name(format!("gateway.{parent}").into());
                self.has_host(&sample(parent))
                    || self.hosts.iter().any(|own| match own {
                        HostPattern::Exact(host) => pattern.matches(host),
                        HostPattern::Below(parent) => pattern.matches(&sample(parent)),
                    })
            }
        }
    }

    /// Whether the key travels in a WebSocket's frames there, and not on its handshake.
    pub(crate) fn takes_key_in_frames(&self, host: &Host) -> bool {
        let is_wildcard = |pattern: &HostPattern| matches!(pattern, HostPattern::Below(_)) && pattern.matches(host);
        self.only_hosts == Some(HostFilter::DiscordGateways) && self.hosts.iter().any(is_wildcard)
    }

    /// Whether a request is meant for this service. Plain HTTP counts, so that it can be refused.
    pub(crate) fn is_at(&self, target: &Target) -> bool {
        self.has_host(target.host()) && (!target.tls || target.endpoint.port == self.port)
    }

    /// `None` where the whole host gets the key.
    pub(crate) fn paths_on(&self, host: &Host) -> Option<&[String]> {
        self.only_under.get(host).map(Vec::as_slice)
    }

    pub(crate) fn covers(&self, host: &Host, path: &str) -> bool {
        self.paths_on(host).is_none_or(|prefixes| is_under(prefixes, path))
    }

    pub(crate) fn is_token_endpoint(&self, host: &Host, path: &str) -> bool {
        self.token_paths.iter().any(|listed| listed == path) && !self.covers(host, path)
    }

    /// Where the service's base URL leads, if it has one.
    pub(crate) fn base_target(&self) -> Option<Target> {
        match (&self.base_url, self.hosts.first()) {
            (Some(_), Some(HostPattern::Exact(host))) => {
                Some(Target { endpoint: Endpoint { host: host.clone(), port: self.port }, tls: true })
            }
            _ => None,
        }
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &VariableName> {
        self.key_variables.iter().chain(self.base_url.iter().map(|url| &url.variable))
    }

    pub(crate) fn check_apart_from(&self, other: &Self) -> Result<(), Invalid> {
        match self.variables().find(|own| other.variables().any(|variable| variable == *own)) {
            Some(shared) => Err(Invalid::new(format!("{} and {} both set {shared}", self.name, other.name))),
            None => Ok(()),
        }
    }

    /// Whether an `Authorization` value holds a placeholder, or nothing, and no other credential.
    pub(crate) fn is_only_placeholder(&self, value: &str) -> bool {
        if self.is_aws()
            && let Some(signature) = aws::Signature::in_header(value)
        {
            return is_placeholder(&signature.key_id);
        }
        let words: Vec<&str> = value.split_ascii_whitespace().collect();
        let has_prefix = |place: &KeyPlace| matches!(place, KeyPlace::Header { prefix, .. } if !prefix.is_empty() && value.starts_with(prefix));
        match words[..] {
            [] => true,
            [key] | [_, key] => is_placeholder(key),
            [.., key] => is_placeholder(key) && self.key_places.iter().any(has_prefix),
        }
    }

    /// Its name if it is built in. Operators choose the other names, so metrics do not use them.
    pub(crate) fn label(&self) -> &'static str {
        catalogue().iter().find(|service| std::ptr::eq(&***service, self)).map_or("custom", |service| &service.name)
    }

    pub(crate) fn is_aws(&self) -> bool {
        &*self.name == "aws"
    }

    pub(crate) fn is_github(&self) -> bool {
        &*self.name == "github"
    }
}

/// Whether a path is one of the prefixes, or below one.
pub(crate) fn is_under(prefixes: &[String], path: &str) -> bool {
    let is_boundary = |rest: &str| rest.is_empty() || rest.starts_with('/');
    prefixes.iter().any(|prefix| path.strip_prefix(prefix).is_some_and(is_boundary))
}

pub(crate) fn catalogue() -> &'static [Arc<Service>] {
    #[derive(Deserialize)]
    struct Catalogue {
        service: Vec<Service>,
    }
    static CATALOGUE: LazyLock<Vec<Arc<Service>>> = LazyLock::new(|| {
        let Catalogue { service } = toml::from_str(include_str!("catalogue.toml")).expect("tests cover the catalogue");
        let mut calls = minting::by_service();
        let complete =
            |service: Service| Service { minting: calls.remove(&*service.name).unwrap_or_default(), ..service };
        service.into_iter().map(complete).map(Arc::new).collect()
    });
    &CATALOGUE
}

pub(crate) fn of_kind(kind: Kind) -> impl Iterator<Item = &'static Arc<Service>> {
    catalogue().iter().filter(move |service| service.kind == kind)
}

/// The built-in service of a kind, by its name in any letter case.
pub(crate) fn find(kind: Kind, name: &str) -> Result<&'static Arc<Service>, String> {
    of_kind(kind).find(|service| service.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        let noun = if kind == Kind::Integration { "integration" } else { "AI provider" };
        let hint = crate::model::did_you_mean(name, of_kind(kind).map(|service| &*service.name));
        format!("unknown {noun} `{name}`{hint}")
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_two_services_share_a_name_host_or_variable() {
        let mut seen = HashSet::new();
        for service in catalogue() {
            let hosts = service.hosts.iter().map(ToString::to_string);
            let variables = service.variables().map(ToString::to_string);
            for word in hosts.chain(variables).chain([service.name.to_string()]) {
                assert!(seen.insert(word.clone()), "{word}");
            }
        }
    }

    #[test]
    fn every_list_of_minting_calls_belongs_to_a_service() {
        let with_calls = catalogue().iter().filter(|service| !service.minting.is_empty());
        assert_eq!(with_calls.count(), minting::by_service().len());
    }

    #[test]
    fn a_pattern_overlaps_a_service_only_where_the_key_goes() {
        let overlaps =
            |name, pattern: &str| find(Kind::Integration, name).unwrap().has_host_in(&pattern.parse().unwrap());
        for pattern in ["*.com", "*.amazonaws.com", "*.eu-west-1.amazonaws.com", "*.s3.amazonaws.com"] {
            assert!(overlaps("aws", pattern), "{pattern}");
        }
        assert!(!overlaps("aws", "*.eks.amazonaws.com") && !overlaps("aws", "a.b.us-east-1.rds.amazonaws.com"));
        assert!(overlaps("discord", "*.gg") && !overlaps("discord", "rotterdam1.discord.gg"));
    }

    #[test]
    fn every_ai_provider_has_a_base_url() {
        assert_eq!(of_kind(Kind::AiProvider).filter_map(|service| service.base_target()).count(), 4);
    }
}
