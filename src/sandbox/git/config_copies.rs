//! A repository's config during a run. The command has a copy, of which only remotes and upstreams are kept. The real
//! file lies open for a moment each time it is saved outside, so a new setting in it that names a program is taken out.

use std::{
    collections::BTreeSet,
    fs,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{
    Git,
    settings::{ConfigKey, Settings, changes, is_kept, may_run_program, names_unknown_remote},
};
use crate::{
    sandbox::paths::{read_small, reclaim, set_aside},
    text::shell::quote,
};

/// Each takes a call of git to write.
const MOST_CHANGES: usize = 500;
const MOST_NAMED: usize = 10;
const MOST_ATTEMPTS: usize = 50;

pub(super) struct ConfigFile {
    pub(super) path: PathBuf,
    /// The command's copy, on the host.
    copy: Option<PathBuf>,
    /// What the real file held when it was last found to be safe.
    approved: Vec<u8>,
    /// A file out of the command's reach, for git to read and edit.
    scratch: PathBuf,
}

impl ConfigFile {
    /// The file may be missing.
    pub(super) fn new(path: &Path, copy: Option<PathBuf>, scratch: PathBuf) -> Result<Self> {
        let approved = read_or_empty(path).with_context(|| format!("cannot read {}", path.display()))?;
        if let Some(copy) = &copy {
            fs::write(copy, &approved)?;
        }
        Ok(Self { path: path.to_owned(), copy, approved, scratch })
    }

    /// Call it when the real file may have changed. It adds to `notes` what the person must know.
    pub(super) async fn review(&mut self, git: &Git, notes: &mut BTreeSet<String>) -> Result<()> {
        // The person may save the file again while it is being mended. The command could go on doing so for good.
        for attempts_left in (0..MOST_ATTEMPTS).rev() {
            if self.review_once(git, notes, attempts_left == 0).await? {
                break;
            }
        }
        Ok(())
    }

    /// False if the file was left alone, because it has changed again.
    async fn review_once(&mut self, git: &Git, notes: &mut BTreeSet<String>, is_last: bool) -> Result<bool> {
        let saved = match read_or_empty(&self.path) {
            Ok(saved) => saved,
            Err(error) => {
                let aside = set_aside(&self.path)?;
                notes.insert(format!("{} was replaced ({error}), and is now {}", self.path.display(), aside.display()));
                return self.replace_real(&self.approved).map(|()| true);
            }
        };
        if saved == self.approved {
            return Ok(true);
        }
        // git does not run with a config that it cannot parse, and the next write is reviewed too.
        let before = self.parse(git, &self.approved).await.unwrap_or_default();
        let Ok(mut after) = self.parse(git, &saved).await else { return Ok(true) };
        let (mut is_mended, as_saved) = (false, after.clone());
        let remotes = remotes_after(&before, &as_saved);
        for (key, values) in after.clone() {
            let old = before.get(&key).cloned().unwrap_or_default();
            let is_order = |value: &str| may_run_program(&key, value) || names_unknown_remote(&key, value, &remotes);
            let Some(value) = values.iter().find(|value| !old.contains(value) && is_order(value)) else {
                if values != old && (key.ends_with(".pushurl") || key.ends_with(".url") && !old.is_empty()) {
                    let (file, now) = (self.path.display(), without_login(&values.join(" ")));
                    notes.insert(format!("you or the command changed a remote in {file}: {key} is now {now}"));
                }
                continue;
            };
            git.write_config(&self.scratch, &key, &old).await?;
            notes.insert(format!(
                "took {key} out of {file}: it can start a program, and the command could have put it there. \
                 If it was you, set it again after the run: git config --file {} {} {}",
                quote(&self.path.to_string_lossy()),
                quote(&key),
                quote(&without_login(value)),
                file = self.path.display(),
            ));
            after.insert(key, old);
            is_mended = true;
        }
        if is_mended && !is_last && read_or_empty(&self.path).is_ok_and(|now| now != saved) {
            return Ok(false);
        }
        self.approved = fs::read(&self.scratch)?;
        if is_mended {
            self.replace_real(&self.approved)?;
        }
        // The command may have spoilt its copy, which harms only itself.
        let _ = self.pass_on_to_copy(git, &changes(&before, &after)).await;
        Ok(true)
    }

    async fn pass_on_to_copy(&self, git: &Git, changes: &[(&str, &[String])]) -> Result<()> {
        let Some(copy) = &self.copy else { return Ok(()) };
        fs::write(&self.scratch, read_small(copy)?)?;
        for (key, values) in changes.iter().take(MOST_CHANGES) {
            git.write_config(&self.scratch, key, values).await?;
        }
        Ok(fs::rename(&self.scratch, copy)?)
    }

    /// Once the command has ended, writes the remotes and upstreams that it set into the real file.
    pub(super) async fn finish(&mut self, git: &Git, notes: &mut BTreeSet<String>) -> Result<()> {
        self.review(git, notes).await?;
        // Through a second name for the file, a later run could write to it.
        if self.path.symlink_metadata().is_ok_and(|file| file.nlink() > 1) {
            self.replace_real(&self.approved)?;
        }
        let Some(copy) = &self.copy else { return Ok(()) };
        reclaim(copy.parent().unwrap_or(copy));
        let left = read_small(copy)?;
        if left == self.approved {
            return Ok(());
        }
        let (before, after) = (self.parse(git, &self.approved).await?, self.parse(git, &left).await?);
        let changed = changes(&before, &after);
        let writes: usize = changed.iter().map(|(_, values)| values.len().max(1)).sum();
        ensure!(writes <= MOST_CHANGES, "it changed too much");
        let remotes = remotes_after(&before, &after);
        let mut dropped = Vec::new();
        for (key, values) in changed {
            let ConfigKey { section, subsection, name } = ConfigKey::of(key);
            let is_of_lost_remote =
                section == "remote" && !values.is_empty() && !subsection.is_some_and(|name| remotes.contains(name));
            if is_kept(key, values, &remotes) && !is_of_lost_remote {
                git.write_config(&self.path, key, values).await?;
                if name.ends_with("url") {
                    let now =
                        if values.is_empty() { "removed".to_owned() } else { format!("now {}", values.join(" ")) };
                    notes.insert(format!("the command changed a remote in {}: {key} is {now}", self.path.display()));
                }
            } else if section != "lfs" {
                // git-lfs notes there what it has learnt about a server, and learns it again.
                dropped.push(key);
            }
        }
        if !dropped.is_empty() {
            let more = if dropped.len() > MOST_NAMED { " and more" } else { "" };
            dropped.truncate(MOST_NAMED);
            let (keys, file) = (dropped.join(", "), self.path.display());
            notes.insert(format!("these settings of the command's are not kept in {file}: {keys}{more}"));
        }
        Ok(())
    }

    /// It leaves the text in the scratch file.
    async fn parse(&self, git: &Git, text: &[u8]) -> Result<Settings> {
        fs::write(&self.scratch, text)?;
        git.read_config(&self.scratch).await
    }

    /// git's own lock is not taken, because the command could hold it for good.
    fn replace_real(&self, text: &[u8]) -> Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        ensure!(folder.canonicalize()? == folder, "{} has become a link", folder.display());
        reclaim(folder);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        std::io::Write::write_all(&mut file, text)?;
        file.persist(&self.path)?;
        Ok(())
    }
}

fn read_or_empty(path: &Path) -> std::io::Result<Vec<u8>> {
    match read_small(path) {
        Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => Ok(Vec::new()),
        outcome => outcome,
    }
}

/// The remotes that will have an address once the changes are written.
fn remotes_after<'a>(before: &'a Settings, after: &'a Settings) -> BTreeSet<&'a str> {
    let has_address = |(key, urls): (&'a String, &Vec<String>)| {
        let ConfigKey { section: "remote", subsection, name: "url" } = ConfigKey::of(key) else { return None };
        subsection.filter(|_| before.contains_key(key) || is_kept(key, urls, &BTreeSet::new()))
    };
    after.iter().filter_map(has_address).collect()
}

/// The person may have saved a token in the value.
fn without_login(value: &str) -> String {
    if crate::sandbox::personal::may_hold_secret(value) { "VALUE".to_owned() } else { value.to_owned() }
}
