//! `moatgate ca`: rotates the CA, and retires the old ones.

use anyhow::Result;

use super::output::print;
use crate::{config::Origin, tls::rotation};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a new CA, which spaces that have only the old one also trust
    Rotate,
    /// Drop the old CAs, once every space has the new bundle
    Retire,
}

pub(super) fn execute(command: &Command, origin: &Origin) -> Result<()> {
    let folder = origin.paths()?.ca_dir;
    let done = match command {
        Command::Rotate => rotation::rotate(&folder).map(|()| "Made a new CA"),
        Command::Retire => rotation::retire(&folder).map(|()| "Dropped the old CAs"),
    };
    print(format!(
        "{} in {}. Copy that folder to any other gateways, then run `moatgate reload` on each.",
        done?,
        folder.display()
    ))
}
