//! What history reads from an audit line.

use std::{borrow::Cow, time::UNIX_EPOCH};

use serde::Deserialize;

use super::shares;

/// The term of a request that ran for longer than this. It may be stored long after the times that a search names.
pub(super) const LONG_REQUEST: (&str, &str) = ("long", "");
const LONG_MILLISECONDS: u64 = 30_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Line<'a> {
    time: &'a str,
    port: Option<u16>,
    duration_ms: u64,
    /// A change's. It is kept in the column for a request's.
    #[serde(borrow)]
    pub(super) id: Option<&'a str>,
    #[serde(borrow)]
    team: Field<'a>,
    request_id: Field<'a>,
    event: Field<'a>,
    reason: Field<'a>,
    space: Field<'a>,
    spaces: Vec<Text<'a>>,
    claimed_space: Field<'a>,
    claimed_team: Field<'a>,
    host: Field<'a>,
    service: Field<'a>,
    environment: Field<'a>,
    filed_as: Field<'a>,
    decision: Field<'a>,
    /// Milliseconds since 1970.
    #[serde(skip)]
    pub(super) at: i64,
    #[serde(skip)]
    json: &'a str,
}

type Field<'a> = Option<Text<'a>>;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn text<'a>(field: &'a Field<'_>) -> &'a str {
    field.as_ref().map_or("", |text| &text.0)
}

impl<'a> Line<'a> {
    pub(super) fn read(line: &'a str) -> Option<Self> {
        let json = line.trim_end();
        let mut line: Self = serde_json::from_str(json).ok()?;
        let at = humantime::parse_rfc3339(line.time).ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis() as i64;
        let (team, environment) = (line.team.or(line.claimed_team.take()), line.filed_as.take().or(line.environment));
        Some(Self { at, json, team, environment, ..line })
    }

    pub(super) fn team(&self) -> &str {
        text(&self.team)
    }

    pub(super) fn is_traffic(&self) -> bool {
        self.decision.is_some()
    }

    pub(super) fn ended_at(&self) -> i64 {
        self.at.saturating_add_unsigned(self.duration_ms)
    }

    /// A caller with a space's old credentials is not in its part, where it could push out the space's own lines.
    pub(super) fn part(&self) -> &str {
        shares::part_of(text(&self.space), text(&self.decision))
    }

    pub(super) fn port(&self) -> i64 {
        self.port.unwrap_or_default().into()
    }

    /// The table's text columns, in their order.
    pub(super) fn columns(&self) -> [&str; 8] {
        let Self { team, request_id, environment, host, space, decision, reason, json, .. } = self;
        let id = self.id.unwrap_or(text(request_id));
        [text(team), id, text(environment), text(host), text(space), text(decision), text(reason), json]
    }

    /// The fields that a search can name, except the request's ID, which is too rare to share a row of the index.
    pub(super) fn searchable(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let fields = [
            ("event", &self.event),
            ("reason", &self.reason),
            ("space", &self.space),
            ("space", &self.claimed_space),
            ("host", &self.host),
            ("service", &self.service),
            ("environment", &self.environment),
            ("decision", &self.decision),
        ];
        let spaces = self.spaces.iter().filter(|name| name.0 != text(&self.space)).map(|name| ("space", &*name.0));
        let long = (self.duration_ms > LONG_MILLISECONDS).then_some(LONG_REQUEST);
        fields.into_iter().filter_map(|(name, field)| Some((name, &*field.as_ref()?.0))).chain(spaces).chain(long)
    }

    /// About what the row takes with its indexes. A sixth is added for pages that are not full.
    pub(super) fn bytes(&self) -> usize {
        let [team, request_id, environment, ..] = self.columns().map(str::len);
        (self.columns().map(str::len).iter().sum::<usize>() + team + request_id + environment + 60) * 7 / 6
    }
}
