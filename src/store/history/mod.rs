//! Audit lines, kept where people can search them.

mod open;
mod search;
mod write;

pub(crate) use open::History;
pub(crate) use search::{HostVisits, Search};
