//! Messages for the person who runs `apply`.

use std::io::Write;

pub(super) fn say(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "moatgate: {text:#}");
}
