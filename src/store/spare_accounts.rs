//! Keeping what a member's space has spent when it is deleted, so that making it again gives no new budget.

use anyhow::Result;
use sqlx::{query, query_scalar};

use super::{SpaceRow, Transaction};
use crate::{model::Moment, usage::Account};

/// For each member and environment. Only spaces that an admin makes can leave more than a member may have at once.
const MOST_KEPT: i64 = 20;

impl Transaction {
    pub(crate) async fn keep_spare_account(&mut self, member: &str, deleted: &SpaceRow) -> Result<()> {
        let insert = query("INSERT INTO spare_accounts VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING");
        let insert = insert.bind(&*deleted.team).bind(member).bind(&*deleted.environment);
        self.execute(insert.bind(&*deleted.account.0).bind(&*deleted.name).bind(Moment::now().0)).await?;
        let trim = query(
            "DELETE FROM spare_accounts WHERE team = $1 AND member = $2 AND environment = $3 AND account NOT IN (
                SELECT account FROM spare_accounts WHERE team = $1 AND member = $2 AND environment = $3
                ORDER BY deleted_at DESC LIMIT $4)",
        );
        self.execute(trim.bind(&*deleted.team).bind(member).bind(&*deleted.environment).bind(MOST_KEPT)).await
    }

    /// That of a space with the same name, or else the one that was deleted last.
    pub(crate) async fn take_spare_account(&mut self, member: &str, new: &SpaceRow) -> Result<Option<Account>> {
        let take = query_scalar(
            "DELETE FROM spare_accounts WHERE team = $1 AND member = $2 AND environment = $3 AND account = (
                SELECT account FROM spare_accounts WHERE team = $1 AND member = $2 AND environment = $3
                ORDER BY space = $4 DESC, deleted_at DESC LIMIT 1) RETURNING account",
        );
        let take = take.bind(&*new.team).bind(member).bind(&*new.environment).bind(&*new.name);
        let account: Option<String> = take.fetch_optional(&mut *self.sql).await?;
        Ok(account.map(|account| Account(account.into())))
    }
}
