//! Keeping the command from leaving something that the person's own git would run later.

mod locks;
mod program;
mod survey;

pub(super) use locks::{GitFolders, lock};
pub(super) use program::Git;
pub(super) use survey::Survey;
