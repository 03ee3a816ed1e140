//! The newest OAuth refresh tokens, and whose turn it is to use each.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sqlx::{query, query_as};

use super::Transaction;
use crate::model::Moment;

/// An admin leaves a row behind with each new refresh token. Those that were used longest ago go.
const MOST_PER_TEAM: i64 = 1000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TokenRow {
    pub(crate) id: String,
    pub(crate) team: String,
    pub(crate) sealed: String,
    pub(crate) generation: i64,
    /// Whose turn it came from.
    pub(crate) holder: String,
}

impl Transaction {
    /// Takes or extends a turn, and returns the sealed tokens with their generation. `None` while another holder has the turn.
    pub(crate) async fn hold_refresh_token(
        &mut self,
        id: &str,
        team: &str,
        holder: &str,
        until: Moment,
    ) -> Result<Option<(String, i64)>> {
        let hold = query_as(
            "INSERT INTO refresh_tokens VALUES ($1, $2, '', 0, $3, $4) ON CONFLICT (id) DO UPDATE SET holder = $3, held_until = $4 \
             WHERE refresh_tokens.holder IN ('', $3) OR refresh_tokens.held_until < $5 RETURNING tokens, generation",
        );
        let hold = hold.bind(id).bind(team).bind(holder).bind(until.0).bind(Moment::now().0);
        Ok(hold.fetch_optional(&mut *self.sql).await?)
    }

    pub(crate) async fn release_refresh_token(&mut self, id: &str, holder: &str) -> Result<()> {
        let delete = query("DELETE FROM refresh_tokens WHERE id = $1 AND holder = $2 AND tokens = ''");
        self.execute(delete.bind(id).bind(holder)).await?;
        let release = query("UPDATE refresh_tokens SET holder = '', held_until = $3 WHERE id = $1 AND holder = $2");
        self.execute(release.bind(id).bind(holder).bind(Moment::now().0)).await
    }

    pub(super) async fn refresh_tokens(&mut self) -> Result<Vec<TokenRow>> {
        let select = query_as("SELECT id, team, tokens, generation, holder FROM refresh_tokens WHERE tokens <> ''");
        let read = |(id, team, sealed, generation, holder)| TokenRow { id, team, sealed, generation, holder };
        Ok(select.fetch_all(&mut *self.sql).await?.into_iter().map(read).collect())
    }

    /// Stores the tokens unless it has newer ones, and ends the turn that gave them.
    pub(crate) async fn put_refresh_token(
        &mut self,
        TokenRow { id, team, sealed, generation, holder }: &TokenRow,
    ) -> Result<()> {
        let put = query(
            "INSERT INTO refresh_tokens VALUES ($1, $2, $3, $4, '', $5) \
             ON CONFLICT (id) DO UPDATE SET tokens = $3, generation = $4 WHERE refresh_tokens.generation < $4",
        );
        self.execute(put.bind(id).bind(team).bind(sealed).bind(generation).bind(Moment::now().0)).await?;
        self.release_refresh_token(id, holder).await?;
        let trim = query(
            "DELETE FROM refresh_tokens WHERE team = $1 AND held_until < \
             (SELECT held_until FROM refresh_tokens WHERE team = $1 ORDER BY held_until DESC LIMIT 1 OFFSET $2)",
        );
        self.execute(trim.bind(team).bind(MOST_PER_TEAM - 1)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{credentials::MasterKey, model::Secret, store::Store};

    #[tokio::test]
    async fn a_token_that_is_saved_late_takes_neither_a_newer_ones_place_nor_anothers_turn() {
        let store = Store::in_memory(MasterKey::parse(&Secret::new("0".repeat(64))).unwrap().into()).await.unwrap();
        let (mut transaction, later) = (store.upgrade().await.unwrap().0, Moment(i64::MAX));
        let row = |sealed: &str, generation, holder: &str| TokenRow {
            id: "a".into(),
            team: "t".into(),
            sealed: sealed.into(),
            generation,
            holder: holder.into(),
        };
        transaction.put_refresh_token(&row("newer", 2, "one")).await.unwrap();
        transaction.hold_refresh_token("a", "t", "two", later).await.unwrap();
        transaction.put_refresh_token(&row("older", 1, "zero")).await.unwrap();
        assert_eq!(transaction.hold_refresh_token("a", "t", "three", later).await.unwrap(), None);
        assert_eq!(transaction.hold_refresh_token("a", "t", "two", later).await.unwrap(), Some(("newer".into(), 2)));
    }
}
