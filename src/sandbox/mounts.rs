//! The sandbox's file system. Everything is mounted at its real path, and the links that lead there are made again.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{mount_points, paths::Resolved};

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    ReadOnly,
    Writable,
    /// Read-only, and from another path of the host.
    From(PathBuf),
    /// Writable, and from a folder of the host that only sandboxes use.
    Private(PathBuf),
    /// A folder in memory.
    Scratch,
    /// A folder that has only what is mounted in it, and takes no writes, which would vanish unnoticed.
    Closed,
}

#[derive(Default)]
pub(super) struct Mounts {
    /// The map's order puts a folder before what is in it, which is the order to mount them in.
    kinds: BTreeMap<PathBuf, Kind>,
    links: BTreeSet<PathBuf>,
    /// The folders around covered paths. Otherwise the command could move one, and put its own in its place.
    pinned: BTreeSet<PathBuf>,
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
    fn holding<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Kind)> {
        path.ancestors().find_map(|folder| Some((folder, self.kinds.get(folder)?)))
    }

    pub(super) fn shows(&self, real: &Path) -> bool {
        matches!(self.holding(real), Some((_, Kind::ReadOnly | Kind::Writable)))
    }

    pub(super) fn is_writable(&self, real: &Path) -> bool {
        matches!(self.holding(real), Some((_, Kind::Writable)))
    }

    /// Where the host has a path of the sandbox that lies in a private folder.
    pub(super) fn private_path(&self, path: &Path) -> Option<PathBuf> {
        let (at, Kind::Private(source)) = self.holding(path)? else { return None };
        Some(source.join(path.strip_prefix(at).ok()?))
    }

    /// Puts something else in a path's place, if the sandbox shows the path.
    pub(super) fn cover(&mut self, real: &Path, kind: Kind) {
        if !self.shows(real) {
            return;
        }
        self.pin_folders_around(real);
        // Nothing that was to be mounted inside may show through.
        if kind != Kind::ReadOnly {
            self.kinds.retain(|at, _| !at.starts_with(real));
        }
        self.add(real, kind);
    }

    pub(super) fn pin_folders_around(&mut self, real: &Path) {
        for folder in real.ancestors().skip(1).filter(|folder| folder.is_dir()) {
            if self.is_writable(folder) && !self.kinds.contains_key(folder) {
                self.pinned.insert(folder.to_owned());
            }
        }
    }

    pub(super) fn to_arguments(&self) -> Result<Vec<OsString>> {
        let (mut arguments, mut last) = (Vec::<OsString>::new(), Vec::<OsString>::new());
        let mut add = |words: &[&Path]| arguments.extend(words.iter().map(OsString::from));
        for (at, kind) in &self.kinds {
            let is_folder = match kind {
                Kind::ReadOnly | Kind::Writable => at.is_dir(),
                Kind::From(source) | Kind::Private(source) => source.is_dir(),
                Kind::Scratch | Kind::Closed => true,
            };
            if let Some((private, rest)) = self.private_folder_around(at) {
                mount_points::make(private, rest, is_folder).with_context(|| cannot_prepare(at))?;
            }
            match kind {
                Kind::ReadOnly => add(&["--ro-bind".as_ref(), at, at]),
                Kind::From(source) => add(&["--ro-bind".as_ref(), source, at]),
                Kind::Private(source) => add(&["--bind".as_ref(), source, at]),
                Kind::Scratch | Kind::Closed => add(&["--tmpfs".as_ref(), at]),
                Kind::Writable => {
                    // A mount point cannot be renamed, even where a later mount lies over it. That later mount keeps
                    // the folder in one piece, without which `git mv` out of a pinned folder would fail.
                    let is_here = |pinned: &&PathBuf| self.holding(pinned).is_some_and(|(mount, _)| mount == at);
                    let pins: Vec<_> = self.pinned.iter().filter(is_here).collect();
                    for folder in [at].into_iter().filter(|_| !pins.is_empty()).chain(pins.clone()).chain([at]) {
                        add(&["--bind".as_ref(), folder, folder]);
                    }
                }
            }
            if *kind == Kind::Closed {
                last.extend(["--remount-ro".into(), at.into()]);
            }
        }
        for link in &self.links {
            let Ok(target) = fs::read_link(link) else { continue };
            match self.holding(link) {
                Some((at, _)) if at == link => {}
                None | Some((_, Kind::Scratch | Kind::Closed)) => add(&["--symlink".as_ref(), &target, link]),
                Some(_) => {
                    if let Some((private, rest)) = self.private_folder_around(link) {
                        mount_points::make_link(private, rest, &target).with_context(|| cannot_prepare(link))?;
                    }
                }
            }
        }
        arguments.extend(last);
        Ok(arguments)
    }

    /// The private folder that a path would be made in, and the rest of the path.
    fn private_folder_around<'a>(&'a self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let (at, Kind::Private(source)) = self.holding(path.parent()?)? else { return None };
        Some((source, path.strip_prefix(at).ok()?))
    }
}

fn cannot_prepare(path: &Path) -> String {
    format!("cannot prepare {} in the project's home; `moatgate forget` starts that anew", path.display())
}
