//! The person's own settings for git, as the command gets them: those that shape results, and none that holds a login.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    Git,
    hidden_files::{Patterns, escaped},
    settings::{ConfigKey, is_among},
    survey::{Repository, Setting, as_path},
};
use crate::sandbox::{
    key_search::KeySearch,
    layout::Layout,
    paths::Resolved,
    personal::{may_hold_secret, without_login},
    project::git_folder_of,
};

const SECTIONS: &str = "advice alias am apply blame branch checkout clean clone color column diff feature fetch filter \
    format grep index log merge notes pull push rebase rerere revert safe stash status submodule tag versionsort";
const KEYS: &str = "user.name user.email user.useconfigonly author.name author.email committer.name committer.email \
    init.defaultbranch commit.cleanup commit.verbose commit.status remote.pushdefault core.abbrev core.autocrlf \
    core.commentchar core.eol core.filemode core.ignorecase core.quotepath core.safecrlf core.symlinks core.whitespace \
    lfs.fetchinclude lfs.fetchexclude lfs.locksverify lfs.concurrenttransfers i18n.commitencoding";
/// There is no signing key inside.
const SIGNING: [&str; 4] = ["commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign"];

/// `repository` is the project's, with the settings that are in force there.
pub(super) async fn give(
    layout: &mut Layout,
    git: &Git,
    top: &Path,
    repository: &Repository,
    hidden: &BTreeMap<PathBuf, Patterns>,
    keys: &KeySearch,
) -> Result<()> {
    let (mut config, mut only_here) = (String::new(), String::new());
    for Setting { is_the_repositorys, file, key, value } in &repository.settings {
        // git inside reads the repository's files itself, but not one of the person's that they include.
        if *is_the_repositorys && layout.view.persons_own(file).is_none_or(|it| layout.view.writable.holds(&it.real)) {
            continue;
        }
        add_if_harmless(if *is_the_repositorys { &mut only_here } else { &mut config }, layout, keys, key, value);
        // Its condition may hold in another repository of the project, or in one that the command makes.
        let is_conditional = !is_the_repositorys && key.starts_with("includeif.") && key.ends_with(".path");
        let included =
            layout.view.persons_own(&as_path(value, file.parent().unwrap_or(file))).filter(|_| is_conditional);
        if let Some(included) = included.filter(|it| {
            !keys.finds_in(key.as_bytes()) && without_login(key) == *key && !layout.view.writable.holds(&it.real)
        }) {
            let (mut part, name) = (String::new(), layout.new_name("gitconfig"));
            for (key, values) in git.read_config(&included.real).await.unwrap_or_default() {
                for value in values {
                    add_if_harmless(&mut part, layout, keys, &key, &value);
                }
            }
            add(&mut config, key, &layout.give(&name, part)?);
        }
    }
    if let Some(git_folder) = git_folder_of(&top.join(".git")).filter(|_| !only_here.is_empty()) {
        add(&mut config, &include_in(&git_folder), &layout.give("gitconfig-here", only_here)?);
    }
    let ignored = users_file(layout, repository, "core.excludesfile", "ignore", keys);
    let attributes = users_file(layout, repository, "core.attributesfile", "attributes", keys);
    let template = users_file(layout, repository, "commit.template", "", keys);
    add(&mut config, "core.excludesfile", &layout.give("gitignore", &ignored)?);
    add(&mut config, "core.attributesfile", &layout.give("gitattributes", &attributes)?);
    if !template.is_empty() {
        add(&mut config, "commit.template", &layout.give("gitmessage", &template)?);
    }
    let file = layout.give("gitconfig", config)?;
    layout.set("GIT_CONFIG_SYSTEM", file);

    for (top, patterns) in hidden {
        let Some(git_folder) = git_folder_of(&top.join(".git")) else { continue };
        let (name, mut config) = (layout.new_name("hidden"), String::new());
        let with = |own: &[u8], more: &[u8]| [own, b"\n", more].concat();
        let file = layout.give(&format!("{name}.ignore"), with(&ignored, &patterns.ignored))?;
        add(&mut config, "core.excludesfile", &file);
        if !patterns.attributes.is_empty() {
            let file = layout.give(&format!("{name}.attributes"), with(&attributes, &patterns.attributes))?;
            add(&mut config, "core.attributesfile", &file);
            config += "[core]\ncheckStat = minimal\ntrustCtime = false\n[filter \"moatgate-hidden\"]\nrequired\n\
                clean = \"cat >/dev/null; git cat-file blob :0:%f\"\nsmudge = cat\n";
        }
        let file = layout.give(&name, config)?;
        layout.git_overrides.insert(include_in(&git_folder), file);
    }
    name_what_is_lost(layout, repository);
    Ok(())
}

/// The key that includes a file for just one worktree.
pub(super) fn include_in(git_folder: &Path) -> String {
    format!("includeIf.gitdir:{}.path", String::from_utf8_lossy(&escaped(git_folder)))
}

fn add_if_harmless(config: &mut String, layout: &mut Layout, keys: &KeySearch, key: &str, value: &str) {
    let Some(key) = key_inside(key, value) else { return };
    let text = format!("{key} {value}");
    if keys.finds_in(text.as_bytes()) || !key.starts_with("user.") && may_hold_secret(&text) {
        let section = ConfigKey::of(&key).section;
        let warning = format!("one of git's `{section}` settings is left out, because it may hold a login");
        if !layout.warnings.contains(&warning) {
            layout.warnings.push(warning);
        }
    } else {
        add(config, &key, value);
    }
}

/// `None` for a setting that the command does not get.
fn key_inside(key: &str, value: &str) -> Option<String> {
    match ConfigKey::of(key) {
        // Nothing but HTTP leaves the sandbox.
        ConfigKey { section: "url", subsection: Some(base), name } => {
            base.starts_with("http").then(|| format!("url.{}.{name}", without_login(base)))
        }
        // A folder outside the project is not there.
        ConfigKey { section: "core", name: "hookspath", .. } => {
            (!value.starts_with(['/', '~'])).then(|| key.to_owned())
        }
        ConfigKey { section, .. } => (is_among(SECTIONS, section) || is_among(KEYS, key)).then(|| key.to_owned()),
    }
}

fn name_what_is_lost(layout: &mut Layout, repository: &Repository) {
    let is_on = |value: &str| !is_among("false no off 0", &value.to_lowercase()) && !value.is_empty();
    let signing: Vec<_> = SIGNING.into_iter().filter(|key| repository.value(key).is_some_and(is_on)).collect();
    if !signing.is_empty() {
        let keys = signing.join(", ");
        layout.warnings.push(format!("git does not sign inside, because your signing key stays outside ({keys})"));
    }
    layout.git_overrides.extend(signing.into_iter().map(|key| (key.to_owned(), "false".to_owned())));
    if let Some(hooks) = repository.value("core.hookspath").filter(|path| path.starts_with(['/', '~'])) {
        let folder = Resolved::even_if_missing(&as_path(hooks, "/".as_ref())).real;
        let is_in_project = layout.view.writable.holds(&folder);
        if layout.view.mounts.shows(&folder) || is_in_project {
            layout.git_overrides.insert("core.hooksPath".to_owned(), folder.to_string_lossy().into_owned());
        } else if folder.is_dir() {
            layout.warnings.push(format!("git's hooks in {hooks} do not run inside. `--read {hooks}` shares them"));
        }
    }
}

/// The contents of the file that a setting names, or else of git's usual one.
fn users_file(layout: &Layout, repository: &Repository, key: &str, usual: &str, keys: &KeySearch) -> Vec<u8> {
    let named = repository.settings.iter().rfind(|setting| setting.key == key && !setting.is_the_repositorys);
    let settings = env::var_os("XDG_CONFIG_HOME").map_or_else(|| layout.view.home.join(".config"), PathBuf::from);
    let path = named.map_or_else(|| settings.join("git").join(usual), |named| as_path(&named.value, Path::new("/")));
    let contents = layout.view.persons_own(&path).filter(|it| it.real.is_file()).and_then(|it| fs::read(it.real).ok());
    contents.filter(|contents| !keys.finds_in(contents)).unwrap_or_default()
}

fn add(config: &mut String, key: &str, value: &str) {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let ConfigKey { section, subsection, name } = ConfigKey::of(key);
    let subsection = subsection.map(|name| format!(" {}", quoted(name))).unwrap_or_default();
    *config += &format!("[{section}{subsection}]\n{name} = {}\n", quoted(value));
}
