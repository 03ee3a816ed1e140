//! Environments, their versions and spaces, in SQL. It keeps rows; the rules are `control`'s.

mod changes;
mod copy;
mod environments;
mod postgres;
mod schema;
mod setups;
mod spaces;
mod sqlite;
mod versions;

use std::{str::FromStr, sync::Arc};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sqlx::{Any, AnyPool};

pub(crate) use changes::{ChangedSpaces, Cursor};
pub(crate) use environments::EnvironmentRow;
pub(crate) use setups::{SetupRow, SetupState};
pub(crate) use spaces::{ConfigPin, KeyState, SpaceRow, UpgradeScope};
pub(crate) use sqlite::back_up;
pub(crate) use versions::{Unreadable, VersionRow};

use crate::{credentials::MasterKey, model::Secret};

pub(crate) struct Store {
    writers: AnyPool,
    /// A pool of their own, so that reads never queue behind a write that is waiting for its lock.
    readers: AnyPool,
    master: Arc<MasterKey>,
    /// How messages name it.
    label: String,
    /// Its URL, if it is in PostgreSQL.
    shared: Option<Secret>,
}

/// Dropping it undoes what it wrote.
pub(crate) struct Transaction {
    sql: sqlx::Transaction<'static, Any>,
    master: Arc<MasterKey>,
    is_shared: bool,
}

/// Which writer may edit a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Owner {
    Api,
    Config,
    /// The config file declared it once, and may again.
    Undeclared,
    /// The `base` that a team gets by itself, until one writer edits it.
    Nobody,
}

/// Up to `limit` rows that sort after `after`.
#[derive(Clone, Copy)]
pub(crate) struct Page<'a> {
    pub(crate) after: &'a str,
    pub(crate) limit: u32,
}

impl Store {
    pub(crate) fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    pub(crate) async fn read(&self) -> Result<Transaction> {
        self.begin(&self.readers, if self.is_shared() { postgres::BEGIN_READ } else { "BEGIN" }).await
    }

    /// Keeps other writers out until it ends.
    pub(crate) async fn write(&self) -> Result<Transaction> {
        self.begin(&self.writers, if self.is_shared() { postgres::BEGIN_WRITE } else { "BEGIN IMMEDIATE" }).await
    }

    /// For writes that no snapshot reflects. In PostgreSQL it takes no lock, so the caller locks the rows it needs.
    pub(crate) async fn write_rows(&self) -> Result<Transaction> {
        self.begin(&self.writers, if self.is_shared() { postgres::BEGIN_ROW_WRITE } else { "BEGIN IMMEDIATE" }).await
    }

    async fn begin(&self, pool: &AnyPool, statement: &'static str) -> Result<Transaction> {
        let sql = pool.begin_with(statement).await.map_err(plain)?;
        Ok(Transaction { sql, master: self.master.clone(), is_shared: self.is_shared() })
    }

    pub(crate) async fn close(&self) {
        // A database that has vanished must not hold up the exit.
        let closing = async {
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

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(crate) fn master(&self) -> &MasterKey {
        &self.master
    }
}

/// As in `($1,$2),($3,$4)`.
fn tuples(rows: usize, columns: usize) -> String {
    let tuple = |row| (1..=columns).map(|column| format!("${}", row * columns + column)).collect::<Vec<_>>().join(",");
    format!("({})", (0..rows).map(tuple).collect::<Vec<_>>().join("),("))
}

fn parse<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| anyhow!("the store holds a damaged value: {text:?}"))
}

/// An enum's variant as the word that its column holds.
fn to_word(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

fn from_word<T: DeserializeOwned>(word: String) -> Result<T> {
    Ok(serde_json::from_value(word.into())?)
}

/// sqlx's errors print their cause and also chain it, which would say it twice.
fn plain(error: sqlx::Error) -> anyhow::Error {
    error.as_database_error().map_or_else(|| anyhow!("{error}"), |error| anyhow!("{}", error.message()))
}
