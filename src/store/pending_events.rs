//! Audit lines that were committed with their changes, and are not yet known to be in the log.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use sqlx::{AssertSqlSafe, query, query_as};

use super::{Store, Transaction, columns::tuples};

const ROWS_PER_STATEMENT: usize = 64;

pub(crate) struct PendingEvent {
    pub(crate) id: String,
    pub(crate) line: String,
}

impl Transaction {
    pub(crate) async fn add_pending_events(&mut self, gateway: &str, events: &[PendingEvent]) -> Result<()> {
        let mut stored_at = microseconds_at(Duration::ZERO);
        for events in events.chunks(ROWS_PER_STATEMENT) {
            let mut insert =
                query(AssertSqlSafe(format!("INSERT INTO pending_events VALUES {}", tuples(events.len(), 4))));
            for event in events {
                stored_at += 1;
                insert = insert.bind(&event.id).bind(gateway).bind(stored_at).bind(&event.line);
            }
            self.execute(insert).await?;
        }
        Ok(())
    }

    /// Oldest first, each with its process: those of a gateway and of its processes, which are `GATEWAY#ID`, and any other
    /// that has reached an age.
    pub(crate) async fn pending_events(
        &mut self,
        gateway: &str,
        others_age: Duration,
    ) -> Result<Vec<(String, PendingEvent)>> {
        let select = query_as(
            "SELECT gateway, id, line FROM pending_events WHERE substr(gateway || '#', 1, length($1)) = $1 OR stored_at <= $2 ORDER BY stored_at",
        );
        let rows =
            select.bind(format!("{gateway}#")).bind(microseconds_at(others_age)).fetch_all(&mut *self.sql).await?;
        Ok(rows.into_iter().map(|(gateway, id, line)| (gateway, PendingEvent { id, line })).collect())
    }

    pub(crate) async fn delete_pending_events(&mut self, ids: &[String]) -> Result<()> {
        for ids in ids.chunks(ROWS_PER_STATEMENT) {
            let delete =
                query(AssertSqlSafe(format!("DELETE FROM pending_events WHERE id IN {}", tuples(1, ids.len()))));
            self.execute(ids.iter().fold(delete, |delete, id| delete.bind(id))).await?;
        }
        Ok(())
    }
}

impl Store {
    /// Commits about as much as a large save does, and leaves nothing behind.
    pub(crate) async fn try_writing(&self) -> Result<()> {
        let mut transaction = self.write_rows().await?;
        let probe = PendingEvent { id: crate::credentials::random_hex::<8>(), line: " ".repeat(64 << 10) };
        transaction.add_pending_events("", std::slice::from_ref(&probe)).await?;
        transaction.delete_pending_events(&[probe.id]).await?;
        transaction.commit().await
    }
}

/// The time that lies `age` in the past.
fn microseconds_at(age: Duration) -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_micros() as i64
}
