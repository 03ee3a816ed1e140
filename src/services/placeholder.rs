//! The shape of the placeholders that spaces hold in place of keys.

use serde::Deserialize;

const MARKER: &str = "moatgate";
/// Text with fewer digits than this after the marker counts as somebody's own key.
const FEWEST_DIGITS: usize = 16;

/// The vendor's prefix, the marker, then hex digits up to the vendor's length.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlaceholderShape {
    #[serde(default)]
    pub(super) prefix: String,
    pub(super) length: usize,
}

impl PlaceholderShape {
    pub(crate) fn fill(&self, digest: &[u8]) -> String {
        let mut text = [&self.prefix, MARKER, &hex::encode(digest)].concat();
        text.truncate(self.length);
        text
    }
}

/// Whether text has the shape of a placeholder, whoever it was made for.
pub(crate) fn is_placeholder(text: &str) -> bool {
    let digits = text.bytes().rev().take_while(u8::is_ascii_hexdigit).count();
    // The marker's last letter is a hex digit too.
    digits > FEWEST_DIGITS && text[..=text.len() - digits].ends_with(MARKER)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::services::catalogue;

    #[test]
    fn every_services_placeholder_has_its_full_length_and_is_recognised() {
        for service in catalogue() {
            let text = service.placeholder.fill(&[0xab; 32]);
            assert_eq!(text.len(), service.placeholder.length, "{text}");
            assert!(is_placeholder(&text), "{text}");
        }
    }

    #[test]
    fn a_key_that_merely_mentions_the_product_is_not_a_placeholder() {
        assert!(!is_placeholder("sk-moatgate-production-0123456789abcdef"));
        assert!(!is_placeholder("moatgate2026"));
    }
}
