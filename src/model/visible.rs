//! Keeping other people's text from driving a terminal, or from hiding or reordering what a person reads.

use std::{borrow::Cow, fmt::Write};

/// Whether a character is known to show as itself. Controls, direction marks and unassigned code points do not.
pub(crate) fn is_visible(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    // The standard library has the table, but only behind this call. The letter lets combining marks pass.
    String::from_iter(['a', c]).escape_debug().count() == 2
}

/// The text with every other character escaped, except line ends and tabs.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_visible(c) || c == '\n' || c == '\t' {
            shown.push(c);
        } else {
            shown.extend(c.escape_default());
        }
    }
    shown
}

/// The same JSON value, with the characters escaped that serde leaves raw and a terminal would act on.
pub(crate) fn printable_json(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\x7f') {
        return json.into();
    }
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if is_visible(c) || c.is_ascii_whitespace() {
            shown.push(c);
        } else {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(shown, "\\u{unit:04x}");
            }
        }
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ordinary_writing_stays_as_it_is() {
        let text = "naïve हिन्दी ไทย 日本語 עברית 👍 'a' \"b\" \\";
        assert_eq!((&*printable(text), &*printable_json(text)), (text, text));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_control_or_format_character_gets_through(hidden in r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}--\n\t]", around in "\\PC{0,4}") {
            let text = format!("{around}{hidden}{around}");
            let json = printable_json(&serde_json::json!(text).to_string()).into_owned();
            prop_assert!(!printable(&text).contains(&hidden) && !json.contains(&hidden));
            prop_assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
    }
}
