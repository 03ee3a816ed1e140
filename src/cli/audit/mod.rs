//! `moatgate audit` and `moatgate why`: what spaces did, and what changed.

mod command;
mod file;
mod filters;
mod history;
mod table;
pub(super) mod why;

pub(super) use command::{Args, execute};
