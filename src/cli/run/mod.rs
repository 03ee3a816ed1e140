//! `moatgate run`: runs one command with placeholders, behind a private gateway.

mod codex;
mod command;
mod variables;

pub(super) use command::{Args, execute};
