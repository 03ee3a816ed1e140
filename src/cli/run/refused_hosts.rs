//! The hosts that a project's runs were refused, kept for `moatgate allow` to ask about.

use std::{fs::File, path::PathBuf};

use anyhow::Result;

use crate::{model::HostRule, sandbox::ProjectState, system::files};

const MOST_HOSTS: usize = 100;

/// A file with a line for each host, the newest last: `read HOST` or `write HOST`, and `opened` after it.
pub(super) struct RefusedHosts(PathBuf);

pub(super) struct RefusedHost {
    pub(super) host: HostRule,
    pub(super) only_reads: bool,
    /// For the runs that were live then. It can still be saved.
    pub(super) was_opened: bool,
}

impl RefusedHosts {
    pub(super) fn of(project: &ProjectState) -> Self {
        Self(project.folder.join("refused-hosts"))
    }

    pub(super) fn list(&self) -> Vec<RefusedHost> {
        let parse = |line: &str| {
            let mut words = line.split(' ');
            let only_reads = words.next()? == "read";
            Some(RefusedHost { host: words.next()?.parse().ok()?, only_reads, was_opened: words.next().is_some() })
        };
        files::read(&self.0).unwrap_or_default().lines().filter_map(parse).collect()
    }

    pub(super) fn add(&self, host: HostRule, only_reads: bool) -> Result<()> {
        self.change(|hosts| {
            let earlier = hosts.iter().position(|known| known.host == host).map(|at| hosts.remove(at));
            let only_reads = only_reads && earlier.is_none_or(|it| it.only_reads);
            hosts.push(RefusedHost { host, only_reads, was_opened: false });
        })
    }

    pub(super) fn mark_as_opened(&self, host: &HostRule) -> Result<()> {
        self.change(|hosts| hosts.iter_mut().filter(|known| known.host == *host).for_each(|it| it.was_opened = true))
    }

    pub(super) fn remove(&self, host: &HostRule) -> Result<()> {
        self.change(|hosts| hosts.retain(|known| known.host != *host))
    }

    fn change(&self, edit: impl FnOnce(&mut Vec<RefusedHost>)) -> Result<()> {
        let lock = File::create(self.0.with_extension("lock"))?;
        lock.lock()?;
        let mut hosts = self.list();
        edit(&mut hosts);
        let line = |it: &RefusedHost| {
            let kind = if it.only_reads { "read" } else { "write" };
            let end = if it.was_opened { " opened" } else { "" };
            format!("{kind} {}{end}\n", it.host)
        };
        let newest = &hosts[hosts.len().saturating_sub(MOST_HOSTS)..];
        Ok(std::fs::write(&self.0, newest.iter().map(line).collect::<String>())?)
    }
}
