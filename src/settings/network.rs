//! The `network` setting: where an environment's spaces may connect.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Endpoint, HostRule, word_enum};

/// Where spaces may go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    /// The hosts that may be reached without a granted key. Null is the whole public internet.
    pub(crate) allow: Option<Vec<HostRule>>,
    /// Hosts that are never decrypted. Listing one here does not allow it.
    pub(crate) passthrough: Vec<HostRule>,
    /// Null refuses them under `allow`, and at each service that has an `access` entry.
    pub(crate) own_keys: Option<OwnKeys>,
    /// False only logs what `allow` would refuse.
    pub(crate) enforce: bool,
    /// What becomes of a request to a host that `allow` does not list. It is left out while it is `refuse`.
    #[serde(skip_serializing_if = "Unlisted::is_refused")]
    pub(crate) unlisted: Unlisted,
}

word_enum! {
    /// Whether a space may send a service a key that is not its placeholder.
    OwnKeys { Allow = "allow", Refuse = "refuse" }
}

word_enum! {
    /// What becomes of a request to a host that `allow` does not list.
    #[derive(clap::ValueEnum)]
    Unlisted { Refuse = "refuse", Ask = "ask" }
}

impl Unlisted {
    fn is_refused(&self) -> bool {
        *self == Self::Refuse
    }
}

impl Default for Network {
    fn default() -> Self {
        Self { allow: None, passthrough: Vec::new(), own_keys: None, enforce: true, unlisted: Unlisted::Refuse }
    }
}

impl Network {
    pub(crate) fn allows(&self, endpoint: &Endpoint) -> bool {
        self.allow.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(endpoint)))
    }

    pub(crate) fn passes_through(&self, endpoint: &Endpoint) -> bool {
        self.passthrough.iter().any(|pattern| pattern.matches(endpoint))
    }
}
