//! The rows of the `spaces` table, and the queries on them.

use anyhow::Result;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row, any::AnyRow, query, query_as};

use super::{
    EnvironmentRow, Owner, Page, Transaction,
    columns::{self, from_word, parse, to_word},
    transaction::Query,
};
use crate::{
    credentials::random_hex,
    model::{AddressRange, Moment, Name},
    usage::Account,
};

const ROWS_PER_INSERT: usize = 250;
const COLUMNS: usize = 15;

#[derive(Clone, PartialEq)]
pub(crate) struct SpaceRow {
    pub(crate) name: Name,
    pub(crate) team: Name,
    /// The environment's ID.
    pub(crate) environment: String,
    pub(crate) version: u32,
    pub(crate) seed: String,
    /// Empty until the space is rotated.
    pub(crate) previous_seed: String,
    pub(crate) addresses: Vec<AddressRange>,
    pub(crate) owner: Owner,
    pub(crate) pin: ConfigPin,
    pub(crate) key: KeyState,
    /// What its budget is counted on. It outlives a rotation, and a fork shares it.
    pub(crate) account: Account,
    /// The member whose space it is.
    pub(crate) member: Option<Name>,
    pub(crate) paused_by: Option<Name>,
    pub(crate) created_at: Option<Moment>,
    pub(crate) expires_at: Option<Moment>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum KeyState {
    Off,
    /// The space has a key. The random text tells it from the space's earlier keys.
    Issued(Box<str>),
    /// No new key is issued until the setting has been turned off, or the space is rotated.
    Revoked,
}

impl KeyState {
    fn read(text: &str) -> Self {
        match text {
            "" => Self::Off,
            "revoked" => Self::Revoked,
            _ => Self::Issued(text.into()),
        }
    }

    fn text(&self) -> &str {
        match self {
            Self::Off => "",
            Self::Issued(id) => id,
            Self::Revoked => "revoked",
        }
    }
}

/// What the config file says about where a space runs.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ConfigPin {
    Nothing,
    Environment,
    Version,
    Both,
}

impl ConfigPin {
    pub(crate) fn of(environment: bool, version: bool) -> Self {
        match (environment, version) {
            (false, false) => Self::Nothing,
            (true, false) => Self::Environment,
            (false, true) => Self::Version,
            (true, true) => Self::Both,
        }
    }

    pub(crate) fn names_environment(self) -> bool {
        matches!(self, Self::Environment | Self::Both)
    }

    pub(crate) fn names_version(self) -> bool {
        matches!(self, Self::Version | Self::Both)
    }
}

/// Which of an environment's spaces an upgrade moves. It never moves one that is pinned to a version.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UpgradeScope {
    All,
    Declared,
}

#[derive(Clone, Copy)]
pub(crate) struct SpaceFilter<'a> {
    pub(crate) among: Among<'a>,
    pub(crate) text: &'a str,
}

#[derive(Clone, Copy)]
pub(crate) enum Among<'a> {
    Team(&'a str),
    /// The team's spaces that have a space key.
    WithKeys(&'a str),
    /// By its ID.
    Environment(&'a str),
    /// The spaces that could be moved to the environment of this ID.
    MovableTo(&'a str),
}

/// A statement with the columns of a [`SpaceRow`] between its two parts.
macro_rules! with_columns {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " name, team, environment, version, seed, addresses, owner, pin, space_key, account, member, paused_by, ",
            "created_at, expires_at, previous_seed ",
            $after
        )
    };
}

/// The spaces of the environment `$1` that an upgrade moves. `$2` is [`UpgradeScope::other_owner`].
macro_rules! may_be_upgraded {
    () => {
        "environment = $1 AND pin NOT IN ('version', 'both') AND owner IN ('config', $2)"
    };
}

impl UpgradeScope {
    /// A declared space always follows its environment, unless the file pins it.
    pub(crate) fn of_save(auto_upgrade: bool) -> Self {
        if auto_upgrade { Self::All } else { Self::Declared }
    }

    fn other_owner(self) -> String {
        to_word(if self == Self::All { Owner::Api } else { Owner::Config })
    }
}

impl SpaceRow {
    pub(crate) fn new(name: &Name, environment: &EnvironmentRow, owner: Owner) -> Self {
        Self {
            name: name.clone(),
            team: environment.team.clone(),
            environment: environment.id.clone(),
            version: environment.version,
            seed: Self::new_seed(),
            previous_seed: String::new(),
            addresses: Vec::new(),
            owner,
            pin: ConfigPin::Nothing,
            key: KeyState::Off,
            account: Account(random_hex::<8>().into()),
            member: None,
            paused_by: None,
            created_at: Some(Moment::now()),
            expires_at: None,
        }
    }

    /// The member who may use it. While someone else has it paused, there is none.
    pub(crate) fn member_in_charge(&self) -> Option<Name> {
        self.member.clone().filter(|_| self.paused_by.is_none() || self.paused_by == self.member)
    }

    pub(crate) fn new_seed() -> String {
        random_hex::<16>()
    }

    fn read(row: &AnyRow) -> Result<Self> {
        let text = |column: &str| row.try_get::<String, _>(column);
        let number = |column: &str| row.try_get::<i64, _>(column);
        let optional = |name: String| (!name.is_empty()).then(|| parse(&name)).transpose();
        let (name, team, account) = (text("name")?, text("team")?, text("account")?);
        Ok(Self {
            name: parse(&name)?,
            team: parse(&team)?,
            environment: text("environment")?,
            version: number("version")?.try_into()?,
            seed: text("seed")?,
            previous_seed: text("previous_seed")?,
            addresses: text("addresses")?.split_whitespace().map(parse).collect::<Result<_>>()?,
            owner: from_word(text("owner")?)?,
            pin: from_word(text("pin")?)?,
            key: KeyState::read(&text("space_key")?),
            account: Account(if account.is_empty() { format!("{team}/{name}") } else { account }.into()),
            member: optional(text("member")?)?,
            paused_by: optional(text("paused_by")?)?,
            created_at: Moment::unless_zero(number("created_at")?),
            expires_at: Moment::unless_zero(number("expires_at")?),
        })
    }
}

/// A walk through every space, which holds only a page of rows at a time.
#[derive(Default)]
pub(crate) struct AllSpaces {
    after: String,
}

impl AllSpaces {
    pub(crate) const PAGE: usize = 2000;

    pub(crate) async fn next_page(&mut self, store: &mut Transaction) -> Result<Option<Vec<SpaceRow>>> {
        let select = query(with_columns!("SELECT", "FROM spaces WHERE name > $1 ORDER BY name LIMIT $2"));
        let rows = store.spaces(select.bind(&self.after).bind(Self::PAGE as i64)).await?;
        let Some(last) = rows.last() else { return Ok(None) };
        self.after = last.name.to_string();
        Ok(Some(rows))
    }
}

impl Transaction {
    pub(crate) async fn space(&mut self, name: &str) -> Result<Option<SpaceRow>> {
        Ok(self.spaces(query(with_columns!("SELECT", "FROM spaces WHERE name = $1")).bind(name)).await?.pop())
    }

    pub(crate) async fn spaces_of_team(&mut self, team: &str, page: Page<'_>) -> Result<Vec<SpaceRow>> {
        self.find_spaces(SpaceFilter { among: Among::Team(team), text: "" }, page).await
    }

    pub(crate) async fn spaces_with_keys(&mut self, team: &str, page: Page<'_>) -> Result<Vec<SpaceRow>> {
        self.find_spaces(SpaceFilter { among: Among::WithKeys(team), text: "" }, page).await
    }

    pub(crate) async fn spaces_on(&mut self, environment: &str, page: Page<'_>) -> Result<Vec<SpaceRow>> {
        self.find_spaces(SpaceFilter { among: Among::Environment(environment), text: "" }, page).await
    }

    /// A page of a team's spaces whose names contain the filter's text.
    pub(crate) async fn find_spaces(&mut self, filter: SpaceFilter<'_>, page: Page<'_>) -> Result<Vec<SpaceRow>> {
        let (condition, value) = match filter.among {
            Among::Team(team) => ("team = $1", team),
            Among::WithKeys(team) => ("team = $1 AND space_key NOT IN ('', 'revoked')", team),
            Among::Environment(id) => ("environment = $1", id),
            Among::MovableTo(id) => {
                ("team = (SELECT team FROM environments WHERE id = $1) AND environment <> $1 AND owner = 'api'", id)
            }
        };
        let name_filter = if filter.text.is_empty() { "" } else { "AND name LIKE $4 ESCAPE '!'" };
        let sql = format!(
            "{} {condition} AND name > $2 {name_filter} AND owner <> 'undeclared' ORDER BY name LIMIT $3",
            with_columns!("SELECT", "FROM spaces WHERE")
        );
        let text =
            filter.text.to_lowercase().replace('!', "!!").replace('_', "!_").replace('%', "!%").replace('\0', " ");
        let select = query(AssertSqlSafe(sql)).bind(value).bind(page.after).bind(i64::from(page.limit));
        self.spaces(if text.is_empty() { select } else { select.bind(format!("%{text}%")) }).await
    }

    /// How many spaces [`Self::upgrade_spaces`] would move from each version, oldest first, if there were a newer one.
    pub(crate) async fn movable_by_version(
        &mut self,
        environment: &str,
        which: UpgradeScope,
    ) -> Result<Vec<(u32, u64)>> {
        let select = query_as::<_, (i64, i64)>(concat!(
            "SELECT version, COUNT(*) FROM spaces WHERE ",
            may_be_upgraded!(),
            " GROUP BY version ORDER BY version"
        ));
        let counts = select.bind(environment).bind(which.other_owner()).fetch_all(&mut *self.sql).await?;
        counts.into_iter().map(|(version, spaces)| Ok((version.try_into()?, spaces.try_into()?))).collect()
    }

    /// How many spaces run an environment, and how many of those an upgrade would move.
    pub(crate) async fn count_spaces_on(&mut self, environment: &str, newest: u32) -> Result<(u64, u64)> {
        let select = query_as("SELECT COUNT(*) FROM spaces WHERE environment = $1 AND owner <> 'undeclared'");
        let (count,): (i64,) = select.bind(environment).fetch_one(&mut *self.sql).await?;
        let movable = self.movable_by_version(environment, UpgradeScope::All).await?;
        let behind = movable.iter().filter(|(version, _)| *version < newest).map(|(_, spaces)| spaces).sum();
        Ok((count.unsigned_abs(), behind))
    }

    pub(crate) async fn spaces_of_member(&mut self, team: &str, member: &str) -> Result<Vec<SpaceRow>> {
        let sql = with_columns!("SELECT", "FROM spaces WHERE team = $1 AND member = $2 AND member <> '' ORDER BY name");
        self.spaces(query(sql).bind(team).bind(member)).await
    }

    pub(crate) async fn expired_spaces(&mut self) -> Result<Vec<SpaceRow>> {
        let sql = with_columns!("SELECT", "FROM spaces WHERE expires_at > 0 AND expires_at <= $1 LIMIT 1000");
        self.spaces(query(sql).bind(Moment::now().0)).await
    }

    /// One space that the config file puts on the environment by name.
    pub(crate) async fn space_that_names(&mut self, environment: &str) -> Result<Option<SpaceRow>> {
        let sql = with_columns!(
            "SELECT",
            "FROM spaces WHERE environment = $1 AND owner = 'config' AND pin IN ('environment', 'both') LIMIT 1"
        );
        Ok(self.spaces(query(sql).bind(environment)).await?.pop())
    }

    /// Moves spaces to the environment's newest version, and returns those that moved.
    pub(crate) async fn upgrade_spaces(&mut self, row: &EnvironmentRow, which: UpgradeScope) -> Result<Vec<SpaceRow>> {
        let sql = concat!(
            "UPDATE spaces SET version = $3 WHERE version < $3 AND ",
            may_be_upgraded!(),
            with_columns!(" RETURNING", "")
        );
        self.spaces(query(sql).bind(&row.id).bind(which.other_owner()).bind(i64::from(row.version))).await
    }

    /// Adds or replaces the rows.
    pub(crate) async fn put_spaces(&mut self, rows: &[SpaceRow]) -> Result<()> {
        let tuples = if self.is_shared { columns::tuples } else { columns::unnumbered_tuples };
        for rows in rows.chunks(ROWS_PER_INSERT) {
            let mut put = query(AssertSqlSafe(format!(
                "INSERT INTO spaces (name, team, environment, version, seed, addresses, owner, pin, space_key, account, \
                 member, paused_by, created_at, expires_at, previous_seed) VALUES {} \
                 ON CONFLICT (name) DO UPDATE SET team = excluded.team, environment = excluded.environment, \
                 version = excluded.version, seed = excluded.seed, addresses = excluded.addresses, \
                 owner = excluded.owner, pin = excluded.pin, space_key = excluded.space_key, account = excluded.account, \
                 member = excluded.member, paused_by = excluded.paused_by, created_at = excluded.created_at, \
                 expires_at = excluded.expires_at, previous_seed = excluded.previous_seed",
                tuples(rows.len(), COLUMNS)
            )));
            for row in rows {
                let addresses = row.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
                put = put.bind(&*row.name).bind(&*row.team).bind(&row.environment).bind(i64::from(row.version));
                put = put.bind(&row.seed).bind(addresses).bind(to_word(row.owner)).bind(to_word(row.pin));
                put = put.bind(row.key.text()).bind(&*row.account.0).bind(row.member.as_deref().unwrap_or_default());
                put = put.bind(row.paused_by.as_deref().unwrap_or_default());
                put = put.bind(Moment::or_zero(row.created_at)).bind(Moment::or_zero(row.expires_at));
                put = put.bind(&row.previous_seed);
            }
            self.execute(put).await?;
        }
        Ok(())
    }

    pub(crate) async fn delete_space(&mut self, name: &str) -> Result<()> {
        self.execute(query("DELETE FROM space_use WHERE space = $1").bind(name)).await?;
        self.execute(query("DELETE FROM spaces WHERE name = $1").bind(name)).await
    }

    async fn spaces(&mut self, query: Query<'_>) -> Result<Vec<SpaceRow>> {
        let (mut stream, mut rows) = (query.fetch(&mut *self.sql), Vec::new());
        while let Some(row) = stream.try_next().await? {
            rows.push(SpaceRow::read(&row)?);
        }
        Ok(rows)
    }
}
