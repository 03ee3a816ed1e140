//! What one version of an environment says, and the rules that it must follow.

mod access;
mod budget;
mod choices;
mod contents;
mod diff;
mod edits;
mod form;
mod network;
mod own_keys;
mod rules;
mod run_access;
pub(crate) mod secret_source;
mod space_key;
mod stored;
mod usable_by;
mod widening;

pub(crate) use access::{Access, AccessEntry, AccessForm, Governed, Level, Repositories};
pub(crate) use budget::{Budget, Per};
pub(crate) use choices::{AiProfile, Integrations};
pub(crate) use contents::{Settings, Variable};
pub(crate) use diff::{Applies, Difference};
pub(crate) use edits::Edits;
pub(crate) use form::{FileForm, Form, Given, SecretKind, Section, VariableForm};
pub(crate) use network::{Network, OwnKeys, Unlisted};
pub(crate) use own_keys::OwnKeysRefused;
pub(crate) use rules::{MOST_CUSTOM_APIS, is_reserved_variable};
pub(crate) use run_access::{Hosts, KeyGrant, RunAccess};
pub(crate) use space_key::{SCOPES, Scope, SpaceKey};
pub(crate) use usable_by::{User, may_use};
