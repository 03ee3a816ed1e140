//! A difference between two versions, in the lines that the commands and the dashboard both show.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::field;
use crate::{
    model::{Checkout, from_json, printable},
    settings::{AccessEntry, AccessForm, Budget, Difference, Section},
};

/// The lines of a change to a script are each compared with all the others, if there are at most this many.
const MOST_COMPARED: usize = 500;

#[derive(Debug, PartialEq)]
pub(crate) enum ChangeLine {
    Removed(String),
    Added(String),
    Remark(String),
}

impl Difference {
    pub(crate) fn lines(&self) -> Vec<ChangeLine> {
        let name = self.name.as_deref().unwrap_or_default();
        if self.section == Section::SetupScript {
            return script_lines([&self.from, &self.to].map(|script| script.as_str().unwrap_or_default()));
        }
        let modes = [&self.from, &self.to].map(|value| mode(self.section, name, value));
        let mut lines = Vec::from_iter((modes[0] != modes[1]).then(|| ChangeLine::Remark(modes.join(" → "))));
        let [mut old, new] = [&self.from, &self.to].map(|value| value_lines(self.section, name, value));
        let mut added = Vec::new();
        for line in new {
            match old.iter().position(|own| *own == line) {
                Some(kept) => drop(old.remove(kept)),
                None => added.push(ChangeLine::Added(line)),
            }
        }
        lines.extend(old.into_iter().map(ChangeLine::Removed).chain(added));
        if lines.is_empty() {
            let remark = if self.from == self.to {
                "it is hidden now, or has another hidden value"
            } else {
                "the same, in another order"
            };
            lines.push(ChangeLine::Remark(remark.to_owned()));
        }
        lines
    }
}

/// What a setting means as a whole, where leaving it out is not the same as an empty one.
pub(crate) fn mode(section: Section, name: &str, value: &Value) -> &'static str {
    match (section, name, value) {
        (Section::Network, "allow", Value::Null) => "the whole internet",
        (Section::Network, "allow", _) => "listed hosts only",
        (Section::Network, "own_keys", Value::Null) => "refused under listed hosts and rules",
        (Section::Network, "own_keys", _) if value == "allow" => "always allowed",
        (Section::Network, "own_keys", _) => "always refused",
        (Section::Network, "unlisted", _) if value == "ask" => "other hosts need approval",
        (Section::Network, "unlisted", _) => "other hosts are refused",
        (Section::Network, "enforce", _) if value == true => "the list is enforced",
        (Section::Network, "enforce", _) => "other hosts are only logged",
        (Section::Integrations, _, Value::String(_)) => "every connected integration",
        (Section::Integrations, ..) => "listed integrations only",
        (Section::UsableBy, _, Value::Null) => "every member, while this is the default environment",
        (Section::UsableBy, ..) => "listed members only",
        (Section::Access, _, Value::Null) => "no rules, so all that the key or host can do",
        (Section::Access, ..) => "by rules",
        (Section::Budget, _, Value::Null) => "no limit",
        (Section::Budget, ..) => "a budget",
        _ => "",
    }
}

/// A line for each part of a value that can change by itself, beside its [`mode`].
pub(crate) fn value_lines(section: Section, name: &str, value: &Value) -> Vec<String> {
    let line = match (section, value) {
        (_, Value::Null) => return Vec::new(),
        (Section::Repositories, Value::Array(_)) => format!("in the order {}", texts(value).join(", ")),
        (_, Value::Array(_)) => return texts(value),
        (Section::Access, _) => {
            return from_json::<AccessForm>(value.clone()).map_or(Vec::new(), |form| entry_lines(&form.into()));
        }
        (Section::Budget, _) => from_json::<Budget>(value.clone()).map_or(String::new(), exact_words),
        _ if !mode(section, name, value).is_empty() => return Vec::new(),
        (Section::Repositories, _) => match from_json(value.clone()) {
            Ok(Checkout { branch: Some(branch), .. }) => format!("branch {branch}"),
            _ => "default branch".to_owned(),
        },
        (Section::Variables, Value::Object(_)) => match &*field(value, "last_four") {
            "" => "(hidden)".to_owned(),
            end => format!("(hidden, ends in {end})"),
        },
        (Section::SecretFiles, _) => format!("({} bytes)", value["bytes"]),
        (Section::LegacyKeys, _) => "(hidden)".to_owned(),
        (_, Value::Bool(is_on)) => if *is_on { "on" } else { "off" }.to_owned(),
        (Section::AiProfile, Value::String(name)) => name.clone(),
        // In quotes, so that its spaces and line breaks show.
        _ => value.to_string(),
    };
    vec![line]
}

/// Cents would hide a small change of the amount.
fn exact_words(budget: Budget) -> String {
    let words = budget.to_string();
    match budget.usd {
        Some(usd) if usd.exact().split_once('.').is_some_and(|(_, digits)| digits.len() > 2) => {
            words.replacen(&usd.to_string(), &format!("${}", usd.exact()), 1)
        }
        _ => words,
    }
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

pub(crate) fn entry_lines(entry: &AccessEntry) -> Vec<String> {
    let AccessEntry { default, repositories, allow: _, ask: _, deny: _ } = entry;
    let mut lines = vec![format!("default: {default}")];
    lines.extend(repositories.map(|which| format!("repositories: {which}")));
    for (effect, rules) in entry.lists() {
        lines.extend(rules.iter().map(|rule| format!("{effect}: {rule}")));
    }
    lines
}

fn script_lines([old, new]: [&str; 2]) -> Vec<ChangeLine> {
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(50)).diff_lines(old, new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(0) {
        let changes = group.iter().flat_map(|operation| diff.iter_changes(operation));
        let changes: Vec<_> = changes.filter(|change| change.tag() != ChangeTag::Equal).collect();
        lines.extend(group.first().map(|first| ChangeLine::Remark(format!("at line {}", first.new_range().start + 1))));
        for change in &changes {
            let text = change.value().strip_suffix('\n').unwrap_or(change.value());
            // A line goes in quotes if its white space is what has changed, or could not be seen.
            let is_twin = |other: &similar::Change<&str>| {
                other.tag() != change.tag() && other.value().split_whitespace().eq(text.split_whitespace())
            };
            let needs_quotes = text.is_empty()
                || text.ends_with(char::is_whitespace)
                || text.starts_with('"')
                || printable(text) != text
                || changes.len() <= MOST_COMPARED && changes.iter().any(is_twin);
            let mut text = if needs_quotes { Value::from(text).to_string() } else { text.to_owned() };
            if change.missing_newline() {
                text += " (no line break)";
            }
            lines.push(if change.tag() == ChangeTag::Delete {
                ChangeLine::Removed(text)
            } else {
                ChangeLine::Added(text)
            });
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};
    use serde_json::json;

    use super::*;
    use crate::settings::{Form, Settings};

    /// A few values of each setting. Lists are in one order, because another order of hosts or rules means the same.
    fn values(section: Section) -> Vec<Value> {
        let values = match section {
            Section::Repositories => {
                json!([[], ["a/b"], ["a/b", "a/c"], ["a/c", "a/b"], [{"name": "a/b", "branch": "x"}]])
            }
            Section::Variables => json!([
                {}, {"A": ""}, {"A": " "}, {"A": "a b"}, {"A": "a  b"}, {"A": "a\nb"}, {"A": "(hidden)"}, {"B": "a b"},
                {"A": {"value": "a b", "hidden": true}}, {"A": {"value": "long-1234", "hidden": true}},
            ]),
            Section::SecretFiles => {
                json!([{}, {"a": {"contents": ""}}, {"a": {"contents": "1"}}, {"b": {"contents": "1"}}])
            }
            Section::SetupScript => {
                json!([null, "a", "a\n", " a\n", "\ta\n", "a \n", "a\nb\n", "b\na\n", "a\n\nb\n", "a\nb\na\n"])
            }
            Section::AiProfile => json!(["default", "none", "main"]),
            Section::Integrations => json!(["all", [], ["github"], ["github", "stripe"]]),
            Section::SpaceKey => json!([{}, {"enabled": true}, {"scopes": []}, {"enabled": true, "scopes": ["run"]}]),
            Section::SafeForThirdParties | Section::AutoUpgrade => json!([false, true]),
            Section::UsableBy => json!([null, [], ["*"], ["ada"], ["none"]]),
            Section::Network => json!([
                {}, {"allow": []}, {"allow": ["a.example"]}, {"allow": ["a.example:443"]}, {"allow": ["a.example", "b.example"]},
                {"passthrough": ["a.example"]}, {"own_keys": "allow"}, {"own_keys": "refuse"}, {"enforce": false}, {"unlisted": "ask"},
            ]),
            Section::Access => json!([
                {}, {"stripe": "all"}, {"stripe": "read"}, {"a.example": "read"}, {"stripe": {"default": "read", "allow": ["GET /a"]}},
                {"stripe": {"default": "read", "ask": ["GET /a"]}}, {"stripe": {"default": "read", "repositories": "listed"}},
            ]),
            Section::Budget => json!([
                null, {"usd": 1, "per": "day"}, {"usd": 1.001, "per": "day"}, {"usd": 1, "per": "month"}, {"tokens": 1, "per": "day"},
                {"usd": 1, "tokens": 1, "per": "day"},
            ]),
            Section::LegacyKeys => json!([{}, {"openai": {"key": "k"}}]),
            Section::LegacyCustomApis => json!([
                {}, {"x": {"base_url": "https://x.example", "key": "k"}}, {"x": {"base_url": "https://x.example", "key": "k", "query": "q"}},
            ]),
        };
        values.as_array().unwrap().clone()
    }

    fn settings(written: Value) -> Settings {
        from_json::<Form>(written).unwrap().into_settings(&Settings::default()).unwrap()
    }

    fn version() -> impl Strategy<Value = Value> {
        let sections: Vec<_> = Section::ALL.iter().map(|section| select(values(*section))).collect();
        sections.prop_map(|values| Section::ALL.iter().map(|section| section.word()).zip(values).collect())
    }

    fn words(old: &Settings, new: &Settings) -> Vec<(Section, Option<String>, Vec<ChangeLine>)> {
        old.differences(new, [&[], &[]])
            .into_iter()
            .map(|change| (change.section, change.name.clone(), change.lines()))
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, ..crate::seeded() })]

        /// Two random versions differ nearly everywhere, which would hide a part that reads the same. So the three also
        /// share all but one section.
        #[test]
        fn every_change_is_listed_and_no_two_read_the_same(
            [old, one, other] in [version(), version(), version()],
            section in select(Section::ALL),
        ) {
            let with = |mut base: Value, from: &Value| {
                base[section.word()] = from[section.word()].clone();
                base
            };
            let near = [with(one.clone(), &old), one.clone(), with(one.clone(), &other)];
            for [old, one, other] in [[old, one, other], near].map(|versions| versions.map(settings)) {
                prop_assert_eq!(words(&old, &one).is_empty(), old == one);
                prop_assert_eq!(words(&old, &one) == words(&old, &other), one == other);
            }
        }
    }

    #[test]
    fn what_widens_access_is_marked_and_its_reverse_is_not() {
        let entry = |default, list: &str| json!({"stripe": {"default": default, list: ["POST /a"]}});
        for (key, narrow, wide) in [
            ("repositories", json!([]), json!(["a/b"])),
            ("ai_profile", json!("none"), json!("default")),
            ("integrations", json!(["github"]), json!("all")),
            ("integrations", json!([]), json!(["github"])),
            ("space_key", json!({}), json!({"enabled": true})),
            ("space_key", json!({"scopes": []}), json!({"scopes": ["exec"]})),
            ("safe_for_third_parties", json!(true), json!(false)),
            ("usable_by", json!([]), json!(null)),
            ("usable_by", json!(["ada"]), json!(["*"])),
            ("network", json!({"allow": ["a.example"]}), json!({})),
            ("network", json!({"allow": []}), json!({"allow": ["a.example"]})),
            ("network", json!({}), json!({"passthrough": ["a.example"]})),
            ("network", json!({"own_keys": "refuse"}), json!({})),
            ("network", json!({}), json!({"own_keys": "allow"})),
            ("network", json!({}), json!({"enforce": false})),
            ("network", json!({}), json!({"unlisted": "ask"})),
            ("access", json!({"stripe": "read"}), json!({})),
            ("access", json!({"stripe": "none"}), json!({"stripe": "read"})),
            ("access", json!({"stripe": "read"}), entry("read", "allow")),
            ("access", entry("read", "ask"), entry("read", "allow")),
            ("access", entry("all", "deny"), entry("all", "ask")),
            ("budget", json!({"usd": 1, "per": "day"}), json!(null)),
            ("budget", json!({"usd": 1, "per": "month"}), json!({"usd": 1, "per": "day"})),
            ("budget", json!({"usd": 1, "tokens": 1, "per": "day"}), json!({"usd": 1, "per": "day"})),
        ] {
            let [narrow_settings, wide_settings] = [&narrow, &wide].map(|value| settings(json!({key: value})));
            let widens = |old: &Settings, new| old.differences(new, [&[], &[]]).iter().any(|change| change.widens);
            assert!(widens(&narrow_settings, &wide_settings), "{key}: {narrow} to {wide}");
            assert!(!widens(&wide_settings, &narrow_settings), "{key}: {wide} to {narrow}");
        }
    }
}
