//! The person's choice of package registries, for npm, pip, uv and Cargo. Only known settings go in, with no login.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Result;
use toml::{Table, Value};

use super::{may_hold_secret, without_login};
use crate::{
    sandbox::{key_search::KeySearch, layout::Layout, mounts::Kind},
    system::files,
};

const NPM: [&str; 8] = [
    "registry",
    "ignore-scripts",
    "save-exact",
    "save-prefix",
    "legacy-peer-deps",
    "engine-strict",
    "before",
    "min-release-age",
];
const PIP: [&str; 3] = ["index-url", "extra-index-url", "trusted-host"];
/// The tables and values of the TOML files, by their paths. `*` stands for any name.
const UV: &str = "index-url extra-index-url index-strategy index.name index.url index.default index.explicit \
    pip.index-url pip.extra-index-url exclude-newer pip.exclude-newer";
const CARGO: &str = "source.*.replace-with source.*.registry source.*.directory source.*.local-registry \
    registries.*.index registries.*.protocol registry.default";
const VARIABLES: &str = "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST \
    UV_INDEX UV_DEFAULT_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_EXCLUDE_NEWER CARGO_REGISTRY_DEFAULT";

struct Giver<'a> {
    layout: &'a mut Layout,
    keys: &'a KeySearch,
}

pub(in crate::sandbox) fn give(layout: &mut Layout, keys: &KeySearch) -> Result<()> {
    let home = layout.view.home.clone();
    let chosen = |variable: &str, usual: &str| env::var_os(variable).map_or_else(|| home.join(usual), PathBuf::from);
    let (settings, cargo) = (chosen("XDG_CONFIG_HOME", ".config"), chosen("CARGO_HOME", ".cargo"));
    let mut giver = Giver { layout, keys };

    let npm = giver.lines_of(&chosen("NPM_CONFIG_USERCONFIG", ".npmrc"), |key| {
        NPM.contains(&key) || key.starts_with('@') && key.ends_with(":registry")
    });
    giver.put(".npmrc", &npm)?;
    // pip reads both.
    let pip_file = env::var_os("PIP_CONFIG_FILE").map_or_else(|| settings.join("pip/pip.conf"), PathBuf::from);
    for (file, name) in [(home.join(".pip/pip.conf"), ".pip/pip.conf"), (pip_file, ".config/pip/pip.conf")] {
        let pip = giver.lines_of(&file, |key| PIP.contains(&&*key.replace('_', "-")));
        giver.put(name, &pip)?;
    }
    let uv = giver.tables_of(&settings.join("uv/uv.toml"), UV);
    giver.put(".config/uv/uv.toml", &uv)?;
    let file = [cargo.join("config"), cargo.join("config.toml")].into_iter().find(|file| file.is_file());
    let cargo = file.map(|file| giver.tables_of(&file, CARGO)).unwrap_or_default();
    giver.put(".cargo/config.toml", &cargo)?;

    for (name, value) in env::vars_os() {
        let Some((name, value)) = name.to_str().zip(value.to_str()) else { continue };
        let is_cargos = name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX");
        let of_npm = name.to_ascii_lowercase().strip_prefix("npm_config_").map(|key| key.replace('_', "-"));
        let is_listed = VARIABLES.split_whitespace().any(|known| known == name);
        if (is_cargos || is_listed || of_npm.is_some_and(|key| NPM.contains(&&*key)))
            && let Some(value) = giver.cleaned(value, name)
        {
            giver.layout.set(name, value);
        }
    }
    Ok(())
}

impl Giver<'_> {
    fn put(&mut self, name: &str, text: &str) -> Result<()> {
        if !text.is_empty() {
            let file = self.layout.new_path("registries");
            std::fs::write(&file, text)?;
            self.layout.put_in_home(name, Kind::From(file));
        }
        Ok(())
    }

    fn read(&self, file: &Path) -> String {
        let file = self.layout.view.persons_own(file).filter(|file| file.real.is_file());
        file.and_then(|file| files::read(&file.real).ok()).unwrap_or_default()
    }

    /// `value` may be a list of URLs. `None` if a token may be left in it.
    fn cleaned(&mut self, value: &str, origin: &str) -> Option<String> {
        let cleaned = value.split_whitespace().map(without_login).collect::<Vec<_>>().join(" ");
        let is_safe =
            !may_hold_secret(&cleaned) && !cleaned.contains(['?', '$']) && !self.keys.finds_in(cleaned.as_bytes());
        if !is_safe {
            let warning = format!("a registry in {origin} is left out, because its address may hold a token");
            self.layout.warnings.push(warning);
        }
        is_safe.then_some(cleaned)
    }

    /// The wanted settings of a file in the INI form, under their sections.
    fn lines_of(&mut self, file: &Path, is_wanted: impl Fn(&str) -> bool) -> String {
        let (mut kept, mut heading) = (String::new(), None);
        for entry in ini_entries(&self.read(file)) {
            if entry.starts_with('[') {
                heading = Some(entry);
                continue;
            }
            // pip also takes `key: value`, and npm has colons in its keys.
            let split = entry.split_once(": ").filter(|(key, _)| !key.contains('=')).or_else(|| entry.split_once('='));
            let Some((key, value)) = split else { continue };
            let (key, value) = (key.trim(), value.trim().trim_matches(['"', '\'']));
            if is_wanted(&key.to_ascii_lowercase())
                && let Some(value) = self.cleaned(value, &file.to_string_lossy())
            {
                kept.extend(heading.take().map(|heading| heading + "\n"));
                kept += &format!("{key}={value}\n");
            }
        }
        kept
    }

    fn tables_of(&mut self, file: &Path, wanted: &str) -> String {
        let Ok(table) = self.read(file).parse::<Table>() else { return String::new() };
        let wanted: Vec<Vec<_>> = wanted.split_whitespace().map(|path| path.split('.').collect()).collect();
        let wanted: Vec<_> = wanted.iter().map(Vec::as_slice).collect();
        match self.kept_of(table.into(), &wanted, &file.to_string_lossy()) {
            Some(Value::Table(kept)) => kept.to_string(),
            _ => String::new(),
        }
    }

    /// `wanted` has the rest of each path that leads through `value`.
    fn kept_of(&mut self, value: Value, wanted: &[&[&str]], origin: &str) -> Option<Value> {
        match value {
            Value::Table(table) => {
                let mut kept = Table::new();
                for (name, value) in table {
                    let goes_on = |path: &&[&str]| path.first().is_some_and(|step| *step == "*" || *step == name);
                    let rest: Vec<_> = wanted.iter().copied().filter(goes_on).map(|path| &path[1..]).collect();
                    if !rest.is_empty() {
                        // Half of a registry's table would be an error, or lead to another registry.
                        let is_address = value.is_str();
                        match self.kept_of(value, &rest, origin) {
                            Some(value) => drop(kept.insert(name, value)),
                            None if is_address && ["url", "index", "registry"].contains(&&*name) => return None,
                            None => {}
                        }
                    }
                }
                (!kept.is_empty()).then_some(kept.into())
            }
            Value::Array(items) => {
                Some(Value::Array(items.into_iter().filter_map(|item| self.kept_of(item, wanted, origin)).collect()))
            }
            _ if !wanted.iter().any(|rest| rest.is_empty()) => None,
            Value::String(text) => self.cleaned(&text, origin).map(Value::String),
            other => Some(other),
        }
    }
}

/// The lines without comments. An indented line that is no setting goes on from the one before.
fn ini_entries(text: &str) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with(['#', ';'])) {
        let is_setting = line.split_once('=').is_some_and(|(key, _)| !key.contains("://"));
        match entries.last_mut().filter(|last| line.starts_with([' ', '\t']) && !is_setting && !last.starts_with('[')) {
            Some(last) => *last += &format!(" {}", line.trim()),
            None => entries.push(line.trim().to_owned()),
        }
    }
    entries
}
