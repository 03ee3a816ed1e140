//! The routes about requests that wait for a person.

use axum::Json;
use http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::openapi::Api;
use crate::{
    admin::{
        caller::{Caller, Permission},
        input::{Body, Named, Paging, Path, Query},
        problem::{Problem, Reply},
        requests::{ApprovalDecision, Choice},
        views::{self, Approval, Approvals},
    },
    control::ApprovalChoice,
    model::{Invalid, Lifetime},
    store::{ApprovalDetails, ApprovalRow, ApprovalState},
};

const LONGEST: Lifetime = Lifetime::days(30);

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(list_approvals)).routes(routes!(get_approval, decide_approval, withdraw_approval))
}

impl Approval {
    fn of(row: ApprovalRow, caller: &Caller) -> Self {
        let ApprovalRow { id, team, space, state, asked_at, decided_by, until, closes_at, details, .. } = row;
        let ApprovalDetails { environment, host, service, operation, rule, topics: covers, request, .. } = details;
        let request = (caller.permission_in(&team) >= Some(Permission::Write)).then_some(request);
        let open_until = closes_at;
        Self {
            id,
            space,
            environment,
            host,
            service,
            operation,
            rule,
            covers,
            state,
            asked_at,
            decided_by,
            until,
            open_until,
            request,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// `pending` (the default), `allowed`, `denied`, `withdrawn` or `expired`.
    #[param(value_type = Option<String>)]
    state: Option<ApprovalState>,
    /// From 1 to 10,000; 1,000 by default.
    limit: Option<u32>,
    /// The `next` of the page before.
    after: Option<String>,
}

/// List a team's approvals, newest first, with only the start of a long request.
#[utoipa::path(get, path = "/teams/{team}/approvals", params(Filter), responses((status = OK, body = Approvals)))]
async fn list_approvals(caller: Caller, Path(team): Path<String>, Query(filter): Query<Filter>) -> Reply<Approvals> {
    let (team, paging) = (caller.team(&team, Permission::Read)?, Paging { limit: filter.limit, after: filter.after });
    let (state, page) = (filter.state.unwrap_or(ApprovalState::Pending), paging.page()?);
    let mut rows = caller.read().await?.store.approvals(&team, state, page).await?;
    caller.check_rights_still_hold()?;
    let next = views::cut(&mut rows, page.limit, |row| row.id.clone());
    Ok(Json(Approvals { approvals: rows.into_iter().map(|row| Approval::of(row, &caller)).collect(), next }))
}

/// Read an approval, with all of its request.
#[utoipa::path(get, path = "/teams/{team}/approvals/{approval}", responses((status = OK, body = Approval)))]
async fn get_approval(caller: Caller, Path((team, id)): Named) -> Reply<Approval> {
    let team = caller.team(&team, Permission::Read)?;
    let mut draft = caller.read().await?;
    let mut row = draft.approval(&team, &id).await?;
    if row.details.request.is_abridged
        && caller.permission_in(&team) >= Some(Permission::Write)
        && let Some(whole) = draft.store.whole_request(&row.id).await?
    {
        row.details.request = whole;
    }
    caller.check_rights_still_hold()?;
    Ok(Json(Approval::of(row, &caller)))
}

/// Allow or deny a pending approval.
#[utoipa::path(post, path = "/teams/{team}/approvals/{approval}", request_body = ApprovalDecision, responses((status = OK, body = Approval)))]
async fn decide_approval(caller: Caller, Path((team, id)): Named, body: Body) -> Reply<Approval> {
    let team = caller.team(&team, Permission::Write)?;
    let verdict = match body.parse()? {
        ApprovalDecision { lifetime: Some(lifetime), .. } if lifetime.seconds() > LONGEST.seconds() => {
            return Err(Invalid::at(&["for"], "an approval lasts at most 30 days; an allow rule lasts for good").into());
        }
        ApprovalDecision { decision: Choice::Allow, lifetime } => {
            lifetime.map_or(ApprovalChoice::AllowOnce, ApprovalChoice::AllowFor)
        }
        ApprovalDecision { decision: Choice::Deny, lifetime: None } => ApprovalChoice::Deny,
        _ => return Err(Invalid::at(&["for"], "a denial is for one request; a deny rule refuses for good").into()),
    };
    let mut change = caller.change().await?;
    let mut row = change.draft.approval(&team, &id).await?;
    change.draft.decide_approval(&mut row, verdict).await?;
    change.commit().await?;
    Ok(Json(Approval::of(row, &caller)))
}

/// Withdraw a standing approval, which ends its streams, or a one-time approval that has not been used.
#[utoipa::path(delete, path = "/teams/{team}/approvals/{approval}", responses((status = NO_CONTENT)))]
async fn withdraw_approval(caller: Caller, Path((team, id)): Named) -> Result<StatusCode, Problem> {
    let team = caller.team(&team, Permission::Write)?;
    let mut change = caller.change().await?;
    let row = change.draft.approval(&team, &id).await?;
    change.draft.withdraw_approval(row).await?;
    change.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
