//! What the command sees of the disk.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Access, access};

use super::{
    git,
    mounts::{Kind, Mounts},
    programs,
};

const SYSTEM: [&str; 11] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix/store",
    "/sys/devices/system/cpu",
    "/var/cache/fontconfig",
];

/// What the person has asked to share, and what must stay hidden whatever they ask.
pub(crate) struct Sharing {
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) secrets: Vec<PathBuf>,
}

pub(super) struct View {
    pub(super) mounts: Mounts,
    pub(super) working_folder: PathBuf,
    pub(super) home: PathBuf,
    pub(super) repositories: Vec<git::Repository>,
}

impl View {
    pub(super) fn plan(sharing: &Sharing, program: &OsStr) -> Result<Self> {
        let working_folder = env::current_dir().context("cannot find the working folder")?;
        let home = env::home_dir()
            .filter(|home| home.is_absolute() && home.parent().is_some())
            .unwrap_or("/home/space".into());
        let real_home = home.canonicalize().unwrap_or(home.clone());
        let write = resolve("--write", &sharing.write, &working_folder)?;
        let read = resolve("--read", &sharing.read, &working_folder)?;
        ensure!(
            !real_home.starts_with(&working_folder) || write.iter().any(|(_, real)| *real == working_folder),
            "the working folder {} holds your whole home folder, with its keys. Change to a project's folder, or share it all with `--write {0}`",
            working_folder.display()
        );

        let mut mounts = Mounts::default();
        for folder in SYSTEM.map(Path::new) {
            match (fs::read_link(folder), folder.canonicalize()) {
                (Ok(target), _) => mounts.add(folder, Kind::Link(target)),
                (_, Ok(real)) => mounts.add(folder, Kind::ReadOnly(real)),
                _ => {}
            }
        }
        for folder in ["/tmp", "/var/tmp", "/run"] {
            mounts.add(folder, Kind::Empty);
        }
        if !write.iter().chain(&read).any(|(at, _)| home.starts_with(at)) {
            mounts.add(&home, Kind::Empty);
        }
        mounts.add(&working_folder, Kind::Writable(working_folder.clone()));
        for (paths, kind) in [(&read, Kind::ReadOnly as fn(_) -> _), (&write, Kind::Writable)] {
            for (at, real) in paths {
                // Inside another share, a symbolic link is there already, and only its target is missing.
                mounts.add(if mounts.shows(at) { real } else { at }, kind(real.clone()));
            }
        }
        programs::share(&mut mounts, &real_home, program);

        let mut repositories = Vec::new();
        for root in write.iter().map(|(_, real)| real).chain([&working_folder]) {
            repositories.extend(git::protect(&mut mounts, root)?);
        }
        let is_named = |path: &PathBuf| write.iter().chain(&read).any(|(_, real)| real == path);
        for path in private_files(Path::new("/etc"), 3)
            .into_iter()
            .chain(sockets(&working_folder))
            .filter(|path| !is_named(path))
        {
            // A working folder inside a private folder of /etc has its own mount, which lies on top.
            if !working_folder.starts_with(&path) {
                hide(&mut mounts, &path);
            }
        }
        for secret in sharing.secrets.iter().filter_map(|path| path.canonicalize().ok()) {
            let inside = write
                .iter()
                .chain(&read)
                .map(|(_, real)| real)
                .chain([&working_folder])
                .find(|real| real.starts_with(&secret));
            if let Some(shared) = inside {
                bail!(
                    "{} cannot be shared, because the gateway keeps its config, keys or state in {}",
                    shared.display(),
                    secret.display()
                );
            }
            hide(&mut mounts, &secret);
        }
        Ok(Self { mounts, working_folder, home, repositories })
    }
}

/// Each path as it was written, and without symbolic links.
fn resolve(flag: &str, paths: &[PathBuf], working_folder: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let resolve = |path: &PathBuf| {
        let real = path.canonicalize().with_context(|| format!("{flag} {}", path.display()))?;
        let written = programs::without_dots(&path::absolute(path)?);
        // An earlier run could have left that link.
        ensure!(
            !written.starts_with(working_folder) || real.starts_with(working_folder),
            "{flag} {} is a link out of the working folder. If you mean to share {}, name that",
            path.display(),
            real.display()
        );
        Ok((written, real))
    };
    paths.iter().map(resolve).collect()
}

fn hide(mounts: &mut Mounts, real: &Path) {
    // A device, such as /dev/stdout for the audit log, holds nothing.
    if !real.starts_with("/dev") && !real.starts_with("/proc") {
        mounts.cover(real, if real.is_dir() { &Kind::HiddenFolder } else { &Kind::HiddenFile });
    }
}

/// What this user can read there, though not everyone can. For root, that is /etc/shadow and the host's keys.
fn private_files(folder: &Path, depth: u8) -> Vec<PathBuf> {
    let mut private = Vec::new();
    for entry in fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
    {
        let Ok(metadata) = entry.metadata() else { continue };
        if metadata.mode() & 0o004 == 0 {
            private.extend(Some(entry.path()).filter(|path| access(path, Access::READ_OK).is_ok()));
        } else if metadata.is_dir() && depth > 1 {
            private.extend(private_files(&entry.path(), depth - 1));
        }
    }
    private
}

/// A read-only mount does not keep anyone from connecting to a socket in it. The kernel lists a socket under the path
/// that it was bound with, which may be relative, so the working folder's own entries are looked at too.
fn sockets(working_folder: &Path) -> Vec<PathBuf> {
    let listed = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).into_owned();
    let mut paths: Vec<PathBuf> = listed.lines().filter_map(|line| Some(line[line.find(" /")? + 1..].into())).collect();
    paths.sort();
    paths.dedup();
    let nearby = fs::read_dir(working_folder).into_iter().flatten().flatten();
    paths.extend(nearby.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket())).map(|entry| entry.path()));
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    paths.into_iter().filter(is_socket).filter_map(|path| path.canonicalize().ok()).collect()
}
