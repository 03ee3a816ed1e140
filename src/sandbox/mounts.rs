//! The sandbox's file system, as a list of mounts.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    /// Each has the host's path, without symbolic links.
    ReadOnly(PathBuf),
    Writable(PathBuf),
    Link(PathBuf),
    /// A folder of the sandbox's own.
    Empty,
    HiddenFolder,
    HiddenFile,
}

#[derive(Default)]
pub(super) struct Mounts(Vec<(PathBuf, Kind)>);

impl Mounts {
    /// It takes the place of an earlier mount at the same path.
    pub(super) fn add(&mut self, at: impl Into<PathBuf>, kind: Kind) {
        let at = at.into();
        self.0.retain(|(other, _)| *other != at);
        self.0.push((at, kind));
    }

    /// The mount that a path of the sandbox lies in.
    fn holding(&self, path: &Path) -> Option<&(PathBuf, Kind)> {
        self.0.iter().filter(|(at, _)| path.starts_with(at)).max_by_key(|(at, _)| at.as_os_str().len())
    }

    pub(super) fn shows(&self, path: &Path) -> bool {
        matches!(self.holding(path), Some((_, Kind::ReadOnly(_) | Kind::Writable(_) | Kind::Link(_))))
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        matches!(self.holding(path), Some((_, Kind::Writable(_))))
    }

    /// Each shared path, in the sandbox and on the host.
    fn sources(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.0.iter().filter_map(|(at, kind)| match kind {
            Kind::ReadOnly(source) | Kind::Writable(source) => Some((&**at, &**source)),
            _ => None,
        })
    }

    /// Covers a path of the host wherever the sandbox would show it.
    pub(super) fn cover(&mut self, real: &Path, kind: &Kind) {
        let place = |(at, source): (&Path, &Path)| {
            let place: PathBuf = at.components().chain(real.strip_prefix(source).ok()?.components()).collect();
            (self.holding(&place)?.0 == at).then(|| (at.to_owned(), source.to_owned(), place))
        };
        for (at, source, place) in self.sources().filter_map(place).collect::<Vec<_>>() {
            // A mount point cannot be renamed. Otherwise the command could move the folder around a covered path, and
            // put its own in its place for the next run.
            if self.is_writable(&at) {
                for (folder, real) in place
                    .ancestors()
                    .zip(real.ancestors())
                    .skip(1)
                    .take_while(|(_, real)| *real != source && real.starts_with(&source))
                {
                    self.add(folder, Kind::Writable(real.to_owned()));
                }
            }
            self.add(place, kind.clone());
        }
    }

    pub(super) fn into_arguments(mut self) -> Vec<OsString> {
        self.0.sort_by_key(|(at, _)| at.components().count());
        let mut arguments = Vec::new();
        for (at, kind) in &self.0 {
            let start: &[&Path] = match kind {
                Kind::ReadOnly(source) => &["--ro-bind".as_ref(), source],
                Kind::Writable(source) => &["--bind".as_ref(), source],
                Kind::Link(target) => &["--symlink".as_ref(), target],
                Kind::Empty | Kind::HiddenFolder => &["--tmpfs".as_ref()],
                Kind::HiddenFile => &["--ro-bind".as_ref(), "/dev/null".as_ref()],
            };
            arguments.extend(start.iter().map(OsString::from).chain([at.into()]));
        }
        // What is written to a hidden folder would vanish unnoticed.
        for (at, _) in self.0.iter().filter(|(_, kind)| *kind == Kind::HiddenFolder) {
            arguments.extend(["--remount-ro".into(), at.into()]);
        }
        arguments
    }
}
