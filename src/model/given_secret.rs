//! A key as the API takes it and the store keeps it.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{Secret, schema_as};

const MOST_BYTES: usize = 16 << 10;

/// It serializes as itself, so it belongs only in what the store encrypts, and in no reply.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GivenSecret(pub(crate) Secret);

impl GivenSecret {
    /// Refuses a line of a `.env` file or a quoted value, which would be sent to the vendor as it is. Keys that are already
    /// stored are not checked.
    pub(crate) fn check_is_bare(&self) -> Result<(), &'static str> {
        let text = self.0.expose().trim_start_matches("export ");
        let is_name =
            |name: &str| name.contains('_') && name.bytes().all(|b| matches!(b, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        // Base64 ends in `=`, so only one with a value after it counts.
        let is_assignment = text.split_once('=').is_some_and(|(name, value)| {
            is_name(name.trim()) && !value.trim_matches('=').is_empty() || value.trim_start().starts_with(['"', '\''])
        });
        if is_assignment || ['"', '\''].iter().any(|quote| text.starts_with(*quote) && text.ends_with(*quote)) {
            return Err("expected the key alone, without a variable's name or quotes");
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for GivenSecret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(input)?;
        match value.as_str().map(|text| text.trim_start_matches('\u{feff}').trim()) {
            None => {
                Err(D::Error::custom("expected the secret itself, as a string. Only the config file can name a source"))
            }
            Some("") => Err(D::Error::custom("this is empty")),
            Some(text) if text.len() > MOST_BYTES => Err(D::Error::custom("a secret has at most 16 KiB")),
            Some(text) => Ok(Self(Secret::new(text))),
        }
    }
}

impl Serialize for GivenSecret {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(self.0.expose())
    }
}

schema_as!(GivenSecret, String);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_told_from_a_line_that_holds_one() {
        let is_bare = |text: &str| GivenSecret(Secret::new(text)).check_is_bare().is_ok();
        for key in ["sk-ant-1", "YWJj==", "AB_CD==", "ab=cd", "AccountKey=abc;Name=x", "it's"] {
            assert!(is_bare(key), "{key}");
        }
        for line in ["MY_KEY=sk-1", "export MY_KEY=sk-1", "KEY=\"sk-1\"", "key = 'sk-1'", "\"sk-1\""] {
            assert!(!is_bare(line), "{line}");
        }
    }
}
