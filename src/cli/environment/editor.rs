//! `moatgate environment edit`: the settings as TOML in the user's editor.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    config::Document,
    settings::{Edits, Form, Section},
    system::files,
};

const HEADER: &str = "\
# Save and quit to make this the next version. A key that you remove goes back to its default.
# A hidden value or a secret file keeps its contents unless you give it `value` or `contents`.
# For a budget, add [budget] with usd or tokens, and per. For an allowlist, add allow = [] under [network].

";

/// The file that the user edits. It stays until the save has succeeded, so that nothing typed is lost.
pub(super) struct Edited {
    pub(super) path: PathBuf,
}

impl Edited {
    /// `None` if the user changed nothing.
    pub(super) fn from(current: &Form) -> Result<Option<Self>> {
        let text = HEADER.to_owned() + &toml::to_string_pretty(&without_nulls(&serde_json::to_value(current)?))?;
        let file = tempfile::Builder::new().prefix("moatgate-").suffix(".toml").tempfile()?;
        std::fs::write(&file, &text)?;
        let setting = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
        let editor = setting("VISUAL").or(setting("EDITOR")).unwrap_or("vi".to_owned());
        // The variable may hold flags, as in `code --wait`, so a shell reads it.
        let status = Command::new("sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file.path()).status();
        let status = status.context("cannot start a shell")?;
        ensure!(status.success(), "the editor `{editor}` failed, so nothing was saved");
        if files::read(file.path())? == text {
            return Ok(None);
        }
        Ok(Some(Self { path: file.keep()?.1 }))
    }

    pub(super) fn edits(&self) -> Result<Edits> {
        let Edits(mut sections) = Document::read(&self.path)?.parse()?;
        ensure!(!sections.is_empty(), "the file is empty, so nothing was saved");
        for section in Section::ALL {
            sections.entry(section.word()).or_insert(Value::Null);
        }
        Ok(Edits(sections))
    }
}

/// TOML has no null.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(object) => object
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
