//! Messages for the person who runs `apply`.

use std::io::Write;

use crate::model::printable;

pub(super) fn say(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "moatgate: {}", printable(&format!("{text:#}")));
}
