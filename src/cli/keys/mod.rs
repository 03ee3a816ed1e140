//! The commands that connect a team's keys.

pub(super) mod ai;
mod describe;
pub(super) mod input;
pub(super) mod integration;
