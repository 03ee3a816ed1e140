//! Sharing the programs on `PATH` with what they need to run, also where they are installed in the home folder.
//!
//! Only folders that are known to hold code are shared. Their neighbours, such as `~/.cargo/credentials.toml` and
//! `~/.local/share`, can hold keys.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    mounts::{Kind, Mounts},
    paths::{Resolved, Writable},
};

/// What an installation has beside its `bin`, and a version manager such as pyenv or asdf beside its `shims`.
const BESIDE_BIN: [&str; 7] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg", "share/git-core", "share/terminfo"];
const BESIDE_SHIMS: [&str; 7] = ["bin", "libexec", "versions", "version", "installs", "plugins", "pyenv.d"];
/// These are large, and their links stay within the system's folders.
const SYSTEM_BINS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

struct Sharer<'a> {
    mounts: &'a mut Mounts,
    writable: &'a Writable,
    home: &'a Path,
    visited: Vec<PathBuf>,
}

pub(super) fn share(mounts: &mut Mounts, writable: &Writable, home: &Path, program: &OsStr) {
    let mut sharer = Sharer { mounts, writable, home, visited: Vec::new() };
    for folder in folders_on_path().into_iter().filter(|folder| !is_systems(folder)) {
        sharer.share_folder_of_programs(&folder);
    }
    if Path::new(program).components().count() > 1 {
        sharer.share_program(program.as_ref());
    }
}

fn folders_on_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or(SYSTEM_BINS.join(":").into());
    env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

fn is_systems(folder: &Path) -> bool {
    SYSTEM_BINS.map(Path::new).contains(&folder)
}

/// A program to run outside the sandbox. The system's comes first, because a run in any folder could have left another.
pub(super) fn find_trusted(name: &str, writable: &Writable) -> Option<PathBuf> {
    let mut folders = folders_on_path();
    folders.sort_by_key(|folder| !is_systems(folder));
    let is_trusted = |path: &Path| Resolved::of(path).is_ok_and(|path| !writable.can_change(&path));
    folders.into_iter().map(|folder| folder.join(name)).find(|path| is_executable(path) && is_trusted(path))
}

impl Sharer<'_> {
    fn share_folder_of_programs(&mut self, folder: &Path) {
        if self.visited.iter().any(|seen| seen == folder) {
            return;
        }
        self.visited.push(folder.to_owned());
        let Some(folder) = self.share_path(folder) else {
            // A virtual environment in the project has its interpreter elsewhere.
            if folder.with_file_name("pyvenv.cfg").exists() {
                self.share_program(&folder.join("python"));
            }
            return;
        };
        let beside = match folder.file_name().and_then(OsStr::to_str) {
            _ if folder.parent() == Some(self.home) => &[][..],
            Some("bin") => &BESIDE_BIN,
            Some("shims") => &BESIDE_SHIMS,
            _ => &[],
        };
        for name in beside {
            self.share_path(&folder.with_file_name(name));
        }
        if folder.join("rustup").exists() {
            self.share_path(&self.home.join(".rustup"));
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let is_private_data = metadata.is_file() && metadata.mode() & 0o115 == 0;
            if metadata.is_symlink() {
                self.share_program(&entry.path());
            } else if is_private_data {
                self.mounts.cover(&entry.path(), Kind::Hidden);
            }
        }
    }

    fn share_program(&mut self, path: &Path) {
        let Some(program) = Resolved::of(path).ok().filter(|program| is_executable(&program.real)) else { return };
        let real = &program.real;
        // A link that an earlier run could have made is followed only to an installed program.
        if self.writable.link_on_the_way_to(&program).is_some() && !is_in_installation(real) {
            return;
        }
        self.mounts.add_links_to(&program);
        let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        match (packages, real.parent().filter(|_| is_in_installation(real))) {
            _ if self.mounts.shows(real) => {}
            (None, Some(folder)) => self.share_folder_of_programs(folder),
            (packages, _) => drop(self.share_path(packages.unwrap_or(real))),
        }
    }

    /// Returns the real path. `None` if it is missing, is more than programs need, or could be an earlier run's choice.
    fn share_path(&mut self, path: &Path) -> Option<PathBuf> {
        let path = Resolved::of(path).ok().filter(|path| !self.writable.can_change(path))?;
        let real = &*path.real;
        if self.home.starts_with(real) || ["/tmp", "/run", "/var", "/var/tmp"].map(Path::new).contains(&real) {
            return None;
        }
        self.mounts.show(&path);
        Some(path.real)
    }
}

fn is_in_installation(program: &Path) -> bool {
    program.parent().is_some_and(|folder| folder.ends_with("bin") && folder.with_file_name("lib").is_dir())
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0)
}
