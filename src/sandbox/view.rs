//! What the command sees of the disk.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    mounts::{Kind, Mounts},
    paths::{Resolved, Writable},
    private, programs,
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
    /// What the gateway runs outside the sandbox, and where.
    pub(crate) trusted: Vec<PathBuf>,
}

pub(super) struct View {
    pub(super) mounts: Mounts,
    pub(super) writable: Writable,
    pub(super) working_folder: PathBuf,
    pub(super) home: PathBuf,
    /// The secrets that lie in a shared folder, so that only a mount hides them.
    pub(super) covered_secrets: Vec<PathBuf>,
}

impl View {
    pub(super) fn plan(sharing: &Sharing, program: &OsStr) -> Result<Self> {
        let working_folder = env::current_dir().context("cannot find the working folder")?;
        let home = env::home_dir().filter(|home| home.is_absolute() && home.parent().is_some());
        let home = home.unwrap_or("/home/space".into());
        let real_home = Resolved::of(&home).unwrap_or(Resolved { real: home.clone(), links: Vec::new() });
        let (read, write) = (resolve("--read", &sharing.read)?, resolve("--write", &sharing.write)?);
        ensure!(
            !real_home.real.starts_with(&working_folder) || write.iter().any(|path| path.real == working_folder),
            "the working folder {} holds your whole home folder, with its keys. Change to a project's folder, or share it all with `--write {0}`",
            working_folder.display()
        );
        let writable = Writable(write.iter().map(|path| path.real.clone()).chain([working_folder.clone()]).collect());
        let shared: Vec<_> = read.iter().map(|path| &path.real).chain(&writable.0).cloned().collect();
        check_links(read.iter().chain(&write), &writable)?;
        check_trusted(&sharing.trusted, &writable)?;

        let mut mounts = Mounts::default();
        for folder in SYSTEM.iter().filter_map(|folder| Resolved::of(folder.as_ref()).ok()) {
            mounts.show(&folder);
        }
        for folder in ["/tmp", "/var/tmp", "/run"] {
            mounts.add(folder, Kind::Empty);
        }
        mounts.add_links_to(&real_home);
        if !shared.iter().any(|folder| real_home.real.starts_with(folder)) {
            mounts.add(&real_home.real, Kind::Empty);
        }
        mounts.add(&working_folder, Kind::Writable);
        for (paths, kind) in [(&read, Kind::ReadOnly), (&write, Kind::Writable)] {
            for path in paths {
                mounts.add_links_to(path);
                mounts.add(&path.real, kind.clone());
            }
        }
        programs::share(&mut mounts, &writable, &real_home.real, program);

        for path in private::files(Path::new("/etc"), 3).into_iter().chain(private::sockets(&shared)) {
            if !shared.contains(&path) {
                mounts.cover(&path, Kind::Hidden);
            }
        }
        let covered_secrets = hide_secrets(&mut mounts, &sharing.secrets, &shared, &writable)?;
        Ok(Self { mounts, writable, working_folder, home, covered_secrets })
    }
}

fn resolve(flag: &str, paths: &[PathBuf]) -> Result<Vec<Resolved>> {
    let resolve = |path: &PathBuf| {
        let resolved = Resolved::of(path).with_context(|| format!("{flag} {}", path.display()))?;
        let is_kernels = resolved.links.iter().chain([&resolved.real]).any(|path| is_kernels(path));
        ensure!(!is_kernels, "{flag} {}: the sandbox has a /dev and a /proc of its own", path.display());
        Ok(resolved)
    };
    paths.iter().map(resolve).collect()
}

fn is_kernels(path: &Path) -> bool {
    path.starts_with("/dev") || path.starts_with("/proc")
}

fn check_links<'a>(shared: impl Iterator<Item = &'a Resolved>, writable: &Writable) -> Result<()> {
    for path in shared {
        let leaves =
            |link: &&PathBuf| writable.0.iter().any(|root| link.starts_with(root) && !path.real.starts_with(root));
        if let Some(link) = path.links.iter().find(leaves) {
            bail!(
                "{} is a link that an earlier run could have made. If you mean to share {}, name that",
                link.display(),
                path.real.display()
            );
        }
    }
    Ok(())
}

fn check_trusted(paths: &[PathBuf], writable: &Writable) -> Result<()> {
    let is_open = |path: &&PathBuf| Resolved::of(path).is_ok_and(|path| writable.can_change(&path));
    let Some(path) = paths.iter().find(is_open) else { return Ok(()) };
    bail!(
        "the config runs a command for a secret, outside the sandbox, and the sandbox could change {} for the next run. \
         Keep the config and that command out of the folders that it writes",
        path.display()
    )
}

/// Returns those that would have been seen.
fn hide_secrets(
    mounts: &mut Mounts,
    secrets: &[PathBuf],
    shared: &[PathBuf],
    writable: &Writable,
) -> Result<Vec<PathBuf>> {
    let mut covered = Vec::new();
    // A device, such as /dev/stdout for the audit log, holds nothing.
    for secret in secrets.iter().filter(|path| !is_kernels(path)).filter_map(|path| Resolved::of(path).ok()) {
        let shown = secret.real.display();
        if let Some(path) = shared.iter().find(|path| path.starts_with(&secret.real)) {
            bail!(
                "{} cannot be shared, because the gateway keeps its config, keys or state in {shown}",
                path.display()
            );
        }
        if let Some(link) = writable.link_on_the_way_to(&secret) {
            bail!(
                "the command could point the link {} elsewhere for the next run. Name {shown} itself",
                link.display()
            );
        }
        if mounts.cover(&secret.real, Kind::Hidden) {
            covered.push(secret.real);
        }
    }
    Ok(covered)
}
