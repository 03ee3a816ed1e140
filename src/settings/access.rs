//! The `access` setting: what spaces may do with each key, and at each host.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::model::{HostRule, Name, Rule, text_or_table, word_enum};

pub(crate) type Access = BTreeMap<Governed, AccessEntry>;

/// What an entry is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Governed {
    /// The requests that get this service's key.
    Service(Name),
    /// Every request to these hosts.
    Hosts(HostRule),
}

impl FromStr for Governed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(['.', ':', '*']) {
            return Ok(Self::Hosts(text.parse()?));
        }
        text.to_ascii_lowercase().parse().map(Self::Service)
    }
}

impl fmt::Display for Governed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(name) => name.fmt(f),
            Self::Hosts(hosts) => hosts.fmt(f),
        }
    }
}

/// An operation takes the first of `deny`, `ask`, `allow` and `default` that matches it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AccessEntry {
    pub(crate) default: Level,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) allow: Vec<Rule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ask: Vec<Rule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) deny: Vec<Rule>,
    /// For `github`: `listed` keeps the team's token to the version's repositories.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repositories: Option<Repositories>,
}

impl AccessEntry {
    pub(crate) fn of_level(default: Level) -> Self {
        Self { default, allow: Vec::new(), ask: Vec::new(), deny: Vec::new(), repositories: None }
    }

    pub(crate) fn lists(&self) -> [(&'static str, &[Rule]); 3] {
        [("allow", &self.allow), ("ask", &self.ask), ("deny", &self.deny)]
    }
}

impl fmt::Display for AccessEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { default, repositories, allow: _, ask: _, deny: _ } = self;
        write!(f, "default {default}")?;
        if *repositories == Some(Repositories::Listed) {
            f.write_str("; listed repositories only")?;
        }
        for (list, rules) in self.lists().into_iter().filter(|(_, rules)| !rules.is_empty()) {
            write!(f, "; {list} {}", rules.iter().map(|rule| &*rule.words).collect::<Vec<_>>().join(", "))?;
        }
        Ok(())
    }
}

/// An entry as it is written: `"read"` is short for `{ default = "read" }`.
#[derive(Clone, Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum AccessForm {
    Short(Level),
    Table(AccessEntry),
}

impl From<&AccessEntry> for AccessForm {
    fn from(entry: &AccessEntry) -> Self {
        if *entry == AccessEntry::of_level(entry.default) {
            Self::Short(entry.default)
        } else {
            Self::Table(entry.clone())
        }
    }
}

impl From<AccessForm> for AccessEntry {
    fn from(form: AccessForm) -> Self {
        match form {
            AccessForm::Short(level) => Self::of_level(level),
            AccessForm::Table(entry) => entry,
        }
    }
}

impl<'de> Deserialize<'de> for AccessForm {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let expecting = "\"all\", \"read\", \"none\" or { default, allow, ask, deny }";
        text_or_table(input, expecting, |text| text.trim().parse().map(Self::Short), Self::Table)
    }
}

word_enum! {
    /// What is allowed where no rule matches.
    Level { All = "all", Read = "read", None = "none" }
}

word_enum! {
    Repositories { All = "all", Listed = "listed" }
}
