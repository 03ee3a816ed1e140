//! A sandbox as it is being put together: its mounts, the files that it is given, and what `init` must guard.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    channel::{FOLDER, Protection},
    mounts::Kind,
    view::View,
};

pub(super) struct Layout {
    pub(super) view: View,
    /// The run's own folder on the host.
    run_folder: PathBuf,
    pub(super) guarded: Vec<(PathBuf, Protection)>,
    pub(super) variables: BTreeMap<OsString, OsString>,
    /// Settings for git that go before a repository's own.
    pub(super) git_overrides: BTreeMap<String, String>,
    /// What to tell the person before the command starts.
    pub(super) warnings: Vec<String>,
    names_made: usize,
}

impl Layout {
    pub(super) fn new(mut view: View, run_folder: &Path) -> Result<Self> {
        let given = run_folder.join("given");
        fs::create_dir(&given)?;
        fs::write(run_folder.join("blank"), "")?;
        view.mounts.add(FOLDER, Kind::From(given));
        let variables = BTreeMap::from([("HOME".into(), view.home.clone().into())]);
        let (guarded, git_overrides, warnings) = Default::default();
        Ok(Self { view, run_folder: run_folder.to_owned(), guarded, variables, git_overrides, warnings, names_made: 0 })
    }

    /// Where the host has the sandbox's read-only folder.
    pub(super) fn given(&self) -> PathBuf {
        self.run_folder.join("given")
    }

    /// Returns the file's path inside.
    pub(super) fn give(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<String> {
        fs::write(self.given().join(name), contents).with_context(|| format!("cannot write {name} for the sandbox"))?;
        Ok(format!("{FOLDER}/{name}"))
    }

    /// Returns the link's path inside.
    pub(super) fn give_link(&mut self, target: &Path) -> Result<PathBuf> {
        let name = self.new_name("link");
        symlink(target, self.given().join(&name))?;
        Ok(Path::new(FOLDER).join(name))
    }

    /// A path on the host that lasts as long as the run, and that nothing has yet.
    pub(super) fn new_path(&mut self, purpose: &str) -> PathBuf {
        let name = self.new_name(purpose);
        self.run_folder.join(name)
    }

    pub(super) fn new_name(&mut self, purpose: &str) -> String {
        self.names_made += 1;
        format!("{purpose}-{}", self.names_made)
    }

    /// Mounts something in the command's home, unless the person has shared that part of their own.
    pub(super) fn put_in_home(&mut self, name: impl AsRef<Path>, kind: Kind) {
        let at = self.view.real_home.join(name);
        if self.view.mounts.private_path(&at).is_some() && !self.view.shared().any(|path| path.starts_with(&at)) {
            self.view.mounts.add(at, kind);
        }
    }

    /// Makes a file or folder look empty, if the sandbox shows it.
    pub(super) fn blank_out(&mut self, real: &Path) {
        let kind = if real.is_dir() { Kind::Closed } else { Kind::From(self.run_folder.join("blank")) };
        self.view.mounts.cover(real, kind);
    }

    pub(super) fn guard(&mut self, real: &Path, protection: Protection) {
        if !self.guarded.iter().any(|(path, _)| path == real) {
            self.view.mounts.pin_folders_around(real);
            self.guarded.push((real.to_owned(), protection));
        }
    }

    pub(super) fn set(&mut self, variable: &str, value: impl Into<OsString>) {
        self.variables.insert(variable.into(), value.into());
    }
}
