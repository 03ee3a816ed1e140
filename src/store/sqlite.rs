//! The store as a file.

use std::{os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{AnyPool, any::AnyPoolOptions};

use super::{Store, transaction::without_cause_chain};
use crate::{credentials::MasterKey, system::files};

const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";

impl Store {
    pub(crate) async fn in_file(path: &Path, master: Arc<MasterKey>) -> Result<Self> {
        let label = path.display().to_string();
        let opening = async {
            // The file is created here because SQLite would make it world-readable. Its journals get the same mode.
            files::open_or_create_private(path)?;
            anyhow::Ok((connect(&url(path)).await?, connect(&url(path)).await?, connect(&url(path)).await?))
        };
        let (writers, readers, follower) = opening.await.with_context(|| format!("cannot open the store {label}"))?;
        Ok(Self { writers, readers, follower, master, label, postgres: None })
    }

    pub(crate) async fn in_memory(master: Arc<MasterKey>) -> Result<Self> {
        // Readers and writers share one pool, because a second connection would get a database of its own.
        let pool = connect("sqlite::memory:").await?;
        let label = "in memory".to_owned();
        Ok(Self { writers: pool.clone(), readers: pool.clone(), follower: pool, master, label, postgres: None })
    }
}

/// Writes a consistent copy into an empty file, even while a gateway is using the database.
pub(super) async fn copy_file(database: &Path, copy: &Path) -> Result<()> {
    let (pool, name) = (connect(&url(database)).await?, copy.to_str().context("its path is not UTF-8")?);
    let result = sqlx::query("VACUUM INTO $1").bind(name).execute(&pool).await;
    pool.close().await;
    result.map(drop).map_err(without_cause_chain)
}

pub(super) fn url(path: &Path) -> String {
    format!("sqlite://{}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC))
}

async fn connect(url: &str) -> Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let options = AnyPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
    let options = options.test_before_acquire(false);
    let pool = options.connect(url).await.map_err(without_cause_chain)?;
    // The pragmas run here rather than in `after_connect`, whose errors the pool hides behind a time-out.
    sqlx::raw_sql(PRAGMAS).execute(&pool).await.map_err(without_cause_chain)?;
    Ok(pool)
}
