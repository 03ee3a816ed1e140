//! `moatgate audit`: follows the audit log as a table.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Seek, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{audit::Decision, config::Origin, model::printable};

/// Follow the audit log as a table
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only this space's lines
    #[arg(long, value_name = "NAME")]
    space: Option<String>,
    /// Only requests with this decision
    #[arg(long, ignore_case = true)]
    decision: Option<Decision>,
    /// How many earlier lines to show first
    #[arg(short = 'n', long, default_value_t = 50, value_name = "COUNT")]
    lines: usize,
    /// Stop at the end of the file
    #[arg(long)]
    no_follow: bool,
}

pub(super) async fn execute(args: Args, origin: &Origin) -> Result<()> {
    let path =
        origin.paths()?.audit_file.context("the audit log goes to the gateway's standard output; set audit.file")?;
    match follow(&args, &path).await {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).with_context(|| format!("cannot read {}", path.display()))
        }
        _ => Ok(()),
    }
}

async fn follow(args: &Args, path: &Path) -> io::Result<()> {
    let (mut file, mut line, mut most) = (BufReader::new(File::open(path)?), Vec::new(), args.lines);
    writeln!(io::stdout(), "{}", columns(["TIME (UTC)", "SPACE", "DECISION", "STATUS", "REQUEST"]))?;
    loop {
        // Rotation is checked before reading, so that the old file's last lines are read before the switch.
        let (open, position) = (file.get_ref().metadata()?, file.stream_position()?);
        let is_rotated = path.metadata().is_ok_and(|named| {
            named.ino() != open.ino() && named.len() > 0 || named.len() < position && named.ino() == open.ino()
        });
        let mut rows = VecDeque::new();
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            rows.extend(serde_json::from_slice(&line).ok().filter(|entry| args.wants(entry)).map(|entry| row(&entry)));
            rows.drain(..rows.len().saturating_sub(most));
            line.clear();
        }
        rows.iter().try_for_each(|row| writeln!(io::stdout(), "{row}"))?;
        if args.no_follow {
            return Ok(());
        }
        if is_rotated {
            (file, line) = (BufReader::new(File::open(path)?), Vec::new());
        }
        most = usize::MAX;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

impl Args {
    fn wants(&self, entry: &Value) -> bool {
        let is_about = |name: &str| {
            entry["space"] == name
                || entry["claimed_space"] == name
                || entry["spaces"].as_array().is_some_and(|all| all.iter().any(|one| one == name))
        };
        self.space.as_deref().is_none_or(is_about)
            && self.decision.is_none_or(|decision| entry["decision"] == decision.word())
    }
}

fn row(entry: &Value) -> String {
    let field = |name: &str| match &entry[name] {
        Value::Null => String::new(),
        other => other.as_str().map_or_else(|| other.to_string(), str::to_owned),
    };
    let words = if entry["event"].is_null() {
        vec![field("method"), field("host") + &field("path"), field("reason")]
    } else {
        vec![field("event"), field("environment"), field("detail"), format!("by {}", field("actor"))]
    };
    let what = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let time = field("time").replace('T', " ");
    printable(
        &columns([time.get(..19).unwrap_or(&time), &field("space"), &field("decision"), &field("status"), &what])
            .replace('\n', " "),
    )
}

fn columns([time, space, decision, status, what]: [&str; 5]) -> String {
    format!("{time:19}  {space:16}  {decision:9}  {status:6}  {what}")
}
