//! Asking the person's git about its settings, outside the sandbox.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{process::Command, time::timeout};

use crate::sandbox::{channel::FOLDER, paths::Writable, programs};

/// A config that includes a named pipe would keep git waiting for good.
const PATIENCE: Duration = Duration::from_secs(10);

/// `None` where git is not installed.
pub(in crate::sandbox) struct Git(Option<PathBuf>);

impl Git {
    pub(in crate::sandbox) fn find(writable: &Writable) -> Self {
        Self(programs::find_trusted("git", writable))
    }

    /// Only for commands that start no program of a config's choosing. The answer is empty if git refuses.
    pub(super) async fn ask(&self, folder: &Path, arguments: &[&str]) -> Result<String> {
        let Some(program) = &self.0 else { return Ok(String::new()) };
        let mut git = Command::new(program);
        git.arg("-C").arg(folder).args(["-c", "core.fsmonitor="]).args(arguments);
        // A partial clone would fetch what it lacks, by the config's own helper.
        git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none");
        let output = timeout(PATIENCE, git.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let output =
            output.with_context(|| format!("git does not answer in {}; look at its config", folder.display()))?;
        Ok(String::from_utf8_lossy(&output?.stdout).into_owned())
    }

    /// Writes the person's name and ignore list for the command's git. The rest of their settings could hold a token.
    pub(in crate::sandbox) async fn write_settings(&self, working_folder: &Path, to: &Path) -> Result<()> {
        let (user, ignore_file) = tokio::try_join!(
            self.ask(working_folder, &["config", "--get-regexp", r"^user\.(name|email)$"]),
            self.ask("/".as_ref(), &["config", "--global", "--includes", "--path", "core.excludesFile"])
        )?;
        let mut text = format!("[include]\npath = /etc/gitconfig\n[core]\nexcludesFile = {FOLDER}/gitignore\n[user]\n");
        for (key, value) in user.lines().filter_map(|line| line.strip_prefix("user.")?.split_once(' ')) {
            text += &format!("{key} = \"{}\"\n", value.replace('\\', r"\\").replace('"', "\\\""));
        }
        let settings =
            env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or(env::home_dir().map(|home| home.join(".config")));
        let ignore_file = ignore_file.lines().next().map(PathBuf::from).or(settings.map(|at| at.join("git/ignore")));
        fs::write(to.join("gitignore"), ignore_file.and_then(|path| fs::read(path).ok()).unwrap_or_default())?;
        Ok(fs::write(to.join("gitconfig"), text)?)
    }
}
