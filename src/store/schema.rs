//! Bringing a store up to this release's format.

use anyhow::{Context, Result, anyhow, ensure};
use sqlx::{AssertSqlSafe, query, query_as, raw_sql};

use super::{Store, Transaction, transaction::without_cause_chain};

/// This list is only ever appended to. A store's format is the number of migrations that it has had.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/0001_environments.sql"),
    include_str!("migrations/0002_setup.sql"),
    include_str!("migrations/0003_changes.sql"),
    include_str!("migrations/0004_pending_events.sql"),
    include_str!("migrations/0005_usage.sql"),
    include_str!("migrations/0006_teams.sql"),
    include_str!("migrations/0007_approvals.sql"),
    include_str!("migrations/0008_dashboard.sql"),
    include_str!("migrations/0009_approval_requests.sql"),
    include_str!("migrations/0010_history_names.sql"),
];

impl Store {
    /// False for a store that is empty.
    pub(crate) async fn has_older_format(&self) -> bool {
        let found = query_as("SELECT format FROM gateway").fetch_one(&self.readers).await;
        found.is_ok_and(|(format,): (i64,)| format < MIGRATIONS.len() as i64)
    }

    /// Begins the first transaction: checks the store's format and master key, and migrates it.
    /// Also says whether the store was empty.
    pub(crate) async fn upgrade(&self) -> Result<(Transaction, bool)> {
        let upgrading = async {
            let mut transaction = self.write().await?;
            let was_empty = transaction.migrate().await?;
            anyhow::Ok((transaction, was_empty))
        };
        upgrading.await.with_context(|| format!("cannot use the store {}", self.label))
    }
}

impl Transaction {
    async fn migrate(&mut self) -> Result<bool> {
        let sql = &mut *self.sql;
        let key_check = self.master.fingerprint("store", "");
        let create = "CREATE TABLE IF NOT EXISTS gateway (format BIGINT NOT NULL, key_check TEXT NOT NULL)";
        query(create).execute(&mut *sql).await.map_err(|error| {
            const NOT_ALLOWED: &str = "42501";
            let is_not_allowed =
                error.as_database_error().and_then(|it| it.code()).is_some_and(|code| code == NOT_ALLOWED);
            let remedy = ". Make this role the database's owner, or run `GRANT CREATE ON SCHEMA public TO ROLE` there";
            anyhow!("{}{}", without_cause_chain(error), if is_not_allowed { remedy } else { "" })
        })?;
        let select = query_as("SELECT format, key_check FROM gateway");
        let found = select.fetch_optional(&mut *sql).await.map_err(without_cause_chain)?;
        let (format, stored_check): (i64, String) = match found {
            Some(found) => found,
            None => {
                query("INSERT INTO gateway VALUES (0, $1)").bind(&key_check).execute(&mut *sql).await?;
                (0, key_check.clone())
            }
        };
        let newest = MIGRATIONS.len() as i64;
        ensure!(
            format <= newest,
            "a newer release wrote it (format {format}; this one reads up to {newest}). Run that release, or restore a backup"
        );
        ensure!(stored_check == key_check, "it was written with another master key. Put that key back");
        for migration in MIGRATIONS.iter().skip(format.try_into()?) {
            // The C collation makes PostgreSQL sort lists in the same order as SQLite.
            let text_type = if self.is_shared { " TEXT COLLATE \"C\"" } else { " TEXT" };
            let migration = migration.replace(" TEXT", text_type);
            raw_sql(AssertSqlSafe(migration)).execute(&mut *sql).await.map_err(without_cause_chain)?;
            query("UPDATE gateway SET format = format + 1").execute(&mut *sql).await?;
        }
        Ok(format == 0)
    }
}
