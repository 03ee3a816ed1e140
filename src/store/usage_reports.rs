//! Adding up usage for people. Each report reads the coarsest rows that can answer it.

use anyhow::Result;
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Row, query, query_scalar};
use time::Date;

use super::{
    Transaction,
    usage::{SUMS, read_tally, week_of},
};
use crate::{
    model::word_enum,
    settings::Per,
    usage::{Period, Tally, today},
};

word_enum! {
    GroupBy { Space = "space", Environment = "environment", Model = "model", Day = "day" }
}

/// Both dates are included.
#[derive(Clone, Copy)]
pub(crate) struct UsageQuery<'a> {
    pub(crate) team: &'a str,
    pub(crate) by: GroupBy,
    pub(crate) from: Date,
    pub(crate) to: Date,
    pub(crate) space: Option<&'a str>,
    pub(crate) limit: Option<u32>,
}

impl Transaction {
    /// The costliest first, or days in their order.
    pub(crate) async fn usage(&mut self, asked: UsageQuery<'_>) -> Result<Vec<(String, Tally)>> {
        let days =
            |from: Date, to| std::iter::successors(Some(from), |day| day.next_day()).take_while(move |day| *day <= to);
        let named = |days: &mut dyn Iterator<Item = Date>| days.map(|day| day.to_string()).collect::<Vec<_>>();
        let levels = match (asked.by, asked.space) {
            (GroupBy::Space, _) => {
                let (spans, single_days) = cover(asked.from, asked.to, today());
                vec![("span", spans), ("detail", named(&mut single_days.into_iter()))]
            }
            (_, Some(_)) => vec![("detail", named(&mut days(asked.from, asked.to.min(today()))))],
            (_, None) => vec![("team", named(&mut days(asked.from, asked.to.min(today()))))],
        };
        let key = if asked.by == GroupBy::Day { "period" } else { asked.by.word() };
        let of_space = if asked.space.is_some() { "AND space = $2" } else { "AND $2 = ''" };
        // The periods are dates that this code has written.
        let select_level = |(level, periods): &(&str, Vec<String>)| {
            format!(
                "SELECT {key} AS name, {} FROM usage WHERE team = $1 AND level = '{level}' AND period IN ('{}') {of_space}",
                SUMS.join(", "),
                periods.join("','")
            )
        };
        let selects: Vec<_> = levels.iter().filter(|(_, periods)| !periods.is_empty()).map(select_level).collect();
        if selects.is_empty() {
            return Ok(Vec::new());
        }
        let parts = selects.join(" UNION ALL ");
        let totals = match &levels[..] {
            // One week or month has a single row for each space, and grouping them would take most of the time.
            [("span", spans), (_, days)] if spans.len() == 1 && days.is_empty() => parts,
            _ => {
                let sums = SUMS.map(|sum| format!("CAST(SUM({sum}) AS BIGINT) AS {sum}")).join(", ");
                format!("SELECT name, {sums} FROM ({parts}) AS parts GROUP BY name")
            }
        };
        let order =
            if asked.by == GroupBy::Day { "name" } else { "cost DESC, input_tokens + output_tokens DESC, name" };
        let limit = asked.limit.map(|limit| format!("LIMIT {limit}")).unwrap_or_default();
        let sql = format!("SELECT * FROM ({totals}) AS totals ORDER BY {order} {limit}");
        let mut found =
            query(AssertSqlSafe(sql)).bind(asked.team).bind(asked.space.unwrap_or_default()).fetch(&mut *self.sql);
        let mut rows = Vec::new();
        while let Some(row) = found.try_next().await? {
            rows.push((row.try_get(0)?, read_tally(&row, 1)?));
        }
        Ok(rows)
    }

    /// The models that a team has used without a price since a day.
    pub(crate) async fn unpriced_models(&mut self, team: &str, since: Date) -> Result<Vec<String>> {
        let select = query_scalar(
            "SELECT DISTINCT model FROM usage WHERE team = $1 AND level = 'team' AND period >= $2 AND unpriced > 0",
        );
        Ok(select.bind(team).bind(since.to_string()).fetch_all(&mut *self.sql).await?)
    }
}

/// The fewest months and weeks, and the days left over, that make up a range. Days after today hold nothing.
fn cover(from: Date, to: Date, today: Date) -> (Vec<String>, Vec<Date>) {
    let (mut spans, mut days, mut next) = (Vec::new(), Vec::new(), Some(from));
    while let Some(day) = next.filter(|day| *day <= to.min(today)) {
        let (month, (week, week_start, week_end)) = (Period::of(Per::Month, day), week_of(day));
        let fits = |last: Date| last <= to || to >= today;
        next = if day.day() == 1 && month.end().and_then(Date::previous_day).is_some_and(fits) {
            spans.push(month.to_string());
            month.end()
        } else if day == week_start && fits(week_end) {
            spans.push(week);
            week_end.next_day()
        } else {
            days.push(day);
            day.next_day()
        };
    }
    (spans, days)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_covered_exactly_once() {
        let start = Date::from_ordinal_date(2028, 1).unwrap();
        let day = |offset| start + time::Duration::days(offset);
        for (from, to) in (0..40).flat_map(|from| (from..100).map(move |to| (day(from), day(to)))) {
            let (spans, days) = cover(from, to, day(80));
            for day in (0..=80).map(day) {
                let names = [week_of(day).0, Period::of(Per::Month, day).to_string()];
                let times = spans.iter().filter(|span| names.contains(span)).count() + usize::from(days.contains(&day));
                assert_eq!(times, usize::from((from..=to).contains(&day)), "{day} in {from} to {to}");
            }
        }
    }
}
