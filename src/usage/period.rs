//! The days and months, in UTC, that spending is added up by.

use std::{fmt, str::FromStr};

use time::{Date, Month, OffsetDateTime};

use crate::{model::serde_as_text, settings::Per};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Period {
    Day(Date),
    /// By its first day.
    Month(Date),
    Total,
}

pub(crate) fn today() -> Date {
    OffsetDateTime::now_utc().date()
}

impl Period {
    pub(crate) fn of(per: Per, day: Date) -> Self {
        match per {
            Per::Day => Self::Day(day),
            Per::Month => Self::Month(day.replace_day(1).unwrap_or(day)),
            Per::Total => Self::Total,
        }
    }

    pub(crate) fn all_of(day: Date) -> impl Iterator<Item = Self> {
        Per::ALL.iter().map(move |per| Self::of(*per, day))
    }

    /// The first day after it.
    pub(crate) fn end(self) -> Option<Date> {
        match self {
            Self::Day(day) => day.next_day(),
            Self::Month(first) => first.replace_day(first.month().length(first.year())).ok()?.next_day(),
            Self::Total => None,
        }
    }

    /// When it ends, in RFC 3339.
    pub(crate) fn resets_at(self) -> Option<String> {
        Some(format!("{}T00:00:00Z", self.end()?))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Day(day) => day.fmt(f),
            Self::Month(first) => write!(f, "{:04}-{:02}", first.year(), u8::from(first.month())),
            Self::Total => f.write_str("total"),
        }
    }
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let date = |year: &str, month: &str, day: &str| {
            let month = Month::try_from(month.parse::<u8>().ok()?).ok()?;
            let year = year.parse().ok().filter(|year| (1970..=9000).contains(year))?;
            Date::from_calendar_date(year, month, day.parse().ok()?).ok()
        };
        match text.split('-').collect::<Vec<_>>()[..] {
            ["total"] => Some(Self::Total),
            [year, month] => date(year, month, "1").map(Self::Month),
            [year, month, day] => date(year, month, day).map(Self::Day),
            _ => None,
        }
        .ok_or("expected a day, a month or `total`")
    }
}

serde_as_text!(Period);
