//! The `space_key` setting: whether each space gets an API key, and with which scopes.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{did_you_mean, serde_as_text};

pub(crate) const SCOPES: [&str; 10] = [
    "space.read",
    "file.read",
    "run",
    "exec",
    "file.write",
    "space.sleep",
    "space.update",
    "snapshot.read",
    "snapshot.write",
    "deploy",
];

/// An API key for each space, scoped to that space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SpaceKey {
    pub(crate) enabled: bool,
    #[schema(value_type = Vec<String>)]
    pub(crate) scopes: BTreeSet<Scope>,
}

impl Default for SpaceKey {
    fn default() -> Self {
        Self { enabled: false, scopes: (0..3).map(Scope).collect() }
    }
}

/// A position in the list of scopes, which starts with the default ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Scope(usize);

impl Scope {
    pub(crate) const READ_SPACE: Self = Self(0);
}

impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let position = SCOPES.iter().position(|scope| scope.eq_ignore_ascii_case(text));
        position.map(Self).ok_or_else(|| format!("unknown scope{}", did_you_mean(text, SCOPES)))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(SCOPES[self.0])
    }
}
serde_as_text!(Scope);
