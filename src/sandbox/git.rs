//! Keeping the command from leaving something in `.git` that the person's own git would run later.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{
    mounts::{Kind, Mounts},
    programs,
};

/// A git folder that holds this file takes its config and hooks from wherever the file says.
const REDIRECT: &str = "commondir";

/// A repository's or a submodule's git folder.
pub(super) struct Repository(PathBuf);

/// Makes the config and the hooks read-only, in the folder's repository and in its submodules.
pub(super) fn protect(mounts: &mut Mounts, folder: &Path) -> Result<Vec<Repository>> {
    let (dot_git, mut repositories) = (folder.join(".git"), Vec::new());
    let Ok(metadata) = dot_git.symlink_metadata() else { return Ok(repositories) };
    if metadata.is_dir() {
        find_repositories(&dot_git, &mut repositories);
    } else {
        // In a linked worktree, `.git` is a file that names the git folder.
        keep_as_it_is(mounts, &dot_git)?;
    }
    for Repository(git) in &repositories {
        let _ = fs::create_dir(git.join("hooks"));
        for name in ["hooks", "config", "config.worktree"] {
            keep_as_it_is(mounts, &git.join(name))?;
        }
        // A submodule's checkout has a `.git` file too, which `git status` follows from the parent.
        if let Some(link) = checkout_of(git).map(|checkout| checkout.join(".git")).filter(|link| link.is_file()) {
            keep_as_it_is(mounts, &link)?;
        }
    }
    Ok(repositories)
}

fn checkout_of(git: &Path) -> Option<PathBuf> {
    let config = fs::read_to_string(git.join("config")).ok()?;
    git.join(config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?).canonicalize().ok()
}

fn keep_as_it_is(mounts: &mut Mounts, path: &Path) -> Result<()> {
    ensure!(
        !path.is_symlink(),
        "{} is a symbolic link, which the command could point elsewhere. Put what it leads to in its place",
        path.display()
    );
    if path.exists() {
        mounts.cover(path, &Kind::ReadOnly(path.to_owned()));
    }
    Ok(())
}

/// A submodule's name can have slashes, so the folders under `modules` nest.
fn find_repositories(folder: &Path, found: &mut Vec<Repository>) {
    let is_repository = folder.join("config").exists() && !folder.join(REDIRECT).exists();
    found.extend(is_repository.then(|| Repository(folder.to_owned())));
    let inner = if is_repository { folder.join("modules") } else { folder.to_owned() };
    for entry in fs::read_dir(&inner).into_iter().flatten().flatten().filter(|_| !inner.is_symlink()) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find_repositories(&entry.path(), found);
        }
    }
}

impl Repository {
    /// No mount can keep a file from being made, so it is removed afterwards. Returns its path if there was one.
    pub(super) fn remove_redirect(&self) -> Result<Option<PathBuf>> {
        let path = self.0.join(REDIRECT);
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }
        fs::remove_file(&path)
            .with_context(|| format!("the command left {}; remove it before you run git here", path.display()))?;
        Ok(Some(path))
    }
}

/// Settings that let the command commit under the person's name. The rest of theirs could hold a token.
pub(super) fn settings(mounts: &Mounts) -> String {
    let mut text = "[include]\npath = /etc/gitconfig\n[user]\n".to_owned();
    let ask = |git| {
        Command::new(git)
            .current_dir("/")
            .args(["config", "--global", "--includes", "--get-regexp", r"^user\.(name|email)$"])
            .output()
            .ok()
    };
    let output = programs::find_trusted("git", mounts).and_then(ask).map(|output| output.stdout).unwrap_or_default();
    for (key, value) in
        String::from_utf8_lossy(&output).lines().filter_map(|line| line.strip_prefix("user.")?.split_once(' '))
    {
        text += &format!("{key} = \"{}\"\n", value.replace('\\', r"\\").replace('"', "\\\""));
    }
    text
}
