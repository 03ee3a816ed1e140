//! The files that a sandbox must not show.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    cli::output::tell,
    config::{Config, Origin},
    files,
};

/// Those of this config, and of the user's usual one.
pub(super) fn paths(origin: &Origin, config: Option<&Config>, own_folder: &Path) -> Vec<PathBuf> {
    let mut paths = vec![own_folder.to_owned()];
    for origin in [origin.clone(), Origin::BuiltIn].into_iter().chain(Origin::users_file().ok().map(Origin::File)) {
        if let Ok(found) = origin.paths() {
            paths.extend([found.state_dir, found.ca_dir]);
        }
        if let Ok(document) = origin.read() {
            paths.extend(document.files_named());
        }
        if let Origin::File(file) = origin {
            paths.push(file);
        }
    }
    paths.extend(config.into_iter().flat_map(env_files_with_keys));
    paths
}

/// A key that is in the shell has often come from the project's `.env`.
fn env_files_with_keys(config: &Config) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(".").into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let is_env_file = name.starts_with(".env") || name.ends_with(".env");
        if is_env_file
            && entry.metadata().is_ok_and(|file| file.is_file() && file.len() < 1 << 20)
            && files::read(&path).is_ok_and(|text| config.teams.values().any(|team| team.has_key_in(&text)))
        {
            tell(format!("moatgate: {name} holds a real key, so it is hidden from the command"));
            found.push(path);
        }
    }
    found
}
