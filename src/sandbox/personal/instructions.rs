//! The person's instructions, skills and commands for agents. The logins and histories beside them stay outside.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use crate::{
    sandbox::{
        layout::Layout,
        mounts::Kind,
        paths::{Resolved, entries, links_in},
        walk::{Found, Walk},
    },
    system::files,
};

struct Agent {
    folder: &'static str,
    /// It names another folder to use.
    variable: Option<&'static str>,
    instructions: &'static [&'static str],
    /// Each is shared whole. Skills are shared one by one, because Codex installs its own beside them.
    collections: &'static [&'static str],
}

const AGENTS: [Agent; 4] = [
    Agent {
        folder: ".claude",
        variable: Some("CLAUDE_CONFIG_DIR"),
        instructions: &["CLAUDE.md"],
        collections: &["commands", "agents", "rules"],
    },
    Agent {
        folder: ".codex",
        variable: Some("CODEX_HOME"),
        instructions: &["AGENTS.md", "AGENTS.override.md"],
        collections: &["prompts"],
    },
    Agent { folder: ".gemini", variable: None, instructions: &["GEMINI.md"], collections: &["commands"] },
    Agent { folder: ".agents", variable: None, instructions: &[], collections: &[] },
];
const ABOVE_PROJECT: [&str; 4] = ["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "GEMINI.md"];
const MOST_NAMES_SEARCHED: usize = 2000;

struct Giver<'a> {
    layout: &'a mut Layout,
    walk: &'a Walk<'a>,
}

pub(in crate::sandbox) fn give(layout: &mut Layout, walk: &Walk<'_>, top: &Path) {
    let mut giver = Giver { layout, walk };
    for agent in &AGENTS {
        let chosen = agent.variable.and_then(env::var_os).map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = chosen.unwrap_or_else(|| giver.layout.view.home.join(agent.folder));
        let mut names: Vec<PathBuf> = agent.instructions.iter().chain(agent.collections).map(PathBuf::from).collect();
        names.extend(agent.instructions.iter().flat_map(|name| imports_of(&folder.join(name), agent.folder)));
        let skills = entries(&folder.join("skills")).map(|skill| skill.file_name());
        names.extend(skills.filter(|name| name != ".system").map(|name| Path::new("skills").join(name)));
        for name in names {
            giver.give(&folder.join(&name), &Path::new(agent.folder).join(name));
        }
    }
    // Agents also read those in each folder above the project.
    for file in top.ancestors().skip(1).flat_map(|folder| ABOVE_PROJECT.map(|name| folder.join(name))) {
        if let Some(file) = giver.checked(&file) {
            giver.layout.view.mounts.show(&file);
        }
    }
}

/// The files of the same folder that instructions take in with `@NAME.md`.
fn imports_of(file: &Path, folder: &str) -> Vec<PathBuf> {
    let (text, prefix) = (file.is_file().then(|| files::read(file).ok()).flatten(), format!("~/{folder}/"));
    let words = text.iter().flat_map(|text| text.split_whitespace()).filter_map(|word| word.strip_prefix('@'));
    let names = words.map(|name| name.trim_start_matches(&prefix).trim_start_matches("./"));
    let is_beside = |name: &&str| name.ends_with(".md") && !name.starts_with(['/', '~']) && !name.contains("..");
    names.filter(is_beside).map(PathBuf::from).collect()
}

impl Giver<'_> {
    fn give(&mut self, path: &Path, name_inside: &Path) {
        let Some(Resolved { real, .. }) = self.checked(path) else { return };
        self.layout.put_in_home(name_inside, Kind::From(real.clone()));
        // A manager of dotfiles links each file by itself.
        for link in links_in(&real) {
            if let Some(target) = self.checked(&link).filter(|target| !target.real.starts_with(&real)) {
                self.layout.view.mounts.show(&target);
            }
        }
    }

    /// `None` if it is missing, if a link leads to something of another kind, or if it holds a key.
    fn checked(&mut self, path: &Path) -> Option<Resolved> {
        let found = self.layout.view.persons_own(path)?;
        let real = &found.real;
        let is_text =
            real.is_file() && real.extension().and_then(OsStr::to_str).is_some_and(|end| end == "md" || end == "toml");
        let [name, real_name] = [path, real].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
        let is_collection = real.is_dir() && (real_name.contains(&*name) || real.join("SKILL.md").is_file());
        if !is_text && !is_collection || self.layout.view.real_home.starts_with(real) {
            if path.is_symlink() {
                let (path, real) = (path.display(), real.display());
                self.layout.warnings.push(format!(
                    "{path} is left out, because it leads to {real}, which is not named like instructions"
                ));
            }
            return None;
        }
        let mut inside = Found::default();
        self.walk.add(&mut inside, real, MOST_NAMES_SEARCHED);
        if let Some(file) = inside.with_keys.first().or(inside.sockets.first()) {
            let what = if inside.with_keys.is_empty() { "is a socket" } else { "holds a real key" };
            self.layout.warnings.push(format!("{} is left out, because {} {what}", path.display(), file.display()));
            return None;
        }
        Some(found)
    }
}
