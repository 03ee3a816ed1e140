//! Adding lines to history, each of them once.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sqlx::{Any, AnyConnection, AssertSqlSafe, any::AnyArguments, query, query::Query, query_as, query_scalar};

use super::{
    History,
    line::Line,
    shares::ShareChanges,
    terms::{Additions, term},
};
use crate::{
    model::Moment,
    store::columns::{tuples, unnumbered_tuples},
    system::files,
};

const ROWS_PER_INSERT: usize = 64;
/// With less room on the disk than the first, history only counts traffic. It leaves the second to the store.
const ROOM_FOR_TRAFFIC: u64 = 64 << 20;
const ROOM_FOR_CHANGES: u64 = 4 << 20;
const OR_APPEND: &str = "ON CONFLICT (block, team, term) DO UPDATE \
     SET positions = history_terms.positions || excluded.positions, last_id = excluded.last_id";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HistoryBatch {
    /// The process that made it, and its place among that one's batches. With these it is safe to add it again.
    pub(crate) number: Option<(String, i64)>,
    pub(crate) lines: Vec<String>,
    /// How many of each team's lines were left out.
    pub(crate) missed: BTreeMap<Box<str>, u64>,
}

impl HistoryBatch {
    pub(crate) fn of(lines: Vec<String>) -> Self {
        Self { lines, ..Self::default() }
    }

    /// The same batch with its lines about traffic only counted.
    pub(crate) fn without_traffic(&self) -> Self {
        let mut batch = self.clone();
        batch.lines.retain(|json| {
            let Some(line) = Line::read(json).filter(Line::is_traffic) else { return true };
            *batch.missed.entry(line.team().into()).or_default() += 1;
            false
        });
        batch
    }
}

impl History {
    /// Returns about how many bytes history now takes, or 0 if it had the batch already.
    pub(crate) async fn add(&self, batch: &HistoryBatch, now: Moment) -> Result<u64> {
        let room = self.file.as_ref().and_then(|file| file.parent()).map_or(u64::MAX, files::free_bytes);
        ensure!(room > ROOM_FOR_CHANGES, "the disk is nearly full");
        let smaller = (room <= ROOM_FOR_TRAFFIC).then(|| batch.without_traffic());
        self.noting_damage(self.write(smaller.as_ref().unwrap_or(batch), now).await)
    }

    async fn write(&self, batch: &HistoryBatch, now: Moment) -> Result<u64> {
        let mut sql = self.pools().await?.writer.begin().await?;
        let lock = query_as(
            "UPDATE history_total SET stored_at = CASE WHEN stored_at > $1 THEN stored_at ELSE $1 END RETURNING last_id, stored_at",
        );
        let (old_last_id, stored_at): (i64, i64) = lock.bind(now.0).fetch_one(&mut *sql).await?;
        if let Some((writer, number)) = &batch.number {
            let claim = query(
                "INSERT INTO history_writers VALUES ($1, $2, $3) \
                 ON CONFLICT (writer) DO UPDATE SET batch = $2, stored_at = $3 WHERE history_writers.batch < $2",
            );
            if claim.bind(writer).bind(number).bind(stored_at).execute(&mut *sql).await?.rows_affected() == 0 {
                return Ok(0);
            }
        }
        let mut lines = without_known_changes(&mut sql, &batch.lines).await?;
        lines.sort_by_key(|line| line.at);

        let (mut id, mut added_bytes) = (old_last_id, 0);
        let (mut terms, mut shares) = (Additions::default(), ShareChanges::default());
        for lines in lines.chunks(ROWS_PER_INSERT) {
            let mut insert = self.insert("history", lines.len(), 12, "");
            for line in lines {
                id += 1;
                let bytes = (line.bytes() + terms.add(id, line)) as i64;
                added_bytes += bytes;
                shares.add(line.team(), line.part(), id, bytes);
                insert = insert.bind(id).bind(line.at).bind(bytes).bind(line.port());
                insert = line.columns().into_iter().fold(insert, Query::bind);
            }
            insert.execute(&mut *sql).await?;
        }
        self.add_terms(&mut sql, terms).await?;
        shares.save(&mut sql).await?;
        added_bytes += self.sum_hosts(&mut sql, old_last_id + 1..=id).await?;
        for (team, lines) in &batch.missed {
            let count = query(
                "INSERT INTO history_gaps VALUES ($1, $2, $3) ON CONFLICT (team, minute) DO UPDATE SET lines = history_gaps.lines + $3",
            );
            count.bind(&**team).bind(now.0 / 60_000).bind(lines.cast_signed()).execute(&mut *sql).await?;
        }
        let note_time = query("INSERT INTO history_batches VALUES ($1, $2) ON CONFLICT DO NOTHING");
        note_time.bind(id).bind(stored_at).execute(&mut *sql).await?;
        let total = query_scalar("UPDATE history_total SET last_id = $1, bytes = bytes + $2 RETURNING bytes");
        let bytes: i64 = total.bind(id).bind(added_bytes).fetch_one(&mut *sql).await?;
        sql.commit().await?;
        Ok(bytes.unsigned_abs())
    }

    pub(super) async fn add_terms(&self, sql: &mut AnyConnection, terms: Additions<'_>) -> Result<()> {
        for rows in terms.into_rows().chunks(ROWS_PER_INSERT) {
            let mut insert = self.insert("history_terms", rows.len(), 5, OR_APPEND);
            for (key, positions) in rows {
                insert = insert.bind(key.block).bind(positions.last_id).bind(key.team);
                insert = insert.bind(term(key.field)).bind(&positions.text);
            }
            insert.execute(&mut *sql).await?;
        }
        Ok(())
    }

    fn insert(&self, table: &str, rows: usize, columns: usize, end: &str) -> Query<'static, Any, AnyArguments> {
        let values = match self.file {
            Some(_) => unnumbered_tuples(rows, columns),
            None => tuples(rows, columns),
        };
        query(AssertSqlSafe(format!("INSERT INTO {table} VALUES {values} {end}"))).persistent(rows == ROWS_PER_INSERT)
    }
}

/// After a crash, a change's line comes again from the store.
async fn without_known_changes<'a>(sql: &mut AnyConnection, lines: &'a [String]) -> Result<Vec<Line<'a>>> {
    let mut lines: Vec<_> = lines.iter().filter_map(|json| Line::read(json)).collect();
    let (ids, mut known): (Vec<_>, _) = (lines.iter().filter_map(|line| line.id).collect(), HashSet::<String>::new());
    for ids in ids.chunks(ROWS_PER_INSERT) {
        let select =
            format!("SELECT request_id FROM history WHERE request_id <> '' AND request_id IN {}", tuples(1, ids.len()));
        let select = ids.iter().fold(query_scalar::<_, String>(AssertSqlSafe(select)), |select, id| select.bind(*id));
        known.extend(select.fetch_all(&mut *sql).await?);
    }
    lines.retain(|line| line.id.is_none_or(|id| known.insert(id.to_owned())));
    Ok(lines)
}
