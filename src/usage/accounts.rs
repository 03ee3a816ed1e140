//! Who spends, and what has been spent since the last time that it was saved.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use time::Date;

use super::{period::Period, tally::Tally};
use crate::{model::Name, settings::Budget};

/// What a budget is counted on: a team, or a space together with its forks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Account(pub(crate) Arc<str>);

impl Account {
    /// No space's account has a colon.
    pub(crate) fn of_team(team: &str) -> Self {
        Self(format!("team:{team}").into())
    }
}

/// Who a call is charged to.
#[derive(Clone)]
pub(crate) struct Payer {
    pub(crate) team: Name,
    pub(crate) space: Name,
    pub(crate) environment: Name,
    /// The space's and then the team's, each with its budget.
    pub(crate) accounts: [(Account, Option<Budget>); 2],
}

/// An account that has a budget.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Budgeted {
    pub(crate) account: Account,
    pub(crate) budget: Budget,
    pub(crate) team: Name,
    /// `None` for the team's own budget.
    pub(crate) space: Option<Name>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct UsageKey {
    pub(crate) team: Name,
    pub(crate) day: Date,
    pub(crate) space: Name,
    pub(crate) environment: Name,
    pub(crate) model: String,
}

/// What has happened since the last batch was taken.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Batch {
    /// The process that made it, and its place among that one's batches. With these it is safe to save it again.
    pub(crate) number: (String, i64),
    #[serde(with = "as_pairs")]
    pub(crate) usage: HashMap<UsageKey, Tally>,
    #[serde(with = "as_pairs")]
    pub(crate) spending: HashMap<(Account, Period), Tally>,
    /// The budgets that may have passed a mark.
    #[serde(skip)]
    pub(crate) budgets: HashSet<Budgeted>,
}

impl Payer {
    pub(crate) fn budgets(&self) -> impl Iterator<Item = Budgeted> {
        self.accounts.iter().zip([Some(&self.space), None]).filter_map(|((account, budget), space)| {
            let budget = (*budget)?;
            Some(Budgeted { account: account.clone(), budget, team: self.team.clone(), space: space.cloned() })
        })
    }
}

/// JSON's keys can only be text, so a map is written as a list of pairs.
mod as_pairs {
    use std::{collections::HashMap, hash::Hash};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(
        map: &HashMap<impl Serialize, impl Serialize>,
        output: S,
    ) -> Result<S::Ok, S::Error> {
        output.collect_seq(map)
    }

    pub(super) fn deserialize<'de, K, V, D>(input: D) -> Result<HashMap<K, V>, D::Error>
    where
        K: Deserialize<'de> + Eq + Hash,
        V: Deserialize<'de>,
        D: Deserializer<'de>,
    {
        Vec::deserialize(input).map(HashMap::from_iter)
    }
}
