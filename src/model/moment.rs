//! Points in time, and how long things live.

use std::{
    fmt,
    ops::RangeInclusive,
    str::FromStr,
    time::{Duration, SystemTime},
};

use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use super::serde_as_text;

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) i64);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64)
    }

    /// Columns and atomics hold 0 for "never".
    pub(crate) fn unless_zero(milliseconds: i64) -> Option<Self> {
        (milliseconds != 0).then_some(Self(milliseconds))
    }

    pub(crate) fn or_zero(moment: Option<Self>) -> i64 {
        moment.map_or(0, |moment| moment.0)
    }

    pub(crate) fn has_passed(self) -> bool {
        self <= Self::now()
    }
}

/// Reads RFC 3339, an age such as `2h`, `yesterday`, or a time in UTC as any page or table prints it.
impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(*span_named(text)?.start()))
    }
}

/// The last millisecond of the day, minute or second that a time names, so that a range includes its end.
#[derive(Clone, Copy)]
pub(crate) struct EndOf(pub(crate) Moment);

impl FromStr for EndOf {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(Moment(*span_named(text)?.end())))
    }
}

impl fmt::Display for EndOf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(EndOf);

fn span_named(text: &str) -> Result<RangeInclusive<i64>, &'static str> {
    let (now, written) = (Moment::now().0, text.trim().to_uppercase());
    let (today, this_year) = (now / DAY * DAY, OffsetDateTime::now_utc().year());
    let in_a_recent_year = |time: &str| {
        let mut spans =
            [this_year, this_year - 1].into_iter().filter_map(|year| span_of_time(&format!("{year}-{time}")));
        spans.find(|span| *span.start() < today + DAY)
    };
    let span = match written.trim_end_matches(" UTC") {
        "TODAY" => Some(today..=today + DAY - 1),
        "YESTERDAY" => Some(today - DAY..=today - 1),
        time => span_of_time(time).or_else(|| in_a_recent_year(time)),
    };
    let age = || text.trim().trim_end_matches(" ago").parse().ok().map(Lifetime::ago).map(|then| then.0..=then.0);
    span.or_else(age).ok_or("expected an age such as 2h, or a time in UTC such as 2030-01-31 12:00")
}

/// RFC 3339, which may stop after its date, its minute or its second.
fn span_of_time(text: &str) -> Option<RangeInclusive<i64>> {
    let second = if text.contains('.') { 1 } else { 1000 };
    // The `+` of an offset reads as a space in a query.
    let with_plus = text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}")).unwrap_or_default();
    let spellings = [
        (text.to_owned(), second),
        (with_plus, second),
        (format!("{text}Z"), second),
        (format!("{text}:00Z"), 60_000),
        (format!("{text}T00:00:00Z"), DAY),
    ];
    spellings.iter().find_map(|(text, length)| {
        let time = OffsetDateTime::parse(text, &Rfc3339).ok()?;
        let start = (time.unix_timestamp_nanos() / 1_000_000).clamp(0, LATEST.into()) as i64;
        Some(start..=start + length - 1)
    })
}

const DAY: i64 = 86_400_000;
/// In the year 9892, so that every moment can be printed.
const LATEST: i64 = 250_000_000_000_000;

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_millis(self.0.unsigned_abs())).fmt(f)
    }
}

serde_as_text!(Moment);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lifetime(Duration);

impl Lifetime {
    pub(crate) const fn minutes(count: u64) -> Self {
        Self(Duration::from_secs(count * 60))
    }

    pub(crate) const fn hours(count: u64) -> Self {
        Self(Duration::from_secs(count * 3600))
    }

    pub(crate) const fn days(count: u64) -> Self {
        Self(Duration::from_secs(count * 86_400))
    }

    pub(crate) fn seconds(self) -> u64 {
        self.0.as_secs()
    }

    pub(crate) fn in_words(self) -> impl fmt::Display {
        humantime::format_duration(self.0)
    }

    pub(crate) fn ago(self) -> Moment {
        Moment(Moment::now().0 - self.0.as_millis() as i64)
    }

    pub(crate) fn ahead(self) -> Moment {
        Moment(Moment::now().0 + self.0.as_millis() as i64)
    }
}

impl FromStr for Lifetime {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A capital M could be minutes or months, so it is refused.
        let parsed = Some(text)
            .filter(|text| !text.contains('M'))
            .and_then(|text| humantime::parse_duration(&text.to_lowercase()).ok());
        let allowed = Duration::from_secs(1)..=Self::days(3660).0;
        parsed
            .filter(|span| allowed.contains(span))
            .map(Self)
            .ok_or("expected a duration from 1s to 10 years, such as \"45m\", \"8h\" or \"30d\"")
    }
}

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}s", self.0.as_secs())
    }
}

serde_as_text!(Lifetime);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_people_and_queries_write_it() {
        for text in ["2030-01-31", "2030-01-31T00:00:00Z", "2030-01-31T02:00:00+02:00", "2030-01-31T02:00:00 02:00"] {
            assert_eq!(text.parse::<Moment>().unwrap().to_string(), "2030-01-31T00:00:00.000Z");
        }
        for (text, first, last) in [
            ("2030-01-31", "00:00:00.000", "23:59:59.999"),
            (" 2030-01-31 14:05 ", "14:05:00.000", "14:05:59.999"),
            ("2030-01-31 14:05:09", "14:05:09.000", "14:05:09.999"),
            ("2030-01-31t14:05:09.250z", "14:05:09.250", "14:05:09.250"),
            ("2030-01-31 14:05:09.250 UTC", "14:05:09.250", "14:05:09.250"),
        ] {
            let read = [text.parse::<Moment>().unwrap(), text.parse::<EndOf>().unwrap().0];
            assert_eq!(read.map(|moment| moment.to_string()), [first, last].map(|time| format!("2030-01-31T{time}Z")));
        }
        let last_week = Moment(Moment::now().0 / 1000 * 1000 - 7 * DAY);
        assert_eq!(last_week.to_string()[5..19].replace('T', " ").parse(), Ok(last_week));
        assert!(
            ["Yesterday", "3 days ago", "5 min ago"].iter().all(|text| text.parse::<Moment>().unwrap().has_passed())
        );
        assert!("2H".parse::<Moment>().unwrap() < "119m".parse().unwrap());
        assert!(["", "soon", "5M", "0s", "99y"].iter().all(|text| text.parse::<Moment>().is_err()));
    }
}
