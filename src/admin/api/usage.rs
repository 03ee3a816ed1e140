//! The routes about what AI calls have cost.

use axum::Json;
use serde::{Deserialize, Serialize};
use time::Date;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::openapi::Api;
use crate::{
    admin::{
        caller::{Caller, Permission},
        input::{Path, Query},
        problem::Reply,
    },
    describe::{BudgetState, SpaceUsage},
    model::{Dollars, Invalid, Name},
    settings::Per,
    store::{GroupBy, UsageQuery},
    usage::{Account, Edition, Period, today},
};

const MOST_DAYS: i64 = 3660;

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(team_usage)).routes(routes!(space_usage))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Asked {
    /// `space` (the default), `environment`, `model` or `day`.
    #[param(value_type = Option<String>)]
    by: Option<GroupBy>,
    /// A date in UTC. By default, the first day of the month of `to`.
    from: Option<String>,
    /// The last date that counts. Today by default.
    to: Option<String>,
    /// Only this space's calls, even if it has been deleted.
    #[param(value_type = Option<String>)]
    space: Option<Name>,
    /// Only this many rows. All by default.
    limit: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct UsageReport {
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) rows: Vec<UsageRow>,
    /// The models that had no price. Under a budget in dollars they were charged their vendor's rate for new models, and
    /// otherwise they are missing from `cost_usd`.
    pub(crate) unpriced_models: Vec<String>,
    /// How old the built-in prices are.
    pub(crate) prices: Option<Edition>,
    /// The team's budget, in its current period.
    pub(crate) budget: Option<BudgetState>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct UsageRow {
    pub(crate) key: String,
    pub(crate) requests: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    /// Null if none of the requests had a price.
    pub(crate) cost_usd: Option<Dollars>,
    pub(crate) unpriced_requests: u64,
    pub(crate) estimated_requests: u64,
}

/// Add up a team's AI calls, the costliest first, or by date for days.
#[utoipa::path(get, path = "/teams/{team}/usage", params(Asked), responses((status = OK, body = UsageReport)))]
async fn team_usage(caller: Caller, Path(team): Path<String>, Query(asked): Query<Asked>) -> Reply<UsageReport> {
    let team = caller.team(&team, Permission::Read)?;
    let to = date("to", asked.to.as_deref())?.unwrap_or_else(today);
    let from = date("from", asked.from.as_deref())?.unwrap_or(to.replace_day(1).unwrap_or(to));
    if !(0..MOST_DAYS).contains(&(to - from).whole_days()) {
        return Err(Invalid::at(&["from"], format!("expected a date in the {MOST_DAYS} days up to {to}")).into());
    }
    let query = UsageQuery {
        team: &team,
        by: asked.by.unwrap_or(GroupBy::Space),
        from,
        to,
        space: asked.space.as_deref(),
        limit: asked.limit,
    };
    let mut draft = caller.read().await?;
    let mut rows = draft.store.usage(query).await?;
    if query.by == GroupBy::Environment {
        for (key, _) in &mut rows {
            let Some(row) = draft.store.environment_filed_as(&team, key).await? else { continue };
            let is_name_reused = row.is_deleted && draft.store.environment(&team, &row.name).await?.is_some();
            *key = format!("{}{}", row.name, if is_name_reused { " (deleted)" } else { "" });
        }
    }
    let rows = rows.into_iter().map(|(key, tally)| UsageRow {
        key,
        requests: tally.requests,
        input_tokens: tally.input_tokens,
        output_tokens: tally.output_tokens,
        cost_usd: tally.known_cost(),
        unpriced_requests: tally.unpriced,
        estimated_requests: tally.estimated,
    });
    let models = draft.store.usage(UsageQuery { by: GroupBy::Model, limit: None, ..query }).await?;
    let unpriced_models = models.into_iter().filter(|(_, tally)| tally.unpriced > 0).map(|(model, _)| model).collect();
    let spent = |per: Per| caller.control.ledger.spent(&Account::of_team(&team), Period::of(per, today()));
    let budget = draft.team(&team)?.keys.budget.map(|budget| BudgetState::of(budget, spent(budget.per)));
    Ok(Json(UsageReport {
        from: from.to_string(),
        to: to.to_string(),
        rows: rows.collect(),
        unpriced_models,
        prices: Some(Edition::built_in()),
        budget,
    }))
}

fn date(key: &str, text: Option<&str>) -> Result<Option<Date>, Invalid> {
    match text.map(|text| text.trim().parse()) {
        None => Ok(None),
        Some(Ok(Period::Day(day))) => Ok(Some(day)),
        Some(_) => Err(Invalid::at(&[key], "expected a date such as 2030-01-31")),
    }
}

/// Read what a space has spent in its budget's period, or else in this month.
#[utoipa::path(get, path = "/spaces/{space}/usage", responses((status = OK, body = SpaceUsage)))]
pub(in crate::admin) async fn space_usage(caller: Caller, Path(name): Path<String>) -> Reply<SpaceUsage> {
    let space = caller.live_space(&caller.control.live.snapshot(), &name, Permission::Read)?;
    Ok(Json(space.usage(&caller.control.ledger)))
}
