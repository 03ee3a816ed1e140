//! One walk of the shared folders, for all that matters in them: keys, sockets and repositories.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    io::ErrorKind,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use super::{key_search::KeySearch, view::View};

/// A folder that `--read` or `--write` names can be a whole disk, so only this many names near its top are looked at.
const MOST_NAMES_OUTSIDE_PROJECT: usize = 20_000;
const MOST_THREADS: usize = 8;
/// Folders of other people's code and of its builds, each with the file that shows it to be one.
const DEPENDENCIES: [(&str, &str); 4] =
    [("node_modules", ""), ("target", "CACHEDIR.TAG"), (".venv", "pyvenv.cfg"), ("venv", "pyvenv.cfg")];

#[derive(Default)]
pub(super) struct Found {
    pub(super) with_keys: BTreeSet<PathBuf>,
    /// What its owner may not read now, but could after a `chmod`.
    pub(super) unreadable: BTreeSet<PathBuf>,
    pub(super) sockets: BTreeSet<PathBuf>,
    /// The folders that have a `.git`.
    pub(super) worktrees: BTreeSet<PathBuf>,
    /// Those of bare repositories and submodules too.
    pub(super) git_folders: BTreeSet<PathBuf>,
    /// git writes through such a link, to wherever it leads.
    pub(super) links_in_git_folders: BTreeSet<PathBuf>,
    names: usize,
    next_level: Vec<Folder>,
}

struct Folder {
    path: PathBuf,
    is_in_git_folder: bool,
}

pub(super) struct Walk<'a> {
    pub(super) keys: Option<&'a KeySearch>,
    pub(super) hidden: &'a [PathBuf],
}

impl Walk<'_> {
    /// All of the project, and the top of each other folder that is shared.
    pub(super) fn through(&self, view: &View) -> Found {
        let mut found = Found::default();
        for folder in &view.of_project {
            self.add(&mut found, folder, usize::MAX);
        }
        for path in view.named.iter().filter(|path| !view.of_project.iter().any(|folder| path.starts_with(folder))) {
            self.add(&mut found, path, MOST_NAMES_OUTSIDE_PROJECT);
        }
        found
    }

    /// It goes level by level, so that a limit leaves out what is deepest.
    pub(super) fn add(&self, found: &mut Found, root: &Path, most_names: usize) {
        if let Some(metadata) = root.metadata().ok().filter(|metadata| metadata.is_file()) {
            return self.read_file(root, &metadata, found, &mut Vec::new());
        }
        let (mut level, names_before) = (vec![Folder { path: root.to_owned(), is_in_git_folder: false }], found.names);
        let cores = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        while !level.is_empty() && found.names - names_before < most_names {
            let (taken, names_left) = (AtomicUsize::new(0), most_names - (found.names - names_before));
            let work = || {
                let (mut own, mut buffer) = (Found::default(), Vec::new());
                while let Some(folder) = level.get(taken.fetch_add(1, Relaxed)).filter(|_| own.names < names_left) {
                    self.list(folder, &mut own, &mut buffer);
                }
                own
            };
            thread::scope(|scope| {
                let others: Vec<_> = (1..cores.min(level.len())).map(|_| scope.spawn(work)).collect();
                found.take_in(work());
                for other in others {
                    found.take_in(other.join().expect("a walk does not panic"));
                }
            });
            level = std::mem::take(&mut found.next_level);
        }
    }

    fn list(&self, folder: &Folder, found: &mut Found, buffer: &mut Vec<u8>) {
        let listed = match fs::read_dir(&folder.path) {
            Ok(listed) => listed.flatten(),
            Err(error) => return found.note_failure(&folder.path, &error),
        };
        let listed: Vec<_> =
            listed.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?, entry))).collect();
        found.names += listed.len();
        let has = |wanted: &str| listed.iter().any(|(name, ..)| name == wanted);
        let is_git_folder = is_repository(has);
        if is_git_folder || has("HEAD") && has("commondir") && !is_worktrees_record(&folder.path) {
            found.git_folders.insert(folder.path.clone());
        }
        if has(".git") {
            found.worktrees.insert(folder.path.clone());
        }
        // A command can make any folder look like a bare repository, so only a `.git` is spared the search for keys.
        let is_in_git_folder = folder.is_in_git_folder || folder.path.ends_with(".git") && is_git_folder;
        for (name, kind, entry) in &listed {
            let is_history = is_in_git_folder && is_git_folder && (name == "objects" || name == "lfs");
            let path = entry.path();
            if self.hidden.iter().any(|hidden| hidden.as_os_str() == path.as_os_str()) {
                continue;
            }
            if kind.is_dir() && !is_history && !holds_dependencies(&path, name) {
                found.next_level.push(Folder { path, is_in_git_folder });
            } else if kind.is_dir() && !is_history && path.join("pyvenv.cfg").exists() {
                // `pip install -e git+…` clones there.
                let path = path.join("src");
                found.next_level.extend((!path.is_symlink()).then_some(Folder { path, is_in_git_folder }));
            } else if kind.is_socket() {
                found.sockets.insert(path);
            } else if kind.is_symlink() && is_in_git_folder {
                found.links_in_git_folders.insert(path);
            } else if kind.is_file() && self.keys.is_some() && (!is_in_git_folder || path.ends_with("config")) {
                match entry.metadata() {
                    Ok(metadata) => self.read_file(&path, &metadata, found, buffer),
                    Err(error) => found.note_failure(path.parent().unwrap_or(&path), &error),
                }
            }
        }
    }

    fn read_file(&self, path: &Path, metadata: &fs::Metadata, found: &mut Found, buffer: &mut Vec<u8>) {
        match self.keys.map(|keys| keys.is_in_file(path, metadata, buffer)) {
            Some(Ok(true)) => drop(found.with_keys.insert(path.to_owned())),
            Some(Err(error)) => found.note_failure(path, &error),
            _ => {}
        }
    }
}

fn is_repository(has: impl Fn(&str) -> bool) -> bool {
    has("objects") && has("refs") && (has("HEAD") || has("config"))
}

/// Such a folder borrows the objects of the repository around it. Any other that borrows some is a repository itself.
fn is_worktrees_record(folder: &Path) -> bool {
    let repository = folder.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
    repository.is_some_and(|repository| is_repository(|name| repository.join(name).exists()))
}

fn holds_dependencies(folder: &Path, name: &OsStr) -> bool {
    DEPENDENCIES.iter().any(|(known, sign)| name == *known && folder.join(sign).exists())
}

impl Found {
    /// What another user owns and this one may not read, the command cannot read either.
    fn note_failure(&mut self, path: &Path, error: &std::io::Error) {
        let is_own = path.symlink_metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw());
        if error.kind() == ErrorKind::PermissionDenied && is_own {
            self.unreadable.insert(path.to_owned());
        }
    }

    fn take_in(&mut self, other: Self) {
        self.with_keys.extend(other.with_keys);
        self.unreadable.extend(other.unreadable);
        self.sockets.extend(other.sockets);
        self.worktrees.extend(other.worktrees);
        self.git_folders.extend(other.git_folders);
        self.links_in_git_folders.extend(other.links_in_git_folders);
        self.names += other.names;
        self.next_level.extend(other.next_level);
    }
}
