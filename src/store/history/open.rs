//! Where history is: in a file beside the SQLite store, or in PostgreSQL. It has connections of its own, so that it
//! never holds up a change.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result};
use sqlx::{AnyPool, AssertSqlSafe, any::AnyPoolOptions, raw_sql};
use tokio::sync::OnceCell;

use super::shares;
use crate::{
    model::Secret,
    store::{Store, sqlite, transaction::without_cause_chain},
    system::files,
};

const SCHEMA: &str = include_str!("schema.sql");
/// The audit log is the durable record, so a commit here does not wait for the disk.
const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 4000";
const TIME_LIMITS: &str = "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '10s'";
const READERS: u32 = 3;

pub(crate) struct History {
    /// `None` in PostgreSQL.
    pub(super) file: Option<PathBuf>,
    url: Secret,
    /// They are opened on first use, so that a history that cannot be opened stops nothing else.
    pools: OnceCell<Pools>,
    is_damaged: AtomicBool,
}

pub(super) struct Pools {
    pub(super) writer: AnyPool,
    pub(super) readers: AnyPool,
}

impl History {
    pub(crate) fn beside(store: &Store, state_dir: &Path) -> Self {
        match store.postgres.as_ref().map(|relay| relay.url.clone()) {
            Some(url) => Self { file: None, url, pools: OnceCell::new(), is_damaged: false.into() },
            None => Self::in_folder(state_dir),
        }
    }

    pub(crate) fn in_folder(state_dir: &Path) -> Self {
        let file = Self::file_in(state_dir);
        let url = Secret::new(sqlite::url(&file));
        Self { file: Some(file), url, pools: OnceCell::new(), is_damaged: false.into() }
    }

    pub(crate) fn file_in(state_dir: &Path) -> PathBuf {
        state_dir.join("history.db")
    }

    /// Once a read or a write has met damage, it stays so, even while the rest of the file works.
    pub(crate) fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    pub(super) fn noting_damage<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            let text = format!("{error:#}");
            if !["image is malformed", "not a database"].iter().any(|words| text.contains(words)) {
                return error;
            }
            self.is_damaged.store(true, Relaxed);
            anyhow::anyhow!("history.db is damaged. Stop the gateway, and move history.db* away or restore a backup")
        })
    }

    pub(super) async fn pools(&self) -> Result<&Pools> {
        let place = || self.file.as_ref().map_or("PostgreSQL".to_owned(), |file| file.display().to_string());
        self.pools.get_or_try_init(|| self.open()).await.or_else(|error| {
            self.noting_damage(Err(anyhow::anyhow!("cannot open the history in {}: {error:#}", place())))
        })
    }

    async fn open(&self) -> Result<Pools> {
        sqlx::any::install_default_drivers();
        let (setup, schema) = match &self.file {
            Some(file) => {
                files::open_or_create_private(file).context("cannot make the file")?;
                // SQLite ends each index with the row's ID by itself.
                ("PRAGMA cache_size = -4096", format!("{PRAGMAS}; {}", SCHEMA.replace(", id)", ")")))
            }
            None => (
                TIME_LIMITS,
                format!(
                    "SELECT pg_advisory_xact_lock(hashtext('moatgate history')); {}",
                    SCHEMA.replace("INTEGER", "BIGINT")
                ),
            ),
        };
        let pool = |size| {
            let options = AnyPoolOptions::new().max_connections(size).acquire_timeout(Duration::from_secs(10));
            let options = options.after_connect(move |connection, _| {
                // The pool would hide an error here behind a time-out. The first statement meets the same one.
                Box::pin(async move { raw_sql(setup).execute(connection).await.map(drop).or(Ok(())) })
            });
            // The one writer of a file keeps its connection, and with it the pragmas.
            let options =
                if self.file.is_some() && size == 1 { options.idle_timeout(None).max_lifetime(None) } else { options };
            options.connect_lazy(self.url.expose())
        };
        let pools = Pools { writer: pool(1)?, readers: pool(READERS)? };
        // Making an index that exists would still lock the table against the other gateways' writes.
        if self.file.is_some() || raw_sql("SELECT 1 FROM history_shares LIMIT 1").execute(&pools.writer).await.is_err()
        {
            raw_sql(AssertSqlSafe(schema)).execute(&pools.writer).await.map_err(without_cause_chain)?;
            let mut sql = pools.writer.begin().await?;
            raw_sql("UPDATE history_total SET bytes = bytes").execute(&mut *sql).await?;
            shares::count_if_missing(&mut sql).await?;
            sql.commit().await?;
            // Nothing else would ever delete the sums that commit e029ea1 kept. A newer history has no such table.
            let _ = raw_sql("DELETE FROM history_hosts").execute(&pools.writer).await;
        }
        Ok(pools)
    }

    pub(crate) async fn close(&self) {
        if let Some(pools) = self.pools.get() {
            tokio::join!(pools.readers.close(), pools.writer.close());
        }
    }
}
