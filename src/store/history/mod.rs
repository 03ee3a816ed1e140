//! Audit lines, kept where people can search them.

mod hosts;
mod line;
mod open;
mod search;
mod terms;
mod write;

pub(crate) use hosts::HostVisits;
pub(crate) use open::History;
pub(crate) use search::Search;

#[cfg(test)]
mod tests;
