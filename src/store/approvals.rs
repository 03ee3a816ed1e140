//! The queries on the `approvals` and `approval_requests` tables.

use std::collections::HashSet;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sqlx::{Row, any::AnyRow, query, query_as, query_scalar};
use utoipa::ToSchema;

use super::{
    Page, Transaction,
    columns::{from_word, parse, to_word},
    transaction::Query,
};
use crate::{
    approvals::RequestPreview,
    credentials::random_hex,
    model::{Moment, Name, Secret},
};

/// Of each space's closed approvals, so that no space can fill the store.
const MOST_KEPT: i64 = 100;
/// In bytes as stored, of the long requests that wait for a decision.
const MOST_WAITING_OF_SPACE: i64 = 32 << 20;
const MOST_WAITING_OF_TEAM: i64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ApprovalState {
    Pending,
    /// By a person, or by a standing approval that covers it. It stays so once it is used or has ended.
    Allowed,
    Denied,
    /// It was allowed, and then taken back.
    Withdrawn,
    /// Nobody decided it in time, or its space was moved, rotated or deleted first.
    Expired,
}

pub(crate) struct ApprovalRow {
    pub(crate) id: String,
    pub(crate) team: Name,
    pub(crate) space: Name,
    pub(crate) holder: String,
    pub(crate) fingerprint: String,
    pub(crate) state: ApprovalState,
    pub(crate) asked_at: Moment,
    pub(crate) decided_by: Option<String>,
    pub(crate) until: Option<Moment>,
    pub(crate) closes_at: Option<Moment>,
    pub(crate) details: ApprovalDetails,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ApprovalDetails {
    pub(crate) environment: Name,
    /// Approvals of store format 8 have none.
    pub(crate) environment_id: Option<String>,
    pub(crate) host: String,
    pub(crate) service: Option<Name>,
    pub(crate) operation: String,
    pub(crate) rule: String,
    pub(crate) topics: Vec<String>,
    pub(crate) request: RequestPreview,
}

impl ApprovalRow {
    pub(crate) fn new_id(asked_at: Moment) -> String {
        first_id_at(asked_at) + &random_hex::<3>()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.closes_at.is_some_and(|moment| !moment.has_passed())
    }
}

fn first_id_at(moment: Moment) -> String {
    format!("{:011x}", moment.0)
}

impl Transaction {
    /// Keeps other gateways from opening approvals for this space until the transaction ends.
    pub(crate) async fn lock_approvals_of(&mut self, space: &str) -> Result<()> {
        if self.is_shared {
            let lock = query("SELECT 1 FROM pg_advisory_xact_lock(hashtext('moatgate approvals'), hashtext($1))");
            self.execute(lock.bind(space)).await?;
        }
        Ok(())
    }

    pub(crate) async fn add_approval(&mut self, row: &ApprovalRow) -> Result<()> {
        let details =
            self.master.seal(&associated_data(&row.id), &Secret::new(serde_json::to_string(&row.details)?))?;
        let insert = query("INSERT INTO approvals VALUES ($1, $2, $3, $4, $5, $6, $7, '', 0, $8, $9)");
        let insert = insert.bind(&row.id).bind(&*row.team).bind(&*row.space).bind(&row.holder).bind(&row.fingerprint);
        let insert = insert.bind(to_word(row.state)).bind(row.asked_at.0).bind(Moment::or_zero(row.closes_at));
        self.execute(insert.bind(details)).await?;
        let trim = query(
            "DELETE FROM approvals WHERE space = $1 AND closes_at = 0 AND id <= \
             (SELECT id FROM approvals WHERE space = $1 AND closes_at = 0 ORDER BY id DESC LIMIT 1 OFFSET $2)",
        );
        self.execute(trim.bind(&*row.space).bind(MOST_KEPT)).await
    }

    /// Keeps a request of which the approval's row has only the start. False if the space or its team has no room.
    pub(crate) async fn add_whole_request(&mut self, row: &ApprovalRow, request: &RequestPreview) -> Result<bool> {
        let sealed = self.master.seal(&whole_request_data(&row.id), &Secret::new(serde_json::to_string(request)?))?;
        let bytes = i64::try_from(sealed.len())?;
        let select = query_as(
            "SELECT space, bytes FROM approvals JOIN approval_requests ON approval = id WHERE team = $1 AND state = 'pending'",
        );
        let waiting: Vec<(String, i64)> = select.bind(&*row.team).fetch_all(&mut *self.sql).await?;
        let of_team: i64 = waiting.iter().map(|(_, bytes)| bytes).sum();
        let of_space: i64 = waiting.iter().filter(|(space, _)| **space == *row.space).map(|(_, bytes)| bytes).sum();
        if of_space + bytes > MOST_WAITING_OF_SPACE || of_team + bytes > MOST_WAITING_OF_TEAM {
            return Ok(false);
        }
        let insert = query("INSERT INTO approval_requests VALUES ($1, $2, $3)").bind(&row.id).bind(bytes).bind(sealed);
        self.execute(insert).await?;
        Ok(true)
    }

    pub(crate) async fn whole_request(&mut self, id: &str) -> Result<Option<RequestPreview>> {
        let select = query_scalar::<_, String>("SELECT request FROM approval_requests WHERE approval = $1").bind(id);
        let Some(sealed) = select.fetch_optional(&mut *self.sql).await? else { return Ok(None) };
        let json = self.master.open(&whole_request_data(id), &sealed);
        let request = json.and_then(|json| serde_json::from_str(json.expose()).ok());
        request.map(Some).with_context(|| format!("the approval {id} is damaged in the store"))
    }

    pub(crate) async fn delete_whole_request(&mut self, id: &str) -> Result<()> {
        self.execute(query("DELETE FROM approval_requests WHERE approval = $1").bind(id)).await
    }

    /// Changes an approval unless it has been closed, even by a transaction that runs beside this one.
    pub(crate) async fn update_open_approval(&mut self, row: &ApprovalRow) -> Result<bool> {
        let update = query(
            "UPDATE approvals SET state = $2, decided_by = $3, until = $4, closes_at = $5 WHERE id = $1 AND closes_at > 0",
        );
        let update = update.bind(&row.id).bind(to_word(row.state)).bind(row.decided_by.as_deref().unwrap_or_default());
        let update = update.bind(Moment::or_zero(row.until)).bind(Moment::or_zero(row.closes_at));
        Ok(update.execute(&mut *self.sql).await?.rows_affected() == 1)
    }

    pub(crate) async fn approval(&mut self, team: &str, id: &str) -> Result<Option<ApprovalRow>> {
        let select = query("SELECT * FROM approvals WHERE id = $1 AND team = $2").bind(id).bind(team);
        Ok(self.approval_rows(select).await?.pop())
    }

    /// Newest first, with one more than the page holds if there is more.
    pub(crate) async fn approvals(
        &mut self,
        team: &str,
        state: ApprovalState,
        page: Page<'_>,
    ) -> Result<Vec<ApprovalRow>> {
        let select =
            query("SELECT * FROM approvals WHERE team = $1 AND state = $2 AND id < $3 ORDER BY id DESC LIMIT $4");
        let below = if page.after.is_empty() { "z" } else { page.after };
        self.approval_rows(select.bind(team).bind(to_word(state)).bind(below).bind(i64::from(page.limit) + 1)).await
    }

    pub(crate) async fn count_approvals(&mut self, team: &str, state: ApprovalState) -> Result<i64> {
        let select = query_scalar("SELECT COUNT(*) FROM approvals WHERE team = $1 AND state = $2");
        Ok(select.bind(team).bind(to_word(state)).fetch_one(&mut *self.sql).await?)
    }

    /// The ID and fingerprint of each that the space can still wait for or use, and whether it is pending.
    pub(crate) async fn open_approvals(&mut self, space: &str, holder: &str) -> Result<Vec<(String, String, bool)>> {
        let select = query_as(
            "SELECT id, fingerprint, state FROM approvals WHERE space = $1 AND holder = $2 AND closes_at > $3",
        );
        let rows: Vec<(String, String, String)> =
            select.bind(space).bind(holder).bind(Moment::now().0).fetch_all(&mut *self.sql).await?;
        let pending = to_word(ApprovalState::Pending);
        Ok(rows.into_iter().map(|(id, fingerprint, state)| (id, fingerprint, state == pending)).collect())
    }

    pub(crate) async fn unclosed_approvals_of(&mut self, space: &str) -> Result<Vec<ApprovalRow>> {
        self.approval_rows(query("SELECT * FROM approvals WHERE space = $1 AND closes_at > 0").bind(space)).await
    }

    pub(crate) async fn spaces_with_unclosed_approvals(&mut self) -> Result<HashSet<String>> {
        let select = query_scalar("SELECT DISTINCT space FROM approvals WHERE closes_at > 0");
        Ok(select.fetch_all(&mut *self.sql).await?.into_iter().collect())
    }

    pub(crate) async fn standing_approvals(&mut self, space: &str, holder: &str) -> Result<Vec<ApprovalRow>> {
        // The `+ 0` keeps SQLite from going through every space's standing approvals.
        let select =
            query("SELECT * FROM approvals WHERE space = $1 AND holder = $2 AND until + 0 > $3 AND closes_at + 0 > 0");
        self.approval_rows(select.bind(space).bind(holder).bind(Moment::now().0)).await
    }

    /// Some of those whose time is up, and that are not closed yet.
    pub(crate) async fn overdue_approvals(&mut self) -> Result<Vec<ApprovalRow>> {
        let select = query("SELECT * FROM approvals WHERE closes_at > 0 AND closes_at <= $1 LIMIT 200");
        self.approval_rows(select.bind(Moment::now().0)).await
    }

    pub(crate) async fn delete_approvals_before(&mut self, moment: Moment) -> Result<()> {
        let delete = query("DELETE FROM approvals WHERE id < $1 AND closes_at = 0").bind(first_id_at(moment));
        self.execute(delete).await
    }

    async fn approval_rows(&mut self, select: Query<'_>) -> Result<Vec<ApprovalRow>> {
        select.fetch_all(&mut *self.sql).await?.iter().map(|columns| self.read_approval(columns)).collect()
    }

    fn read_approval(&self, columns: &AnyRow) -> Result<ApprovalRow> {
        let text = |name| columns.try_get::<String, _>(name);
        let id = text("id")?;
        let details = self.master.open(&associated_data(&id), &text("details")?);
        let details = details.and_then(|json| serde_json::from_str(json.expose()).ok());
        Ok(ApprovalRow {
            details: details.with_context(|| format!("the approval {id} is damaged in the store"))?,
            id,
            team: parse(&text("team")?)?,
            space: parse(&text("space")?)?,
            holder: text("holder")?,
            fingerprint: text("fingerprint")?,
            state: from_word(text("state")?)?,
            asked_at: Moment(columns.try_get("asked_at")?),
            decided_by: Some(text("decided_by")?).filter(|name| !name.is_empty()),
            until: Moment::unless_zero(columns.try_get("until")?),
            closes_at: Moment::unless_zero(columns.try_get("closes_at")?),
        })
    }
}

fn associated_data(id: &str) -> String {
    format!("details of approval {id}")
}

fn whole_request_data(id: &str) -> String {
    format!("request of approval {id}")
}
