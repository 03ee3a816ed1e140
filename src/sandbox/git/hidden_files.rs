//! Hiding files in such a way that git inside takes them for unchanged, and never commits what stands in for them.
//!
//! The index is left alone, because the person's git uses it too. A tracked file's stand-in has the size and the time
//! that the index has for it, which is all that git is told to compare. Where git reads it anyway, a filter answers
//! with what the index has.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};

use super::{Git, survey::Survey};
use crate::sandbox::{channel::Protection, layout::Layout, mounts::Kind};

/// Up to this size a stand-in is blank lines, which most readers of settings take. The rest is a hole.
const MOST_BLANK_LINES: u64 = 64 << 10;

/// What git must be told about one worktree.
#[derive(Default)]
pub(super) struct Patterns {
    pub(super) ignored: Vec<u8>,
    pub(super) attributes: Vec<u8>,
}

struct Tracked {
    path: PathBuf,
    mode: u32,
    size: u64,
    modified: SystemTime,
}

/// Returns the patterns by the top of each worktree.
pub(super) async fn hide(
    layout: &mut Layout,
    git: &Git,
    survey: &Survey,
    hidden: &[PathBuf],
) -> Result<BTreeMap<PathBuf, Patterns>> {
    let mut by_worktree = BTreeMap::<_, Patterns>::new();
    for path in hidden {
        let mut tracked = Vec::new();
        if let Some((top, repository)) = survey.holding(path) {
            let (relative, patterns) = (path.strip_prefix(top)?, by_worktree.entry(top.clone()).or_default());
            patterns.ignored.extend([b"/", &*escaped(relative), b"\n"].concat());
            if repository.tracked().any(|(_, file)| file.starts_with(relative)) {
                tracked = tracked_under(git, top, relative).await?;
                let below: &[u8] = if path.is_dir() { b"/**" } else { b"" };
                let attributes = b" filter=moatgate-hidden -text -ident !working-tree-encoding\n";
                patterns.attributes.extend([b"/", &*escaped(relative), below, attributes].concat());
            }
        }
        if tracked.is_empty() {
            layout.blank_out(path);
        } else {
            let stand_in = layout.new_path("hidden");
            for file in &tracked {
                make_stand_in(file, path, &stand_in).with_context(|| format!("cannot hide {}", path.display()))?;
            }
            layout.view.mounts.cover(path, Kind::From(stand_in));
        }
        layout.guard(path, Protection::Hidden);
    }
    Ok(by_worktree)
}

async fn tracked_under(git: &Git, top: &Path, relative: &Path) -> Result<Vec<Tracked>> {
    let start = ["ls-files", "--stage", "--debug", "-z", "--"].map(OsStr::new);
    let listed = git.ask(top, &[&start[..], &[relative.as_os_str()]].concat()).await?;
    let (mut rest, mut tracked) = (&listed[..], Vec::new());
    while !rest.is_empty() {
        tracked.push(next_entry(&mut rest, top).context("cannot read what `git ls-files --debug` prints")?);
    }
    tracked.dedup_by(|a, b| a.path == b.path);
    Ok(tracked)
}

/// An entry is `MODE OBJECT STAGE\tPATH\0`, and then five lines of `NAME: VALUE`.
fn next_entry(rest: &mut &[u8], top: &Path) -> Option<Tracked> {
    let (tab, end) = (memchr::memchr(b'\t', rest)?, memchr::memchr(0, rest)?);
    let length = memchr::memchr_iter(b'\n', &rest[end..]).nth(4)?;
    let details = str::from_utf8(&rest[end + 1..end + length]).ok()?;
    let number = |name: &str| details.split_once(name)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let entry = Tracked {
        path: top.join(OsStr::from_bytes(rest.get(tab + 1..end)?)),
        mode: u32::from_str_radix(str::from_utf8(rest.get(..6)?).ok()?, 8).ok()?,
        size: number("size: ")?,
        modified: SystemTime::UNIX_EPOCH + Duration::from_secs(number("mtime: ")?),
    };
    *rest = &rest[end + length + 1..];
    Some(entry)
}

fn make_stand_in(file: &Tracked, hidden: &Path, stand_in: &Path) -> Result<()> {
    let below = file.path.strip_prefix(hidden)?;
    let path = if below.as_os_str().is_empty() { stand_in.to_owned() } else { stand_in.join(below) };
    // The index may be an earlier run's work, and must not lead a write out of the stand-in.
    let is_plain = below.components().all(|step| matches!(step, std::path::Component::Normal(_)));
    let passes_link = || path.ancestors().take_while(|it| *it != stand_in).any(Path::is_symlink);
    anyhow::ensure!(is_plain && !passes_link(), "git's index is damaged");
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    match (file.mode & libc::S_IFMT, fs::read_link(&file.path)) {
        (libc::S_IFLNK, Ok(target)) => symlink(target, path)?,
        _ if file.path.is_dir() => fs::create_dir_all(path)?,
        _ => {
            let mut blank = File::create_new(path)?;
            io::copy(&mut io::repeat(b'\n').take(file.size.min(MOST_BLANK_LINES)), &mut blank)?;
            blank.set_len(file.size)?;
            blank.set_permissions(Permissions::from_mode(file.mode & 0o777 | 0o400))?;
            blank.set_modified(file.modified)?;
        }
    }
    Ok(())
}

/// A path as a pattern that matches only itself, or with blanks in it nearly so.
pub(super) fn escaped(path: &Path) -> Vec<u8> {
    let escape = |byte: &u8| match byte {
        b'*' | b'?' | b'[' | b'\\' => vec![b'\\', *byte],
        _ if byte.is_ascii_whitespace() => b"[[:space:]]".to_vec(),
        _ => vec![*byte],
    };
    path.as_os_str().as_bytes().iter().flat_map(escape).collect()
}
