//! The queries on the `sessions` table.

use anyhow::Result;
use sqlx::{query, query_as};

use super::Transaction;
use crate::model::Moment;

/// Of each token's links, and of its sessions. A newer one takes the place of the oldest.
const MOST_PER_TOKEN: i64 = 50;

pub(crate) struct SessionRow {
    pub(crate) token_hash: String,
    /// Empty for a member.
    pub(crate) operator_of: String,
}

impl Transaction {
    pub(crate) async fn add_session(
        &mut self,
        id: &str,
        is_link: bool,
        row: &SessionRow,
        expires_at: Moment,
    ) -> Result<()> {
        let trim = query(
            "DELETE FROM sessions WHERE expires_at <= $1 OR token_hash = $2 AND is_link = $3 AND expires_at <= \
             (SELECT expires_at FROM sessions WHERE token_hash = $2 AND is_link = $3 ORDER BY expires_at DESC LIMIT 1 OFFSET $4)",
        );
        let trim = trim.bind(Moment::now().0).bind(&row.token_hash).bind(i64::from(is_link)).bind(MOST_PER_TOKEN - 1);
        self.execute(trim).await?;
        let insert = query("INSERT INTO sessions VALUES ($1, $2, $3, $4, $5)").bind(id).bind(i64::from(is_link));
        self.execute(insert.bind(&row.token_hash).bind(&row.operator_of).bind(expires_at.0)).await
    }

    pub(crate) async fn session(&mut self, id: &str, is_link: bool) -> Result<Option<SessionRow>> {
        let select =
            query_as("SELECT token_hash, operator_of FROM sessions WHERE id = $1 AND is_link = $2 AND expires_at > $3");
        let found =
            select.bind(id).bind(i64::from(is_link)).bind(Moment::now().0).fetch_optional(&mut *self.sql).await?;
        Ok(found.map(|(token_hash, operator_of)| SessionRow { token_hash, operator_of }))
    }

    /// False if it was gone, even through a transaction that runs beside this one.
    pub(crate) async fn delete_session(&mut self, id: &str) -> Result<bool> {
        Ok(query("DELETE FROM sessions WHERE id = $1").bind(id).execute(&mut *self.sql).await?.rows_affected() == 1)
    }
}
