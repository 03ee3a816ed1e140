//! The routes that search history.

use std::collections::BTreeSet;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::openapi::Api;
use crate::{
    admin::{
        caller::{Caller, Permission},
        input::{Named, Path, Query},
        problem::Reply,
        views,
    },
    audit::{Decision, searchable_word},
    control::Work,
    model::{EndOf, Endpoint, Host, INTERNAL_HOST, Invalid, Moment},
    snapshot::Version,
    store::{HostVisits, Search},
};

const USUAL_PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;
const MOST_HOSTS: u32 = 1000;

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(team_history)).routes(routes!(gateway_history)).routes(routes!(list_hosts))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filters {
    space: Option<String>,
    environment: Option<String>,
    host: Option<String>,
    service: Option<String>,
    #[param(value_type = Option<String>)]
    decision: Option<Decision>,
    reason: Option<String>,
    event: Option<String>,
    request_id: Option<String>,
    /// RFC 3339, a date, or an age such as `2h`.
    #[param(value_type = Option<String>)]
    since: Option<Moment>,
    /// A date stands for its end. A request is found if any of it ran between the two times.
    #[param(value_type = Option<String>)]
    until: Option<EndOf>,
    /// 100 by default. A page has at most 1,000 lines.
    limit: Option<u32>,
    /// The `next` of the page before.
    after: Option<i64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Lines {
    /// As the audit log has them.
    #[schema(value_type = Vec<Object>)]
    pub(crate) lines: Vec<Box<RawValue>>,
    /// Present while there is more; pass it as `after`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) next: Option<String>,
    /// How many of the team's lines in these minutes came too fast to be kept, whatever the other filters say.
    pub(crate) missing: i64,
}

/// Search a team's requests and changes, newest first.
#[utoipa::path(get, path = "/teams/{team}/history", params(Filters), responses((status = OK, body = Lines)))]
async fn team_history(caller: Caller, Path(team): Path<String>, Query(filters): Query<Filters>) -> Reply<Lines> {
    search(&caller, &caller.team(&team, Permission::Read)?, filters).await
}

/// Search the lines that belong to no team, such as reloads and unknown callers. For the operator only.
#[utoipa::path(get, path = "/history", params(Filters), responses((status = OK, body = Lines)))]
async fn gateway_history(caller: Caller, Query(filters): Query<Filters>) -> Reply<Lines> {
    caller.check_is_operator()?;
    search(&caller, "", filters).await
}

async fn search(caller: &Caller, team: &str, asked: Filters) -> Reply<Lines> {
    let Filters { space, environment, host, service, decision, reason, event, request_id, since, until, limit, after } =
        asked;
    let limit = limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE);
    if limit == 0 {
        return Err(Invalid::at(&["limit"], "expected a number from 1").into());
    }
    let decision = decision.map(|decision| decision.word().to_owned());
    // Every stored value is in lower case, and none has a NUL, which PostgreSQL would refuse.
    let clean = |field, value: String| searchable_word(field, &value).replace('\0', " ");
    let environment = match environment.map(|name| clean("environment", name)) {
        Some(name) => Some(
            caller.read().await?.store.environment(team, &name).await?.map_or(name, |row| row.filed_as.to_string()),
        ),
        None => None,
    };
    let given = [
        ("space", space),
        ("environment", environment),
        ("host", host),
        ("service", service),
        ("decision", decision),
        ("reason", reason),
        ("event", event),
    ];
    let filters = given.into_iter().filter_map(|(field, value)| Some((field, clean(field, value?)))).collect();
    let (request_id, until) = (request_id.map(|id| clean("request_id", id)), until.map(|end| end.0));
    let search = Search { filters, request_id, until, after, limit: limit + 1, ..kept_lines(caller, team, since) };
    let _turn = caller.turn(Work::Search).await;
    let (mut rows, missing) =
        (caller.control.history.search(&search).await?, caller.control.history.missing(&search).await?);
    caller.check_rights_still_hold()?;
    let next = views::cut(&mut rows, limit, |(id, _)| id.to_string());
    let lines = rows.into_iter().filter_map(|(_, line)| RawValue::from_string(line).ok()).collect();
    Ok(Json(Lines { lines, next, missing }))
}

fn kept_lines<'a>(caller: &Caller, team: &'a str, since: Option<Moment>) -> Search<'a> {
    let oldest = caller.control.config().history.keep.ago();
    Search {
        team,
        filters: Vec::new(),
        request_id: None,
        since: since.unwrap_or(oldest).max(oldest),
        until: None,
        after: None,
        limit: MOST_HOSTS,
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Since {
    /// RFC 3339, a date, or an age such as `2h`. All of history by default.
    #[param(value_type = Option<String>)]
    since: Option<Moment>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Hosts {
    /// The 1,000 that were asked for most.
    pub(crate) hosts: Vec<VisitedHost>,
    pub(crate) missing: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct VisitedHost {
    pub(crate) host: String,
    /// The lowest and the highest that were asked for.
    pub(crate) ports: [u16; 2],
    pub(crate) requests: i64,
    pub(crate) refused: i64,
    /// How many spaces asked.
    pub(crate) spaces: i64,
    /// Whether the newest version lets those requests through.
    pub(crate) allowed: bool,
    /// Whether an allowlist must name it. Requests that get a key need no entry.
    pub(crate) needs_entry: bool,
    /// Whether requests without a key got through, and no allowlist turned one away. A new allowlist takes only these.
    pub(crate) reached: bool,
    pub(crate) last_seen: Moment,
}

impl VisitedHost {
    /// What an allowlist needs for these requests. A bare host would open all of its ports.
    pub(crate) fn entries(&self) -> impl Iterator<Item = String> {
        BTreeSet::from(self.ports).into_iter().map(|port| format!("{}:{port}", self.host))
    }
}

/// List the hosts that an environment's spaces went to, or tried to.
#[utoipa::path(get, path = "/teams/{team}/environments/{environment}/hosts", params(Since), responses((status = OK, body = Hosts)))]
async fn list_hosts(caller: Caller, Path((team, key)): Named, Query(asked): Query<Since>) -> Reply<Hosts> {
    let (mut draft, row) = caller.read_environment(&team, &key).await?;
    let settings = draft.settings(&row, row.version).await?;
    let version = draft.compile(&row, row.version, settings)?;
    // The store's connection is given back before the slow part.
    drop(draft);
    let _turn = caller.turn(Work::Search).await;
    let (history, search) = (&caller.control.history, kept_lines(&caller, &row.team, asked.since));
    let (visits, missing) = (history.hosts(&search, &row.filed_as).await?, history.missing(&search).await?);
    caller.check_rights_still_hold()?;
    let hosts = visits.into_iter().filter(|visits| visits.host != INTERNAL_HOST).map(|visits| VisitedHost {
        allowed: is_allowed(&version, &visits),
        needs_entry: needs_entry(&visits),
        reached: visits.passed > 0 && visits.turned_away == 0,
        ports: visits.ports.map(|port| port as u16),
        host: visits.host,
        requests: visits.requests,
        refused: visits.refused,
        spaces: visits.spaces,
        last_seen: visits.last_seen,
    });
    Ok(Json(Hosts { hosts: hosts.collect(), missing }))
}

fn needs_entry(visits: &HostVisits) -> bool {
    visits.passed + visits.turned_away > 0
}

fn is_allowed(version: &Version, visits: &HostVisits) -> bool {
    let Ok(host) = visits.host.parse::<Host>() else { return false };
    let is_listed = |port: &i64| version.settings.network.allows(&Endpoint { host: host.clone(), port: *port as u16 });
    visits.ports.iter().all(is_listed)
        || !needs_entry(visits) && version.grant.granted().iter().any(|key| key.service.has_host(&host))
}
