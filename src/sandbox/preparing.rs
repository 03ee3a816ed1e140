//! Putting a sandbox together: what it shows, what is covered in that, and what it is given.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use super::{
    Project, Sharing, Trust,
    beside::Beside,
    channel::{INIT, Protection},
    git::Repositories,
    key_search::KeySearch,
    layout::Layout,
    mounts::Kind,
    paths::Resolved,
    personal::{instructions, registries},
    private, programs,
    view::View,
    walk::{Found, Walk},
    watch::Watch,
};
use crate::{model::Secret, text::shell::quote};

const MOST_NAMED: usize = 10;

/// All that a sandbox is made from.
pub(crate) struct Plan<'a> {
    pub(crate) project: &'a Project,
    pub(crate) sharing: Sharing,
    /// The real keys, which no shared file may hold.
    pub(crate) keys: Vec<Secret>,
    pub(crate) trust: &'a Trust,
    pub(crate) program: &'a OsStr,
    /// These two are out of every sandbox's reach. The first lasts between runs.
    pub(crate) project_folder: &'a Path,
    pub(crate) run_folder: &'a Path,
    pub(crate) is_fresh: bool,
}

impl Plan<'_> {
    pub(super) async fn prepare(&self) -> Result<Watch> {
        let (project, top) = (self.project, &self.project.top);
        let private_folder = if self.is_fresh { self.run_folder } else { self.project_folder };
        let mut layout = Layout::new(View::plan(project, &self.sharing, private_folder)?, self.run_folder)?;
        // Each worktree has its own files.
        let memory = format!("clean-files-{}", Project::id_of(top));
        let keys = KeySearch::new(&self.keys, self.project_folder.join(memory));
        programs::share(&mut layout, &keys, self.project, self.project_folder, self.program)?;
        instructions::give(&mut layout, &Walk { keys: Some(&keys), hidden: &[] }, top);
        registries::give(&mut layout, &keys)?;

        let hidden = layout.view.paths_to_hide(&self.sharing)?;
        let found = Walk { keys: Some(&keys).filter(|keys| keys.has_keys()), hidden: &hidden }.through(&layout.view);
        if let Err(error) = refuse_keys(&found, &project.working_folder) {
            keys.remember();
            return Err(error);
        }
        for socket in found.sockets.iter().cloned().chain(private::listed_sockets()) {
            if !layout.view.named.contains(&socket) {
                layout.blank_out(&socket);
            }
        }
        for file in private::files("/etc".as_ref(), 4) {
            let overlaps = |path: &PathBuf| path.starts_with(&file) || file.starts_with(path) && path != Path::new("/");
            if !layout.view.shared().any(overlaps) {
                layout.blank_out(&file);
            }
        }
        let repositories = Repositories::protect(&mut layout, top, found, &hidden, &keys).await?;
        keys.remember();
        // A config that the command made would say what the next run shares.
        let config = self.sharing.users_config.as_ref().map(|file| Resolved::even_if_missing(file).real);
        if let Some(file) = config.filter(|file| !file.exists() && layout.view.mounts.is_writable(file)) {
            layout.guard(&file, Protection::Missing);
        }
        if let Some(git) = project.unconfirmed_link.as_ref().filter(|git| !layout.view.mounts.shows(git)) {
            layout.warnings.push(format!(
                "git will not work inside: .git leads to {}, which does not name this folder as its own. \
                 Run `git worktree repair`, or share it with --write",
                git.display()
            ));
        }
        layout.view.mounts.add(INIT, Kind::From(env::current_exe()?));
        let beside = Beside::of(&layout.view, private_folder, self.is_fresh);
        Ok(Watch { layout, hidden, repositories, beside, notes: BTreeSet::new() })
    }
}

fn refuse_keys(found: &Found, working_folder: &Path) -> Result<()> {
    let names = |paths: &BTreeSet<PathBuf>| {
        let short = paths.iter().map(|path| path.strip_prefix(working_folder).unwrap_or(path));
        let names: Vec<_> = short.take(MOST_NAMED).map(|path| quote(&path.to_string_lossy()).into_owned()).collect();
        let more = paths.len() - names.len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        (names.join(", ") + &more, format!("--hide {}", names.join(" --hide ")))
    };
    if let Some(config) = found.with_keys.iter().find(|path| path.iter().any(|name| name == ".git")) {
        let config = config.display();
        bail!("a real key is in {config}, where the command could read it. Take it out, as with `git remote set-url`");
    }
    if !found.with_keys.is_empty() {
        let (files, flags) = names(&found.with_keys);
        bail!("a real key is in {files}, where the command could read it. Take it out, or cover the file with {flags}");
    }
    if !found.unreadable.is_empty() {
        let (files, flags) = names(&found.unreadable);
        bail!("cannot search {files} for keys, and the command could. Allow yourself to read it, or add {flags}");
    }
    Ok(())
}
