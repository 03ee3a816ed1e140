//! A key that is sent as it is, whether the operator gave it or the gateway minted it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{
    HeaderName, HeaderValue,
    header::{AUTHORIZATION, CONTENT_LENGTH},
    request::Parts,
};
use percent_encoding::utf8_percent_encode;

use crate::{
    mask::{ESCAPED_IN_QUERY, Mask},
    model::Secret,
    services::KeySlot,
};

pub(crate) struct Token {
    pub(super) secret: Secret,
    mask: OnceLock<Mask>,
    basic_mask: OnceLock<Mask>,
    was_rejected: AtomicBool,
}

impl Token {
    pub(super) fn new(secret: Secret) -> Arc<Self> {
        Arc::new(Self { secret, mask: OnceLock::new(), basic_mask: OnceLock::new(), was_rejected: false.into() })
    }

    /// Only [`super::Keyring::apply`] hands out a token, and only for a permit.
    pub(crate) fn expose(&self) -> &str {
        self.secret.expose()
    }

    /// A minted token is then replaced early.
    pub(crate) fn note_rejection(&self) {
        self.was_rejected.store(true, Relaxed);
    }

    pub(super) fn was_rejected(&self) -> bool {
        self.was_rejected.load(Relaxed)
    }

    pub(super) fn mask(&self, slots: &[KeySlot]) -> Mask {
        match slots.iter().any(|slot| matches!(slot, KeySlot::Basic { .. })) {
            true => self.basic_mask.get_or_init(|| Mask::in_basic_too(self.expose())).clone(),
            false => self.mask.get_or_init(|| Mask::of(&[self.expose()])).clone(),
        }
    }

    /// `None` if the request cannot hold it.
    pub(super) fn put(&self, slots: &[KeySlot], request: &mut Parts, body: Option<&mut Bytes>) -> Option<()> {
        let key = self.expose();
        let mut in_query = Vec::new();
        for slot in slots {
            match slot {
                KeySlot::Header { name, prefix } => set(request, name.clone(), &[prefix, key])?,
                KeySlot::Basic { before, after } => {
                    set(request, AUTHORIZATION, &["Basic ", &STANDARD.encode([before, key, after].concat())])?;
                }
                KeySlot::Query(range) => in_query.push(range),
                KeySlot::Body(_) => set(request, AUTHORIZATION, &["Bearer ", key])?,
                KeySlot::Signature => return None,
            }
        }
        // Backwards, so that a longer key does not move the ranges still to come.
        in_query.sort_by_key(|range| std::cmp::Reverse(range.start));
        for range in in_query {
            let query = request.uri.query()?;
            let (before, after) = (query.get(..range.start)?, query.get(range.end..)?);
            let key = utf8_percent_encode(key, ESCAPED_IN_QUERY);
            request.uri = format!("{}?{before}{key}{after}", request.uri.path()).try_into().ok()?;
        }
        body.map_or(Some(()), |body| cut_out(slots, request, body))
    }
}

fn set(request: &mut Parts, name: HeaderName, parts: &[&str]) -> Option<()> {
    let mut value = HeaderValue::try_from(parts.concat()).ok()?;
    value.set_sensitive(true);
    request.headers.insert(name, value);
    Some(())
}

fn cut_out(slots: &[KeySlot], request: &mut Parts, body: &mut Bytes) -> Option<()> {
    let mut cuts: Vec<_> =
        slots.iter().filter_map(|slot| if let KeySlot::Body(range) = slot { Some(range) } else { None }).collect();
    if cuts.is_empty() {
        return Some(());
    }
    cuts.sort_by_key(|range| range.start);
    let (mut kept, mut from) = (Vec::with_capacity(body.len()), 0);
    for cut in cuts {
        kept.extend_from_slice(body.get(from..cut.start)?);
        from = cut.end;
    }
    kept.extend_from_slice(body.get(from..)?);
    *body = kept.into();
    if let Some(length) = request.headers.get_mut(CONTENT_LENGTH) {
        *length = body.len().into();
    }
    Some(())
}
