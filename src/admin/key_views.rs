//! What the API's replies say about a team's keys, which is never the keys.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    control::{Draft, Rejection},
    directory::{KeyDetails, Team},
    model::{Moment, Name},
    policy::{KeyId, ServiceKey},
    services::Kind,
    store::KeyUse,
};

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Connection {
    pub(crate) name: Name,
    pub(crate) connected: bool,
    /// `config` or `api`.
    pub(crate) source: Option<String>,
    /// Null for a short key, and for one in PEM.
    pub(crate) last_four: Option<String>,
    pub(crate) updated_by: Option<String>,
    pub(crate) updated_at: Option<Moment>,
    /// Up to a minute behind.
    pub(crate) last_used_at: Option<Moment>,
    /// Since when its vendor has rejected it.
    pub(crate) rejected_since: Option<Moment>,
    /// For a custom API that was made through the API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) base_url: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Profile {
    pub(crate) name: Name,
    pub(crate) default: bool,
    /// The config file declares it, so the API cannot delete it.
    pub(crate) declared: bool,
    pub(crate) keys: Vec<Connection>,
    pub(crate) custom_apis: Vec<Connection>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Integrations {
    pub(crate) integrations: Vec<Connection>,
}

/// A key that was connected, and who gets it.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Connected {
    #[serde(flatten)]
    pub(crate) connection: Connection,
    /// Those whose newest version grants it, of the first 1,000.
    pub(crate) environments: Vec<Name>,
    /// The first 1,000 that are granted it.
    pub(crate) spaces: Vec<Name>,
    pub(crate) space_count: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Profiles {
    pub(crate) profiles: Vec<Profile>,
}

/// One team's keys, with what the store knows of their use.
pub(super) struct KeyViews {
    pub(super) team: Arc<Team>,
    uses: HashMap<KeyId, KeyUse>,
}

impl KeyViews {
    pub(super) async fn read(draft: &mut Draft, team: &Name) -> Result<Self, Rejection> {
        let (mut rows, team) = (draft.store.key_use(team).await?, draft.team(team)?);
        let use_of = |key: &ServiceKey| {
            let row = rows.remove(&*key.id.text())?;
            (team.keyring.fingerprint(&key.id, draft.store.master())? == row.fingerprint).then(|| (key.id.clone(), row))
        };
        let uses = team.keys.all().filter_map(use_of).collect();
        Ok(Self { team, uses })
    }

    pub(super) fn connection(&self, name: &Name, id: &KeyId) -> Connection {
        let connected = self.team.keys.all().any(|key| key.id == *id);
        let (stored, usage) = (self.team.stored_key(id), self.uses.get(id));
        Connection {
            name: name.clone(),
            connected,
            source: connected.then(|| if stored.is_some() { "api" } else { "config" }.to_owned()),
            last_four: self.team.keyring.last_four(id),
            updated_by: stored.map(|key| key.updated_by.clone()),
            updated_at: stored.map(|key| key.updated_at),
            last_used_at: usage.map(|usage| usage.last_used_at),
            rejected_since: usage.and_then(|usage| usage.rejected_since),
            base_url: stored.and_then(|key| match &key.details {
                KeyDetails::CustomApi(api) => Some(api.base_url.clone()),
                KeyDetails::Values(_) => None,
            }),
        }
    }

    pub(super) fn profile(&self, name: &Name, declared: bool) -> Profile {
        let of_kind = |kind| {
            let keys =
                self.team.keys.ai_profiles.get(name).into_iter().flatten().filter(|key| key.service.kind == kind);
            keys.map(|key| self.connection(&key.service.name, &key.id)).collect()
        };
        let default = self.team.keys.default_ai_profile.as_ref() == Some(name);
        Profile {
            name: name.clone(),
            default,
            declared,
            keys: of_kind(Kind::AiProvider),
            custom_apis: of_kind(Kind::CustomApi),
        }
    }
}
