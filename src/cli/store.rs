//! `moatgate store`: backs up the store, or copies it to PostgreSQL.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::output::print;
use crate::{
    config::{Config, ConfigPaths, Origin},
    control::StateDir,
    store,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Write a consistent copy of the store, whether or not the gateway is running
    Backup {
        /// The file to make
        file: PathBuf,
    },
    /// Copy the SQLite store in state_dir into the empty PostgreSQL database that `store` names
    Copy,
}

pub(super) async fn execute(command: Command, origin: &Origin) -> Result<()> {
    let Command::Backup { file } = command else {
        let rows = StateDir::copy_store(&Config::load(&origin.read()?).await?.fixed).await?;
        return print(format!("Copied {rows} rows. The SQLite store is unchanged, and no longer used."));
    };
    let ConfigPaths { state_dir, has_shared_store, .. } = origin.paths()?;
    ensure!(!has_shared_store, "the store is in PostgreSQL; back it up with pg_dump");
    store::back_up(&StateDir::store_in(&state_dir), &std::path::absolute(&file)?).await?;
    print(format!("Wrote {}. It opens only with the master key: back that up too.", file.display()))
}
