//! The commands that connect a team's keys.

pub(super) mod ai;
mod describe;
mod input;
pub(super) mod integration;
