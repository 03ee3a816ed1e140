//! Results for people, or with `--json` for scripts.

use std::io::Write;

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Output {
    /// Print the API's JSON
    #[arg(long, global = true, display_order = 99)]
    pub(super) json: bool,
}

impl Output {
    pub(super) fn show<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        print(if self.json { serde_json::to_string_pretty(value)? } else { printable(&for_people(value)) })
    }

    /// Reports success for a command whose reply is empty.
    pub(super) fn done(self, message: String) -> Result<()> {
        self.show(&serde_json::json!({}), |_| message)
    }
}

pub(super) fn table<const N: usize>(header: Option<[&str; N]>, rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub(super) fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let text = items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if text.is_empty() { "none".to_owned() } else { text }
}

/// Escapes control characters, so that whoever saves a version cannot drive the operator's terminal.
pub(super) fn printable(text: &str) -> String {
    let is_hidden = |c: char| c.is_control() && c != '\n' && c != '\t';
    text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Writes a command's result. A reader that has seen enough, such as `head`, is no error.
pub(super) fn print(text: impl std::fmt::Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes to the person, on standard error.
pub(super) fn tell(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}
