//! Which space is calling.

use std::sync::Arc;

use http::{HeaderMap, StatusCode, header::PROXY_AUTHORIZATION};

use crate::{
    credentials::SpaceCredentials,
    policy::{Reason, Refusal},
    proxy::{
        base_url::BaseUrl,
        client::{Caller, IdentifiedBy, Ingress},
        exchange::Record,
    },
    services::decode_basic,
    snapshot::{Identity, Snapshot, Space},
};

pub(in crate::proxy) struct Identified {
    pub(in crate::proxy) caller: Caller,
    pub(in crate::proxy) space: Arc<Space>,
}

/// Identifies the space by its proxy credentials, or by its address if the request has none. Wrong credentials never
/// fall back to the address.
pub(in crate::proxy) fn on_listener(
    record: &Record,
    snapshot: &Snapshot,
    headers: &HeaderMap,
) -> Result<Identified, Refusal> {
    let unknown = || {
        let why = "the proxy credentials are missing or wrong, or not for this address. \
                   Use the HTTPS_PROXY that `moatgate space env` prints";
        Refusal::new(Reason::IdentityRequired, why).with_status(StatusCode::PROXY_AUTHENTICATION_REQUIRED)
    };
    let Some(credentials) = headers.get(PROXY_AUTHORIZATION) else {
        return match &record.client.ingress {
            Ingress::Listener { at_address: Some(identity) } => with_address(record, snapshot, identity),
            _ => Err(unknown()),
        };
    };
    let (name, password) = decode_basic(credentials).ok_or_else(unknown)?;
    let are_shown = |credentials: &SpaceCredentials| credentials.proxy_password().matches(&password);
    let space = snapshot.spaces.named(&name).filter(|space| are_shown(&space.identity.credentials));
    space
        .and_then(|space| with_secret(record, space))
        .or_else(|| note_claim(record, snapshot, &name, are_shown))
        .ok_or_else(unknown)
}

/// Identifies the space by its address, on the transparent listener.
pub(in crate::proxy) fn redirected(record: &Record, snapshot: &Snapshot) -> Result<Identified, Refusal> {
    let Ingress::Transparent { at_address: Some(identity), .. } = &record.client.ingress else {
        let peer = record.client.peer.ip().to_canonical();
        let why = format!("no space has the address {peer}. The gateway's operator can add it to one");
        return Err(Refusal::new(Reason::IdentityRequired, why));
    };
    with_address(record, snapshot, identity)
}

pub(super) fn by_base_url(record: &Record, snapshot: &Snapshot, url: &BaseUrl<'_>) -> Option<Identified> {
    url.space(snapshot)
        .and_then(|space| with_secret(record, space))
        .or_else(|| note_claim(record, snapshot, url.space, |own| url.has_token_of(own)))
}

/// Notes the name for the audit log, so that a stale client can be found. Anybody can claim one, so it identifies nobody.
/// The space's team sees the line only if the caller has shown this space's credentials, present or previous. Otherwise
/// it could be from another team's deleted space of that name, or a stranger's flood.
fn note_claim(
    record: &Record,
    snapshot: &Snapshot,
    name: &str,
    are_shown: impl Fn(&SpaceCredentials) -> bool,
) -> Option<Identified> {
    let space = snapshot.spaces.named(name)?;
    let is_its_own =
        are_shown(&space.identity.credentials) || space.previous_credentials.as_deref().is_some_and(are_shown);
    let mut notes = record.notes();
    notes.claimed_space = Some(space.identity.name.clone());
    notes.claimed_team = is_its_own.then(|| space.version.team.clone());
    None
}

/// A caller that identified itself earlier on the connection, if its proof still holds.
pub(in crate::proxy) fn recheck(record: &Record, snapshot: &Snapshot, caller: Caller) -> Result<Identified, Refusal> {
    let Identity { name, credentials } = &caller.identity;
    let space = caller
        .space_in(snapshot)
        .inspect_err(|_| drop(note_claim(record, snapshot, name, |own| own == credentials)))?;
    record.notes().space = Some(space.clone());
    Ok(Identified { caller, space })
}

fn with_address(record: &Record, snapshot: &Snapshot, identity: &Identity) -> Result<Identified, Refusal> {
    let peer = record.client.peer.ip();
    recheck(record, snapshot, Caller { identity: identity.clone(), identified_by: IdentifiedBy::Address, peer })
}

/// Accepts a space that has shown a valid secret. `None` if its secrets do not work from the peer's address.
fn with_secret(record: &Record, space: Arc<Space>) -> Option<Identified> {
    let peer = record.client.peer.ip();
    if !space.may_call_from(peer) {
        return None;
    }
    record.notes().space = Some(space.clone());
    let caller = Caller { identity: space.identity.clone(), identified_by: IdentifiedBy::Secret, peer };
    Some(Identified { caller, space })
}
