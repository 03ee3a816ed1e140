//! The one evaluator. The first decision, each re-check of an open request and `explain` all end here.

use std::sync::Arc;

use super::{
    Grant, Halt, Hazard, Intent, Reason, Refusal, Ruling, ServerName, ServiceKey, Spending, StandingApproval,
    access::{self, Entry, Governing},
    asking::Asking,
    git::GitRequest,
    intent::{Handling, TokenScope},
};
use crate::{
    model::{Endpoint, Host, INTERNAL_HOST},
    services::Service,
    settings::{Network, OwnKeysRefused, Unlisted},
};

/// What a grant gives a request that it allows.
#[derive(Clone, Debug)]
pub(super) struct Verdict {
    pub(super) key: Option<ServiceKey>,
    /// Why `network.allow` would refuse the request, if it were enforced.
    pub(super) would_be_refused_for: Option<Reason>,
    pub(super) ruling: Option<Ruling>,
    /// The ID of the approval that the request relies on.
    pub(super) approval: Option<Arc<str>>,
}

pub(super) fn evaluate(grant: &Grant, standing: &[StandingApproval], intent: &Intent) -> Result<Verdict, Halt> {
    // A paused space's connections are decrypted, because clients show no reason for a refused tunnel.
    if matches!(intent.handling, Handling::Tunnel) && (grant.is_paused || grant.inspects(&intent.endpoint)) {
        return Err(Halt::NeedsContent);
    }
    grant.check_in_force()?;
    let key = choose_key(grant, intent)?;
    if let Some(key) = key {
        for hazard in &intent.hazards {
            check_hazard(key, hazard)?;
        }
    }
    let mut asking = Asking::new(&grant.environment_id, standing, intent.consent.as_ref());
    let listing = check_network(grant, intent, key.is_some())?;
    let is_unlisted = matches!(listing, Listing::Unlisted);
    if is_unlisted && grant.network.enforce {
        asking.about_host(&intent.endpoint, intent.request.as_ref().map_or("CONNECT", |request| request.method()));
    }
    if matches!(intent.handling, Handling::OtherProtocol) && grant.expects_http(&intent.endpoint) {
        return Err(now_inspected(&intent.endpoint).into());
    }
    if let Some(name) = &intent.server_name {
        check_server_name(grant, &intent.endpoint, name)?;
    }
    let ruling = match &intent.request {
        Some(request) => {
            let (service, hosts) = (intent.service().map(Arc::as_ref), grant.rules.at(&intent.endpoint));
            access::check(request, service, key.is_some(), governing(grant, intent, key), hosts, &mut asking)?
        }
        None => None,
    };
    if let Listing::ForDownloads(entry) = listing {
        check_download(grant, intent, entry, &mut asking)?;
    }
    check_countable(grant, &intent.spending)?;
    let would_be_refused_for = unenforced_refusal(&grant.network, intent, is_unlisted);
    let approval = asking.finish(key.map(|key| &key.service.name))?;
    Ok(Verdict { key: key.cloned(), would_be_refused_for, ruling, approval })
}

fn check_download(grant: &Grant, intent: &Intent, entry: &Entry, asking: &mut Asking<'_>) -> Result<(), Halt> {
    let Some(request) = &intent.request else { return Err(host_not_allowed(grant, intent).into()) };
    match access::check(request, None, false, None, [entry].into_iter(), asking) {
        Err(Halt::Refused(refusal)) if refusal.reason == Reason::RuleRefused => {
            let host = &intent.endpoint.host;
            let why = format!(
                "{host} is open only for downloads. The user can open all of it with `moatgate allow {host}`, in another terminal"
            );
            Err(Refusal::new(Reason::HostNotAllowed, why).into())
        }
        judged => judged.map(drop),
    }
}

fn unenforced_refusal(network: &Network, intent: &Intent, is_unlisted: bool) -> Option<Reason> {
    if network.enforce || network.allow.is_none() {
        return None;
    }
    if is_unlisted {
        return Some(Reason::HostNotAllowed);
    }
    (intent.has_own_key && network.own_keys.is_none()).then_some(Reason::OwnKeyRefused)
}

fn check_countable(grant: &Grant, spending: &Spending) -> Result<(), Halt> {
    match spending {
        Spending::Unread => Err(Halt::NeedsContent),
        Spending::Uncounted(why) if grant.has_budget() => Err(Refusal::unmetered(why).into()),
        _ => Ok(()),
    }
}

/// The access entry of the service whose key the request gets.
pub(super) fn governing<'a>(
    grant: &'a Grant,
    intent: &'a Intent,
    key: Option<&'a ServiceKey>,
) -> Option<Governing<'a>> {
    let (key, entry) = key.and_then(|key| Some((key, grant.rules.of_service(&key.service)?)))?;
    // A token that was minted before the list changed no longer holds a request to it.
    let token_holds = key.options.narrows_tokens
        && match &intent.token_scope {
            TokenScope::Undecided => true,
            TokenScope::Whole => false,
            TokenScope::Only(repositories) => repositories.iter().all(|repository| grant.lists(Some(repository))),
        };
    let listed = (entry.keeps_to_listed() && !token_holds).then_some(&grant.repositories[..]);
    let mints = intent.hazards.iter().any(|hazard| matches!(hazard, Hazard::Mint(_)));
    Some(Governing {
        entry,
        service: &key.service,
        git: intent.git.as_ref(),
        in_messages: &intent.in_messages,
        listed,
        mints,
    })
}

/// The team's key that goes on the request, if any does.
fn choose_key<'a>(grant: &'a Grant, intent: &Intent) -> Result<Option<&'a ServiceKey>, Refusal> {
    match &intent.handling {
        Handling::SwapPlaceholder(service, _) => grant.key_for(service).map(Some),
        Handling::RenewToken(service) => grant.key_for(service).map(|_| None),
        Handling::SwapInFrames(service) => match grant.key_for(service) {
            Ok(key) if intent.can_take_key => Ok(Some(key)),
            // Without the team's key, nothing but a key of the space's own could work on this socket.
            _ if !grant.own_keys_refused.covers(&service.name) => Ok(None),
            Ok(_) => Err(own_key_refused(grant, service, &intent.endpoint.host)),
            Err(refusal) => Err(refusal),
        },
        Handling::AddGitToken(service, ..) if !service.is_built_in() => {
            Ok(grant.key_for(service).ok().filter(|_| intent.can_take_key))
        }
        Handling::AddGitToken(_, _, request) => {
            let token = grant.repository_key.as_ref().filter(|_| intent.can_take_key);
            // Outside `repositories = "listed"`, a read goes on without the token, so that public clones work.
            let is_in_scope = |token: &ServiceKey| {
                let is_allowed = |ruled: &Arc<_>| {
                    let governing = governing(grant, intent, Some(token));
                    access::check(
                        ruled,
                        Some(&token.service),
                        true,
                        governing,
                        [].into_iter(),
                        &mut Asking::new(&grant.environment_id, &[], None),
                    )
                    .is_ok()
                };
                !request.is_read
                    || !grant.keeps_to_listed(token)
                    || !token.options.narrows_tokens && intent.request.as_ref().is_some_and(is_allowed)
            };
            Ok(token.filter(|token| is_listed_read(grant, request) || grant.grants(token) && is_in_scope(token)))
        }
        Handling::Tunnel | Handling::OtherProtocol | Handling::Forward(_) | Handling::AnswerInternally => Ok(None),
    }
}

fn check_hazard(key: &ServiceKey, hazard: &Hazard) -> Result<(), Halt> {
    let is_refused = |call: &String| !key.options.allow_minting.contains(call);
    match hazard {
        Hazard::Mint(call) if is_refused(call) => Err(mints_credential(key, call).into()),
        Hazard::MayMint { calls, halt } if calls.iter().any(is_refused) => Err(halt.clone()),
        Hazard::Unsupported(halt) => Err(halt.clone()),
        Hazard::Mint(_) | Hazard::MayMint { .. } => Ok(()),
    }
}

/// Where a host stands with the allowlist, if it is not refused.
pub(super) enum Listing<'a> {
    Allowed,
    ForDownloads(&'a Entry),
    Unlisted,
}

/// Applies `network.own_keys` and `network.allow`.
pub(super) fn check_network<'a>(grant: &'a Grant, intent: &Intent, gets_key: bool) -> Result<Listing<'a>, Refusal> {
    // The grant has compiled `own_keys`, and `passthrough` allows nothing.
    let Network { enforce, unlisted, allow: _, own_keys: _, passthrough: _ } = grant.network;
    let host = &intent.endpoint.host;
    if intent.has_own_key
        && let Some(service) = grant.refuser_of_own_keys(host)
    {
        return Err(own_key_refused(grant, service, host));
    }
    let grant_implies_host = match &intent.handling {
        // Beside a key of the space's own, a placeholder would open the host to any account.
        _ if gets_key => !intent.has_own_key,
        Handling::RenewToken(_) | Handling::AnswerInternally => true,
        Handling::AddGitToken(_, _, request) => is_listed_read(grant, request),
        _ => intent.keyless_read_of.is_some_and(|service| grant.key_for(service).is_ok()),
    };
    if grant_implies_host || grant.network.allows(&intent.endpoint) {
        return Ok(Listing::Allowed);
    }
    if let Some(entry) = grant.rules.of_download(&intent.endpoint) {
        return Ok(Listing::ForDownloads(entry));
    }
    if enforce && unlisted == Unlisted::Refuse {
        return Err(host_not_allowed(grant, intent));
    }
    Ok(Listing::Unlisted)
}

/// Where hosts are restricted, a tunnel may ask only for a name that would have got an untouched tunnel itself.
fn check_server_name(grant: &Grant, endpoint: &Endpoint, name: &ServerName) -> Result<(), Refusal> {
    let has_allowlist = grant.network.allow.is_some() && grant.network.enforce;
    let (is_allowed, what) = match name {
        ServerName::Named(host) if grant.has_rules_at(&Endpoint { host: host.clone(), port: endpoint.port }) => {
            (false, format!("asks for {host}"))
        }
        ServerName::Unknown if grant.rules.has_hosts() => {
            (false, "asks for a server that the gateway cannot make out".to_owned())
        }
        _ if !has_allowlist && !grant.refuses_some_own_keys() => return Ok(()),
        ServerName::Named(host) if *host == endpoint.host => return Ok(()),
        ServerName::Named(host) => {
            let other = Endpoint { host: host.clone(), port: endpoint.port };
            (!grant.inspects(&other) && (!has_allowlist || grant.network.allows(&other)), format!("asks for {host}"))
        }
        // TLS has no way to name an address.
        ServerName::Absent => {
            (!has_allowlist || matches!(endpoint.host, Host::Address(_)), "names no server".to_owned())
        }
        ServerName::Unknown => (false, "asks for a server that the gateway cannot make out".to_owned()),
    };
    if is_allowed {
        return Ok(());
    }
    Err(Refusal::new(
        Reason::HostMismatch,
        format!("the tunnel is to {endpoint}, but {what}. Connect to that server by its name"),
    ))
}

fn is_listed_read(grant: &Grant, request: &GitRequest) -> bool {
    request.is_read && grant.lists(request.repository.as_ref())
}

/// Why a git request gets no token.
pub(super) fn no_git_token(grant: &Grant, service: &Arc<Service>, request: &GitRequest) -> Refusal {
    if !service.is_built_in() {
        return grant.refuse(service);
    }
    let (service, repository) = (&service.name, &request.path);
    let action = if request.is_read { "reading" } else { "writing to" };
    if grant.safe {
        let why = format!(
            "{action} {repository} needs a token, and this environment is safe for third parties, \
             so it reads public repositories only. Use an environment that is not"
        );
        return Refusal::new(Reason::SafeForThirdParties, why);
    }
    let remedy = if grant.has_keys_by_flag {
        format!("The user can export one, and start the run with --grant {service}")
    } else if grant.repository_key.is_none() {
        format!("The team has none; the gateway's operator can connect {service}")
    } else if request.is_read {
        "An admin can add it to the environment's repositories".to_owned()
    } else {
        format!(
            "Listing a repository grants reading only; an admin can add {service} to the environment's integrations"
        )
    };
    Refusal::new(Reason::RepositoryNotGranted, format!("{action} {repository} needs a token. {remedy}"))
}

pub(super) fn now_inspected(endpoint: &Endpoint) -> Refusal {
    Refusal::new(Reason::NotGranted, format!("requests to {endpoint} are now checked. Connect again"))
}

fn mints_credential(key: &ServiceKey, call: &str) -> Refusal {
    let why = format!(
        "this call would give the space a real credential or lasting access, or take the team's away. \
         The gateway's operator can add \"{call}\" to allow_minting beside the key for {}",
        key.service.name
    );
    Refusal::new(Reason::MintsCredential, why)
}

fn own_key_refused(grant: &Grant, service: &Service, host: &Host) -> Refusal {
    if grant.has_keys_by_flag {
        let why = format!(
            "this sandbox takes only its placeholders, and the request to {host} may have another key. \
             The user can start the run with --grant {0} for their key, or --grant {0}:own for a login made here",
            service.name
        );
        return Refusal::new(Reason::OwnKeyRefused, why);
    }
    let cause = match (&grant.own_keys_refused, grant.network.own_keys) {
        (_, Some(_)) => "this environment refuses keys other than the space's placeholders".to_owned(),
        (OwnKeysRefused::AtServices(_), None) => {
            format!("this environment has rules for {}, so it takes only the space's placeholder there", service.name)
        }
        (_, None) => "this environment has an allowlist, so it takes only the space's placeholders".to_owned(),
    };
    let why = format!(
        "{cause}, and the request to {host} may have another key. \
         Use the placeholder; an admin can set network.own_keys = \"allow\""
    );
    Refusal::new(Reason::OwnKeyRefused, why)
}

fn host_not_allowed(grant: &Grant, Intent { endpoint, request, .. }: &Intent) -> Refusal {
    let is_listed_at_another_port = grant.network.allow.iter().flatten().any(|rule| rule.hosts.matches(&endpoint.host));
    let host = if is_listed_at_another_port { endpoint.to_string() } else { endpoint.host.to_string() };
    let remedy = if !grant.is_isolated_run {
        "An admin can add it to network.allow and upgrade the space".to_owned()
    } else if grant.granted().iter().any(|key| key.service.has_host(&endpoint.host)) {
        "Send the request with the placeholder".to_owned()
    } else if let Some(service) = grant.withheld_at(&endpoint.host).filter(|_| grant.has_keys_by_flag) {
        format!("The user can start the run with --grant {}", service.name)
    } else {
        let flag =
            if request.as_ref().is_some_and(|it| matches!(it.method(), "GET" | "HEAD")) { " --download" } else { "" };
        let host = if [80, 443].contains(&endpoint.port) { host.clone() } else { endpoint.to_string() };
        format!("The user can open it with `moatgate allow{flag} {host}`, in another terminal")
    };
    let why =
        format!("{host} is not on the allowlist. {remedy}. http://{INTERNAL_HOST} lists what the space may reach");
    Refusal::new(Reason::HostNotAllowed, why)
}
