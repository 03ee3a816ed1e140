//! Points in time, and how long things live.

use std::{
    fmt,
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

/// Reads RFC 3339, a date in UTC, or an age such as `2h`.
impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The `+` of an offset reads as a space in a query.
        let spellings = [text.to_owned(), text.replace(' ', "+"), format!("{text}T00:00:00Z")];
        match spellings.iter().find_map(|text| OffsetDateTime::parse(text, &Rfc3339).ok()) {
            Some(time) => Ok(Self((time.unix_timestamp_nanos() / 1_000_000).clamp(0, LATEST.into()) as i64)),
            None => text
                .parse()
                .map(Lifetime::ago)
                .map_err(|_| "expected an age such as 2h, or a time such as 2030-01-31T12:00:00Z"),
        }
    }
}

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
        assert!("2H".parse::<Moment>().unwrap() < "119m".parse().unwrap());
        assert!(["", "soon", "5M", "0s", "99y"].iter().all(|text| text.parse::<Moment>().is_err()));
    }
}
