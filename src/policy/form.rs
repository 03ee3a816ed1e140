//! Queries and forms as any server might read them. It finds more than there is, so it suits only refusals.

use std::borrow::Cow;

use percent_encoding::percent_decode;

/// Each field's name and value. A name is decoded twice and put in lower case.
pub(crate) fn pairs(form: &[u8]) -> impl Iterator<Item = (String, Cow<'_, str>)> {
    let fields = form.split(|byte| b"&;?".contains(byte)).flat_map(form_urlencoded::parse);
    fields.map(|(name, value)| (percent_decode(name.as_bytes()).decode_utf8_lossy().to_lowercase(), value))
}

/// Frameworks differ on punctuation and brackets, so `$key`, `key[0]` and `access-token` count as `key` and `access_token`.
pub(crate) fn is_same_name(written: &str, known: &str) -> bool {
    let first_part = written.bytes().skip_while(|byte| b"[\0".contains(byte)).take_while(|byte| !b"[\0".contains(byte));
    letters(first_part).eq(letters(known.bytes()))
}

fn letters(name: impl Iterator<Item = u8>) -> impl Iterator<Item = u8> {
    name.filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
}
