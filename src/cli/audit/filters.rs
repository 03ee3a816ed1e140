//! Which lines `moatgate audit` shows.

use serde::Serialize;
use serde_json::Value;

use crate::{
    audit::{Decision, searchable_word},
    model::{EndOf, Moment},
};

/// The fields have the names that the API's query gives them.
#[derive(clap::Args, Serialize)]
pub(super) struct Filters {
    /// Only this space's lines
    #[arg(long, value_name = "NAME")]
    pub(super) space: Option<String>,
    /// Only this environment's lines
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Only requests to this host
    #[arg(long)]
    host: Option<String>,
    /// Only requests to this service
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Only requests with this decision
    #[arg(long, ignore_case = true)]
    decision: Option<Decision>,
    /// Only requests with this reason, such as host_not_allowed
    #[arg(long, value_name = "CODE")]
    reason: Option<String>,
    /// Only changes of this kind, such as key.rotated
    #[arg(long, value_name = "KIND")]
    event: Option<String>,
    /// From this time on: an age such as 2h, a date, or a time in UTC
    #[arg(long, value_name = "TIME")]
    pub(super) since: Option<Moment>,
    /// Up to the end of this day, minute or second
    #[arg(long, value_name = "TIME")]
    pub(super) until: Option<EndOf>,
}

impl Filters {
    pub(super) fn is_about_space(&self, entry: &Value) -> bool {
        let names = [&entry["space"], &entry["claimed_space"]]
            .into_iter()
            .chain(entry["spaces"].as_array().into_iter().flatten());
        self.space.is_none() || names.filter_map(Value::as_str).any(|name| is("space", &self.space, name))
    }

    pub(super) fn fit(&self, entry: &Value) -> bool {
        let fields = [
            ("environment", &self.environment),
            ("host", &self.host),
            ("service", &self.service),
            ("reason", &self.reason),
            ("event", &self.event),
        ];
        let time = || entry["time"].as_str().and_then(|time| time.parse::<Moment>().ok());
        let duration = entry["duration_ms"].as_u64().unwrap_or_default().min(u32::MAX.into()) as i64;
        self.is_about_space(entry)
            && fields.iter().all(|(name, wanted)| is(name, wanted, entry[name].as_str().unwrap_or_default()))
            && self.decision.is_none_or(|decision| entry["decision"] == decision.word())
            && self.since.is_none_or(|since| time().is_some_and(|time| time.0 + duration >= since.0))
            && self.until.is_none_or(|until| time() <= Some(until.0))
    }
}

fn is(field: &str, wanted: &Option<String>, found: &str) -> bool {
    wanted.as_ref().is_none_or(|wanted| searchable_word(field, wanted).eq_ignore_ascii_case(found))
}
