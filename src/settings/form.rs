//! Settings as they are written: in the config file, in the API and, encrypted, in the store.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{AccessForm, AiProfile, Budget, Integrations, Network, Settings, SpaceKey, User, Variable};
use crate::{
    model::{Checkout, Invalid, Name, Secret, Within, only_table, schema_as, text_or_table, word_enum},
    services::{self, CustomApi, Kind},
    settings::secret_source::SecretSource,
};

/// Declares [`Form`] with a [`Section`] for each of its keys. Code that has to treat every setting matches on
/// `Section`, so the compiler names it when one is added.
macro_rules! form_with_sections {
    ($($(#[$about:meta])* $section:ident => $key:ident: $type:ty,)*) => {
        /// What an environment gives its spaces. Secrets that a reply leaves out are kept when it is sent back.
        #[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields)]
        #[schema(as = Settings)]
        pub(crate) struct Form {
            /// Only the config file has it here.
            #[serde(skip_serializing)]
            pub(crate) default: Option<bool>,
            $($(#[$about])* pub(crate) $key: $type,)*
        }

        word_enum! { Section { $($section = stringify!($key)),* } }
    };
}

form_with_sections! {
    Repositories => repositories: Vec<Checkout>,
    Variables => variables: BTreeMap<String, VariableForm>,
    SecretFiles => secret_files: BTreeMap<String, FileForm>,
    SetupScript => setup_script: Option<String>,
    AiProfile => ai_profile: AiProfile,
    Integrations => integrations: Integrations,
    #[serde(deserialize_with = "only_table")]
    SpaceKey => space_key: SpaceKey,
    SafeForThirdParties => safe_for_third_parties: bool,
    AutoUpgrade => auto_upgrade: bool,
    /// The members who may make spaces here by self-service, or `["*"]`. Null is every member in the team's default
    /// environment, and none in any other.
    UsableBy => usable_by: Option<Vec<User>>,
    #[serde(deserialize_with = "only_table")]
    Network => network: Network,
    /// By a service's name or a host pattern.
    Access => access: BTreeMap<String, AccessForm>,
    /// For each space.
    Budget => budget: Option<Budget>,
    LegacyKeys => legacy_keys: BTreeMap<String, KeyForm>,
    #[schema(value_type = BTreeMap<String, Object>)]
    LegacyCustomApis => legacy_custom_apis: BTreeMap<String, CustomApi<Option<Given>>>,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = Variable)]
pub(crate) enum VariableForm {
    Plain(String),
    Table(VariableTable),
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct VariableTable {
    /// Leave it out to keep a hidden variable's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) value: Option<Given>,
    /// As stored, by default.
    pub(crate) hidden: Option<bool>,
    /// Empty for a value of fewer than eight characters. Ignored on saving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_four: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { contents = \"…\" }")]
#[schema(as = SecretFile)]
pub(crate) struct FileForm {
    /// Leave it out to keep the stored contents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) contents: Option<Given>,
    /// Ignored on saving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) bytes: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { key = { env = \"NAME\" } }")]
#[schema(as = LegacyKey)]
pub(crate) struct KeyForm {
    /// Only the config file sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Given>,
}

impl VariableForm {
    /// With no value, a hidden variable keeps the one that is stored.
    pub(crate) fn new(value: Option<&str>, hidden: Option<bool>) -> Self {
        let value = value.map(|text| Given::Text(text.to_owned()));
        Self::Table(VariableTable { value, hidden, last_four: None })
    }
}

impl FileForm {
    /// With no contents, the file keeps those that are stored.
    pub(crate) fn new(contents: Option<&str>) -> Self {
        Self { contents: contents.map(|text| Given::Text(text.to_owned())), bytes: None }
    }
}

/// A secret, or in the config file where to get it.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum Given {
    Text(String),
    #[serde(skip)]
    Source(SecretSource),
    /// An optional source that had nothing, so its entry is left out.
    #[serde(skip)]
    Missing,
}
schema_as!(Given, String);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SecretKind {
    Value,
    File,
    Key,
}

impl Form {
    /// The form of the settings with every secret written out.
    pub(crate) fn revealing(settings: &Settings) -> Self {
        Self::of(settings, |secret| Some(Given::Text(secret.expose().to_owned())))
    }

    pub(crate) fn redacted(settings: &Settings) -> Self {
        Self::of(settings, |_| None)
    }

    fn of(settings: &Settings, show: fn(&Secret) -> Option<Given>) -> Self {
        let variable = |Variable { value, hidden }: &Variable| match hidden {
            true => {
                let last_four = Some(last_four(value.expose()));
                VariableForm::Table(VariableTable { value: show(value), hidden: Some(true), last_four })
            }
            false => VariableForm::Plain(value.expose().to_owned()),
        };
        let file = |contents: &Secret| FileForm { contents: show(contents), bytes: Some(contents.expose().len()) };
        Self {
            default: None,
            repositories: settings.repositories.clone(),
            variables: write_entries(&settings.variables, variable),
            secret_files: write_entries(&settings.secret_files, file),
            setup_script: settings.setup_script.clone(),
            ai_profile: settings.ai_profile.clone(),
            integrations: settings.integrations.clone(),
            space_key: settings.space_key.clone(),
            safe_for_third_parties: settings.safe_for_third_parties,
            auto_upgrade: settings.auto_upgrade,
            usable_by: settings.usable_by.clone(),
            network: settings.network.clone(),
            budget: settings.budget,
            access: write_entries(&settings.access, |entry| entry.into()),
            legacy_keys: write_entries(&settings.legacy_keys, |key| KeyForm { key: show(key) }),
            legacy_custom_apis: write_entries(&settings.legacy_custom_apis, |api| api.with_key(show(&api.key))),
        }
    }

    /// Each secret that the form holds, with its path of keys.
    pub(crate) fn secrets(&mut self) -> Vec<([&str; 3], SecretKind, &mut Given)> {
        let variables = self.variables.iter_mut().filter_map(|(name, form)| {
            let VariableForm::Table(table) = form else { return None };
            if matches!(table.value, Some(Given::Source(_))) {
                table.hidden.get_or_insert(true);
            }
            Some((["variables", name, "value"], SecretKind::Value, &mut table.value))
        });
        let files = self.secret_files.iter_mut();
        let (keys, apis) = (self.legacy_keys.iter_mut(), self.legacy_custom_apis.iter_mut());
        variables
            .chain(files.map(|(path, file)| (["secret_files", path, "contents"], SecretKind::File, &mut file.contents)))
            .chain(keys.map(|(name, form)| (["legacy_keys", name, "key"], SecretKind::Key, &mut form.key)))
            .chain(apis.map(|(name, api)| (["legacy_custom_apis", name, "key"], SecretKind::Key, &mut api.key)))
            .filter_map(|(path, holds, given)| Some((path, holds, given.as_mut()?)))
            .collect()
    }

    /// A secret that is left out comes from `stored`.
    pub(crate) fn into_settings(self, stored: &Settings) -> Result<Settings, Invalid> {
        let variables = read_entries(self.variables, |name, form| {
            let table = match form {
                VariableForm::Plain(text) => return Ok(Some(Variable { value: Secret::new(text), hidden: false })),
                VariableForm::Table(table) => table,
            };
            let hidden = table.hidden.unwrap_or_else(|| stored.variables.get(name).is_some_and(|old| old.hidden));
            // The stored value is kept only for a hidden variable. Otherwise whoever may save could unhide it.
            let kept = stored.variables.get(name).filter(|_| hidden).map(|variable| &variable.value);
            Ok(secret("value", table.value, kept)?.map(|value| Variable { value, hidden }))
        });
        let files = read_entries(self.secret_files, |path, file| {
            secret("contents", file.contents, stored.secret_files.get(path))
        });
        let keys = read_entries(self.legacy_keys, |Provider(name), form| {
            secret("key", form.key, stored.legacy_keys.get(name))
        });
        let apis = read_entries(self.legacy_custom_apis, |name: &Name, mut api| {
            let kept = stored.legacy_custom_apis.get(name).filter(|old| old.with_key(()) == api.with_key(()));
            Ok(secret("key", api.key.take(), kept.map(|old| &old.key))?.map(|key| api.with_key(key)))
        });
        Ok(Settings {
            repositories: self.repositories,
            variables: variables.within(&["variables"])?,
            secret_files: files.within(&["secret_files"])?,
            setup_script: self.setup_script,
            ai_profile: self.ai_profile,
            integrations: self.integrations,
            space_key: self.space_key,
            safe_for_third_parties: self.safe_for_third_parties,
            auto_upgrade: self.auto_upgrade,
            usable_by: self.usable_by,
            network: self.network,
            budget: self.budget,
            access: read_entries(self.access, |_, form| Ok(Some(form.into()))).within(&["access"])?,
            legacy_keys: keys.within(&["legacy_keys"])?.into_iter().map(|(Provider(name), key)| (name, key)).collect(),
            legacy_custom_apis: apis.within(&["legacy_custom_apis"])?,
        })
    }

    /// The rule for the API: it may keep or remove legacy entries, and do nothing else with them.
    pub(crate) fn check_legacy_is_kept(&self, stored: &Settings) -> Result<(), Invalid> {
        let keys = self.legacy_keys.iter().map(|(name, form)| {
            (["legacy_keys", name], form.key.is_none() && stored.legacy_keys.contains_key(name.as_str()))
        });
        let apis = self.legacy_custom_apis.iter().map(|(name, api)| {
            let old = stored.legacy_custom_apis.get(name.as_str()).map(|old| old.with_key(()));
            (["legacy_custom_apis", name], api.key.is_none() && old == Some(api.with_key(())))
        });
        let why = "a legacy entry can be kept or removed, but not added or altered; put new keys on an AI profile";
        keys.chain(apis).find(|(_, is_kept)| !is_kept).map_or(Ok(()), |(path, _)| Err(Invalid::at(&path, why)))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Provider(Name);

impl FromStr for Provider {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        services::find(Kind::AiProvider, text).map(|service| Self(service.name.clone()))
    }
}

fn secret(key: &str, given: Option<Given>, kept: Option<&Secret>) -> Result<Option<Secret>, Invalid> {
    match (given, kept) {
        (Some(Given::Text(text)), _) => Ok(Some(Secret::new(text))),
        (Some(Given::Missing), _) => Ok(None),
        (Some(Given::Source(_)), _) => Err(Invalid::at(&[key], "only the config file can name a secret source")),
        (None, Some(kept)) => Ok(Some(kept.clone())),
        (None, None) => Err(Invalid::new(format!("the key `{key}` is missing"))),
    }
}

fn last_four(value: &str) -> String {
    let count = value.chars().count();
    if count < 8 { String::new() } else { value.chars().skip(count - 4).collect() }
}

fn write_entries<K: Display, V, F>(entries: &BTreeMap<K, V>, write: impl Fn(&V) -> F) -> BTreeMap<String, F> {
    entries.iter().map(|(key, value)| (key.to_string(), write(value))).collect()
}

fn read_entries<K: FromStr<Err: Display> + Ord, F, V>(
    written: BTreeMap<String, F>,
    read: impl Fn(&K, F) -> Result<Option<V>, Invalid>,
) -> Result<BTreeMap<K, V>, Invalid> {
    let mut entries = BTreeMap::new();
    for (text, form) in written {
        let key = text.trim().parse().map_err(|why| Invalid::at(&[&text], why))?;
        if let Some(value) = read(&key, form).within(&[&text])?
            && entries.insert(key, value).is_some()
        {
            return Err(Invalid::at(&[&text], "another entry is a different spelling of this one"));
        }
    }
    Ok(entries)
}

impl<'de> Deserialize<'de> for VariableForm {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        text_or_table(
            input,
            "a string in quotes, or { value, hidden }",
            |text| Ok(Self::Plain(text.into())),
            Self::Table,
        )
    }
}

impl<'de> Deserialize<'de> for Given {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        text_or_table(input, "a string", |text| Ok(Self::Text(text.into())), Self::Source)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_setting_has_a_row_in_the_manual() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/environments.md")).unwrap();
        let first_cells: String = manual.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next()).collect();
        for section in super::Section::ALL {
            assert!(first_cells.contains(&format!("`{section}`")), "docs/environments.md lacks {section}");
        }
    }
}
