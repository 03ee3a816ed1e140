//! The `budget` setting: how much a space, or a whole team, may spend on AI.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use utoipa::ToSchema;

use crate::model::{Dollars, only_table, word_enum};

/// It has `usd`, `tokens` or both, and is spent when either is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, ToSchema)]
pub(crate) struct Budget {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) usd: Option<Dollars>,
    /// Input and output together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tokens: Option<u64>,
    pub(crate) per: Per,
}

word_enum! {
    /// Days and months are in UTC.
    Per { Day = "day", Month = "month", Total = "total" }
}

impl<'de> Deserialize<'de> for Budget {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            usd: Option<Dollars>,
            tokens: Option<u64>,
            per: Per,
        }
        match only_table(input)? {
            Table { usd: None, tokens: None, .. } => Err(D::Error::custom("a budget needs usd or tokens")),
            Table { usd, tokens, per } => Ok(Self { usd, tokens, per }),
        }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts =
            self.usd.map(|usd| usd.to_string()).into_iter().chain(self.tokens.map(|tokens| format!("{tokens} tokens")));
        let period = if self.per == Per::Total { "in total".to_owned() } else { format!("per {}", self.per) };
        write!(f, "{} {period}", amounts.collect::<Vec<_>>().join(" or "))
    }
}
