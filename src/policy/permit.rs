use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::{Grant, Reason, Refusal, ServiceKey, git, network};
use crate::{
    model::{Endpoint, Repository},
    services::{KeySlot, Kind, Service},
};

/// Leave to send one request. Only policy makes one, and only one unlocks a key.
#[derive(Debug)]
pub(crate) struct Permit {
    basis: Basis,
    has_own_key: AtomicBool,
    /// `network.allow` would refuse it, but is not enforced.
    is_only_tolerated: bool,
}

#[derive(Debug)]
pub(super) enum Basis {
    Tunnel,
    /// The gateway answers the space about itself.
    Internal,
    /// Neither TLS nor HTTP, where those would be looked into.
    OtherProtocol,
    Untouched(Option<Arc<Service>>),
    Placeholder(ServiceKey, Vec<KeySlot>, Option<git::Request>),
    /// A WebSocket whose frames may bring the placeholder.
    InFrames(ServiceKey),
    /// A call for a new access token, which the gateway answers with the placeholder.
    Renewal(ServiceKey),
    GitToken {
        key: ServiceKey,
        slot: [KeySlot; 1],
        request: git::Request,
        may_only_read: bool,
        is_final: bool,
    },
    /// With the refusal that stands in for GitHub's 401.
    AnonymousGit(Option<Arc<Service>>, git::Request, Option<Refusal>),
}

impl Basis {
    pub(super) fn for_git(grant: &Grant, request: git::Request) -> Self {
        // For other repositories a 401 passes, so that git offers the space's own credentials.
        let is_final = request.is_listed(grant) || network::refuses_own_keys(grant);
        if let Some(key) = request.key(grant) {
            let may_only_read = !grant.grants(key);
            return Self::GitToken { key: key.clone(), slot: [git::token_slot()], request, may_only_read, is_final };
        }
        let refusal = is_final.then(|| request.refusal(grant));
        Self::AnonymousGit(grant.service_named("github").cloned(), request, refusal)
    }
}

impl Permit {
    /// The decision on a connection that is not to be decrypted. `None` where there is more to decide inside.
    pub(crate) fn for_tunnel(grant: &Grant, endpoint: &Endpoint) -> Option<Result<Self, Refusal>> {
        (!grant.inspects(endpoint)).then(|| Self::issue(grant, endpoint, Basis::Tunnel, false))
    }

    pub(crate) fn for_other_protocol(grant: &Grant, endpoint: &Endpoint) -> Result<Self, Refusal> {
        let permit = Self::issue(grant, endpoint, Basis::OtherProtocol, false)?;
        permit.holds_under(grant, endpoint).map(|()| permit)
    }

    pub(super) fn issue(grant: &Grant, endpoint: &Endpoint, basis: Basis, has_own_key: bool) -> Result<Self, Refusal> {
        let mut permit = Self { basis, has_own_key: has_own_key.into(), is_only_tolerated: false };
        permit.check_network(grant, endpoint)?;
        permit.is_only_tolerated = !grant.network.enforce && !permit.is_allowed(grant, endpoint);
        Ok(permit)
    }

    /// The key to add, and where it goes.
    pub(crate) fn key(&self) -> Option<(&ServiceKey, &[KeySlot])> {
        match &self.basis {
            Basis::Placeholder(key, slots, _) => Some((key, slots)),
            Basis::GitToken { key, slot, .. } => Some((key, slot)),
            Basis::InFrames(key) => Some((key, &[])),
            _ => None,
        }
    }

    pub(crate) fn service(&self) -> Option<&Arc<Service>> {
        match &self.basis {
            Basis::Placeholder(key, ..) | Basis::GitToken { key, .. } | Basis::InFrames(key) | Basis::Renewal(key) => {
                Some(&key.service)
            }
            Basis::Untouched(service) | Basis::AnonymousGit(service, ..) => service.as_ref(),
            Basis::Tunnel | Basis::OtherProtocol | Basis::Internal => None,
        }
    }

    pub(crate) fn is_for_frames(&self) -> bool {
        matches!(self.basis, Basis::InFrames(_))
    }

    pub(crate) fn is_internal(&self) -> bool {
        matches!(self.basis, Basis::Internal)
    }

    pub(crate) fn is_renewal(&self) -> bool {
        matches!(self.basis, Basis::Renewal(_))
    }

    /// The repository that a keyed git request is for.
    pub(crate) fn repository(&self) -> Option<&Repository> {
        match &self.basis {
            Basis::Placeholder(_, _, Some(request)) | Basis::GitToken { request, .. } => Some(&request.repository),
            _ => None,
        }
    }

    /// Whether the space has the key only because its version lists the repository.
    pub(crate) fn may_only_read(&self) -> bool {
        matches!(self.basis, Basis::GitToken { may_only_read: true, .. })
    }

    /// A WebSocket shows whose key it has only after the permit is issued.
    pub(crate) fn note_own_key(&self) {
        self.has_own_key.store(true, SeqCst);
    }

    /// The refusal that enforcing the allowlist would bring.
    pub(crate) fn would_be_refused_for(&self) -> Option<Reason> {
        self.is_only_tolerated.then_some(Reason::HostNotAllowed)
    }

    /// The operator chose a custom API's address, so it need not be public.
    pub(crate) fn may_be_private(&self) -> bool {
        self.key().is_some_and(|(key, _)| key.service.kind == Kind::CustomApi)
    }

    /// What to answer in place of the upstream's 401, which would make git ask for a password.
    pub(crate) fn instead_of_unauthorized(&self, had_key: bool) -> Option<Refusal> {
        match &self.basis {
            Basis::GitToken { request, is_final, .. } if !had_key => is_final.then(|| {
                let why = format!(
                    "the team's GitHub App is not installed on {}. Its owner can install it there",
                    request.repository
                );
                Refusal::new(Reason::RepositoryNotGranted, why)
            }),
            Basis::AnonymousGit(_, _, refusal) => refusal.clone(),
            Basis::GitToken { request, .. } => {
                let why = format!(
                    "GitHub rejected the team's token for {}. The gateway's operator can replace it",
                    request.repository
                );
                Some(Refusal::new(Reason::CredentialUnavailable, why))
            }
            _ => None,
        }
    }

    /// Whether a stream that began under this permit may go on under a newer grant.
    pub(crate) fn holds_under(&self, grant: &Grant, endpoint: &Endpoint) -> Result<(), Refusal> {
        self.check_network(grant, endpoint)?;
        let now_checked =
            || Refusal::new(Reason::NotGranted, format!("requests to {endpoint} are now checked. Connect again"));
        match &self.basis {
            Basis::Placeholder(key, ..) | Basis::InFrames(key) if !grant.grants(key) => Err(grant.refuse(&key.service)),
            Basis::GitToken { key, request, .. } if !request.key(grant).is_some_and(|now| now.is(key)) => {
                Err(request.refusal(grant))
            }
            Basis::Tunnel if grant.inspects(endpoint) => Err(now_checked()),
            Basis::OtherProtocol if grant.expects_http(endpoint) => Err(now_checked()),
            _ => Ok(()),
        }
    }

    fn check_network(&self, grant: &Grant, endpoint: &Endpoint) -> Result<(), Refusal> {
        if self.has_own_key.load(SeqCst) && network::refuses_own_keys(grant) {
            return Err(network::own_key_refused(&endpoint.host));
        }
        if grant.network.enforce && !self.is_allowed(grant, endpoint) {
            return Err(network::host_not_allowed(&endpoint.host));
        }
        Ok(())
    }

    fn is_allowed(&self, grant: &Grant, endpoint: &Endpoint) -> bool {
        let is_implied = match &self.basis {
            // Beside a key of the space's own, a placeholder would open the host to any account.
            Basis::Placeholder(..) | Basis::GitToken { .. } | Basis::InFrames(_) => !self.has_own_key.load(SeqCst),
            Basis::Renewal(_) | Basis::Internal => true,
            Basis::AnonymousGit(_, request, _) => request.access == git::Access::Read && request.is_listed(grant),
            Basis::Tunnel | Basis::OtherProtocol | Basis::Untouched(_) => false,
        };
        is_implied || grant.network.allows(&endpoint.host)
    }

    /// The reason for the decision, for people.
    pub(crate) fn explain(&self) -> String {
        let reason = match &self.basis {
            Basis::Renewal(key) => format!("{} is granted: the gateway answers with its placeholder", key.service.name),
            Basis::Placeholder(key, ..) | Basis::InFrames(key) => {
                format!("{} is granted: its placeholder becomes the team's {}", key.service.name, key.id)
            }
            Basis::GitToken { key, request, .. } => {
                let action = if request.access == git::Access::Read { "read" } else { "write to" };
                format!("the space may {action} {}: git gets the team's {}", request.repository, key.id)
            }
            Basis::AnonymousGit(_, _, Some(refusal)) => {
                format!("git goes without a token. If GitHub asks for one: {}", refusal.message)
            }
            Basis::AnonymousGit(_, _, None) => {
                "git goes without a token, so only a public read or the space's own credential works".to_owned()
            }
            Basis::Tunnel | Basis::OtherProtocol => {
                "no key applies to this host, so the connection is not decrypted".to_owned()
            }
            Basis::Internal => "the gateway answers it, for this space alone".to_owned(),
            Basis::Untouched(_) => "no key applies, so the request goes on unchanged".to_owned(),
        };
        if self.is_only_tolerated { reason + ". network.allow would refuse it, but is not enforced" } else { reason }
    }
}
