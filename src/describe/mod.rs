//! Puts a version, a space's access and usage, or a reload into words.

mod access;
mod reload;
mod summary;
mod usage;

pub(crate) use reload::Report;
pub(crate) use summary::Summary;
pub(crate) use usage::{BudgetState, SpaceUsage};
