//! Narrowing a wildcard that also covers hosts which must not get the key.

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer, de::Error};

/// Rules for the labels that a service's `*` stands for.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wildcards {
    /// Text that matches this is removed from the labels before `only` is applied.
    ignore: Option<Expression>,
    /// The rest of the labels must match this.
    only: Expression,
    /// A label that these rules admit, for building an example host.
    pub(super) example: String,
}

impl Wildcards {
    pub(super) fn admits(&self, labels: &str) -> bool {
        match &self.ignore {
            Some(ignore) => self.only.0.is_match(&ignore.0.replace_all(labels.as_bytes(), b"")),
            None => self.only.0.is_match(labels.as_bytes()),
        }
    }
}

/// A regular expression in which white space means nothing.
#[derive(Debug)]
struct Expression(Regex);

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        RegexBuilder::new(&text).unicode(false).ignore_whitespace(true).build().map(Self).map_err(D::Error::custom)
    }
}
