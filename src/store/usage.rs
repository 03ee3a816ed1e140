//! Saving what gateways have metered, and reading back what all of them have spent.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::{AssertSqlSafe, Row, any::AnyRow, query, query_scalar};
use time::Date;

use super::{
    Transaction,
    columns::{parse, tuples},
};
use crate::{
    settings::Per,
    usage::{Account, Batch, Budgeted, Period, Tally, UsageKey},
};

pub(super) const SUMS: [&str; 6] = ["requests", "input_tokens", "output_tokens", "cost", "unpriced", "estimated"];
/// Sums stop growing here, well before a column would overflow.
const HIGHEST_SUM: u64 = 1 << 61;
const ROWS_PER_INSERT: usize = 32;
/// The accounts that anything can still be charged to.
const LIVE_ACCOUNTS: &str = "SELECT CASE WHEN account = '' THEN team || '/' || name ELSE account END FROM spaces \
    UNION ALL SELECT account FROM spare_accounts UNION ALL SELECT account FROM spending WHERE account LIKE 'team:%'";

/// The week of its month that a day is in, as its name and its first and last day. A month's last week takes the rest.
pub(super) fn week_of(day: Date) -> (String, Date, Date) {
    let first = ((day.day() - 1) / 7).min(3) * 7 + 1;
    let last = if first == 22 { day.month().length(day.year()) } else { first + 6 };
    let [first_day, last_day] = [first, last].map(|number| day.replace_day(number).unwrap_or(day));
    (format!("{}/{first:02}", Period::of(Per::Month, day)), first_day, last_day)
}

impl Transaction {
    /// Adds a batch, unless it is there already.
    pub(crate) async fn save_usage(&mut self, batch: &Batch, today: Date) -> Result<()> {
        let (writer, number) = &batch.number;
        let advance = "INSERT INTO usage_clock VALUES (0, 1) ON CONFLICT (id) DO UPDATE SET tick = usage_clock.tick + 1 RETURNING tick";
        let tick: i64 = query_scalar(advance).fetch_one(&mut *self.sql).await?;
        let claim = query(
            "INSERT INTO usage_writers VALUES ($1, $2, $3) \
             ON CONFLICT (writer) DO UPDATE SET batch = $2, day = $3 WHERE usage_writers.batch < $2",
        );
        if claim.bind(writer).bind(number).bind(today.to_string()).execute(&mut *self.sql).await?.rows_affected() == 0 {
            return Ok(());
        }
        let spending = batch
            .spending
            .iter()
            .map(|((account, period), tally)| ([account.0.to_string(), period.to_string()], *tally));
        self.add_to("spending", ["account", "period"], Some(tick), spending.collect()).await?;
        self.add_to("usage", ["team", "level", "period", "space", "environment", "model"], None, at_each_level(batch))
            .await
    }

    async fn add_to<const N: usize>(
        &mut self,
        table: &str,
        keys: [&str; N],
        tick: Option<i64>,
        rows: BTreeMap<[String; N], Tally>,
    ) -> Result<()> {
        let added = |sum| {
            format!(
                "{sum} = CASE WHEN {table}.{sum} < {HIGHEST_SUM} THEN {table}.{sum} + excluded.{sum} ELSE {table}.{sum} END"
            )
        };
        let updates: Vec<_> =
            SUMS.map(added).into_iter().chain(tick.map(|_| "tick = excluded.tick".to_owned())).collect();
        for rows in Vec::from_iter(rows).chunks(ROWS_PER_INSERT) {
            let values = tuples(rows.len(), N + updates.len());
            let mut insert = query(AssertSqlSafe(format!(
                "INSERT INTO {table} VALUES {values} ON CONFLICT ({}) DO UPDATE SET {}",
                keys.join(", "),
                updates.join(", ")
            )));
            for (key, tally) in rows {
                insert = key.iter().fold(insert, |insert, text| insert.bind(text));
                let numbers =
                    tick.into_iter().chain(<[u64; 6]>::from(*tally).map(|sum| sum.min(HIGHEST_SUM).cast_signed()));
                insert = numbers.fold(insert, |insert, number| insert.bind(number));
            }
            self.execute(insert).await?;
        }
        Ok(())
    }

    /// The totals that have changed since a tick, and the newest tick. Since 0, it leaves out those of deleted spaces.
    pub(crate) async fn spending_since(&mut self, known: i64) -> Result<(Vec<(Account, Period, Tally)>, i64)> {
        let newest: Option<i64> = query_scalar("SELECT tick FROM usage_clock").fetch_optional(&mut *self.sql).await?;
        let newest = newest.unwrap_or_default();
        if newest == known {
            return Ok((Vec::new(), newest));
        }
        // A clock that has gone back is a store that was restored from a backup.
        let wanted = if newest < known || known == 0 {
            format!("account IN ({LIVE_ACCOUNTS}) AND $1 >= 0")
        } else {
            "tick > $1".to_owned()
        };
        let select =
            query(AssertSqlSafe(format!("SELECT account, period, {} FROM spending WHERE {wanted}", SUMS.join(", "))));
        let read = |row: AnyRow| {
            Ok((Account(row.try_get::<&str, _>(0)?.into()), parse(row.try_get(1)?)?, read_tally(&row, 2)?))
        };
        Ok((select.bind(known).fetch_all(&mut *self.sql).await?.into_iter().map(read).collect::<Result<_>>()?, newest))
    }

    /// Notes that a budget has reached this percentage. False if that was known.
    pub(crate) async fn mark_budget(&mut self, budgeted: &Budgeted, period: Period, percent: u8) -> Result<bool> {
        let insert = query("INSERT INTO budget_marks VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
        let insert =
            insert.bind(&*budgeted.account.0).bind(period.to_string()).bind(serde_json::to_string(&budgeted.budget)?);
        Ok(insert.bind(i64::from(percent)).execute(&mut *self.sql).await?.rows_affected() > 0)
    }

    /// Removes what only budgets needed, of periods that have ended and spaces that are gone. Reports keep theirs.
    pub(crate) async fn prune_spending(&mut self, today: Date) -> Result<()> {
        // A day's name is longer than a month's, and sorts after it.
        let [day, month] =
            [Per::Day, Per::Month].map(|per| Period::of(per, today.previous_day().unwrap_or(today)).to_string());
        for table in ["spending", "budget_marks"] {
            let delete = query(AssertSqlSafe(format!("DELETE FROM {table} WHERE period < $1 AND period <> $2")));
            self.execute(delete.bind(&day).bind(&month)).await?;
            // PostgreSQL can take hours over `NOT IN`.
            let gone = format!("SELECT account FROM {table} EXCEPT SELECT * FROM ({LIVE_ACCOUNTS}) AS live");
            let delete = format!("DELETE FROM {table} WHERE account NOT LIKE 'team:%' AND account IN ({gone})");
            self.execute(query(AssertSqlSafe(delete))).await?;
        }
        let long_ago = today.saturating_sub(time::Duration::days(90)).to_string();
        self.execute(query("DELETE FROM usage_writers WHERE day < $1").bind(long_ago)).await
    }
}

fn at_each_level(batch: &Batch) -> BTreeMap<[String; 6], Tally> {
    let mut rows = BTreeMap::<_, Tally>::new();
    for (UsageKey { team, day, space, environment, model }, tally) in &batch.usage {
        let (date, week, month) = (day.to_string(), week_of(*day).0, Period::of(Per::Month, *day).to_string());
        let keys: [[&str; 6]; 4] = [
            [team, "detail", &date, space, environment, model],
            [team, "team", &date, "", environment, model],
            [team, "span", &week, space, "", ""],
            [team, "span", &month, space, "", ""],
        ];
        for key in keys {
            let sum = rows.entry(key.map(str::to_owned)).or_default();
            *sum = sum.plus(*tally);
        }
    }
    rows
}

/// Reads the sums, which begin at this column.
pub(super) fn read_tally(row: &AnyRow, start: usize) -> Result<Tally> {
    let mut sums = [0; SUMS.len()];
    for (index, sum) in sums.iter_mut().enumerate() {
        *sum = row.try_get::<i64, _>(start + index)?.try_into()?;
    }
    Ok(sums.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{credentials::MasterKey, model::Secret, store::Store, usage::today};

    #[tokio::test]
    async fn a_batch_whose_commit_went_unanswered_is_not_added_again() {
        let store = Store::in_memory(MasterKey::parse(&Secret::new("0".repeat(64))).unwrap().into()).await.unwrap();
        let (mut transaction, _) = store.upgrade().await.unwrap();
        let mut batch = Batch::default();
        batch.spending.insert((Account::of_team("a"), Period::Total), Tally { requests: 1, ..Tally::default() });
        for (writer, number, expected) in [("a", 1, 1), ("a", 1, 1), ("b", 1, 2), ("a", 2, 3)] {
            batch.number = (writer.to_owned(), number);
            transaction.save_usage(&batch, today()).await.unwrap();
            transaction.prune_spending(today()).await.unwrap();
            assert_eq!(transaction.spending_since(0).await.unwrap().0[0].2.requests, expected);
        }
    }
}
