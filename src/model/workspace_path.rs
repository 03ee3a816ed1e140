//! Paths that stay inside a space's workspace.

use std::{fmt, ops::Deref, str::FromStr};

use super::serde_as_text;

/// The workspace's folder for the gateway's own files.
pub(crate) const OWN_FOLDER: &str = ".moatgate";

/// A file's path below the workspace, in one spelling.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WorkspacePath(String);

impl WorkspacePath {
    pub(crate) fn is_inside(&self, folder: &str) -> bool {
        self.0.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
    }
}

impl FromStr for WorkspacePath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let segments: Vec<&str> = text.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
        let path = segments.join("/");
        Err(match segments.first() {
            _ if text.starts_with('/') || path.starts_with("~/") => "a path is relative to the workspace",
            _ if path.trim() != path => "a path neither starts nor ends with white space",
            _ if segments.contains(&"..") => "a path has no `..`",
            _ if text.contains('\\') => "a path separates folders with `/`",
            _ if text.contains(char::is_control) => "a path has no control characters",
            _ if text.len() > 1024 || segments.iter().any(|segment| segment.len() > 255) => {
                "a path has at most 1024 bytes, and each part of it at most 255"
            }
            Some(first) if first.eq_ignore_ascii_case(OWN_FOLDER) => ".moatgate/ is the gateway's own folder",
            Some(_) if !text.ends_with('/') => return Ok(Self(path)),
            _ => "a path ends in a file's name",
        })
    }
}

impl Deref for WorkspacePath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
serde_as_text!(WorkspacePath);
