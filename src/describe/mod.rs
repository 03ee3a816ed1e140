//! Puts a version, a space's access and usage, a refusal or a reload into words.

mod access;
mod reload;
mod summary;
mod usage;
mod why;

pub(crate) use reload::{Report, SpacesBehind};
pub(crate) use summary::Summary;
pub(crate) use usage::{BudgetState, SpaceUsage};
pub(crate) use why::{cause_and_remedy, field};
