//! The log by which gateways follow each other's writes.

use std::collections::BTreeSet;

use anyhow::Result;
use sqlx::{query, query_as};

use super::{Store, Transaction, columns::parse, postgres, transaction::without_cause_chain};
use crate::{credentials::random_hex, model::Name};

/// How many changes the log keeps. A gateway that is further behind reads everything again.
const KEPT: i64 = 10_000;
/// If more spaces than this have changed, reading them all is quicker than reading each by name.
const MOST_NAMED: usize = 1000;
const NEWEST: &str = "SELECT generation, mark FROM changes ORDER BY generation DESC LIMIT 1";

/// A place in the log.
#[derive(Clone, PartialEq)]
pub(crate) struct Cursor {
    pub(crate) generation: i64,
    mark: String,
}

/// What a change needs other gateways to read again. Where it is optional, `None` stands for every space.
#[derive(Default)]
pub(crate) struct Touched {
    pub(crate) spaces: BTreeSet<Name>,
    /// The IDs of the environments that have a new name or new hidden values. An ID has a dot, which no name has.
    pub(crate) environments: BTreeSet<String>,
}

impl Touched {
    pub(crate) fn is_empty(&self) -> bool {
        self.spaces.is_empty() && self.environments.is_empty()
    }

    /// A `*` goes before each ID, so that a release which knows only names reads every space again.
    fn text(&self) -> String {
        let words = self.environments.iter().flat_map(|id| ["*", id]).chain(self.spaces.iter().map(|name| &**name));
        words.collect::<Vec<_>>().join(" ")
    }
}

impl Store {
    pub(crate) async fn cursor(&self) -> Result<Cursor> {
        let (generation, mark) = query_as(NEWEST).fetch_one(&self.follower).await.map_err(without_cause_chain)?;
        Ok(Cursor { generation, mark })
    }
}

impl Transaction {
    pub(crate) async fn cursor(&mut self) -> Result<Cursor> {
        let (generation, mark) = query_as(NEWEST).fetch_one(&mut *self.sql).await?;
        Ok(Cursor { generation, mark })
    }

    /// Appends a change to the log. Call it only in a write, whose lock keeps the generations in commit order.
    pub(crate) async fn log_change(&mut self, touched: Option<Touched>) -> Result<Cursor> {
        let cursor = Cursor { generation: self.cursor().await?.generation + 1, mark: random_hex::<8>() };
        let few = touched.filter(|touched| touched.spaces.len() <= MOST_NAMED);
        let spaces = few.map_or("*".to_owned(), |touched| touched.text());
        let insert = query("INSERT INTO changes VALUES ($1, $2, $3)").bind(cursor.generation).bind(&cursor.mark);
        self.execute(insert.bind(spaces)).await?;
        self.execute(query("DELETE FROM changes WHERE generation < $1").bind(cursor.generation - KEPT)).await?;
        if self.is_shared {
            self.execute(query("SELECT 1 FROM pg_notify($1, '')").bind(postgres::CHANNEL)).await?;
        }
        Ok(cursor)
    }

    pub(crate) async fn touched_since(&mut self, cursor: &Cursor) -> Result<Option<Touched>> {
        let select = query_as("SELECT mark, spaces FROM changes WHERE generation >= $1 ORDER BY generation");
        let rows: Vec<(String, String)> = select.bind(cursor.generation).fetch_all(&mut *self.sql).await?;
        let Some((_, later)) = rows.split_first().filter(|((mark, _), _)| *mark == cursor.mark) else {
            return Ok(None);
        };
        let words: BTreeSet<&str> = later.iter().flat_map(|(_, spaces)| spaces.split_whitespace()).collect();
        if later.iter().any(|(_, spaces)| spaces == "*") || words.len() > MOST_NAMED {
            return Ok(None);
        }
        let (ids, names): (Vec<_>, Vec<_>) =
            words.into_iter().filter(|word| *word != "*").partition(|word| word.contains('.'));
        let spaces = names.into_iter().map(parse).collect::<Result<_>>()?;
        Ok(Some(Touched { spaces, environments: ids.into_iter().map(str::to_owned).collect() }))
    }

    /// Whether a config with either fingerprint was written earlier, and another config has been written since.
    pub(crate) async fn is_superseded(&mut self, [first, second]: &[String; 2]) -> Result<bool> {
        let select = query(
            "SELECT 1 FROM declarations WHERE fingerprint IN ($1, $2) AND turn < (SELECT MAX(turn) FROM declarations)",
        );
        Ok(select.bind(first).bind(second).fetch_optional(&mut *self.sql).await?.is_some())
    }

    pub(crate) async fn note_declarations(&mut self, [first, second]: &[String; 2]) -> Result<()> {
        let (turn,): (i64,) =
            query_as("SELECT COALESCE(MAX(turn), 0) + 1 FROM declarations").fetch_one(&mut *self.sql).await?;
        let put = query(
            "INSERT INTO declarations VALUES ($1, $3), ($2, $3) ON CONFLICT (fingerprint) DO UPDATE SET turn = $3",
        );
        self.execute(put.bind(first).bind(second).bind(turn)).await
    }
}
