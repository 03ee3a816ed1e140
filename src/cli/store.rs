//! `moatgate store`: backs up the store, or copies it to PostgreSQL.

use std::path::{Path, PathBuf};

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
    /// Put a backup in the place of a stopped gateway's store, which is kept beside it
    Restore {
        /// A file that `store backup` wrote
        file: PathBuf,
    },
    /// Copy the SQLite store in state_dir into the empty PostgreSQL database that `store` names
    Copy,
}

pub(super) async fn execute(command: Command, origin: &Origin) -> Result<()> {
    let fixed = async || anyhow::Ok(Config::load(&origin.read()?).await?.fixed);
    match command {
        Command::Backup { file } => back_up(&file, origin).await,
        Command::Restore { file } => {
            let kept = StateDir::restore_store(&fixed().await?, &file).await?;
            let kept = kept.map(|kept| format!(" The old store is now {}.", kept.display())).unwrap_or_default();
            print(format!(
                "Restored {}. Members, keys and spaces that were removed since that backup are back.{kept}",
                file.display()
            ))
        }
        Command::Copy => {
            let rows = StateDir::copy_store(&fixed().await?).await?;
            print(format!("Copied {rows} rows. The SQLite store is unchanged, and no longer used."))
        }
    }
}

async fn back_up(file: &Path, origin: &Origin) -> Result<()> {
    let ConfigPaths { state_dir, has_shared_store, .. } = origin.paths()?;
    ensure!(!has_shared_store, "the store is in PostgreSQL; back it up with pg_dump");
    store::back_up(&StateDir::store_in(&state_dir), &std::path::absolute(file)?).await?;
    print(format!("Wrote {}. It opens only with the master key: back that up too.", file.display()))
}
