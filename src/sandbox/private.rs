//! Finding what must be hidden in the folders that are shared.

use std::{
    collections::{BTreeSet, VecDeque},
    fs::{self, DirEntry},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};

/// Reading this many names takes a few milliseconds.
const MOST_SEARCHED: usize = 5000;

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// What this user can read there, though not everyone can. For root in /etc, that is /etc/shadow and the host's keys.
pub(super) fn files(folder: &Path, depth: u8) -> Vec<PathBuf> {
    let mut private = Vec::new();
    for entry in entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
        let Ok(metadata) = entry.metadata() else { continue };
        if metadata.mode() & 0o004 == 0 {
            private.extend(Some(entry.path()).filter(|path| access(path, Access::READ_OK).is_ok()));
        } else if metadata.is_dir() && depth > 1 {
            private.extend(files(&entry.path(), depth - 1));
        }
    }
    private
}

/// A read-only mount does not keep anyone from connecting to a socket in it. The kernel's list lacks a container's
/// sockets, and the place of one that was bound by a relative path, so the shared folders are searched too.
pub(super) fn sockets(shared: &[PathBuf]) -> Vec<PathBuf> {
    let listed = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).into_owned();
    let mut paths: BTreeSet<PathBuf> =
        listed.lines().filter_map(|line| Some(line[line.find(" /")? + 1..].into())).collect();
    let (mut folders, mut searched) = (VecDeque::from(shared.to_vec()), 0);
    while let Some(folder) = folders.pop_front().filter(|_| searched < MOST_SEARCHED) {
        for entry in entries(&folder) {
            searched += 1;
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push_back(entry.path()),
                Ok(kind) if kind.is_socket() => drop(paths.insert(entry.path())),
                _ => {}
            }
        }
    }
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    paths.into_iter().filter(is_socket).filter_map(|path| path.canonicalize().ok()).collect()
}
