//! How much of history each team takes, and each part of a team: a space's traffic, or the team's changes.
//!
//! When history is full, whoever has far more than the others gives up their own oldest lines. So a flood pushes out
//! little but itself.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as, raw_sql};

use crate::store::columns::tuples;

// No space has either name.
const WHOLE_TEAM: &str = "*";
const CHANGES: &str = "+";
/// The part that a row of `history` belongs to.
pub(super) const PART: &str = "CASE WHEN decision = '' THEN '+' ELSE space END";
const ROWS_PER_INSERT: usize = 64;

pub(super) struct Share {
    pub(super) team: String,
    part: String,
    pub(super) first_id: i64,
}

/// What a transaction adds to each share or takes from it, with the lowest ID that it has seen there.
#[derive(Default)]
pub(super) struct ShareChanges<'a>(BTreeMap<(&'a str, &'a str), (i64, i64)>);

pub(super) fn part_of<'a>(space: &'a str, decision: &str) -> &'a str {
    if decision.is_empty() { CHANGES } else { space }
}

impl<'a> ShareChanges<'a> {
    pub(super) fn add(&mut self, team: &'a str, part: &'a str, id: i64, bytes: i64) {
        for part in [part, WHOLE_TEAM] {
            self.0.entry((team, part)).or_insert((0, id)).0 += bytes;
        }
    }

    pub(super) async fn save(self, sql: &mut AnyConnection) -> Result<()> {
        for rows in Vec::from_iter(self.0).chunks(ROWS_PER_INSERT) {
            let mut insert = query_as(AssertSqlSafe(format!(
                "INSERT INTO history_shares VALUES {} ON CONFLICT (part, team) \
                 DO UPDATE SET bytes = history_shares.bytes + excluded.bytes RETURNING team, part, bytes",
                tuples(rows.len(), 4)
            )));
            for ((team, part), (bytes, first_id)) in rows {
                insert = insert.bind(*team).bind(*part).bind(bytes).bind(first_id);
            }
            let shares: Vec<(String, String, i64)> = insert.fetch_all(&mut *sql).await?;
            for (team, part, _) in shares.into_iter().filter(|(.., bytes)| *bytes <= 0) {
                Share { team, part, first_id: 0 }.forget(sql).await?;
            }
        }
        Ok(())
    }
}

impl Share {
    /// The largest team, if it has over a quarter of `size`. It is only a part of that if the changes have over half,
    /// or a space has over an eighth. A smaller one's lines would be too far apart to drop them quickly.
    pub(super) async fn too_large(sql: &mut AnyConnection, size: i64) -> Result<Option<Self>> {
        let select = query_as(
            "SELECT team, bytes, first_id FROM history_shares WHERE part = $1 AND bytes > $2 ORDER BY bytes DESC LIMIT 1",
        );
        let largest: Option<(String, i64, i64)> =
            select.bind(WHOLE_TEAM).bind(size / 4).fetch_optional(&mut *sql).await?;
        let Some((team, bytes, first_id)) = largest else { return Ok(None) };
        let select = query_as(
            "SELECT part, first_id FROM history_shares WHERE team = $1 AND bytes > $2 AND part <> $3 \
             AND (part <> $4 OR bytes > 4 * $2) ORDER BY bytes DESC LIMIT 1",
        );
        let part = select.bind(&team).bind(bytes / 8).bind(WHOLE_TEAM).bind(CHANGES).fetch_optional(&mut *sql).await?;
        let (part, first_id) = part.unwrap_or((WHOLE_TEAM.to_owned(), first_id));
        Ok(Some(Self { team, part, first_id }))
    }

    /// A whole team gives up only its traffic.
    pub(super) fn gives_up(&self, part: &str) -> bool {
        if self.part == WHOLE_TEAM { part != CHANGES } else { part == self.part }
    }

    /// Moves `first_id` up to its oldest line. False if it has none.
    pub(super) async fn find_oldest(&mut self, sql: &mut AnyConnection) -> Result<bool> {
        let (is, part) = if self.part == WHOLE_TEAM { ("<>", CHANGES) } else { ("=", &*self.part) };
        let select = query_as(AssertSqlSafe(format!(
            "SELECT id FROM history WHERE id >= $1 AND team = $2 AND {PART} {is} $3 ORDER BY id LIMIT 1"
        )));
        let Some((oldest,)) = select.bind(self.first_id).bind(&self.team).bind(part).fetch_optional(&mut *sql).await?
        else {
            return self.forget(sql).await.map(|()| false);
        };
        self.first_id = oldest;
        let update = query("UPDATE history_shares SET first_id = $3 WHERE team = $1 AND part = $2");
        update.bind(&self.team).bind(&self.part).bind(self.first_id).execute(sql).await?;
        Ok(true)
    }

    async fn forget(&self, sql: &mut AnyConnection) -> Result<()> {
        let delete = query("DELETE FROM history_shares WHERE team = $1 AND part = $2");
        Ok(delete.bind(&self.team).bind(&self.part).execute(sql).await.map(drop)?)
    }
}

/// For a history that was written without shares.
pub(super) async fn count_if_missing(sql: &mut AnyConnection) -> Result<()> {
    if query("SELECT 1 FROM history_shares LIMIT 1").fetch_optional(&mut *sql).await?.is_none() {
        let count = format!(
            "INSERT INTO history_shares SELECT team, {PART}, SUM(bytes), MIN(id) FROM history GROUP BY 1, 2; \
             INSERT INTO history_shares SELECT team, '{WHOLE_TEAM}', SUM(bytes), MIN(first_id) FROM history_shares GROUP BY team"
        );
        raw_sql(AssertSqlSafe(count)).execute(sql).await?;
    }
    Ok(())
}
