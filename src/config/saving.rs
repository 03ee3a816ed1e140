//! The one edit that a command makes to a config: `moatgate allow --save`. Comments and layout stay as they are.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike};

use super::Origin;
use crate::system::files;

/// Adds a value to one of a project's lists in `[run.projects]`. Returns the file, which it makes if there is none.
pub(crate) fn save_run_option(origin: &Origin, project: &Path, list: &str, value: &str) -> Result<PathBuf> {
    let file = match origin {
        Origin::File(file) => file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?,
        Origin::BuiltIn => Origin::users_file()?,
    };
    let mode = file.metadata().ok().map(|found| found.mode() & 0o777);
    let text = if mode.is_some() { files::read(&file)? } else { String::new() };
    let name = project.to_str().context("a config cannot name this project, because its path is not UTF-8")?;
    let edited = with_value(&text, name, list, value).with_context(|| format!("cannot add to {}", file.display()))?;
    if mode.is_none() {
        files::create_private_folder(file.parent().unwrap_or(&file))?;
    }
    if file.starts_with(project) {
        // A new file in its place would be uncovered in a live run, and that would stop the run.
        fs::write(&file, edited).with_context(|| format!("cannot write {}", file.display()))?;
    } else {
        files::write(&file, &edited, mode.unwrap_or(files::PRIVATE))?;
    }
    Ok(file)
}

fn with_value(text: &str, project: &str, list: &str, value: &str) -> Result<String> {
    // The parser's own message would quote a line, which may hold a secret.
    let mut document = text.parse::<DocumentMut>().ok().context("it is not valid TOML; `moatgate check` says where")?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in ["run", "projects", project] {
        let mut empty = Table::new();
        empty.set_implicit(true);
        if !table.contains_key(name) {
            table.insert(name, Item::Table(empty));
        }
        let inner = table.get_mut(name).and_then(Item::as_table_like_mut);
        table = inner.with_context(|| format!("`{name}` is not a table"))?;
    }
    let values = table.entry(list).or_insert(toml_edit::value(Array::new()));
    let values = values.as_array_mut().with_context(|| format!("`{list}` is not a list"))?;
    if !values.iter().any(|known| known.as_str() == Some(value)) {
        values.push(value);
    }
    let edited = document.to_string();
    Ok(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}

#[cfg(test)]
mod tests {
    use super::with_value;

    #[test]
    fn a_saved_host_joins_whatever_form_the_table_has() {
        let project = "/home/ada/my \"app\"";
        for text in [
            "",
            "# mine\r\n[run]\r\nallow = [\"a.example\"] # kept\r\n",
            "run = { allow = [\"a.example\"] }\n",
            "run.projects.'/other'.allow = []\n[upstream]\n",
            "[run.projects.'/home/ada/my \"app\"']\ndownload = [\"b.example\"]\n",
        ] {
            let edited = with_value(text, project, "download", "b.example").unwrap();
            let table: toml::Table = edited.parse().unwrap();
            assert_eq!(table["run"]["projects"][project]["download"], vec!["b.example"].into(), "{edited}");
            assert!(!text.contains('#') || edited.starts_with(text), "{edited}");
        }
    }
}
