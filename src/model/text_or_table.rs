//! Deserializing values that may be written as a string or as a table.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

/// Reads a value that has a short form and a long one. Unlike an untagged enum, it keeps the
/// long form's own errors.
pub(crate) fn text_or_table<'de, D: Deserializer<'de>, Table: Deserialize<'de>, T>(
    input: D,
    expecting: &'static str,
    from_text: fn(&str) -> Result<T, &'static str>,
    from_table: fn(Table) -> T,
) -> Result<T, D::Error> {
    input.deserialize_any(Visitor { expecting, from_text, from_table })
}

/// Reads a struct from a table only. serde alone would also fill it from a list, by position.
pub(crate) fn only_table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    text_or_table(input, "a table", |_| Err("expected a table"), |table| table)
}

struct Visitor<Table, T> {
    expecting: &'static str,
    from_text: fn(&str) -> Result<T, &'static str>,
    from_table: fn(Table) -> T,
}

impl<'de, Table: Deserialize<'de>, T> de::Visitor<'de> for Visitor<Table, T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expecting)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.from_text)(text).map_err(E::custom)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        Table::deserialize(de::value::MapAccessDeserializer::new(map)).map(self.from_table)
    }
}
