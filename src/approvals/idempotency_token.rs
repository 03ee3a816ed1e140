//! Finding the token that an SDK makes afresh for each call, and puts in its body or query.

use std::ops::Range;

use memchr::memmem;

use crate::policy::{RequestView, json};

/// The names that mean this at any service.
const COMMON_NAMES: [&str; 5] =
    ["idempotency_key", "idempotencyKey", "IdempotencyKey", "idempotencyToken", "IdempotencyToken"];
const LONGEST: usize = 64;
/// How CBOR begins a text of 36 bytes, which is the length of a UUID.
const CBOR_UUID: [u8; 2] = [0x78, 36];

/// The names that the service has beside the common ones.
pub(super) struct TokenNames<'a>(pub(super) &'a [String]);

impl TokenNames<'_> {
    fn all(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).chain(COMMON_NAMES)
    }

    /// Where the body's one token stands. In JSON and forms, only a field at the top counts.
    pub(super) fn find_in_body(&self, view: &RequestView<'_>, body: &[u8]) -> Option<Range<usize>> {
        let token = match view.media_type() {
            "application/x-www-form-urlencoded" => self.find_in_form(body),
            "application/cbor" => self.after(body, |name| [name.as_bytes(), &CBOR_UUID].concat())?.get(..36),
            _ if body.starts_with(b"<") => {
                self.after(body, |name| format!("<{name}>").into_bytes())?.split(|byte| *byte == b'<').next()
            }
            _ => self.find_in_json(body),
        };
        let token = token.filter(|token| is_token(token))?;
        let start = token.as_ptr().addr() - body.as_ptr().addr();
        Some(start..start + token.len())
    }

    pub(super) fn is_token_field(&self, name: &[u8], value: &[u8]) -> bool {
        self.all().any(|known| known.as_bytes() == name) && is_token(value)
    }

    fn find_in_form<'a>(&self, form: &'a [u8]) -> Option<&'a [u8]> {
        let value_of =
            |field: &'a [u8]| self.all().find_map(|name| field.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        form.split(|byte| *byte == b'&').find_map(value_of)
    }

    fn find_in_json<'a>(&self, object: &'a [u8]) -> Option<&'a [u8]> {
        let mut found = None;
        json::each_member(object, |key, value| {
            if self.all().any(|name| name == key) {
                found = found.or_else(|| value.strip_prefix(b"\"")?.strip_suffix(b"\""));
            }
        })?;
        found
    }

    /// What follows the first of the names, as the format writes it.
    fn after<'a>(&self, body: &'a [u8], written: impl Fn(&str) -> Vec<u8>) -> Option<&'a [u8]> {
        self.all().map(written).find_map(|label| Some(&body[memmem::find(body, &label)? + label.len()..]))
    }
}

fn is_token(text: &[u8]) -> bool {
    (1..=LONGEST).contains(&text.len()) && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
}
