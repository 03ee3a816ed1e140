//! Acting on what `init` reports of the guarded paths, and on what the command has left when it ends.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    beside::Beside,
    channel::{Protection, Report},
    git::Repositories,
    layout::Layout,
    paths::set_aside,
    walk::Walk,
};

/// A command that causes more is doing nothing else.
const MOST_NOTES: usize = 200;

/// The reports that have not been acted on. A thread keeps reading them, so that `init` never has to wait.
#[derive(Default)]
pub(super) struct Reports {
    waiting: Mutex<BTreeSet<Report>>,
    pub(super) arrived: Notify,
}

impl Reports {
    pub(super) fn read_from(self: &Arc<Self>, init: BufReader<UnixStream>) -> JoinHandle<()> {
        let reports = self.clone();
        thread::spawn(move || {
            for report in init.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok()) {
                reports.waiting.lock().insert(report);
                reports.arrived.notify_one();
            }
        })
    }
}

pub(super) struct Watch {
    pub(super) layout: Layout,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) repositories: Repositories,
    pub(super) beside: Beside,
    /// What to tell the person at the end, when the terminal is theirs again.
    pub(super) notes: BTreeSet<String>,
}

impl Watch {
    /// An error means that the command must not go on.
    pub(super) async fn act_on(&mut self, reports: &Reports) -> Result<()> {
        let waiting = std::mem::take(&mut *reports.waiting.lock());
        for report in waiting {
            let (Report::Exposed(index) | Report::Replaced(index) | Report::Written(index)) = report else { continue };
            let Some((path, protection)) = self.layout.guarded.get(index) else { continue };
            match (report, protection) {
                (Report::Exposed(_), Protection::Hidden) => bail!(
                    "{} was saved anew, which uncovers it, so the command was stopped. If the command cannot be trusted, \
                     replace the keys in it. Keep it outside the shared folders",
                    path.display()
                ),
                (Report::Exposed(_), _) => bail!(
                    "{}, which git obeys, was replaced and could not be protected again, so the command was stopped. \
                     Read it before you run git",
                    path.display()
                ),
                (Report::Replaced(_), _) => self.repositories.review_replaced(path, &mut self.notes),
                (_, Protection::Missing) => self.set_aside_what_has_appeared(),
                _ => self.repositories.review_config(path, &mut self.notes).await?,
            }
        }
        ensure!(self.notes.len() <= MOST_NOTES, "the command keeps changing what git obeys, so it was stopped");
        Ok(())
    }

    fn set_aside_what_has_appeared(&mut self) {
        for (path, _) in self.layout.guarded.iter().filter(|(_, protection)| *protection == Protection::Missing) {
            if path.symlink_metadata().is_err() {
                continue;
            }
            // Through a link that the command has put on the way, the name could be any file of the person's.
            let is_in_place =
                path.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder));
            let done =
                if is_in_place && set_aside(path).is_ok() { "It has a new name with `set-aside`" } else { "Read it" };
            self.notes
                .insert(format!("{} appeared during the run, and would be obeyed outside. {done}", path.display()));
        }
    }

    /// Call it once the sandbox has ended. Returns all the notes.
    pub(super) async fn finish(mut self) -> Vec<String> {
        self.set_aside_what_has_appeared();
        let found = Walk { keys: None, hidden: &self.hidden }.through(&self.layout.view);
        self.repositories.finish(&found, &mut self.notes).await;
        self.notes.into_iter().chain(self.beside.note()).collect()
    }
}
