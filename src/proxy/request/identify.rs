//! Which space is calling.

use std::sync::Arc;

use http::{HeaderMap, StatusCode, header::PROXY_AUTHORIZATION};

use crate::{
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
    let space = snapshot.spaces.named(&name);
    let space = space.filter(|space| space.identity.credentials.proxy_password().matches(&password));
    space
        .and_then(|space| with_secret(record, space))
        .or_else(|| note_claim(record, snapshot, &name))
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
    url.space(snapshot).and_then(|space| with_secret(record, space)).or_else(|| note_claim(record, snapshot, url.space))
}

/// Notes the name for the audit log, so that a stale client can be found. Anybody can claim one, so it identifies nobody.
fn note_claim(record: &Record, snapshot: &Snapshot, name: &str) -> Option<Identified> {
    record.notes().claimed_space = snapshot.spaces.named(name).map(|space| space.identity.name.clone());
    None
}

/// A caller that identified itself earlier on the connection, if its proof still holds.
pub(in crate::proxy) fn recheck(record: &Record, snapshot: &Snapshot, caller: Caller) -> Result<Identified, Refusal> {
    let space = caller.space_in(snapshot).inspect_err(|_| drop(note_claim(record, snapshot, &caller.identity.name)))?;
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
