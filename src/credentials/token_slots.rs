//! Writing a token into the places where a request had its placeholder.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::request::Parts;
use http::{HeaderName, HeaderValue};
use percent_encoding::utf8_percent_encode;

use crate::mask::ESCAPED_IN_QUERY;
use crate::services::{KeyPlace, KeySlot};

/// Writes the key into each slot. `None` if the request cannot hold the key.
pub(super) fn fill(key: &str, slots: &[KeySlot], request: &mut Parts, body: Option<&mut Bytes>) -> Option<()> {
    let mut in_query = Vec::new();
    if slots.iter().any(|slot| matches!(slot, KeySlot::InsteadOfBasic(_))) {
        request.headers.remove(AUTHORIZATION);
    }
    for slot in slots {
        match slot {
            KeySlot::Header { name, prefix } | KeySlot::InsteadOfBasic(KeyPlace::Header { name, prefix }) => {
                set(request, name.clone(), &[prefix, key])?
            }
            KeySlot::Basic { before, after } => {
                set(request, AUTHORIZATION, &["Basic ", &STANDARD.encode([before, key, after].concat())])?;
            }
            KeySlot::Query(range) => in_query.push(range),
            KeySlot::Body(_) => set(request, AUTHORIZATION, &["Bearer ", key])?,
            KeySlot::InsteadOfBasic(KeyPlace::Query(name)) => {
                let start = request.uri.query().map_or("?", |_| "&");
                let (name, key) =
                    (utf8_percent_encode(name, ESCAPED_IN_QUERY), utf8_percent_encode(key, ESCAPED_IN_QUERY));
                request.uri = format!("{}{start}{name}={key}", request.uri).try_into().ok()?;
            }
            KeySlot::InsteadOfBasic(_) | KeySlot::Signature => return None,
        }
    }
    // The ranges are replaced from last to first, so that a key of another length does not shift the rest.
    in_query.sort_by_key(|range| std::cmp::Reverse(range.start));
    for range in in_query {
        let query = request.uri.query()?;
        let (before, after) = (query.get(..range.start)?, query.get(range.end..)?);
        let key = utf8_percent_encode(key, ESCAPED_IN_QUERY);
        request.uri = format!("{}?{before}{key}{after}", request.uri.path()).try_into().ok()?;
    }
    if let Some(body) = body {
        cut_out(slots, request, body)?;
    }
    Some(())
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
