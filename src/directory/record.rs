//! What the API has stored about one team. The store keeps it as one encrypted document.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    config::Role,
    model::{GivenSecret, Moment, Name},
    policy::KeyId,
    services::CustomApi,
    settings::Budget,
    vendors::KeyValues,
};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TeamRecord {
    /// Otherwise the team exists only while the config file declares it.
    pub(crate) is_made_by_api: bool,
    pub(crate) budget: Option<Budget>,
    pub(crate) self_service: bool,
    /// The webhook's URL.
    pub(crate) notify: Option<GivenSecret>,
    pub(crate) members: BTreeMap<Name, StoredMember>,
    pub(crate) ai_profiles: BTreeSet<Name>,
    pub(crate) default_ai_profile: Option<Name>,
    /// Oldest change first, so that of two keys that cannot go together, the newer is at fault.
    pub(crate) keys: Vec<StoredKey>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredMember {
    pub(crate) role: Role,
    pub(crate) token_hash: String,
    pub(crate) expires_at: Option<Moment>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredKey {
    pub(crate) name: KeyName,
    pub(crate) details: KeyDetails,
    pub(crate) updated_by: String,
    pub(crate) updated_at: Moment,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum KeyName {
    Integration(Name),
    Provider { profile: Name, name: Name },
    CustomApi { profile: Name, name: Name },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyDetails {
    Values(KeyValues),
    CustomApi(CustomApi<GivenSecret>),
}

impl KeyName {
    /// The key's path in the config file, were it declared there.
    pub(crate) fn id(&self) -> KeyId {
        match self {
            Self::Integration(name) => KeyId::new(&["integrations", name]),
            Self::Provider { profile, name } => KeyId::new(&["ai_profiles", profile, "keys", name]),
            Self::CustomApi { profile, name } => KeyId::new(&["ai_profiles", profile, "custom_apis", name]),
        }
    }

    pub(crate) fn profile(&self) -> Option<&Name> {
        match self {
            Self::Integration(_) => None,
            Self::Provider { profile, .. } | Self::CustomApi { profile, .. } => Some(profile),
        }
    }
}

impl TeamRecord {
    pub(crate) fn key(&self, id: &KeyId) -> Option<&StoredKey> {
        self.keys.iter().find(|key| key.name.id() == *id)
    }
}
