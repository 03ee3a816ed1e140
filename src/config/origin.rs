//! Which config a command uses. Never one from the working directory, which an untrusted checkout controls.

use std::{
    env,
    fmt::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, de::IgnoredAny};

use super::{Document, file};
use crate::{
    services::{self, Kind, Service},
    vendors::aws::signature as aws,
};

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    File(PathBuf),
    /// Connects the well-known keys in the environment for one space, `dev`.
    BuiltIn,
}

impl Origin {
    pub(crate) fn choose(given: Option<&Path>) -> Result<Self> {
        Ok(match given {
            Some(path) => Self::File(std::path::absolute(path).context("cannot find the config file")?),
            None => {
                Self::users_file().ok().filter(|path| path.symlink_metadata().is_ok()).map_or(Self::BuiltIn, Self::File)
            }
        })
    }

    pub(crate) fn users_file() -> Result<PathBuf> {
        Ok(users_folder("XDG_CONFIG_HOME", ".config")?.join("moatgate.toml"))
    }

    pub(crate) fn read(&self) -> Result<Document> {
        Ok(match self {
            Self::File(path) => Document::read(path)?,
            Self::BuiltIn => Document {
                label: "the built-in config".to_owned(),
                text: built_in(),
                folder: users_folder("XDG_STATE_HOME", ".local/state")?,
            },
        })
    }

    /// Reads nothing else, so that commands work without the gateway's secrets.
    pub(crate) fn places(&self) -> Result<ConfigPaths> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct File {
            state_dir: Option<PathBuf>,
            store: Option<IgnoredAny>,
            ca: file::Ca,
            audit: file::Audit,
        }
        let document = self.read()?;
        let File { state_dir, store, ca, audit } = document.parse()?;
        Ok(ConfigPaths {
            state_dir: super::state_dir(&document, state_dir),
            ca_dir: super::ca_dir(&document, ca.dir),
            audit_file: audit.file.map(|path| document.path(&path)),
            has_shared_store: store.is_some(),
        })
    }
}

pub(crate) struct ConfigPaths {
    pub(crate) state_dir: PathBuf,
    pub(crate) ca_dir: PathBuf,
    pub(crate) audit_file: Option<PathBuf>,
    pub(crate) has_shared_store: bool,
}

fn users_folder(variable: &str, below_home: &str) -> Result<PathBuf> {
    let absolute = |path: &PathBuf| path.is_absolute();
    let home = || env::home_dir().filter(absolute).map(|home| home.join(below_home));
    let folder = env::var_os(variable).map(PathBuf::from).filter(absolute).or_else(home);
    Ok(folder.context("there is no home folder; name a config file with -c")?.join("moatgate"))
}

fn built_in() -> String {
    let mut text = "spaces.dev.team = \"local\"\n[teams.local]\ndefault_ai_profile = \"main\"\n".to_owned();
    for (table, kind) in [("ai_profiles.main.keys", Kind::AiProvider), ("integrations", Kind::Integration)] {
        let _ = writeln!(text, "[teams.local.{table}]");
        for service in services::of_kind(kind) {
            if let Some(entry) = entry_from_environment(service) {
                let _ = writeln!(text, "{} = {{ {entry} }}", service.name);
            }
        }
    }
    text
}

fn entry_from_environment(service: &Service) -> Option<String> {
    let value = |name: &str| env::var(name).ok().filter(|value| !value.trim().is_empty());
    let secret =
        |key: &str, name: &str| value(name).map(|_| format!("{key} = {{ env = \"{name}\", optional = true }}"));
    let text = |key: &str, name: &str| value(name).map(|value| format!("{key} = {}", toml::Value::String(value)));
    let keys = match &*service.name {
        "aws" => vec![
            Some(secret("access_key_id", "AWS_ACCESS_KEY_ID")?),
            Some(secret("secret_access_key", "AWS_SECRET_ACCESS_KEY")?),
            secret("session_token", aws::SESSION_TOKEN_VARIABLE),
            aws::REGION_VARIABLES
                .iter()
                .filter(|name| value(name).is_some_and(|region| aws::is_region(&region)))
                .find_map(|name| text("region", name)),
        ],
        "gmail" if value("GMAIL_REFRESH_TOKEN").is_some() => vec![
            Some(text("client_id", "GMAIL_CLIENT_ID")?),
            Some(secret("client_secret", "GMAIL_CLIENT_SECRET")?),
            secret("refresh_token", "GMAIL_REFRESH_TOKEN"),
        ],
        "gmail" => vec![Some(secret("key", "GMAIL_ACCESS_TOKEN")?)],
        _ => vec![Some(service.key_variables.iter().find_map(|name| secret("key", name))?)],
    };
    Some(keys.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
