//! Files below the workspace. Each step of a path is opened on its own and never through a symbolic
//! link, since a cloned repository can hold one that leads anywhere.

use std::{
    fs::{File, TryLockError},
    io::{self, Read, Write},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, fchmod, fsync, mkdirat, openat, renameat, statat, unlinkat},
    io::Errno,
};
use serde::{Serialize, de::DeserializeOwned};

use super::say::say;
use crate::{credentials::random_hex, model::OWN_FOLDER, system::files};

const SAFE_OPEN_FLAGS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);
/// The most bytes read from one file, which is more than the agent ever writes to one.
const MOST_READ: u64 = 1 << 20;

pub(super) struct Workspace {
    pub(super) path: PathBuf,
}

impl Workspace {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let opened = std::fs::create_dir_all(path).and_then(|()| path.canonicalize());
        Ok(Self { path: opened.with_context(|| format!("cannot use the workspace {}", path.display()))? })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    pub(super) fn own_path(&self, name: &str) -> String {
        self.path.join(own(name)).to_string_lossy().into_owned()
    }

    /// Locks the workspace. Other runs wait until the returned file is dropped.
    pub(super) async fn lock(&self) -> Result<File> {
        let (lock, mut has_said) = (self.open_own("lock", OFlags::RDWR | OFlags::CREATE)?, false);
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the workspace"),
                Err(TryLockError::WouldBlock) if std::mem::replace(&mut has_said, true) => {}
                Err(TryLockError::WouldBlock) => say("waiting for another apply in this workspace"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub(super) fn open_own(&self, name: &str, flags: OFlags) -> Result<File> {
        let open = || {
            let (folder, _) = self.folder_of(&own(name), true)?;
            io::Result::Ok(openat(folder, name, flags | SAFE_OPEN_FLAGS, Mode::from(files::PRIVATE))?.into())
        };
        open().with_context(|| format!("cannot open {}", self.own_path(name)))
    }

    pub(super) fn write_own(&self, name: &str, contents: &str, mode: u32) -> Result<()> {
        self.write(&own(name), contents, mode)
    }

    /// Reads a record that `write_record` saved. `None` if the record is missing or damaged.
    pub(super) fn read_record<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&self.read(&own(name))?).ok()
    }

    pub(super) fn write_record(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write_own(name, &serde_json::to_string(value)?, files::PRIVATE)
    }

    pub(super) fn forget(&self, name: &str) -> Result<()> {
        self.remove(&own(name))
    }

    /// Leaves the old contents or the new, never a part. A link at the path itself is replaced.
    pub(super) fn write(&self, path: &str, contents: &str, mode: u32) -> Result<()> {
        let attempt = || {
            let ((folder, name), partial) = (self.folder_of(path, true)?, format!(".moatgate-{}", random_hex::<8>()));
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | SAFE_OPEN_FLAGS;
            let mut file = File::from(openat(&folder, &partial, flags, Mode::from(files::PRIVATE))?);
            let mut finish = || {
                file.write_all(contents.as_bytes())?;
                fchmod(&file, Mode::from(mode))?;
                file.sync_all()?;
                // Secret files that were deleted can leave an empty folder at this path, which would block the rename.
                let _ = unlinkat(&folder, name, AtFlags::REMOVEDIR);
                renameat(&folder, &partial, &folder, name)?;
                io::Result::Ok(fsync(&folder)?)
            };
            finish().inspect_err(|_| unlinkat(&folder, &partial, AtFlags::empty()).unwrap_or_default())
        };
        attempt().with_context(|| format!("cannot write {}", self.path.join(path).display()))
    }

    /// Reads a file. `None` unless the path is a plain file that can be read.
    pub(super) fn read(&self, path: &str) -> Option<Vec<u8>> {
        let (folder, name) = self.folder_of(path, false).ok()?;
        let (file, mut bytes) =
            (File::from(openat(folder, name, OFlags::RDONLY | SAFE_OPEN_FLAGS, Mode::empty()).ok()?), Vec::new());
        file.metadata().ok().filter(std::fs::Metadata::is_file)?;
        file.take(MOST_READ).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    pub(super) fn remove(&self, path: &str) -> Result<()> {
        let removed =
            self.folder_of(path, false).and_then(|(folder, name)| Ok(unlinkat(folder, name, AtFlags::empty())?));
        removed.with_context(|| format!("cannot delete {}", self.path.join(path).display()))
    }

    /// Opens the folder that holds a path, and returns it with the path's last part.
    fn folder_of<'a>(&self, path: &'a str, may_create: bool) -> io::Result<(OwnedFd, &'a str)> {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        let mut folder = OwnedFd::from(File::open(&self.path)?);
        for step in folders.split_terminator('/') {
            match statat(&folder, step, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(found) if FileType::from_raw_mode(found.st_mode).is_symlink() => {
                    return Err(io::Error::other(format!("{step} is a symbolic link")));
                }
                Err(Errno::NOENT) if may_create => match mkdirat(&folder, step, Mode::from(0o755)) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(error.into()),
                },
                _ => {}
            }
            folder = openat(&folder, step, OFlags::RDONLY | OFlags::DIRECTORY | SAFE_OPEN_FLAGS, Mode::empty())?;
        }
        Ok((folder, name))
    }
}

fn own(name: &str) -> String {
    format!("{OWN_FOLDER}/{name}")
}
