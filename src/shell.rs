//! Text as a POSIX shell reads it back.

use std::{borrow::Cow, path::Path};

pub(crate) fn quote(text: &str) -> Cow<'_, str> {
    let is_plain = !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_./:@,+".contains(&b));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")).into() }
}

/// An `export` line. The name is not quoted, so it must be a valid variable name.
pub(crate) fn export(name: &str, value: &str) -> String {
    format!("export {name}={}", quote(value))
}

/// A command line that runs this program with the same config.
pub(crate) fn command(arguments: &str, config: Option<&Path>) -> String {
    let program = std::env::args_os().next().unwrap_or("moatgate".into());
    let config = config.map(|path| format!(" -c {}", quote(&path.to_string_lossy()))).unwrap_or_default();
    format!("{} {arguments}{config}", quote(&program.to_string_lossy()))
}
