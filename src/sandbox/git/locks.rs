//! Making the files that git obeys read-only.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};

use crate::sandbox::{
    mounts::{Kind, Mounts},
    paths::{Resolved, Writable},
};

/// A git folder that holds this file takes its config and hooks from wherever the file says.
const REDIRECT: &str = "commondir";

/// Those of repositories and their submodules.
pub(in crate::sandbox) struct GitFolders(Vec<PathBuf>);

/// Locks the repository of each writable folder, and `obeyed`, which is what git itself has named.
pub(in crate::sandbox) fn lock(mounts: &mut Mounts, writable: &Writable, obeyed: &[PathBuf]) -> Result<GitFolders> {
    let (mut folders, mut paths) = (Vec::new(), obeyed.to_vec());
    for root in &writable.0 {
        let dot_git = root.join(".git");
        if dot_git.is_symlink() || dot_git.is_file() {
            // In a linked worktree, `.git` is a file that names the git folder.
            paths.push(dot_git);
        } else {
            find_git_folders(if is_git_folder(root) { root } else { &dot_git }, &mut folders);
        }
    }
    for git in &folders {
        let redirect = git.join(REDIRECT);
        ensure!(
            redirect.symlink_metadata().is_err(),
            "{} makes git obey another folder, and an earlier run may have left it. Remove it",
            redirect.display()
        );
        let _ = fs::create_dir(git.join("hooks"));
        paths.extend(["hooks", "config", "config.worktree"].map(|name| git.join(name)));
        for worktree in folders_in(&git.join("worktrees")) {
            paths.extend([REDIRECT, "gitdir", "config.worktree"].map(|name| worktree.join(name)));
        }
    }
    for path in paths.iter().filter_map(|path| Resolved::of(path).ok()) {
        if let Some(link) = writable.link_on_the_way_to(&path) {
            bail!(
                "git follows the link {}, which the command could point elsewhere. Put what it leads to in its place",
                link.display()
            );
        }
        // `core.hooksPath` can name the project itself.
        if !writable.0.contains(&path.real) {
            mounts.cover(&path.real, Kind::ReadOnly);
        }
    }
    Ok(GitFolders(folders))
}

fn is_git_folder(folder: &Path) -> bool {
    folder.join("config").exists() && folder.join("objects").exists()
}

/// A submodule's name can have slashes, so the folders under `modules` nest.
fn find_git_folders(folder: &Path, found: &mut Vec<PathBuf>) {
    let mut inner = folder.to_owned();
    if is_git_folder(folder) {
        found.push(folder.to_owned());
        inner.push("modules");
    }
    for folder in folders_in(&inner) {
        find_git_folders(&folder, found);
    }
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter(|_| !folder.is_symlink());
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}

impl GitFolders {
    /// No mount can keep a file from being made, so it is removed afterwards. Returns what to tell the person.
    pub(in crate::sandbox) fn remove_redirects(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for git in &self.0 {
            // The command may have taken away the right to look for the file, or to remove it.
            if let Some(mode) =
                git.metadata().ok().map(|git| git.permissions().mode()).filter(|mode| !mode & 0o700 != 0)
            {
                let _ = fs::set_permissions(git, Permissions::from_mode(mode | 0o700));
            }
            let path = git.join(REDIRECT);
            if path.symlink_metadata().is_ok() {
                let done = if fs::remove_file(&path).is_ok() { "removed" } else { "before you run git here, remove" };
                notes.push(format!(
                    "{done} {}, with which the command could have your git run its code",
                    path.display()
                ));
            }
        }
        notes
    }
}
