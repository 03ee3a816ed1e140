//! From the editor's fields to the settings that they stand for.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::{
    admin::ui::fields::{Fields, is_under},
    model::{Checkout, Dollars, Invalid, Name, from_json, redact},
    settings::{
        AccessEntry, AccessForm, Budget, FileForm, Form, Integrations, Network, Repositories, SpaceKey, Unlisted,
        VariableForm,
    },
};

/// What was learned about the fields while they were read.
#[derive(Default)]
pub(super) struct Entered {
    /// What is wrong before the API is asked, by field. The settings leave those fields out.
    pub(super) errors: Vec<(String, String)>,
    /// The API's dotted keys, each with the field that it came from.
    origins: Vec<(String, String)>,
}

impl Entered {
    /// `base` are the settings that the person began from.
    pub(super) fn read(&mut self, fields: &Fields, base: &Form) -> Form {
        let script = as_stored(fields.raw("setup_script"), base.setup_script.as_deref());
        self.note_origin(&["usable_by"], "usable_by.names");
        self.note_origin(&["integrations"], "integrations.only");
        Form {
            default: None,
            repositories: self.repositories(fields),
            variables: self.variables(fields, &base.variables),
            secret_files: self.secret_files(fields),
            setup_script: fields.has("setup_script").then(|| script.to_owned()),
            ai_profile: self.parse("ai_profile", fields.get("ai_profile")).unwrap_or_default(),
            integrations: self.integrations(fields),
            space_key: SpaceKey {
                enabled: fields.has("space_key.enabled"),
                scopes: self.parse_each("space_key.scopes", fields.all("space_key.scopes")),
            },
            safe_for_third_parties: fields.has("safe_for_third_parties"),
            auto_upgrade: fields.has("auto_upgrade"),
            usable_by: fields.has("usable_by.chosen").then(|| self.list(fields, "usable_by.names")),
            network: self.network(fields),
            access: self.access(fields),
            budget: read_budget(fields).map_err(|(name, why)| self.fail(name, why)).unwrap_or_default(),
            legacy_keys: still_ticked(fields, "legacy_keys", &base.legacy_keys),
            legacy_custom_apis: still_ticked(fields, "legacy_custom_apis", &base.legacy_custom_apis),
        }
    }

    /// The field that one of the API's errors is about, or else its section.
    pub(super) fn field_for<'a>(&'a self, key: &'a str) -> &'a str {
        let fitting = self.origins.iter().filter(|(own, _)| is_under(key, own));
        fitting.max_by_key(|(own, _)| own.len()).map_or(key.split('.').next().unwrap_or_default(), |(_, name)| name)
    }

    fn note_origin(&mut self, path: &[&str], field: &str) {
        self.origins.push((Invalid::at(path, "").key(), field.to_owned()));
    }

    fn fail(&mut self, field: &str, why: &str) {
        self.errors.push((field.to_owned(), why.to_owned()));
    }

    fn parse<T: DeserializeOwned>(&mut self, field: &str, text: &str) -> Option<T> {
        from_json(text).map_err(|invalid| self.fail(field, &invalid.message)).ok()
    }

    /// The items share one field, so an error says which item is meant.
    fn parse_each<'a, T: DeserializeOwned, List: FromIterator<T>>(
        &mut self,
        field: &str,
        items: impl Iterator<Item = &'a str>,
    ) -> List {
        self.origins.push((field.to_owned(), field.to_owned()));
        let parse =
            |item| from_json(item).map_err(|bad| self.fail(field, &redact(&format!("`{item}`: {}", bad.message)))).ok();
        items.filter_map(parse).collect()
    }

    fn list<T: DeserializeOwned>(&mut self, fields: &Fields, field: &str) -> Vec<T> {
        self.parse_each(field, fields.items(field))
    }

    /// Adds a row's entry to a table, unless its name is missing or taken. `field` holds the name.
    fn insert<T>(&mut self, table: &mut BTreeMap<String, T>, [section, name]: [&str; 2], field: &str, value: T) {
        if name.is_empty() {
            return self.fail(field, "this is needed too");
        }
        if table.contains_key(name) {
            return self.fail(field, "another row has this too");
        }
        self.note_origin(&[section, name], field);
        table.insert(name.to_owned(), value);
    }

    fn repositories(&mut self, fields: &Fields) -> Vec<Checkout> {
        let mut list = Vec::new();
        for (prefix, row) in filled_rows(fields, "repositories", ["name", "branch"]) {
            let branch = row.filled("branch").and_then(|branch| self.parse(&format!("{prefix}.branch"), branch));
            let field = format!("{prefix}.name");
            if let Some(name) = self.parse(&field, row.get("name")) {
                self.note_origin(&["repositories", &list.len().to_string()], &field);
                list.push(Checkout { name, branch });
            }
        }
        list
    }

    fn variables(&mut self, fields: &Fields, base: &BTreeMap<String, VariableForm>) -> BTreeMap<String, VariableForm> {
        let mut table = BTreeMap::new();
        for (prefix, row) in filled_rows(fields, "variables", ["name", "value"]) {
            let (name, typed) = (row.get("name"), row.raw("value"));
            let is_kept = row.has("kept") && typed.is_empty();
            if is_kept && !row.has("hidden") {
                let why = "a hidden value cannot be shown again, so replace it to stop hiding it";
                self.fail(&format!("{prefix}.value"), why);
                continue;
            }
            let stored = if let Some(VariableForm::Plain(text)) = base.get(name) { Some(&**text) } else { None };
            let entry = VariableForm::new((!is_kept).then(|| as_stored(typed, stored)), Some(row.has("hidden")));
            self.insert(&mut table, ["variables", name], &format!("{prefix}.name"), entry);
        }
        table
    }

    fn secret_files(&mut self, fields: &Fields) -> BTreeMap<String, FileForm> {
        let mut table = BTreeMap::new();
        for (prefix, row) in filled_rows(fields, "secret_files", ["path", "contents"]) {
            let file = FileForm::new(Some(row.raw("contents")).filter(|typed| !(typed.is_empty() && row.has("kept"))));
            self.insert(&mut table, ["secret_files", row.get("path")], &format!("{prefix}.path"), file);
        }
        table
    }

    fn integrations(&mut self, fields: &Fields) -> Integrations {
        if fields.has("integrations.all") {
            return Integrations::All;
        }
        let mut names: Vec<Name> = self.parse_each("integrations.only", fields.all("integrations.only"));
        names.sort();
        Integrations::Only(names)
    }

    fn network(&mut self, fields: &Fields) -> Network {
        Network {
            allow: fields.has("network.restricted").then(|| self.list(fields, "network.allow")),
            passthrough: self.list(fields, "network.passthrough"),
            own_keys: fields.filled("network.own_keys").and_then(|word| self.parse("network.own_keys", word)),
            enforce: !fields.has("network.log_only"),
            unlisted: self.parse("network.unlisted", fields.get("network.unlisted")).unwrap_or(Unlisted::Refuse),
        }
    }

    fn access(&mut self, fields: &Fields) -> BTreeMap<String, AccessForm> {
        let mut table = BTreeMap::new();
        for (prefix, row) in fields.split_rows("access") {
            let (key, rules) = (row.get("key").to_lowercase(), filled_rows(&row, "rules", ["rule"]));
            if key.is_empty() && rules.is_empty() {
                continue;
            }
            let Some(default) = self.parse(&format!("{prefix}.default"), row.get("default")) else { continue };
            let [allow, ask, deny] = ["allow", "ask", "deny"].map(|effect| {
                let mut list = Vec::new();
                for (rest, rule) in rules.iter().filter(|(_, rule)| rule.get("effect") == effect) {
                    let field = format!("{prefix}.{rest}.rule");
                    if let Some(rule) = self.parse(&field, rule.get("rule")) {
                        self.note_origin(&["access", &key, effect, &list.len().to_string()], &field);
                        list.push(rule);
                    }
                }
                list
            });
            let repositories = row.has("listed").then_some(Repositories::Listed);
            let entry = AccessForm::Table(AccessEntry { default, allow, ask, deny, repositories });
            self.insert(&mut table, ["access", &key], &format!("{prefix}.key"), entry);
        }
        table
    }
}

/// The error is a field's name and what is wrong with it.
pub(in crate::admin::ui) fn read_budget(fields: &Fields) -> Result<Option<Budget>, (&'static str, &'static str)> {
    let dollars = |text: &str| Dollars::from_number(text.trim_start_matches('$').trim().parse().ok()?);
    let not_dollars = ("budget.usd", "expected a number such as 20 or 7.50, from 0 to a billion");
    let usd = fields.filled("budget.usd").map(|text| dollars(text).ok_or(not_dollars)).transpose()?;
    let tokens = fields.filled("budget.tokens").map(str::parse).transpose();
    let tokens = tokens.map_err(|_| ("budget.tokens", "expected a whole number, in digits alone"))?;
    if usd.is_none() && tokens.is_none() {
        return Ok(None);
    }
    Ok(Some(Budget { usd, tokens, per: fields.get("budget.per").parse().map_err(|why| ("budget.per", why))? }))
}

/// The rows of a list in which any of these cells is filled.
fn filled_rows<const N: usize>(fields: &Fields, list: &str, cells: [&str; N]) -> Vec<(String, Fields)> {
    fields.split_rows(list).into_iter().filter(|(_, row)| cells.iter().any(|cell| row.has(cell))).collect()
}

fn still_ticked<T: Clone>(fields: &Fields, group: &str, entries: &BTreeMap<String, T>) -> BTreeMap<String, T> {
    entries.clone().into_iter().filter(|(name, _)| fields.all(group).any(|ticked| ticked == name)).collect()
}

/// A browser cannot hold a carriage return, so a text that differs only in those is left as it is stored.
fn as_stored<'a>(typed: &'a str, stored: Option<&'a str>) -> &'a str {
    stored.filter(|stored| stored.replace("\r\n", "\n").replace('\r', "\n") == typed).unwrap_or(typed)
}
