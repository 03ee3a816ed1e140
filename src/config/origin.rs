//! Which config a command uses. The working directory is never searched: an untrusted checkout may control it.

use std::env;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Document, file};
use crate::services::{self, Kind};
use crate::vendors;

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

    pub(crate) fn users_cache() -> Result<PathBuf> {
        users_folder("XDG_CACHE_HOME", ".cache")
    }

    pub(crate) fn read(&self) -> Result<Document> {
        Ok(match self {
            Self::File(path) => Document::read(path)?,
            Self::BuiltIn => Document::new(
                "the built-in config".to_owned(),
                built_in(),
                users_folder("XDG_STATE_HOME", ".local/state")?,
            ),
        })
    }

    /// Reads only the config's paths, so that commands work without the gateway's secrets.
    pub(crate) fn paths(&self) -> Result<ConfigPaths> {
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
            state_dir: document.state_dir(state_dir),
            ca_dir: document.ca_dir(ca.dir),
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
            if let Some(entry) = vendors::of(service).entry_from_environment(service) {
                let _ = writeln!(text, "{} = {{ {} }}", service.name, entry.join(", "));
            }
        }
    }
    text
}
