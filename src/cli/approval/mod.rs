//! `moatgate approval`.

mod command;
mod describe;
mod watch;

pub(super) use command::{Command, execute};
