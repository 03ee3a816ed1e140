//! `moatgate run`: runs one command with placeholders, behind a private gateway or a remote one.

mod codex;
mod command;
mod gateways;
mod isolated;
mod refusals;
mod secrets;
mod variables;

pub(super) use command::{Args, execute};
