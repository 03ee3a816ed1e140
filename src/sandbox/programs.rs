//! Sharing the programs on `PATH` with what they need to run, also where they are installed in the home folder.
//!
//! Only folders that are known to hold code are shared. Their neighbours, such as `~/.cargo/credentials.toml` and
//! `~/.local/share`, can hold keys.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::MetadataExt,
    path::{self, Component, Path, PathBuf},
};

use super::mounts::{Kind, Mounts};

/// What an installation has beside its `bin`, and a version manager such as pyenv or asdf beside its `shims`.
const BESIDE_BIN: [&str; 7] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg", "share/git-core", "share/terminfo"];
const BESIDE_SHIMS: [&str; 7] = ["bin", "libexec", "versions", "version", "installs", "plugins", "pyenv.d"];
/// These are large, and their links stay within the system's folders.
const SYSTEM_BINS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
const MOST_LINKS: usize = 8;

struct Sharer<'a> {
    mounts: &'a mut Mounts,
    home: &'a Path,
    visited: Vec<PathBuf>,
}

pub(super) fn share(mounts: &mut Mounts, home: &Path, program: &OsStr) {
    let mut sharer = Sharer { mounts, home, visited: Vec::new() };
    for folder in folders_on_path().filter(|folder| !SYSTEM_BINS.map(Path::new).contains(&&**folder)) {
        sharer.share_folder_of_programs(&folder);
    }
    if let Ok(path) = path::absolute(program)
        && Path::new(program).components().count() > 1
    {
        sharer.share_program(without_dots(&path));
    }
}

fn folders_on_path() -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter(|folder| folder.is_absolute()).map(|folder| without_dots(&folder))
}

/// A program to run outside the sandbox, and so none that an earlier run could have written.
pub(super) fn find_trusted(name: &str, mounts: &Mounts) -> Option<PathBuf> {
    let is_trusted =
        |path: &PathBuf| !mounts.is_writable(path) && path.canonicalize().is_ok_and(|real| !mounts.is_writable(&real));
    let folders =
        folders_on_path().chain(SYSTEM_BINS.map(PathBuf::from).into_iter().filter(|_| env::var_os("PATH").is_none()));
    folders.map(|folder| folder.join(name)).find(|path| is_executable(path) && is_trusted(path))
}

impl Sharer<'_> {
    fn share_folder_of_programs(&mut self, folder: &Path) {
        if self.visited.iter().any(|seen| seen == folder) || !folder.is_dir() {
            return;
        }
        self.visited.push(folder.to_owned());
        if self.mounts.is_writable(folder) {
            // An earlier run could have made any link here, so only a virtual environment's interpreter is followed.
            let interpreter = folder.join("python").canonicalize().ok().filter(|real| is_in_installation(real));
            if interpreter.is_some() && folder.with_file_name("pyvenv.cfg").exists() {
                self.share_program(folder.join("python"));
            }
            return;
        }
        if !self.share_path(folder) {
            return;
        }
        let (name, prefix) = (folder.file_name().unwrap_or_default(), folder.parent().unwrap_or(folder));
        let beside = if prefix == self.home {
            &[][..]
        } else if name == "bin" {
            &BESIDE_BIN[..]
        } else if name == "shims" {
            &BESIDE_SHIMS[..]
        } else {
            &[][..]
        };
        for name in beside {
            self.share_path(&prefix.join(name));
        }
        if folder.join("rustup").exists() {
            self.share_path(&self.home.join(".rustup"));
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.share_program(entry.path());
            }
        }
    }

    /// Shares each step from a link to the program behind it.
    fn share_program(&mut self, mut path: PathBuf) {
        if !is_executable(&path) {
            return;
        }
        for _ in 0..MOST_LINKS {
            let Some(folder) = path.parent().map(Path::to_owned) else { return };
            let packages = path.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
            match packages {
                _ if self.mounts.shows(&path) => {}
                Some(packages) => drop(self.share_path(packages)),
                None if is_in_installation(&path) => self.share_folder_of_programs(&folder),
                None => drop(self.share_path(&path)),
            }
            let Ok(target) = fs::read_link(&path) else { return };
            path = without_dots(&folder.join(target));
        }
    }

    /// False if it does not exist, or is more than programs need.
    fn share_path(&mut self, path: &Path) -> bool {
        let Ok(real) = path.canonicalize() else { return false };
        let is_too_wide = |path: &Path| {
            self.home.starts_with(path) || ["/tmp", "/run", "/var", "/var/tmp"].map(Path::new).contains(&path)
        };
        if is_too_wide(&real) || is_too_wide(path) || self.mounts.is_writable(path) {
            return false;
        }
        for at in [path, &real] {
            if !self.mounts.shows(at) {
                self.mounts.add(at, Kind::ReadOnly(real.clone()));
            }
        }
        true
    }
}

fn is_in_installation(program: &Path) -> bool {
    program.parent().is_some_and(|folder| folder.ends_with("bin") && folder.with_file_name("lib").is_dir())
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0)
}

/// Resolves `..` as text.
pub(super) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
