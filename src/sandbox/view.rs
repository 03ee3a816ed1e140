//! What the command sees of the disk, before anything in it is covered.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Project,
    mounts::{Kind, Mounts},
    paths::{Resolved, Writable},
};

const SYSTEM: [&str; 12] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix/store",
    "/run/current-system",
    "/sys/devices/system/cpu",
    "/var/cache/fontconfig",
];

/// What the person has asked to share, and what must stay hidden whatever they ask.
pub(crate) struct Sharing {
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) hide: Vec<PathBuf>,
    /// The gateway's own files, which need not exist.
    pub(crate) secrets: Vec<PathBuf>,
    /// What the gateway runs outside the sandbox, and where.
    pub(crate) trusted: Vec<PathBuf>,
    /// The config that the next run would read, if it were there.
    pub(crate) users_config: Option<PathBuf>,
}

pub(super) struct View {
    pub(super) mounts: Mounts,
    pub(super) writable: Writable,
    /// As `HOME` names it, and its real path.
    pub(super) home: PathBuf,
    pub(super) real_home: PathBuf,
    /// The project's folders, and the real paths that `--read` and `--write` name.
    pub(super) of_project: Vec<PathBuf>,
    pub(super) named: Vec<PathBuf>,
}

impl View {
    /// `private` is the folder that holds the command's home.
    pub(super) fn plan(project: &Project, sharing: &Sharing, private: &Path) -> Result<Self> {
        let home = env::home_dir().filter(|home| home.is_absolute() && home.parent().is_some());
        let home = home.unwrap_or("/home/space".into());
        let real_home = Resolved::even_if_missing(&home);
        let (read, write) = (resolve("--read", &sharing.read)?, resolve("--write", &sharing.write)?);
        let holds_home = real_home.real.starts_with(&project.top);
        ensure!(
            !holds_home || write.iter().any(|path| path.real == project.top),
            "the working folder {} holds your whole home folder, with its keys. Change to a project's folder, or share it all with `--write {0}`",
            project.top.display()
        );
        let of_project = [&project.top].into_iter().filter(|_| !holds_home).chain(&project.outer_git_folder);
        let of_project: Vec<_> = of_project.cloned().collect();
        let writable = Writable(write.iter().map(|path| &path.real).chain(&of_project).cloned().collect());
        check_links(read.iter().chain(&write), &writable)?;
        check_trusted(&sharing.trusted, &writable)?;

        let mut mounts = Mounts::default();
        for folder in SYSTEM.iter().filter_map(|folder| Resolved::of(folder.as_ref()).ok()) {
            mounts.show(&folder);
        }
        mounts.add("/tmp", Kind::Scratch);
        mounts.add("/run", Kind::Closed);
        mounts.add_links_to(&real_home);
        let named: Vec<_> = read.iter().chain(&write).map(|path| path.real.clone()).collect();
        for (at, name) in [(Path::new("/var/tmp"), "var-tmp"), (&real_home.real, "home")] {
            if !named.iter().chain(&of_project).any(|folder| at.starts_with(folder)) {
                fs::create_dir_all(private.join(name))?;
                mounts.add(at, Kind::Private(private.join(name)));
            }
        }
        for folder in &of_project {
            mounts.add(folder, Kind::Writable);
        }
        for (paths, kind) in [(&read, Kind::ReadOnly), (&write, Kind::Writable)] {
            for path in paths {
                mounts.add_links_to(path);
                mounts.add(&path.real, kind.clone());
            }
        }
        for folder in &of_project {
            close_folder_around(&mut mounts, folder, &real_home.real);
        }
        Ok(Self { mounts, writable, home, real_home: real_home.real, of_project, named })
    }

    /// The real paths of the gateway's secrets and of what `--hide` names, of those that the sandbox would show.
    pub(super) fn paths_to_hide(&self, sharing: &Sharing) -> Result<Vec<PathBuf>> {
        let mut hidden = Vec::new();
        // A device, such as /dev/stdout for the audit log, holds nothing.
        for secret in sharing.secrets.iter().filter(|path| !is_kernels(path)).filter_map(|it| Resolved::of(it).ok()) {
            let shown = secret.real.display();
            if let Some(path) = self.shared().find(|path| path.starts_with(&secret.real)).map(|path| path.display()) {
                bail!("{path} cannot be shared, because the gateway keeps its config, keys or state in {shown}");
            }
            if let Some(link) = self.writable.link_on_the_way_to(&secret).map(|link| link.display()) {
                bail!("the command could point the link {link} elsewhere for the next run. Name {shown} itself");
            }
            hidden.push(secret.real);
        }
        for Resolved { real, .. } in resolve("--hide", &sharing.hide)? {
            let shown = real.display();
            ensure!(!self.of_project.iter().any(|it| it.starts_with(&real)), "--hide {shown}: it holds the project");
            ensure!(!real.iter().any(|name| name == ".git"), "--hide {shown}: git needs it. Take the secret out of it");
            hidden.push(real);
        }
        hidden.retain(|path| self.mounts.shows(path));
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(hidden)
    }

    /// One of the person's own files. `None` if it is missing, or if a command could have pointed a link at it.
    pub(super) fn persons_own(&self, path: &Path) -> Option<Resolved> {
        Resolved::of(path).ok().filter(|path| self.writable.link_on_the_way_to(path).is_none())
    }

    pub(super) fn shared(&self) -> impl Iterator<Item = &PathBuf> {
        self.of_project.iter().chain(&self.named)
    }
}

/// A write to `../side` then fails. The command's home stays writable, with the hidden folders where tools keep theirs.
fn close_folder_around(mounts: &mut Mounts, folder: &Path, home: &Path) {
    let Some(parent) = folder.parent().filter(|parent| !mounts.shows(parent)) else { return };
    let is_for_tools =
        parent.strip_prefix(home).is_ok_and(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."));
    let is_scratch = ["/tmp", "/var/tmp", "/"].map(Path::new).contains(&parent);
    if parent != home && !is_for_tools && !is_scratch {
        mounts.add(parent, Kind::Closed);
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
            let (link, real) = (link.display(), path.real.display());
            bail!("{link} is a link that an earlier run could have made. If you mean to share {real}, name that");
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
