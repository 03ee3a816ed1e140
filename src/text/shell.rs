//! Text as a POSIX shell reads it back.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::model::VariableName;

pub(crate) fn quote(text: &str) -> Cow<'_, str> {
    let is_plain = !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_./:@,+".contains(&b));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")).into() }
}

/// Variables as lines that set them, and the names that a format could not carry as plain text.
pub(crate) struct Assignments<'a> {
    pub(crate) lines: Vec<String>,
    pub(crate) declined: Vec<&'a str>,
}

impl<'a> Assignments<'a> {
    /// `line` gives `None` for a value that it cannot carry. Any of these files may end up read by a shell.
    pub(crate) fn of(variables: &'a BTreeMap<String, String>, line: impl Fn(&str, &str) -> Option<String>) -> Self {
        let mut assignments = Self { lines: Vec::new(), declined: Vec::new() };
        for (name, value) in variables {
            let is_ordinary = name.parse::<VariableName>().is_ok() && !steers_the_reader(name);
            match line(name, value).filter(|_| is_ordinary) {
                Some(line) => assignments.lines.push(line),
                None => assignments.declined.push(name),
            }
        }
        assignments
    }

    pub(crate) fn exports(variables: &'a BTreeMap<String, String>) -> Self {
        let mut exports = Self::of(variables, |name, value| Some(format!("export {name}={}", quote(value))));
        // The reader's shell may have declared any name an integer, and would then evaluate `a[$(command)]`, also
        // by way of another variable. Unsetting a name takes that away.
        if variables.values().any(|value| value.contains('[') && value.contains(['$', '`'])) {
            let names = variables.keys().map(String::as_str).filter(|name| !exports.declined.contains(name));
            exports.lines.insert(0, format!("unset -v {}", names.collect::<Vec<_>>().join(" ")));
        }
        exports
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let why = "because the reader would not take it as plain text; the JSON format has every variable";
        (!self.declined.is_empty()).then(|| format!("left out {}, {why}", self.declined.join(", ")))
    }
}

/// Whether bash, zsh, ksh or dash acts on the variable, or moatgate's own commands do.
fn steers_the_reader(name: &str) -> bool {
    const NAMES: &str = "_ ARGC ARGV0 BAUD CDPATH CHILD_MAX COLUMNS COMPREPLY COPROC CORRECT_IGNORE DIRSTACK \
        DIRSTACKSIZE EGID EMACS ENV EPOCHREALTIME EPOCHSECONDS ERRNO EXECIGNORE FCEDIT FIGNORE FPATH FUNCNAME FUNCNEST GID \
        GLOBIGNORE GLOBSORT GROUPS HISTCHARS HISTCMD HISTCONTROL HISTFILE HISTFILESIZE HISTIGNORE HISTSIZE HISTTIMEFORMAT \
        HOSTFILE IGNOREEOF INPUTRC JOBMAX KEYTIMEOUT LINENO LINES LISTMAX LOGCHECK MAIL MAILCHECK MAILPATH MAPFILE \
        MODULE_PATH NULLCMD OPTARG OPTERR OPTIND PERIOD PGRP PIPESTATUS POSIXLY_CORRECT POSTEDIT PROMPT PROMPT2 PROMPT3 \
        PROMPT4 PROMPT_COMMAND PROMPT_DIRTRIM PROMPT_EOL_MARK PS0 PS1 PS2 PS3 PS4 PSVAR RANDOM READNULLCMD REPORTMEMORY \
        REPORTTIME RPROMPT RPROMPT2 RPS1 RPS2 SAVEHIST SECONDS SHLVL SPROMPT SRANDOM STTY TIMEFMT TIMEFORMAT TMOUT \
        TMPPREFIX TRY_BLOCK_ERROR TRY_BLOCK_INTERRUPT TTYIDLE WATCHFMT ZDOTDIR \
        aliases argv auto_resume cdpath commands fignore fpath functions histchars mailpath manpath module_path options \
        path pipestatus prompt psvar status watch";
    const PREFIXES: [&str; 8] = ["BASH", "COMP_", "KSH", "READLINE_", "ZLE_", "ZSH", "zsh_", "MOATGATE_"];
    NAMES.split(' ').any(|own| own == name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_functions")
}

/// A command line that runs this program with the same config.
pub(crate) fn command(arguments: &str, config: Option<&Path>) -> String {
    let mut program = PathBuf::from(std::env::args_os().next().unwrap_or("moatgate".into()));
    // The other shell may be in another folder. A bare name was found on the path.
    if program.components().count() > 1 {
        program = std::path::absolute(&program).unwrap_or(program);
    }
    let config = config.map(|path| format!(" -c {}", quote(&path.to_string_lossy()))).unwrap_or_default();
    format!("{} {arguments}{config}", quote(&program.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::{prelude::*, sample::select};

    use super::*;
    use crate::services::is_system_variable;

    fn bash(script: &str, argument: &str, folder: &Path) -> String {
        let mut bash = Command::new("bash");
        bash.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder);
        String::from_utf8(bash.args(["--norc", "-c", script, "bash", argument]).output().unwrap().stdout).unwrap()
    }

    #[test]
    fn no_name_or_value_runs_a_command_and_the_rest_read_back() {
        let folder = tempfile::tempdir().unwrap();
        let of_bash = bash("compgen -v", "", folder.path());
        let names = of_bash.lines().filter(|name| !is_system_variable(name)).chain(["COUNTER"; 9]);
        let names: Vec<String> = names.map(str::to_owned).collect();
        let values = ["a[$(>ran)]", "a[`>ran`]", "NOTE", "1+NOTE", "$(>ran)", "'; >ran; '", "a\n>ran"];
        let config = ProptestConfig { cases: 200, ..crate::seeded() };
        proptest!(config, |(name in select(names), values in [select(values.to_vec()), select(values.to_vec())])| {
            let variables = BTreeMap::from([(name, values[0].to_owned()), ("NOTE".to_owned(), values[1].to_owned())]);
            let exports = Assignments::exports(&variables).lines;
            // NOTE is set twice, so that it is there whichever name sorts first.
            let script = r#"declare -i COUNTER; eval "$1"; eval "$1"; printf %s "$NOTE""#;
            let note = bash(script, &exports.join("\n"), folder.path());
            prop_assert!(!folder.path().join("ran").exists());
            prop_assert!(note == values[1] || variables.contains_key("COUNTER"));
        });
    }
}
