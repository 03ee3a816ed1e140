//! When each space and key was last used, and which keys their vendors reject.

use std::collections::HashMap;

use anyhow::Result;
use sqlx::{AssertSqlSafe, query, query_as};

use super::{SpaceRow, Transaction, columns::tuples};
use crate::model::{Moment, Name};

const SPACES_PER_STATEMENT: usize = 64;

pub(crate) struct KeyUse {
    pub(crate) fingerprint: String,
    pub(crate) last_used_at: Moment,
    pub(crate) rejected_since: Option<Moment>,
}

impl Transaction {
    /// Give the spaces in order of name, so that two gateways lock their rows in the same order.
    pub(crate) async fn note_spaces_used(&mut self, spaces: &[Name], at: Moment) -> Result<()> {
        for spaces in spaces.chunks(SPACES_PER_STATEMENT) {
            let put = query(AssertSqlSafe(format!(
                "INSERT INTO space_use VALUES {} ON CONFLICT (space) DO UPDATE SET last_used_at = excluded.last_used_at",
                tuples(spaces.len(), 2)
            )));
            self.execute(spaces.iter().fold(put, |put, space| put.bind(&**space).bind(at.0))).await?;
        }
        Ok(())
    }

    pub(crate) async fn space_use(&mut self, spaces: &[SpaceRow]) -> Result<HashMap<String, Moment>> {
        let mut found = HashMap::new();
        for spaces in spaces.chunks(SPACES_PER_STATEMENT) {
            let sql = format!("SELECT space, last_used_at FROM space_use WHERE space IN {}", tuples(1, spaces.len()));
            let select = spaces.iter().fold(query_as(AssertSqlSafe(sql)), |select, space| select.bind(&*space.name));
            found.extend(select.fetch_all(&mut *self.sql).await?.into_iter().map(|(name, at)| (name, Moment(at))));
        }
        Ok(found)
    }

    /// By the key's ID.
    pub(crate) async fn key_use(&mut self, team: &str) -> Result<HashMap<String, KeyUse>> {
        let select = query_as("SELECT id, fingerprint, last_used_at, rejected_since FROM key_use WHERE team = $1");
        let read = |(id, fingerprint, used, rejected)| {
            (id, KeyUse { fingerprint, last_used_at: Moment(used), rejected_since: Moment::unless_zero(rejected) })
        };
        Ok(select.bind(team).fetch_all(&mut *self.sql).await?.into_iter().map(read).collect())
    }

    pub(crate) async fn put_key_use(&mut self, team: &str, id: &str, row: &KeyUse) -> Result<()> {
        let put = query(
            "INSERT INTO key_use VALUES ($1, $2, $3, $4, $5) \
             ON CONFLICT (team, id) DO UPDATE SET fingerprint = $3, last_used_at = $4, rejected_since = $5",
        );
        let put = put.bind(team).bind(id).bind(&row.fingerprint).bind(row.last_used_at.0);
        self.execute(put.bind(Moment::or_zero(row.rejected_since))).await
    }
}
