//! JSON as any server might read it. Parsers differ on repeated keys and on the case of keys, so nothing here picks one.

use std::fmt;

use serde::{
    Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{de::SliceRead, value::RawValue};

use super::form;

/// Visits each member of an object, repeated ones too, and keeps nothing. `None` unless the text is one JSON object.
pub(crate) fn each_member<'a>(json: &'a [u8], mut visit: impl FnMut(&str, &'a RawValue)) -> Option<()> {
    let mut input = opened_by(b"{", json)?;
    input.deserialize_map(Walk(&mut visit)).and_then(|()| input.end()).ok()
}

/// Visits each item of a list. `None` unless the text is one JSON list.
pub(crate) fn each_item<'a>(json: &'a [u8], mut visit: impl FnMut(&'a RawValue)) -> Option<()> {
    let mut input = opened_by(b"[", json)?;
    input.deserialize_seq(Walk(&mut |_, item| visit(item))).and_then(|()| input.end()).ok()
}

/// Callers try one shape after another, and serde would word an error for each, with a copy of the value in it.
fn opened_by<'a>(bracket: &[u8], json: &'a [u8]) -> Option<serde_json::Deserializer<SliceRead<'a>>> {
    json.trim_ascii_start().starts_with(bracket).then(|| serde_json::Deserializer::from_slice(json))
}

/// The members of these names, with null as absent. `None` also if one is repeated, or spelled in another way.
pub(crate) fn members<'a, const N: usize>(json: &'a [u8], names: [&str; N]) -> Option<[Option<&'a RawValue>; N]> {
    let (mut found, mut is_clear) = ([None; N], true);
    each_member(json, |key, value| {
        if let Some(index) = names.iter().position(|name| may_mean(key, name)) {
            is_clear &= key == names[index] && found[index].replace(value).is_none();
        }
    })?;
    is_clear.then(|| found.map(|value| value.filter(|value| value.get() != "null")))
}

/// Whether some parser takes the key for that name. Go's, for one, folds `ſ` to `s`.
pub(crate) fn may_mean(key: &str, name: &str) -> bool {
    if key.is_ascii() {
        form::is_same_name(key, name)
    } else {
        form::is_same_name(&key.to_lowercase().to_uppercase(), name)
    }
}

pub(crate) fn string(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

pub(crate) fn bytes(value: &RawValue) -> &[u8] {
    value.get().as_bytes()
}

struct Walk<'v, 'a>(&'v mut dyn FnMut(&str, &'a RawValue));

impl<'a> Visitor<'a> for Walk<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some((key, value)) = object.next_entry::<String, _>()? {
            (self.0)(&key, value);
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element()? {
            (self.0)("", item);
        }
        Ok(())
    }
}
