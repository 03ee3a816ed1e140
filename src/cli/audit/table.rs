//! Audit lines as the rows of a table, or as JSON.

use std::io::{self, Write};

use serde_json::Value;

use crate::{
    describe::{field, push_of},
    model::{printable, printable_json},
};

/// Writes rows as they come, so its columns have fixed widths.
#[derive(Clone, Copy)]
pub(super) struct Table {
    pub(super) is_json: bool,
}

impl Table {
    pub(super) fn begin(self) -> io::Result<()> {
        if self.is_json {
            Ok(())
        } else {
            writeln!(io::stdout(), "{}", columns(["TIME (UTC)", "SPACE", "DECISION", "STATUS", "REQUEST"]))
        }
    }

    pub(super) fn add(self, entry: &Value) -> io::Result<()> {
        let line = if self.is_json { printable_json(&entry.to_string()).into_owned() } else { row(entry) };
        writeln!(io::stdout(), "{line}")
    }
}

fn row(entry: &Value) -> String {
    let field = |name| field(entry, name);
    let words = if entry["event"].is_null() {
        let id = if entry["reason"].is_null() { String::new() } else { format!("(why {})", field("request_id")) };
        vec![field("method"), field("host") + &field("path"), push_of(entry), field("reason"), id]
    } else {
        vec![field("event"), field("environment"), field("detail"), format!("by {}", field("actor"))]
    };
    let what = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let time = field("time").replace('T', " ");
    let line = columns([time.get(..19).unwrap_or(&time), &field("space"), &field("decision"), &field("status"), &what]);
    printable(&line.replace('\n', " "))
}

fn columns([time, space, decision, status, what]: [&str; 5]) -> String {
    format!("{time:19}  {space:16}  {decision:9}  {status:6}  {what}")
}
