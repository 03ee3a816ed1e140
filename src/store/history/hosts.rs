//! Which hosts an environment's spaces asked for.
//!
//! Lines are summed by host as each span of 8,192 IDs fills up. A report adds those sums to the lines that have none,
//! which are those of the two spans that it covers only in part.

use std::{
    collections::HashSet,
    ops::{Range, RangeInclusive},
};

use anyhow::Result;
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, query, query_as, query_scalar};

use super::{
    History, Search,
    search::list,
    shares::{PART, ShareChanges},
};
use crate::model::Moment;

pub(super) const SPAN: i64 = 8192;
/// It keeps a list of spans from being empty, which SQL does not allow.
const NO_SPAN: i64 = -1;
const BYTES_PER_ROW: i64 = 80;

/// What an environment's spaces asked of one host.
#[derive(Debug, PartialEq)]
pub(crate) struct HostVisits {
    pub(crate) host: String,
    /// The lowest and the highest.
    pub(crate) ports: [i64; 2],
    pub(crate) requests: i64,
    pub(crate) refused: i64,
    /// Those that got through without a key.
    pub(crate) passed: i64,
    /// Those that an allowlist refused, or held for a person who did not allow them.
    pub(crate) turned_away: i64,
    pub(crate) spaces: i64,
    pub(crate) last_seen: Moment,
}

/// The columns of `history_host_sums` from `host` on.
type Sums = (String, i64, i64, i64, i64, i64, i64, i64, String);

impl History {
    /// The columns of `history_host_sums` from `host` on, made from a group of lines.
    fn sums_of_lines(&self) -> String {
        let spaces =
            if self.file.is_some() { "group_concat(DISTINCT space)" } else { "string_agg(DISTINCT space, ',')" };
        format!(
            "host, MIN(port), MAX(port), COUNT(*), COUNT(CASE WHEN decision = 'refused' THEN 1 END), \
             COUNT(CASE WHEN decision IN ('passed', 'tunnelled') THEN 1 END), \
             COUNT(CASE WHEN decision = 'refused' AND (reason = 'host_not_allowed' \
                 OR reason LIKE 'approval%' AND line LIKE '%network.unlisted%') THEN 1 END), MAX(at), {spaces}"
        )
    }

    /// Sums the spans that these new lines fill up. Returns about how many bytes that takes.
    pub(super) async fn sum_hosts(&self, sql: &mut AnyConnection, new_ids: RangeInclusive<i64>) -> Result<i64> {
        let mut added_bytes = 0;
        for span in new_ids.start() / SPAN..(new_ids.end() + 1) / SPAN {
            let (first, last) = ((span * SPAN).max(1), (span + 1) * SPAN - 1);
            // The sums live as long as the span's first line, and their room is counted with it.
            let insert = query(AssertSqlSafe(format!(
                "INSERT INTO history_host_sums SELECT {span}, team, environment, {} FROM history \
                 WHERE id BETWEEN {first} AND {last} AND environment <> '' AND host <> '' \
                 AND EXISTS (SELECT 1 FROM history WHERE id = {first}) GROUP BY team, environment, host",
                self.sums_of_lines()
            )));
            insert.persistent(false).execute(&mut *sql).await?;
            let select = query_scalar(
                "SELECT CAST(COALESCE(SUM($1 + 2 * length(team || environment || host) + length(spaces)), 0) AS BIGINT) \
                 FROM history_host_sums WHERE span = $2",
            );
            let bytes: i64 = select.bind(BYTES_PER_ROW).bind(span).fetch_one(&mut *sql).await?;
            let update = format!("UPDATE history SET bytes = bytes + $1 WHERE id = $2 RETURNING team, {PART}");
            let owner: Option<(String, String)> =
                query_as(AssertSqlSafe(update)).bind(bytes).bind(first).fetch_optional(&mut *sql).await?;
            if let Some((team, part)) = &owner {
                let mut shares = ShareChanges::default();
                shares.add(team, part, first, bytes);
                shares.save(sql).await?;
            }
            added_bytes += bytes;
        }
        Ok(added_bytes)
    }

    /// The most asked for first. A request that was under way at `since` may be counted.
    pub(crate) async fn hosts(&self, search: &Search<'_>, environment: &str) -> Result<Vec<HostVisits>> {
        let readers = &self.pools().await?.readers;
        let (first, last) = search.range(readers).await?.into_inner();
        let summed = summed_spans(readers, search.team, first / SPAN + 1..(last + 1) / SPAN).await?;
        let (mut unsummed, mut next) = (Vec::new(), first);
        for span in &summed {
            unsummed.push(format!("({next}, {})", span * SPAN - 1));
            next = (span + 1) * SPAN;
        }
        unsummed.push(format!("({next}, {last})"));

        // SQLite keeps no statistics here, so it is told which index to use.
        let index = if self.file.is_some() { "INDEXED BY history_by_environment" } else { "" };
        let (since, limit, sums_of_lines) = (search.since.0, search.limit, self.sums_of_lines());
        let (summed, unsummed) = (list(&[&summed[..], &[NO_SPAN]].concat()), unsummed.join(","));
        let select = query_as(AssertSqlSafe(format!(
            "SELECT host, MIN(lowest_port), MAX(highest_port), CAST(SUM(requests) AS BIGINT), CAST(SUM(refused) AS BIGINT), \
             CAST(SUM(passed) AS BIGINT), CAST(SUM(turned_away) AS BIGINT), MAX(last_seen), string_agg(spaces, ',') \
             FROM (SELECT host, lowest_port, highest_port, requests, refused, passed, turned_away, last_seen, spaces FROM history_host_sums \
                   WHERE span IN ({summed}) AND team = $1 AND environment = $2 AND last_seen >= {since} \
                   UNION ALL \
                   SELECT {sums_of_lines} FROM (VALUES {unsummed}) AS ranges CROSS JOIN history {index} \
                   WHERE team = $1 AND environment = $2 AND environment <> '' AND host <> '' \
                   AND id BETWEEN ranges.column1 AND ranges.column2 AND at >= {since} GROUP BY host) AS sums \
             GROUP BY host ORDER BY SUM(requests) DESC, host LIMIT {limit}"
        )));
        let rows = select.persistent(false).bind(search.team).bind(environment).fetch_all(readers).await?;
        let read =
            |(host, lowest, highest, requests, refused, passed, turned_away, last_seen, spaces): Sums| HostVisits {
                host,
                ports: [lowest, highest],
                requests,
                refused,
                passed,
                turned_away,
                spaces: spaces.split(',').collect::<HashSet<_, foldhash::fast::RandomState>>().len() as i64,
                last_seen: Moment(last_seen),
            };
        Ok(rows.into_iter().map(read).collect())
    }
}

/// A span has no sums once the team has given up some of its lines there.
async fn summed_spans(readers: &AnyPool, team: &str, spans: Range<i64>) -> Result<Vec<i64>> {
    let spans: Vec<_> = spans.chain([NO_SPAN]).map(|span| format!("({span})")).collect();
    let select = query_scalar(AssertSqlSafe(format!(
        "SELECT CAST(column1 AS BIGINT) FROM (VALUES {}) AS spans \
         WHERE EXISTS (SELECT 1 FROM history_host_sums WHERE span = column1 AND team = $1) ORDER BY column1",
        spans.join(",")
    )));
    Ok(select.persistent(false).bind(team).fetch_all(readers).await?)
}
