//! The fields of a form or a query, in order. A repeated row's fields are named as in `variables.3.name`.

use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub(super) struct Fields(pub(super) Vec<(String, String)>);

impl Fields {
    /// Browsers send each line break as CRLF.
    pub(super) fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).map(|(name, value)| (name.into(), value.replace("\r\n", "\n"))).collect())
    }

    /// Empty fields are left out.
    pub(super) fn encode(&self) -> String {
        let filled = self.0.iter().filter(|(_, value)| !value.is_empty());
        form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish()
    }

    pub(super) fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// As it was typed, or empty.
    pub(super) fn raw(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub(super) fn get(&self, name: &str) -> &str {
        self.raw(name).trim_start_matches('\u{feff}').trim()
    }

    pub(super) fn filled(&self, name: &str) -> Option<&str> {
        Some(self.get(name)).filter(|text| !text.is_empty())
    }

    /// A list, with commas or white space between its items.
    pub(super) fn items<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.get(name).split(|c: char| c.is_whitespace() || c == ',').filter(|item| !item.is_empty())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.filled(name).is_some()
    }

    pub(super) fn add(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.push((name.into(), value.into()));
    }

    /// Ticks these boxes of a group.
    pub(super) fn add_each(&mut self, name: &str, values: impl IntoIterator<Item: ToString>) {
        self.0.extend(values.into_iter().map(|value| (name.to_owned(), value.to_string())));
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.retain(|(own, _)| own != name);
        self.add(name, value);
    }

    pub(super) fn with(&self, name: &str, value: &str) -> Self {
        let mut fields = self.clone();
        fields.set(name, value);
        fields
    }

    pub(super) fn tick(&mut self, name: &str, is_on: bool) {
        self.set(name, if is_on { "on" } else { "" });
    }

    /// Removes a field, with all that lie below it.
    pub(super) fn remove(&mut self, prefix: &str) {
        self.0.retain(|(name, _)| !is_under(name, prefix));
    }

    pub(super) fn next_row(&self, list: &str) -> String {
        let number = |name: &str| name.strip_prefix(list)?.strip_prefix('.')?.split('.').next()?.parse::<u32>().ok();
        let last = self.0.iter().filter_map(|(name, _)| number(name)).max();
        format!("{list}.{}", last.map_or(0, |last| last.saturating_add(1)))
    }

    /// Each row's prefix, such as `variables.3`, and its own fields by the rest of their names.
    pub(super) fn split_rows(&self, list: &str) -> Vec<(String, Self)> {
        let mut rows = BTreeMap::<u32, Self>::new();
        for (name, value) in &self.0 {
            let parts = name.strip_prefix(list).and_then(|rest| rest.strip_prefix('.')?.split_once('.'));
            if let Some((number, rest)) = parts.and_then(|(number, rest)| Some((number.parse().ok()?, rest))) {
                rows.entry(number).or_default().add(rest, value);
            }
        }
        rows.into_iter().map(|(number, row)| (format!("{list}.{number}"), row)).collect()
    }
}

pub(super) fn is_under(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
