//! The sandbox's file system. Everything is mounted at its real path, and the links that lead there are made again.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use super::paths::Resolved;

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    ReadOnly,
    Writable,
    /// Read-only, and from another path of the host.
    From(PathBuf),
    /// A folder of the sandbox's own.
    Empty,
    Hidden,
}

#[derive(Default)]
pub(super) struct Mounts {
    /// The map's order puts a folder before what is in it, which is the order to mount them in.
    kinds: BTreeMap<PathBuf, Kind>,
    links: BTreeSet<PathBuf>,
}

impl Mounts {
    /// It takes the place of an earlier mount at the same path.
    pub(super) fn add(&mut self, at: impl Into<PathBuf>, kind: Kind) {
        self.kinds.insert(at.into(), kind);
    }

    pub(super) fn add_links_to(&mut self, path: &Resolved) {
        self.links.extend(path.links.iter().cloned());
    }

    /// Leaves a path that can be seen already as it is.
    pub(super) fn show(&mut self, path: &Resolved) {
        self.add_links_to(path);
        if !self.shows(&path.real) {
            self.add(&path.real, Kind::ReadOnly);
        }
    }

    /// The mount that a path lies in.
    fn holding(&self, path: &Path) -> Option<&Kind> {
        path.ancestors().find_map(|folder| self.kinds.get(folder))
    }

    pub(super) fn shows(&self, real: &Path) -> bool {
        matches!(self.holding(real), Some(Kind::ReadOnly | Kind::Writable))
    }

    /// Hides a path or makes it read-only. False if the sandbox does not show it anyway.
    pub(super) fn cover(&mut self, real: &Path, kind: Kind) -> bool {
        if !self.shows(real) {
            return false;
        }
        // A mount point cannot be renamed. Otherwise the command could move the folder around a covered path, and put
        // its own in its place for the next run.
        for folder in real.ancestors().skip(1) {
            if self.holding(folder) == Some(&Kind::Writable) {
                self.add(folder, Kind::Writable);
            }
        }
        self.add(real, kind);
        true
    }

    pub(super) fn into_arguments(self) -> Vec<OsString> {
        let (mut arguments, mut last) = (Vec::new(), Vec::new());
        for (at, kind) in &self.kinds {
            let start: &[&Path] = match kind {
                Kind::ReadOnly => &["--ro-bind".as_ref(), at],
                Kind::Writable => &["--bind".as_ref(), at],
                Kind::From(source) => &["--ro-bind".as_ref(), source],
                Kind::Hidden if !at.is_dir() => &["--ro-bind".as_ref(), "/dev/null".as_ref()],
                Kind::Empty | Kind::Hidden => &["--tmpfs".as_ref()],
            };
            arguments.extend(start.iter().map(OsString::from).chain([at.into()]));
            // What is written to a hidden folder would vanish unnoticed.
            if *kind == Kind::Hidden && at.is_dir() {
                last.extend(["--remount-ro".into(), at.into()]);
            }
        }
        for link in self.links.iter().filter(|link| matches!(self.holding(link), None | Some(Kind::Empty))) {
            if let Ok(target) = fs::read_link(link) {
                arguments.extend(["--symlink".into(), target.into(), link.into()]);
            }
        }
        arguments.extend(last);
        arguments
    }
}
