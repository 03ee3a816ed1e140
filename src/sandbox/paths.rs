//! Where a path really leads, and whether a command in the sandbox could have chosen that.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
};

pub(super) struct Resolved {
    /// The path without symbolic links.
    pub(super) real: PathBuf,
    /// Each link that the kernel follows on the way there.
    pub(super) links: Vec<PathBuf>,
}

impl Resolved {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let (real, mut links) = (path.canonicalize()?, Vec::new());
        find_links(&path::absolute(path)?, &mut links);
        Ok(Self { real, links })
    }
}

fn find_links(path: &Path, links: &mut Vec<PathBuf>) {
    for step in path.ancestors().filter(|step| step.is_symlink()) {
        let Some((Ok(folder), name)) = step.parent().map(Path::canonicalize).zip(step.file_name()) else { continue };
        let link = folder.join(name);
        if let Some(target) = fs::read_link(&link).ok().filter(|_| !links.contains(&link)) {
            links.push(link);
            find_links(&folder.join(target), links);
        }
    }
}

/// The real paths that the command can write. An earlier run could have left anything in them.
pub(super) struct Writable(pub(super) Vec<PathBuf>);

impl Writable {
    pub(super) fn holds(&self, real: &Path) -> bool {
        self.0.iter().any(|root| real.starts_with(root))
    }

    pub(super) fn link_on_the_way_to<'a>(&self, path: &'a Resolved) -> Option<&'a PathBuf> {
        path.links.iter().find(|link| self.holds(link))
    }

    pub(super) fn can_change(&self, path: &Resolved) -> bool {
        self.holds(&path.real) || self.link_on_the_way_to(path).is_some()
    }
}
