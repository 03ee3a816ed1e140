//! Base URLs: the way in for clients that take a vendor's address but no proxy.

use std::sync::Arc;

use http::uri::PathAndQuery;

use crate::{
    credentials::SpaceCredentials,
    model::Target,
    policy::{Reason, Refusal},
    redact::is_base_url_token,
    services::Kind,
    snapshot::{Snapshot, Space},
};

/// `/SPACE.TOKEN/SERVICE`, then the path on the service's host.
pub(crate) struct BaseUrl<'a> {
    pub(super) space: &'a str,
    token: &'a str,
    pub(super) service: &'a str,
    rest: &'a str,
}

impl<'a> BaseUrl<'a> {
    pub(crate) fn parse(path: &'a PathAndQuery) -> Option<Self> {
        let (identity, rest) = path.as_str().strip_prefix('/')?.split_once('/')?;
        let (space, token) = identity.split_once('.')?;
        let (service, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        is_base_url_token(token).then_some(Self { space, token, service, rest })
    }

    pub(super) fn space(&self, snapshot: &Snapshot) -> Option<Arc<Space>> {
        snapshot.spaces.named(self.space).filter(|space| self.has_token_of(&space.identity.credentials))
    }

    pub(super) fn has_token_of(&self, credentials: &SpaceCredentials) -> bool {
        credentials.base_url_token().matches(self.token)
    }

    /// The vendor's URL that this one stands for.
    pub(super) fn resolve(&self, space: &Space) -> Result<(Target, PathAndQuery), Refusal> {
        let service = space.version.grant.service_named(self.service);
        // Later refusals name the host, and a custom API's address is only for the spaces that are granted it.
        if let Some(service) = service.filter(|service| service.kind == Kind::CustomApi) {
            space.version.grant.key_for(service)?;
        }
        let target = service.and_then(|service| service.base_target()).ok_or_else(|| {
            let why = "the team has no service with this base URL. `moatgate space env` prints the current ones";
            Refusal::new(Reason::NotGranted, why)
        })?;
        Ok((target, with_root(self.rest)?))
    }
}

/// Puts a `/` before a path that is empty or only a query.
pub(super) fn with_root(path: &str) -> Result<PathAndQuery, Refusal> {
    let slash = if path.starts_with('/') { "" } else { "/" };
    format!("{slash}{path}").try_into().map_err(|_| Refusal::new(Reason::BadRequest, "the path is invalid"))
}
