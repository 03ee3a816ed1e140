//! The decision on a request, in two steps: [`read`] turns it into an [`Intent`], and [`decide`] turns that and a
//! [`Grant`] into a [`Permit`] or a [`Refusal`]. No I/O, no secrets.

pub(crate) mod access;
mod asking;
mod evaluate;
pub(crate) mod form;
mod git;
mod grant;
mod graphql;
mod hazard;
mod intent;
pub(crate) mod json;
pub(crate) mod minting;
pub(crate) mod models;
pub(crate) mod overrides;
mod own_key;
pub(crate) mod path;
mod permit;
mod presented;
mod read;
mod refusal;
#[cfg(test)]
mod respelling_tests;
mod route;
mod spending;
mod team_keys;
#[cfg(test)]
mod tests;
mod vendor_rules;
mod view;

pub(crate) use asking::{Consent, StandingApproval};
pub(crate) use grant::Grant;
pub(crate) use hazard::Hazard;
pub(crate) use intent::{Intent, ServerName};
pub(crate) use permit::{Permit, decide};
pub(crate) use presented::PlaceholderOwner;
pub(crate) use read::read;
pub(crate) use refusal::{Halt, Question, Reason, Refusal, Ruling};
pub(crate) use spending::{ModelCall, SocketCall, Spending, Terms};
pub(crate) use team_keys::{KeyId, KeyOptions, ServiceKey, TeamKeys};
pub(crate) use vendor_rules::{KeyVisitor, RulesOf, VendorRules};
pub(crate) use view::{Content, ReadWithBody, RequestView};
