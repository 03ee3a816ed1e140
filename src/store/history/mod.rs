//! Audit lines, kept where people can search them.

mod line;
mod open;
mod search;
mod terms;
mod write;

pub(crate) use open::History;
pub(crate) use search::{HostVisits, Search};

#[cfg(test)]
mod tests;
