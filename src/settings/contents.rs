//! The settings of one version.

use std::collections::BTreeMap;

use super::{Access, AiProfile, Budget, Integrations, Network, Scope, SpaceKey, User};
use crate::{
    model::{Checkout, Name, Secret, VariableName, WorkspacePath},
    services::CustomApi,
};

/// The settings hold secrets, so they are read and written only as a [`Form`](super::Form).
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    pub(crate) repositories: Vec<Checkout>,
    pub(crate) variables: BTreeMap<VariableName, Variable>,
    pub(crate) secret_files: BTreeMap<WorkspacePath, Secret>,
    pub(crate) setup_script: Option<String>,
    pub(crate) ai_profile: AiProfile,
    pub(crate) integrations: Integrations,
    pub(crate) space_key: SpaceKey,
    pub(crate) safe_for_third_parties: bool,
    pub(crate) auto_upgrade: bool,
    pub(crate) usable_by: Option<Vec<User>>,
    pub(crate) network: Network,
    pub(crate) access: Access,
    pub(crate) budget: Option<Budget>,
    pub(crate) legacy_keys: BTreeMap<Name, Secret>,
    pub(crate) legacy_custom_apis: BTreeMap<Name, CustomApi<Secret>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Variable {
    pub(crate) value: Secret,
    pub(crate) hidden: bool,
}

impl Settings {
    /// The key of a legacy provider or custom API. The two never share a name.
    pub(crate) fn legacy_key(&self, name: &str) -> Option<&Secret> {
        self.legacy_keys.get(name).or_else(|| self.legacy_custom_apis.get(name).map(|api| &api.key))
    }

    pub(crate) fn hidden_variables(&self) -> impl Iterator<Item = (&VariableName, &Secret)> {
        self.variables.iter().filter(|(_, variable)| variable.hidden).map(|(name, variable)| (name, &variable.value))
    }

    /// Whether a hidden variable has this name or this value. A short value, such as `true`, is the same by chance.
    pub(crate) fn hides(&self, name: &VariableName, value: &Secret) -> bool {
        let may_be_secret = value.expose().chars().count() >= 8;
        self.hidden_variables().any(|(own_name, own_value)| own_name == name || may_be_secret && own_value == value)
    }

    pub(crate) fn hiding(&self, names: &[VariableName]) -> Self {
        let mut settings = self.clone();
        for (name, variable) in &mut settings.variables {
            variable.hidden |= names.contains(name);
        }
        settings
    }

    pub(crate) fn all_legacy_keys(&self) -> impl Iterator<Item = &Secret> {
        self.legacy_keys.values().chain(self.legacy_custom_apis.values().map(|api| &api.key))
    }

    pub(crate) fn retain_legacy(&mut self, keep: impl Fn(&Secret) -> bool) {
        self.legacy_keys.retain(|_, key| keep(key));
        self.legacy_custom_apis.retain(|_, api| keep(&api.key));
    }

    /// The scopes of the key that each space gets, if it gets one.
    pub(crate) fn space_key_scopes(&self) -> Option<Vec<Scope>> {
        (self.space_key.enabled && !self.safe_for_third_parties)
            .then(|| self.space_key.scopes.iter().copied().collect())
    }
}
