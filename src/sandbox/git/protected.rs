//! The repositories that a sandbox can write, from before the command starts until after it has ended.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    Git,
    covered_files::CoveredFiles,
    hidden_files,
    hooks::Hooks,
    locks::{self, HookFolder, Locks},
    new_commits,
    survey::Survey,
    users_settings,
};
use crate::{
    sandbox::{
        channel::Protection,
        key_search::KeySearch,
        layout::Layout,
        paths::{entries, set_aside},
        walk::Found,
    },
    text::shell::quote,
};

const MOST_LISTED: usize = 20;

pub(in crate::sandbox) struct Repositories {
    git: Git,
    top: PathBuf,
    locks: Locks,
    covered: CoveredFiles,
    before: Survey,
    orders: BTreeSet<String>,
    git_folders: BTreeSet<PathBuf>,
    links: BTreeSet<PathBuf>,
    /// All that git obeys and the command may not change, also what is missing.
    protected: Vec<PathBuf>,
}

impl Repositories {
    /// It hides `hidden` too, because git has to be told about those.
    pub(in crate::sandbox) async fn protect(
        layout: &mut Layout,
        top: &Path,
        found: Found,
        hidden: &[PathBuf],
        keys: &KeySearch,
    ) -> Result<Self> {
        let git = Git::find(&layout.view.writable);
        let before = Survey::of(&git, &found, top).await?;
        let mut patterns = hidden_files::hide(layout, &git, &before, hidden).await?;
        let locks = locks::lock(layout, &found, &before, git.is_installed())?;
        let covered = CoveredFiles::tell_git(layout, &before, &mut patterns)?;
        users_settings::give(layout, &git, top, &before.0[top], &patterns, keys).await?;
        close_main_worktree(layout)?;
        let (orders, git_folders, links) = (before.orders(), found.git_folders, found.links_in_git_folders);
        let protected =
            layout.guarded.iter().filter(|(_, it)| *it != Protection::Hidden).map(|it| it.0.clone()).collect();
        Ok(Self { git, top: top.to_owned(), locks, covered, before, orders, git_folders, links, protected })
    }

    pub(in crate::sandbox) fn writable_git_folders(&self) -> &[PathBuf] {
        &self.locks.git_folders
    }

    pub(in crate::sandbox) async fn review_config(&mut self, path: &Path, notes: &mut BTreeSet<String>) -> Result<()> {
        match self.locks.configs.iter_mut().find(|config| config.path == path) {
            Some(config) => config.review(&self.git, notes).await,
            None => Ok(()),
        }
    }

    /// The person may have done it, or the command from a mount namespace of its own, where a cover does not stop a
    /// rename. A whole folder of hooks is seldom the person's doing.
    pub(in crate::sandbox) fn review_replaced(&self, path: &Path, notes: &mut BTreeSet<String>) {
        let Some(folder) = self.locks.hook_folders.iter().find(|folder| folder.path == path) else {
            let path = path.display();
            notes.insert(format!(
                "{path}, which git obeys, was replaced during the run. If not by you, read it before you run git"
            ));
            return;
        };
        for aside in folder.at_start.set_aside_changes_in(path) {
            notes.insert(format!("a hook came with a new {}, so it is now {}", path.display(), aside.display()));
        }
    }

    /// Keeps what is harmless of the command's work, and undoes or names the rest.
    pub(in crate::sandbox) async fn finish(mut self, found: &Found, notes: &mut BTreeSet<String>) {
        for config in &mut self.locks.configs {
            if let Err(error) = config.finish(&self.git, notes).await {
                notes.insert(format!("the command's changes to {} are not kept: {error:#}", config.path.display()));
            }
        }
        notes.extend(self.locks.hook_folders.iter().filter_map(discarded_hooks));
        let is_a_hook = |link: &&PathBuf| self.locks.hook_folders.iter().any(|folder| link.starts_with(&folder.path));
        let is_known = |link: &&PathBuf| self.git_folders.iter().any(|folder| link.starts_with(folder));
        for link in found.links_in_git_folders.difference(&self.links).filter(|it| is_known(it) && !is_a_hook(it)) {
            let done = if set_aside(link).is_ok() { "set aside" } else { "before you run git here, remove" };
            notes.insert(format!("{done} the link {}, through which your git would write elsewhere", link.display()));
        }

        let closed = "these folders can no longer be listed, and could hide a repository. Look at them before you run git there:";
        notes.extend(listed(closed, found.unreadable.iter().map(|path| path.display().to_string())));

        let mut made: BTreeSet<_> = found.worktrees.iter().filter(|top| !self.before.0.contains_key(*top)).collect();
        made.extend(found.git_folders.difference(&self.git_folders));
        let after = Survey::of(&self.git, found, &self.top).await;
        made.extend(after.iter().flat_map(|after| after.0.keys()).filter(|top| !self.before.0.contains_key(*top)));
        notes.extend(new_repositories(&made));
        match after {
            Ok(after) => {
                let warning = "git here now obeys what it did not before, which could run the command's code. Check it before you run git:";
                notes.extend(listed(warning, after.orders().difference(&self.orders).cloned()));
                notes.extend(self.unfinished_by_git(&after));
                let warning = "new commits change what your git runs. Read them with `git show` before you check them out or merge them:";
                notes.extend(match new_commits::to_read(&self.git, &self.before, &after, &self.protected).await {
                    Ok(commits) => listed(warning, commits.into_iter()),
                    Err(error) => Some(format!("cannot tell what the command has committed: {error:#}")),
                });
            }
            Err(error) => {
                notes.insert(format!("cannot tell what the command left for your git: {error:#}"));
            }
        }
    }

    /// What git could not do for a cover, and the person can finish.
    fn unfinished_by_git(&self, after: &Survey) -> impl Iterator<Item = String> {
        let names = |files: Vec<&PathBuf>| -> Vec<_> {
            files.iter().map(|it| quote(&it.to_string_lossy()).into_owned()).collect()
        };
        let (stale, in_the_way) =
            (self.covered.left_behind(&self.before, after), self.covered.in_the_way(&self.before));
        let (hidden, protected) = stale.iter().partition(|file| self.covered.is_hidden(file));
        let is_emptied = |top: &&PathBuf| top.join(".git").is_file() && entries(top).count() == 1;
        let had_files = self.before.0.iter().filter(|(_, repository)| repository.tracked().next().is_some());
        [
            ("git may not have updated these protected files. Your git runs them, so read `git diff` for each before you `git restore` it:", protected),
            ("git may not have updated these hidden files. They are as you left them, and `git diff` shows what they lack:", hidden),
            (
                "git could not update these protected or hidden files, so a merge, rebase or stash may have stopped half-way. \
                 Look at `git status`, and do it again outside:",
                in_the_way.difference(&stale).collect(),
            ),
            (
                "only the protected .git is left of these worktrees or submodules. If they are to go, remove them yourself:",
                had_files.map(|(top, _)| top).filter(is_emptied).collect(),
            ),
        ]
        .map(|(heading, files)| listed(heading, names(files).into_iter()))
        .into_iter()
        .flatten()
    }
}

/// From a linked worktree, the main one looks as if all its files were deleted, and a commit there would delete them.
/// git has no setting that stops it with a message, so the message is a value that it refuses.
fn close_main_worktree(layout: &mut Layout) -> Result<()> {
    let is_hidden =
        |git: &&PathBuf| git.ends_with(".git") && git.parent().is_some_and(|top| !layout.view.mounts.shows(top));
    let Some(git) = layout.view.of_project.iter().find(is_hidden) else { return Ok(()) };
    let condition = users_settings::include_in(git);
    let config =
        "[core]\nfileMode = this sandbox does not show the main worktree, and its user can share it with --write\n";
    let file = layout.give("main-worktree", config)?;
    layout.git_overrides.insert(condition, file);
    Ok(())
}

fn discarded_hooks(HookFolder { path, at_start, copy }: &HookFolder) -> Option<String> {
    let now = Hooks::in_folder(copy.as_ref()?);
    let names: Vec<_> = now.changed_since(at_start).iter().take(MOST_LISTED).map(|it| it.to_string_lossy()).collect();
    (!names.is_empty())
        .then(|| format!("the hooks that the command wrote are not kept in {}: {}", path.display(), names.join(", ")))
}

fn new_repositories(made: &BTreeSet<&PathBuf>) -> Option<String> {
    let is_named_already =
        |path: &Path| path.ends_with(".git") && made.iter().any(|top| Some(&***top) == path.parent());
    let paths = made.iter().filter(|path| !is_named_already(path)).map(|path| path.display().to_string());
    listed("these repositories are new, and the command could have given them hooks and settings of its own:", paths)
}

/// `None` if there is nothing to list.
fn listed(heading: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    if items.len() > MOST_LISTED {
        let more = items.split_off(MOST_LISTED).len();
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| format!("{heading}\n  {}", items.join("\n  ")))
}
