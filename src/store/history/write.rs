//! Adding lines to history, and dropping the oldest.

use std::{borrow::Cow, collections::BTreeMap};

use anyhow::{Result, ensure};
use serde::Deserialize;
use sqlx::{AssertSqlSafe, query, query_as, query_scalar};

use super::History;
use crate::{config::Retention, files, model::Moment, store::columns::tuples};

const ROWS_PER_INSERT: usize = 16;
const ROWS_PER_DELETE: i64 = 2000;
/// History stops growing while the disk has less room than this, which the store may need.
const SPARED_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// What a line is found by.
#[derive(Deserialize)]
struct Fields<'a> {
    time: &'a str,
    port: Option<u16>,
    #[serde(borrow)]
    team: Option<Text<'a>>,
    request_id: Option<Text<'a>>,
    event: Option<Text<'a>>,
    reason: Option<Text<'a>>,
    space: Option<Text<'a>>,
    claimed_space: Option<Text<'a>>,
    host: Option<Text<'a>>,
    service: Option<Text<'a>>,
    environment: Option<Text<'a>>,
    decision: Option<Text<'a>>,
}

struct Row<'a> {
    at: i64,
    port: i64,
    /// In the order of the table's columns.
    texts: [Cow<'a, str>; 10],
}

impl<'a> Row<'a> {
    fn read(line: &'a [u8]) -> Option<Self> {
        let line = str::from_utf8(line).ok()?.trim_end();
        let Fields {
            time,
            port,
            team,
            request_id,
            event,
            reason,
            space,
            claimed_space,
            host,
            service,
            environment,
            decision,
        } = serde_json::from_str(line).ok()?;
        let texts = [
            team,
            request_id,
            event,
            reason,
            space.or(claimed_space),
            host,
            service,
            environment,
            decision,
            Some(Text(line.into())),
        ];
        let at = humantime::parse_rfc3339(time).ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_millis() as i64;
        Some(Self {
            at,
            port: port.unwrap_or_default().into(),
            texts: texts.map(|text| text.map(|text| text.0).unwrap_or_default()),
        })
    }

    /// Each text is in the row and most are in an index, with the team. A quarter is added for pages that are not full.
    fn bytes(&self) -> i64 {
        let [team, filters @ .., line] = &self.texts;
        let indexed = filters.iter().filter(|text| !text.is_empty()).map(|text| 2 * text.len() + team.len() + 20);
        ((line.len() + 2 * team.len() + 60 + indexed.sum::<usize>()) * 5 / 4) as i64
    }
}

impl History {
    /// `missed` counts each team's lines that were left out. Returns about how many bytes history now takes.
    pub(crate) async fn add(&self, lines: &[Vec<u8>], missed: &BTreeMap<Box<str>, u64>) -> Result<u64> {
        let folder = self.file.as_ref().and_then(|file| file.parent());
        ensure!(folder.is_none_or(|folder| files::free_bytes(folder) > SPARED_BYTES), "the disk is nearly full");
        let mut rows: Vec<_> = lines.iter().filter_map(|line| Row::read(line)).collect();
        rows.sort_by_key(|row| row.at);
        let (mut sql, now) = (self.pools().await?.writer.begin().await?, Moment::now());
        let claim = query_as(
            "UPDATE history_total SET last_id = CASE WHEN last_id > $1 THEN last_id ELSE $1 END + $2, bytes = bytes + $3 RETURNING last_id, bytes",
        );
        let claim = claim.bind(now.0 * 1000).bind(rows.len() as i64).bind(rows.iter().map(Row::bytes).sum::<i64>());
        let (last_id, bytes): (i64, i64) = claim.fetch_one(&mut *sql).await?;
        let mut id = last_id - rows.len() as i64;
        for rows in rows.chunks(ROWS_PER_INSERT) {
            let mut insert = query(AssertSqlSafe(format!("INSERT INTO history VALUES {}", tuples(rows.len(), 14))));
            for row in rows {
                id += 1;
                insert = insert.bind(id).bind(row.at).bind(row.bytes()).bind(row.port);
                insert = row.texts.iter().fold(insert, |insert, text| insert.bind(&**text));
            }
            insert.execute(&mut *sql).await?;
        }
        for (team, lines) in missed {
            let count = query(
                "INSERT INTO history_gaps VALUES ($1, $2, $3) ON CONFLICT (team, minute) DO UPDATE SET lines = history_gaps.lines + $3",
            );
            count.bind(&**team).bind(now.0 / 60_000).bind(lines.cast_signed()).execute(&mut *sql).await?;
        }
        sql.commit().await?;
        Ok(bytes.unsigned_abs())
    }

    /// Drops some of the oldest lines, if they are past either bound. True if there may be more to drop.
    pub(crate) async fn prune(&self, retention: Retention) -> Result<bool> {
        let (mut sql, oldest_kept) = (self.pools().await?.writer.begin().await?, retention.keep.ago().0);
        let bytes: i64 =
            query_scalar("UPDATE history_total SET bytes = bytes RETURNING bytes").fetch_one(&mut *sql).await?;
        let mut excess = bytes - retention.size.0.cast_signed();
        let select = query_as("SELECT id, bytes FROM history WHERE id < $1 ORDER BY id LIMIT $2");
        let below = if excess > 0 { i64::MAX } else { oldest_kept * 1000 };
        let oldest: Vec<(i64, i64)> = select.bind(below).bind(ROWS_PER_DELETE).fetch_all(&mut *sql).await?;
        let is_due = |(id, bytes): &&(i64, i64)| {
            let is_due = excess > 0 || *id < oldest_kept * 1000;
            excess -= bytes;
            is_due
        };
        let due: Vec<_> = oldest.iter().take_while(is_due).collect();
        let Some((last_id, _)) = due.last() else { return Ok(false) };
        query("DELETE FROM history WHERE id <= $1").bind(last_id).execute(&mut *sql).await?;
        let freed: i64 = due.iter().map(|(_, bytes)| bytes).sum();
        query("UPDATE history_total SET bytes = bytes - $1").bind(freed).execute(&mut *sql).await?;
        query("DELETE FROM history_gaps WHERE minute < $1").bind(last_id / 60_000_000).execute(&mut *sql).await?;
        sql.commit().await?;
        Ok(due.len() as i64 == ROWS_PER_DELETE)
    }
}
