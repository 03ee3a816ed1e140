//! JSON as any server might read it. Parsers differ on repeated keys and on the case of keys, so nothing here picks one.
//!
//! A value is its own text, as a slice of the input.

use std::{borrow::Cow, ops::Range, sync::OnceLock};

use super::form;

/// Real requests have a few dozen members at most. A list of millions would take more memory than their text.
const MOST_KEPT_MEMBERS: usize = 256;

/// Text that should be an object, and that several checks look at. It is parsed once, when the first one does.
#[derive(Default)]
pub(crate) struct Object<'a> {
    text: &'a [u8],
    /// `None` inside if the members are not kept, and each look walks the text.
    outline: OnceLock<Option<Outline>>,
}

struct Outline {
    /// Each key with the place of its value. Those before a syntax error count too, because a server may use them.
    members: Vec<(String, Range<usize>)>,
    is_valid: bool,
}

impl<'a> Object<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        Self { text, outline: OnceLock::new() }
    }

    /// For text that only one check looks at, so that nothing is worth keeping.
    pub(crate) fn unshared(text: &'a [u8]) -> Self {
        Self { text, outline: OnceLock::from(None) }
    }

    pub(crate) fn text(&self) -> &'a [u8] {
        self.text
    }

    /// The same as [`each_member`] of the text.
    pub(crate) fn each_member(&self, mut visit: impl FnMut(&str, &'a [u8])) -> Option<()> {
        let Some(outline) = self.outline.get_or_init(|| Outline::of(self.text)) else {
            return each_member(self.text, visit);
        };
        for (key, place) in &outline.members {
            visit(key, &self.text[place.clone()]);
        }
        outline.is_valid.then_some(())
    }

    /// The members of these names, with null as absent. `None` also if one is repeated, or spelled in another way.
    pub(crate) fn members<const N: usize>(&self, names: [&str; N]) -> Option<[Option<&'a [u8]>; N]> {
        let (mut found, mut is_clear) = ([None; N], true);
        self.each_member(|key, value| {
            if let Some(index) = names.iter().position(|name| may_mean(key, name)) {
                is_clear &= key == names[index] && found[index].replace(value).is_none();
            }
        })?;
        is_clear.then(|| found.map(|value| value.filter(|value| *value != b"null")))
    }
}

impl Outline {
    fn of(text: &[u8]) -> Option<Self> {
        let mut members = Vec::new();
        let walked = each_member(text, |key, value| {
            if members.len() <= MOST_KEPT_MEMBERS {
                members.push((key.to_owned(), place_in(text, value)));
            }
        });
        (members.len() <= MOST_KEPT_MEMBERS).then_some(Self { members, is_valid: walked.is_some() })
    }
}

/// Visits each member of an object, repeated ones too, and keeps nothing. `None` unless the text is one JSON object.
pub(crate) fn each_member<'a>(json: &'a [u8], mut visit: impl FnMut(&str, &'a [u8])) -> Option<()> {
    let (text, mut rest) = opened_by(b'{', json)?;
    for member in sonic_rs::to_object_iter(text) {
        let (key, value) = member.ok()?;
        let Cow::Borrowed(value) = value.as_raw_cow() else { return None };
        visit(&key, value.as_bytes());
        rest = &json[place_in(json, value.as_bytes()).end..];
    }
    is_closed(rest).then_some(())
}

/// Visits each item of a list. `None` unless the text is one JSON list.
pub(crate) fn each_item<'a>(json: &'a [u8], mut visit: impl FnMut(&'a [u8])) -> Option<()> {
    let (text, mut rest) = opened_by(b'[', json)?;
    for item in sonic_rs::to_array_iter(text) {
        let Cow::Borrowed(item) = item.ok()?.as_raw_cow() else { return None };
        visit(item.as_bytes());
        rest = &json[place_in(json, item.as_bytes()).end..];
    }
    is_closed(rest).then_some(())
}

/// Visits each item of a list, or else the text itself.
pub(crate) fn each_item_or_itself<'a>(json: &'a [u8], mut visit: impl FnMut(&'a [u8])) {
    if each_item(json, &mut visit).is_none() {
        visit(json);
    }
}

/// The text as far as it is UTF-8, because a server may use what comes before a bad byte, and what follows the bracket.
fn opened_by(bracket: u8, json: &[u8]) -> Option<(&str, &[u8])> {
    let inside = json.trim_ascii_start().strip_prefix(&[bracket])?;
    let text = str::from_utf8(json).or_else(|error| str::from_utf8(&json[..error.valid_up_to()])).ok()?;
    Some((text, inside))
}

/// The parser stops at the closing bracket, and there must be nothing else after the last value.
fn is_closed(rest: &[u8]) -> bool {
    rest.iter().filter(|byte| !b" \t\r\n".contains(byte)).count() == 1
}

/// [`Object::members`], for text that only one check looks at.
pub(crate) fn members<'a, const N: usize>(json: &'a [u8], names: [&str; N]) -> Option<[Option<&'a [u8]>; N]> {
    Object::unshared(json).members(names)
}

/// Whether some parser takes the key for that name. Go's, for one, folds `ſ` to `s`.
pub(crate) fn may_mean(key: &str, name: &str) -> bool {
    form::is_same_name(key, name) || !key.is_ascii() && form::is_same_name(&key.to_lowercase().to_uppercase(), name)
}

pub(crate) fn string(value: &[u8]) -> Option<String> {
    serde_json::from_slice(value).ok()
}

/// Where a value stands in the text that it was found in.
pub(crate) fn place_in(text: &[u8], value: &[u8]) -> Range<usize> {
    let start = value.as_ptr().addr() - text.as_ptr().addr();
    start..start + value.len()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::{
        collection::vec,
        prelude::*,
        sample::{Index, select},
    };
    use serde_json::value::RawValue;

    use super::*;

    const MEMBERS: [&str; 7] = [
        r#""model":"a""#,
        r#" "mod\u0065l" : "é\n" "#,
        r#""Model":null"#,
        r#""tools":[{"model":"b"},[]]"#,
        r#""":1e3"#,
        r#""n":{}"#,
        r#""n":true"#,
    ];

    /// What is spliced into valid JSON, to make what parsers are known to differ on.
    const DAMAGE: [&[u8]; 20] = [
        b"", b"\"", b"\\", b"\\u12", b"\\ud800", b"\\q", b"\n", b"\x0c", b"\0", b"\xff", b"\xc3", b",", b":", b"}",
        b"]", b"[", b"0", b"-", b".e", b"/**/",
    ];

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_valid_is_what_serde_json_takes(
            members in vec(select(&MEMBERS[..]), 0..5),
            splices in vec((any::<Index>(), select(&DAMAGE[..]), 0..2_usize), 0..3),
        ) {
            let mut object = format!("{{{}}}", members.join(",")).into_bytes();
            for (place, damage, removed) in splices {
                let start = place.index(object.len() + 1);
                object.splice(start..object.len().min(start + removed), damage.iter().copied());
            }
            let mut found = Vec::new();
            let outcome = each_member(&object, |key, value| found.push((key.to_owned(), value)));
            let expected = serde_json::from_slice::<BTreeMap<String, &RawValue>>(&object).ok();
            let expected = expected.map(|all| all.into_iter().map(|(key, raw)| (key, raw.get().as_bytes())).collect());
            prop_assert_eq!(outcome.map(|()| BTreeMap::from_iter(found)), expected);

            let list = [b"[", &object[..], b"]"].concat();
            prop_assert_eq!(each_item(&list, |_| {}).is_some(), serde_json::from_slice::<Vec<&RawValue>>(&list).is_ok());
        }

        #[test]
        fn an_object_shows_every_check_what_a_pass_over_its_text_would(
            members in vec(select(&MEMBERS[..]), 0..5),
            padding in select(&[0, 0, 0, MOST_KEPT_MEMBERS - 2, MOST_KEPT_MEMBERS + 1][..]),
            end in select(&["}", "} ", "", "}}", ",}", r#","a":NaN,"b":1}"#][..]),
        ) {
            let text = format!("{{{}{}{end}", r#""a":0,"#.repeat(padding), members.join(","));
            let mut expected = Vec::new();
            let outcome = each_member(text.as_bytes(), |key, value| expected.push((key.to_owned(), value)));
            let object = Object::new(text.as_bytes());
            for _ in 0..2 {
                let mut seen = Vec::new();
                prop_assert_eq!(object.each_member(|key, value| seen.push((key.to_owned(), value))), outcome);
                prop_assert_eq!(&seen, &expected);
            }
        }
    }

    #[test]
    fn neither_deep_nesting_nor_a_later_bad_byte_hides_a_member() {
        let deep = format!(r#"{{"a":{}{},"b":1}}"#, "[".repeat(500_000), "]".repeat(500_000));
        for (text, is_valid) in [(deep.as_bytes(), true), (b"{\"a\":0,\"b\":1,\"c\":\"\xff\"}", false)] {
            let mut keys = String::new();
            assert_eq!(each_member(text, |key, _| keys += key).is_some(), is_valid);
            assert_eq!(keys, "ab");
        }
    }

    #[test]
    fn a_member_is_unclear_in_any_spelling_that_a_parser_may_take_for_it() {
        for other in ["stream", "STREAM", "ſtream", "streamſ", "stream[0]", "_stream"] {
            assert_eq!(
                members(format!(r#"{{"stream":true,"{other}":false}}"#).as_bytes(), ["stream"]),
                None,
                "{other}"
            );
        }
        assert_eq!(members(br#"{"stream":true,"streams":false}"#, ["stream"]), Some([Some(&b"true"[..])]));
    }
}
