//! Writing files so that a crash leaves the old contents or the new, never a part.

use std::{
    fs::{DirBuilder, File, Permissions},
    io::Write,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

pub(crate) const PRIVATE: u32 = 0o600;
pub(crate) const PUBLIC: u32 = 0o644;

pub(crate) fn write(path: &Path, contents: &str, mode: u32) -> Result<()> {
    StagedFile::new(path, contents, mode)?.put_in_place()
}

/// New contents that are on disk beside their file. Dropping this leaves the file as it was.
pub(crate) struct StagedFile {
    path: PathBuf,
    file: NamedTempFile,
}

impl StagedFile {
    pub(crate) fn new(path: &Path, contents: &str, mode: u32) -> Result<Self> {
        let attempt = || -> std::io::Result<NamedTempFile> {
            let mut file = NamedTempFile::new_in(folder_of(path))?;
            file.write_all(contents.as_bytes())?;
            file.as_file().set_permissions(Permissions::from_mode(mode))?;
            file.as_file().sync_all()?;
            Ok(file)
        };
        Ok(Self { path: path.to_owned(), file: attempt().with_context(|| cannot_write(path))? })
    }

    pub(crate) fn put_in_place(self) -> Result<()> {
        let Self { path, file } = self;
        let attempt = || -> std::io::Result<()> {
            file.persist(&path)?;
            File::open(folder_of(&path))?.sync_all()
        };
        attempt().with_context(|| cannot_write(&path))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Opens a file for appending. If it is new, only its owner can read it.
pub(crate) fn open_or_create_private(path: &Path) -> std::io::Result<File> {
    File::options().create(true).append(true).mode(PRIVATE).open(path)
}

pub(crate) fn create_private_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create {}", path.display()))
}

/// A byte-order mark chooses the encoding, and is dropped.
pub(crate) fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "cannot read {}: it is neither UTF-8, nor UTF-16 with a byte-order mark", path.display());
    Ok(text.into_owned())
}

pub(crate) fn free_bytes(folder: &Path) -> u64 {
    room_on(rustix::fs::statvfs(folder).ok())
}

/// Some file systems do not say how large they are, and count as having room.
pub(crate) fn room_on(disk: Option<rustix::fs::StatVfs>) -> u64 {
    disk.filter(|disk| disk.f_blocks > 0).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// A socket's path has at most 107 bytes, so it goes by way of the open folder, which must stay open meanwhile.
pub(crate) fn short_socket_path(folder: &Path, name: &str) -> std::io::Result<(File, PathBuf)> {
    let folder = File::open(folder)?;
    let path = format!("/proc/self/fd/{}/{name}", folder.as_raw_fd());
    Ok((folder, path.into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_system_with_no_size_is_not_full() {
        assert_eq!(super::free_bytes("/proc".as_ref()), u64::MAX);
    }
}
