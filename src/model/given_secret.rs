//! A key as the API takes it and the store keeps it.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{Secret, schema_as};

const MOST_BYTES: usize = 16 << 10;

/// It serializes as itself, so it belongs only in what the store encrypts, and in no reply.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GivenSecret(pub(crate) Secret);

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
