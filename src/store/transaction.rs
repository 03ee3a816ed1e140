//! An open store, and its transactions.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use sqlx::{Any, AnyPool, any::AnyArguments};

use super::{postgres::Relay, preloaded::Preloaded};
use crate::credentials::MasterKey;

// How PostgreSQL begins each kind of transaction.
const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ";
/// The advisory lock admits one writer at a time, and the time-outs free it if that writer vanishes.
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '45s'; \
    SET LOCAL idle_in_transaction_session_timeout = '30s'; SELECT pg_advisory_xact_lock(hashtext('moatgate'))";
const BEGIN_ROW_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '5s'; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'";

pub(super) type Query<'a> = sqlx::query::Query<'a, Any, AnyArguments>;

pub(crate) struct Store {
    pub(super) writers: AnyPool,
    /// Readers have a pool of their own, so that they never queue behind a write that is waiting for its lock.
    pub(super) readers: AnyPool,
    /// Only for asking what is newest, so that a queue of reads is never taken for an outage.
    pub(super) follower: AnyPool,
    pub(super) master: Arc<MasterKey>,
    /// How messages name the store.
    pub(super) label: String,
    pub(super) postgres: Option<Arc<Relay>>,
}

/// An open transaction. Dropping it without a commit undoes what it wrote.
pub(crate) struct Transaction {
    pub(super) sql: sqlx::Transaction<'static, Any>,
    pub(super) master: Arc<MasterKey>,
    pub(super) is_shared: bool,
    pub(super) preloaded: Preloaded,
}

impl Store {
    pub(crate) fn is_shared(&self) -> bool {
        self.postgres.is_some()
    }

    pub(crate) fn master(&self) -> &MasterKey {
        &self.master
    }

    pub(crate) async fn read(&self) -> Result<Transaction> {
        self.begin(&self.readers, if self.is_shared() { BEGIN_READ } else { "BEGIN" }).await
    }

    /// Begins a write, which keeps other writers out until it ends.
    pub(crate) async fn write(&self) -> Result<Transaction> {
        self.begin(&self.writers, if self.is_shared() { BEGIN_WRITE } else { "BEGIN IMMEDIATE" }).await
    }

    /// Begins a write that no snapshot reflects. In PostgreSQL it takes no lock, so the caller locks the rows it needs.
    pub(crate) async fn write_rows(&self) -> Result<Transaction> {
        self.begin(&self.writers, if self.is_shared() { BEGIN_ROW_WRITE } else { "BEGIN IMMEDIATE" }).await
    }

    async fn begin(&self, pool: &AnyPool, statement: &'static str) -> Result<Transaction> {
        let sql = pool.begin_with(statement).await.map_err(without_cause_chain)?;
        let preloaded = Preloaded::default();
        Ok(Transaction { sql, master: self.master.clone(), is_shared: self.is_shared(), preloaded })
    }

    pub(crate) async fn close(&self) {
        // A database that has vanished must not hold up the exit.
        let closing = async {
            self.follower.close().await;
            self.readers.close().await;
            self.writers.close().await;
        };
        let _ = tokio::time::timeout(std::time::Duration::from_secs(2), closing).await;
    }
}

impl Transaction {
    /// Returns once the writes are on disk.
    pub(crate) async fn commit(self) -> Result<()> {
        Ok(self.sql.commit().await?)
    }

    pub(super) async fn execute(&mut self, statement: Query<'_>) -> Result<()> {
        statement.execute(&mut *self.sql).await?;
        Ok(())
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(crate) fn master(&self) -> &MasterKey {
        &self.master
    }
}

/// Keeps only an error's message. sqlx's errors print their cause and also chain it, which would say it twice.
pub(super) fn without_cause_chain(error: sqlx::Error) -> anyhow::Error {
    error.as_database_error().map_or_else(|| anyhow!("{error}"), |error| anyhow!("{}", error.message()))
}
