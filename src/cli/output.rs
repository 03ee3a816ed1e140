//! Results for people, or with `--json` for scripts.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;

use crate::model::{Moment, printable, printable_json};

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Output {
    /// Print the API's JSON
    #[arg(long, global = true, display_order = 99)]
    pub(super) json: bool,
}

impl Output {
    pub(super) fn show<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json { print_json(value) } else { print(for_people(value)) }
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

/// Writes a command's result for a person. It may hold what a team or a space wrote, so it is escaped.
pub(super) fn print(text: impl Display) -> Result<()> {
    print_exactly(&printable(&text.to_string()))
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print_exactly(&printable_json(&serde_json::to_string_pretty(value)?))
}

/// Writes text for a program to read back. It is escaped only if it goes to a terminal.
pub(super) fn print_for_program(text: &str) -> Result<()> {
    if io::stdout().is_terminal() { print(text) } else { print_exactly(text) }
}

/// A reader that has seen enough, such as `head`, is no error.
fn print_exactly(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes to the person, on standard error.
pub(super) fn tell(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// For a table: to the minute, in UTC.
pub(super) fn when(moment: Option<Moment>) -> String {
    moment.map(|moment| moment.to_string()[..16].replace('T', " ")).unwrap_or_default()
}
