//! Finding lines in history.

use anyhow::Result;
use sqlx::{AnyPool, AssertSqlSafe, query_as, query_scalar};

use super::{History, open::FILTERS};
use crate::model::Moment;

/// A line has the time at which its request began, and is stored when that ends. A search up to a time looks this
/// much further, in milliseconds.
const LONGEST_REQUEST: i64 = 60_000;
/// Counting stops here when filters are compared for the rarest.
const MOST_COUNTED: i64 = 50_000;

pub(crate) struct Search<'a> {
    /// Empty for the lines that belong to no team.
    pub(crate) team: &'a str,
    /// Columns, and the values that they must have.
    pub(crate) filters: Vec<(&'static str, String)>,
    pub(crate) since: Moment,
    pub(crate) until: Option<Moment>,
    /// The ID of the last line of the page before.
    pub(crate) after: Option<i64>,
    pub(crate) limit: u32,
}

/// What an environment's spaces asked of one host.
pub(crate) struct HostVisits {
    pub(crate) host: String,
    /// The lowest and the highest.
    pub(crate) ports: [i64; 2],
    pub(crate) requests: i64,
    pub(crate) refused: i64,
    /// Those that an allowlist would be asked about, because they got no key.
    pub(crate) keyless: i64,
    pub(crate) spaces: i64,
    pub(crate) last_seen: Moment,
}

impl Search<'_> {
    /// The numbers are this code's own, so they can be part of the statement, where PostgreSQL plans with them.
    fn range(&self) -> String {
        let last = self.until.map_or(i64::MAX, |until| (until.0 + LONGEST_REQUEST) * 1000);
        format!(
            "id BETWEEN {} AND {}",
            self.since.0 * 1000,
            last.min(self.after.map_or(i64::MAX, |after| after.saturating_sub(1)))
        )
    }
}

impl History {
    /// Each line with its ID, newest first.
    pub(crate) async fn search(&self, search: &Search<'_>) -> Result<Vec<(i64, String)>> {
        let readers = &self.pools().await?.readers;
        let filters: Vec<_> =
            FILTERS.iter().filter_map(|column| search.filters.iter().find(|(name, _)| name == column)).collect();
        let condition = |(index, (column, _)): (usize, &&(&str, String))| {
            format!("AND {column} = ${} AND {column} <> '' ", index + 2)
        };
        let conditions: String = filters.iter().enumerate().map(condition).collect();
        // SQLite keeps no statistics here, so it is told which index to use.
        let index = match self.file {
            Some(_) => format!("INDEXED BY history_by_{}", rarest(readers, search, &filters).await?),
            None => String::new(),
        };
        let select = query_as(AssertSqlSafe(format!(
            "SELECT id, line FROM history {index} WHERE team = $1 {conditions} AND {} AND at BETWEEN {} AND {} ORDER BY id DESC LIMIT {}",
            search.range(),
            search.since.0,
            search.until.map_or(i64::MAX, |until| until.0),
            search.limit
        )));
        let select =
            filters.iter().fold(select.persistent(false).bind(search.team), |select, (_, value)| select.bind(value));
        Ok(select.fetch_all(readers).await?)
    }

    /// How many of the team's lines, in the minutes that the search touches, were counted and not kept.
    pub(crate) async fn missing(&self, search: &Search<'_>) -> Result<i64> {
        let select = query_scalar(
            "SELECT CAST(COALESCE(SUM(lines), 0) AS BIGINT) FROM history_gaps WHERE team = $1 AND minute BETWEEN $2 AND $3",
        );
        let select = select
            .bind(search.team)
            .bind(search.since.0 / 60_000)
            .bind(search.until.map_or(i64::MAX, |until| until.0 / 60_000));
        Ok(select.fetch_one(&self.pools().await?.readers).await?)
    }

    /// The most asked for first.
    pub(crate) async fn hosts(&self, search: &Search<'_>, environment: &str) -> Result<Vec<HostVisits>> {
        let index = if self.file.is_some() { "INDEXED BY history_by_environment" } else { "" };
        let select = query_as(AssertSqlSafe(format!(
            "SELECT host, MIN(port), MAX(port), COUNT(*), COUNT(CASE WHEN decision = 'refused' THEN 1 END), \
             COUNT(CASE WHEN decision IN ('passed', 'tunnelled') OR reason = 'host_not_allowed' THEN 1 END), COUNT(DISTINCT space), MAX(at) \
             FROM history {index} WHERE team = $1 AND environment = $2 AND environment <> '' AND host <> '' AND {} AND at >= {} \
             GROUP BY host ORDER BY COUNT(*) DESC, host LIMIT {}",
            search.range(),
            search.since.0,
            search.limit
        )));
        let rows = select
            .persistent(false)
            .bind(search.team)
            .bind(environment)
            .fetch_all(&self.pools().await?.readers)
            .await?;
        let read = |(host, lowest, highest, requests, refused, keyless, spaces, last_seen)| HostVisits {
            host,
            ports: [lowest, highest],
            requests,
            refused,
            keyless,
            spaces,
            last_seen: Moment(last_seen),
        };
        Ok(rows.into_iter().map(read).collect())
    }
}

/// The column whose value the fewest lines have.
async fn rarest(readers: &AnyPool, search: &Search<'_>, filters: &[&(&'static str, String)]) -> Result<&'static str> {
    let (mut best, mut fewest) = (filters.first().map_or("team", |(column, _)| column), MOST_COUNTED);
    for (column, value) in filters.iter().filter(|_| filters.len() > 1) {
        let count = query_scalar(AssertSqlSafe(format!(
            "SELECT COUNT(*) FROM (SELECT 1 FROM history INDEXED BY history_by_{column} \
             WHERE team = $1 AND {column} = $2 AND {column} <> '' AND {} LIMIT {fewest})",
            search.range()
        )));
        let count: i64 = count.persistent(false).bind(search.team).bind(value).fetch_one(readers).await?;
        if count < fewest {
            (best, fewest) = (column, count);
        }
    }
    Ok(best)
}
