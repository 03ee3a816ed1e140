//! What git obeys in a folder, by its own account. A repository can be rebuilt in more ways than mounts can stop, so
//! the account is taken before and after a run.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::program::Git;

const MOST_REPOSITORIES: usize = 200;
const MOST_LISTED: usize = 20;
/// The settings that a clone or an editor writes, by section and last word. None starts a program.
const HARMLESS: [(&str, &[&str]); 5] = [
    (
        "core",
        &["repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "symlinks", "worktree"],
    ),
    ("remote", &["url", "fetch"]),
    ("branch", &["remote", "merge", "vscode-merge-base"]),
    ("submodule", &["url", "active"]),
    ("user", &["name", "email"]),
];

#[derive(Default)]
pub(in crate::sandbox) struct Survey {
    /// The config files, the folders of hooks, and the `.git` files of submodules.
    pub(in crate::sandbox) obeyed: Vec<PathBuf>,
    pub(in crate::sandbox) git_folder: Option<PathBuf>,
    /// Each hook, and each setting that is not known to be harmless.
    orders: BTreeSet<String>,
}

impl Survey {
    /// It takes in the submodules, because `git status` does.
    pub(in crate::sandbox) async fn of(git: &Git, working_folder: &Path) -> Result<Self> {
        let (mut survey, mut folders, mut count) = (Self::default(), vec![working_folder.to_owned()], 0);
        while let Some(folder) = folders.pop() {
            count += 1;
            ensure!(count <= MOST_REPOSITORIES, "there are over {MOST_REPOSITORIES} submodules; run in one of them");
            let (settings, places, index) = tokio::try_join!(
                git.ask(&folder, &["config", "--list", "--null", "--show-scope", "--show-origin"]),
                git.ask(&folder, &["rev-parse", "--git-common-dir", "--git-path", "hooks", "--show-cdup"]),
                git.ask(&folder, &["ls-files", "--stage", "-z"])
            )?;
            let places: Vec<_> = places.lines().map(|place| folder.join(place)).collect();
            let [git_folder, hooks, ..] = &places[..] else { continue };
            survey.git_folder.get_or_insert(git_folder.clone());
            survey.note_hooks(hooks);
            survey.note_settings(places.get(2).unwrap_or(&folder), &settings);
            survey.obeyed.extend(Some(folder.join(".git")).filter(|link| link.is_file()));
            let submodules = index.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
            folders.extend(submodules.map(|(_, path)| folder.join(path)).filter(|path| path.join(".git").exists()));
        }
        Ok(survey)
    }

    fn note_hooks(&mut self, folder: &Path) {
        let hooks = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let hooks = hooks.filter(|path| path.extension().is_none_or(|end| end != "sample"));
        self.orders.extend(hooks.map(|path| format!("the hook {}", path.display())));
        self.obeyed.push(folder.to_owned());
    }

    fn note_settings(&mut self, top: &Path, listed: &str) {
        for [scope, origin, setting] in listed.split('\0').collect::<Vec<_>>().as_chunks().0 {
            let Some(file) = origin.strip_prefix("file:").filter(|_| ["local", "worktree"].contains(scope)) else {
                continue;
            };
            let (file, (key, value)) = (top.join(file), setting.split_once('\n').unwrap_or((setting, "")));
            let is_it = |(section, words): &(&str, &[&str])| {
                key.split('.').next() == Some(section)
                    && key.rsplit('.').next().is_some_and(|last| words.contains(&last))
            };
            if !HARMLESS.iter().any(is_it) {
                self.orders.insert(format!("{key} = {value:?} in {}", file.display()));
            }
            if !self.obeyed.contains(&file) {
                self.obeyed.push(file);
            }
        }
    }

    /// What to tell the person, if anything.
    pub(in crate::sandbox) fn news_since(&self, before: &Self) -> Option<String> {
        let news: Vec<_> = self.orders.difference(&before.orders).take(MOST_LISTED).map(String::as_str).collect();
        let warning = "git here now obeys what it did not before, which could run the command's code. Check it before you run git:";
        (!news.is_empty()).then(|| format!("{warning}\n  {}", news.join("\n  ")))
    }
}
