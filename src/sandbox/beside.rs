//! Noticing what the command writes beside the project. Where that lands in the project's own home, the write works,
//! and the person would look for it in vain.

use std::{
    collections::{BTreeMap, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{paths::entries, view::View};

const MOST_NAMES: usize = 5000;
const MOST_LISTED: usize = 10;
/// Go keeps its caches under this name, where other tools use one with a dot.
const GOS_FOLDER: &str = "go";

pub(super) struct Beside {
    /// Each as the command names it, and as the host does.
    folders: BTreeMap<PathBuf, PathBuf>,
    private: PathBuf,
    is_fresh: bool,
    before: BTreeMap<PathBuf, u64>,
}

impl Beside {
    /// `private` holds the project's home.
    pub(super) fn of(view: &View, private: &Path, is_fresh: bool) -> Self {
        let above_project = view.of_project.iter().flat_map(|folder| folder.ancestors().skip(1));
        let around = above_project.chain([&*view.real_home, Path::new("/var/tmp")]);
        let folders =
            around.filter_map(|folder| Some((folder.to_owned(), view.mounts.private_path(folder)?))).collect();
        let private = private.canonicalize().unwrap_or(private.to_owned());
        Self { folders, private, is_fresh, before: BTreeMap::new() }
    }

    /// Call it once the sandbox's mount points have been made.
    pub(super) fn remember(&mut self) {
        self.before = self.marks();
    }

    pub(super) fn note(&self) -> Option<String> {
        let changed = self.marks().into_iter().filter(|(path, mark)| self.before.get(path) != Some(mark));
        let names: Vec<_> = changed.take(MOST_LISTED).map(|(path, _)| path.display().to_string()).collect();
        let place = if self.is_fresh {
            "and that ends with the run, because of --fresh".to_owned()
        } else {
            format!("which only its own home has, under {}", self.private.display())
        };
        (!names.is_empty()).then(|| format!("the command wrote {} outside the project, {place}", names.join(", ")))
    }

    fn marks(&self) -> BTreeMap<PathBuf, u64> {
        let mut marks = BTreeMap::new();
        // The command could have put a link in a folder's place.
        let is_in_place = |on_host: &Path| on_host.canonicalize().is_ok_and(|real| real.starts_with(&self.private));
        for (inside, on_host) in self.folders.iter().filter(|(_, on_host)| is_in_place(on_host)) {
            let mut names: Vec<_> = entries(on_host).take(MOST_NAMES).map(|entry| entry.file_name()).collect();
            names.retain(|name| !name.as_encoded_bytes().starts_with(b".") && name != GOS_FOLDER);
            let share = MOST_NAMES / names.len().max(1);
            marks.extend(names.iter().map(|name| (inside.join(name), mark_of(&on_host.join(name), share))));
        }
        marks
    }
}

/// It changes when anything among the first names of a folder does.
fn mark_of(top: &Path, most_names: usize) -> u64 {
    let (mut hasher, mut waiting, mut names) = (DefaultHasher::new(), VecDeque::from([top.to_owned()]), 0);
    while let Some(path) = waiting.pop_front() {
        let Ok(found) = path.symlink_metadata() else { continue };
        (found.ino(), found.ctime(), found.ctime_nsec()).hash(&mut hasher);
        if found.is_dir() {
            let inner: Vec<_> = entries(&path).take(most_names - names).map(|entry| entry.path()).collect();
            names += inner.len();
            waiting.extend(inner);
        }
    }
    hasher.finish()
}
