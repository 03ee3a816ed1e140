//! Puts a version, a change, a space's access and usage, a refusal or a reload into words.

mod access;
pub(crate) mod changes;
mod reload;
mod summary;
mod usage;
mod why;

pub(crate) use reload::{Report, SpacesBehind};
pub(crate) use summary::Summary;
pub(crate) use usage::{BudgetState, SpaceUsage};
pub(crate) use why::{cause_and_remedy, endpoint, field, push_of};
