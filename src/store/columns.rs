//! What the tables have in common: owners, pages, and values as their columns hold them.

use std::str::FromStr;

use anyhow::{Result, anyhow};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, value::StrDeserializer},
};

/// Which writer may edit a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Owner {
    Api,
    Config,
    /// The config file declared it once, and may again.
    Undeclared,
    /// The `base` that a team gets by itself, until one writer edits it.
    Nobody,
}

/// Up to `limit` rows that sort after `after`.
#[derive(Clone, Copy)]
pub(crate) struct Page<'a> {
    pub(crate) after: &'a str,
    pub(crate) limit: u32,
}

/// The parameters for a multi-row `VALUES`, as in `($1,$2),($3,$4)`.
pub(super) fn tuples(rows: usize, columns: usize) -> String {
    let tuple = |row| (1..=columns).map(|column| format!("${}", row * columns + column)).collect::<Vec<_>>().join(",");
    format!("({})", (0..rows).map(tuple).collect::<Vec<_>>().join("),("))
}

/// The same for SQLite alone, where binding numbered parameters takes time in the square of their count.
pub(super) fn unnumbered_tuples(rows: usize, columns: usize) -> String {
    vec![format!("({})", vec!["?"; columns].join(",")); rows].join(",")
}

pub(super) fn parse<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| anyhow!("the store holds a damaged value: {text:?}"))
}

/// An enum's variant as the word that its column holds.
pub(super) fn to_word(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

pub(super) fn from_word<T: DeserializeOwned>(word: impl AsRef<str>) -> Result<T> {
    Ok(T::deserialize(StrDeserializer::<serde_json::Error>::new(word.as_ref()))?)
}
