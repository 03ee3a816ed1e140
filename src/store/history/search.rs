//! Finding lines in history.

use std::ops::RangeInclusive;

use anyhow::Result;
use sqlx::{AnyExecutor, AnyPool, AssertSqlSafe, query_as, query_scalar};

use super::{
    History,
    line::{LONG_REQUEST, Line},
    terms::{BLOCK, EVERY_LINE, common_ids, term},
};
use crate::model::Moment;

/// A line has the time at which its request began, and is stored when that ends. A search up to a time looks this
/// much further, in milliseconds, and beyond that only at the lines that are marked as long.
const LOOK_AHEAD: i64 = 60_000;
const BLOCKS_PER_SELECT: i64 = 64;
const LINES_PER_SELECT: usize = 128;

#[derive(Clone)]
pub(crate) struct Search<'a> {
    /// Empty for the lines that belong to no team.
    pub(crate) team: &'a str,
    /// Fields, and the values that they must have.
    pub(crate) filters: Vec<(&'static str, String)>,
    pub(crate) request_id: Option<String>,
    pub(crate) since: Moment,
    pub(crate) until: Option<Moment>,
    /// The ID of the last line of the page before.
    pub(crate) after: Option<i64>,
    pub(crate) limit: u32,
}

// Numbers are this code's own, so they can be part of a statement, where PostgreSQL plans with them.
impl Search<'_> {
    /// The IDs of the lines that were stored in the span of time.
    pub(super) async fn range(&self, readers: &AnyPool) -> Result<RangeInclusive<i64>> {
        let oldest = query_scalar("SELECT COALESCE(MIN(id), 1) FROM history").fetch_one(readers).await?;
        let first = last_id_before(readers, self.since.0).await? + 1;
        let last = last_id_before(readers, self.until.map_or(i64::MAX, |until| until.0 + LOOK_AHEAD)).await?;
        Ok(first.max(oldest)..=last.min(self.after.map_or(i64::MAX, |after| after.saturating_sub(1))))
    }

    /// The IDs in these blocks that pass every filter, highest first.
    async fn ids_in(&self, readers: &AnyPool, blocks: &[i64]) -> Result<Vec<i64>> {
        let mut terms: Vec<_> = self.filters.iter().map(|(field, value)| term((field, value))).collect();
        if terms.is_empty() {
            terms.push(term(EVERY_LINE));
        }
        let parameters: Vec<_> = (0..terms.len()).map(|index| format!("${}", index + 2)).collect();
        let select = query_as(AssertSqlSafe(format!(
            "SELECT block, positions FROM history_terms WHERE block IN ({}) AND team = $1 AND term IN ({})",
            list(blocks),
            parameters.join(",")
        )));
        let select = terms.iter().fold(select.persistent(false).bind(self.team), |select, term| select.bind(term));
        let mut rows: Vec<(i64, String)> = select.fetch_all(readers).await?;
        rows.sort_by_key(|(block, _)| -block);
        let with_every_term = rows.chunk_by(|a, b| a.0 == b.0).filter(|rows| rows.len() == terms.len());
        Ok(with_every_term.flat_map(|rows| common_ids(rows[0].0, rows.iter().map(|(_, list)| list.as_str()))).collect())
    }

    /// Those of these lines whose request ran at some time in the span, newest first.
    async fn lines(&self, readers: &AnyPool, ids: &[i64]) -> Result<Vec<(i64, String)>> {
        let select = query_as::<_, (i64, i64, String)>(AssertSqlSafe(format!(
            "SELECT id, at, line FROM history WHERE id IN ({}) AND team = $1 AND at <= {} ORDER BY id DESC",
            list(ids),
            self.until.map_or(i64::MAX, |until| until.0),
        )));
        let rows = select.persistent(false).bind(self.team).fetch_all(readers).await?;
        let ran_on = |json: &str| Line::read(json).is_some_and(|line| line.ended_at() >= self.since.0);
        Ok(rows
            .into_iter()
            .filter(|(_, at, json)| *at >= self.since.0 || ran_on(json))
            .map(|(id, _, json)| (id, json))
            .collect())
    }
}

impl History {
    /// Each line with its ID, newest first.
    pub(crate) async fn search(&self, search: &Search<'_>) -> Result<Vec<(i64, String)>> {
        self.noting_damage(self.find(search).await)
    }

    async fn find(&self, search: &Search<'_>) -> Result<Vec<(i64, String)>> {
        let readers = &self.pools().await?.readers;
        let (range, mut found) = (search.range(readers).await?, Vec::new());
        if search.until.is_some() {
            let mut long = search.clone();
            long.filters.push((LONG_REQUEST.0, LONG_REQUEST.1.to_owned()));
            let (first, last) = Search { until: None, ..search.clone() }.range(readers).await?.into_inner();
            found = self.find_in(&long, first.max(range.end() + 1)..=last).await?;
        }
        found.extend(self.find_in(search, range).await?);
        found.truncate(search.limit as usize);
        Ok(found)
    }

    /// Stops once it has as many lines as the search wants, or more.
    async fn find_in(&self, search: &Search<'_>, range: RangeInclusive<i64>) -> Result<Vec<(i64, String)>> {
        let readers = &self.pools().await?.readers;
        let select = query_scalar("SELECT id FROM history WHERE request_id = $1 AND request_id <> '' ORDER BY id DESC");
        let of_request: Option<Vec<i64>> = match &search.request_id {
            Some(request_id) => Some(select.bind(request_id).fetch_all(readers).await?),
            None => None,
        };
        let (mut found, mut rest) = (Vec::new(), range.clone());
        if let Some(ids) = &of_request {
            rest = ids.last().map_or(1, |id| *id.max(range.start()))..=ids.first().map_or(0, |id| *id.min(range.end()));
        }
        while let Some(blocks) = take_newest_blocks(readers, &mut rest).await? {
            let mut ids = search.ids_in(readers, &blocks).await?;
            ids.retain(|id| range.contains(id) && of_request.as_ref().is_none_or(|ids| ids.contains(id)));
            for ids in ids.chunks(LINES_PER_SELECT) {
                found.extend(search.lines(readers, ids).await?);
                if found.len() >= search.limit as usize {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }

    /// How many lines that pass the filters were stored in each span between these times, which are in order.
    pub(crate) async fn counts(&self, search: &Search<'_>, times: &[Moment]) -> Result<Vec<u64>> {
        let (readers, mut last_ids) = (&self.pools().await?.readers, Vec::new());
        for time in times {
            last_ids.push(last_id_before(readers, time.0).await?);
        }
        let (range, mut counts) = (search.range(readers).await?, vec![0; times.len().saturating_sub(1)]);
        let mut rest = range.clone();
        while let Some(blocks) = take_newest_blocks(readers, &mut rest).await? {
            for id in search.ids_in(readers, &blocks).await?.into_iter().filter(|id| range.contains(id)) {
                let span = last_ids.partition_point(|last| *last < id).wrapping_sub(1);
                if let Some(count) = counts.get_mut(span) {
                    *count += 1;
                }
            }
        }
        Ok(counts)
    }

    /// How many of the team's lines, in the minutes that the search touches, were counted and not kept.
    pub(crate) async fn missing(&self, search: &Search<'_>) -> Result<i64> {
        let select = query_scalar(
            "SELECT CAST(COALESCE(SUM(lines), 0) AS BIGINT) FROM history_gaps WHERE team = $1 AND minute BETWEEN $2 AND $3",
        );
        let last_minute = search.until.map_or(i64::MAX, |until| until.0 / 60_000);
        let select = select.bind(search.team).bind(search.since.0 / 60_000).bind(last_minute);
        Ok(select.fetch_one(&self.pools().await?.readers).await?)
    }
}

/// Takes some blocks off the end of a range of IDs. It passes over those that have lost all their lines.
async fn take_newest_blocks(readers: &AnyPool, ids: &mut RangeInclusive<i64>) -> Result<Option<Vec<i64>>> {
    let select = query_scalar::<_, i64>("SELECT id FROM history WHERE id BETWEEN $1 AND $2 ORDER BY id DESC LIMIT 1");
    let Some(newest) = select.bind(ids.start()).bind(ids.end()).fetch_optional(readers).await? else { return Ok(None) };
    let lowest = (newest / BLOCK + 1 - BLOCKS_PER_SELECT).max(ids.start() / BLOCK);
    *ids = *ids.start()..=lowest * BLOCK - 1;
    Ok(Some((lowest..=newest / BLOCK).collect()))
}

/// The last line that was stored before this time, or 0.
pub(super) async fn last_id_before(sql: impl AnyExecutor<'_>, time: i64) -> Result<i64> {
    let select = query_scalar(
        "SELECT last_id FROM history_batches WHERE stored_at < $1 ORDER BY stored_at DESC, last_id DESC LIMIT 1",
    );
    Ok(select.bind(time).fetch_optional(sql).await?.unwrap_or(0))
}

pub(super) fn list(numbers: &[i64]) -> String {
    numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(",")
}
