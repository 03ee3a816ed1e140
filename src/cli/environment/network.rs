//! `moatgate environment network` and `hosts`: the `network` setting, changed by flags or from history.

use anyhow::{Result, ensure};

use crate::{
    admin::history::{Hosts, VisitedHost},
    cli::output::{listed, table, when},
    model::HostRule,
    settings::{Form, Network, OwnKeys, Unlisted},
};

#[derive(Default, clap::Args)]
#[group(required = true, multiple = true)]
pub(in crate::cli) struct NetworkEdit {
    /// Add hosts, such as docs.example.com or *.example.org, to the allowlist; the first one turns it on
    #[arg(long, value_name = "HOSTS", value_delimiter = ',')]
    allow: Vec<HostRule>,
    /// Add hosts that are never decrypted
    #[arg(long, value_name = "HOSTS", value_delimiter = ',')]
    passthrough: Vec<HostRule>,
    /// Take hosts out of both lists
    #[arg(long, value_name = "HOSTS", value_delimiter = ',')]
    remove: Vec<HostRule>,
    /// Drop the allowlist, so that every public host may be reached
    #[arg(long, conflicts_with_all = ["allow", "allow_none"])]
    allow_all: bool,
    /// Start from an empty allowlist
    #[arg(long)]
    allow_none: bool,
    /// With false, what the allowlist would refuse is only logged
    #[arg(long, value_name = "BOOL")]
    enforce: Option<bool>,
    /// What becomes of a request to a host that the allowlist lacks
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    unlisted: Option<Unlisted>,
    /// Whether a space may send a service a key of its own
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    own_keys: Option<OwnKeysChoice>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OwnKeysChoice {
    /// Refuse them under an allowlist, and at each service that has access rules
    Default,
    /// Let them through
    Allow,
    /// Refuse them at every known service
    Refuse,
}

impl NetworkEdit {
    /// Adds the hosts that were reached, and that the allowlist lacks.
    pub(super) fn allowing(hosts: &[VisitedHost], current: &Network) -> Self {
        let has_list = current.allow.is_some();
        // A space chose these names, so none may stand for more than one host.
        let wanted = hosts.iter().filter(|one| one.reached && !(has_list && one.allowed) && !one.host.contains('*'));
        Self {
            allow: wanted.flat_map(VisitedHost::entries).filter_map(|entry| entry.parse().ok()).collect(),
            ..Self::default()
        }
    }

    pub(super) fn adds_hosts(&self) -> bool {
        !self.allow.is_empty()
    }

    pub(super) fn apply(self, form: &mut Form) -> Result<()> {
        let Network { allow, passthrough, own_keys, enforce, unlisted } = &mut form.network;
        for host in &self.remove {
            let lists = allow.iter_mut().chain([&mut *passthrough]);
            let removed: usize = lists.map(|list| list.extract_if(.., |own| own == host).count()).sum();
            ensure!(removed > 0, "neither list has {host}");
        }
        if self.allow_all || self.allow_none {
            *allow = self.allow_none.then(Vec::new);
        }
        for host in self.allow {
            add_once(allow.get_or_insert_default(), host);
        }
        for host in self.passthrough {
            add_once(passthrough, host);
        }
        *enforce = self.enforce.unwrap_or(*enforce);
        *unlisted = self.unlisted.unwrap_or(*unlisted);
        *own_keys = match self.own_keys {
            None => *own_keys,
            Some(OwnKeysChoice::Default) => None,
            Some(OwnKeysChoice::Allow) => Some(OwnKeys::Allow),
            Some(OwnKeysChoice::Refuse) => Some(OwnKeys::Refuse),
        };
        Ok(())
    }
}

fn add_once(list: &mut Vec<HostRule>, host: HostRule) {
    if !list.contains(&host) {
        list.push(host);
    }
}

/// Says which hosts `--allow` has left out because they were refused, and how to add one.
pub(super) fn left_out(environment: &str, hosts: &[VisitedHost]) -> Option<String> {
    const MOST_NAMED: usize = 20;
    let refused: Vec<_> = hosts.iter().filter(|one| one.needs_entry && !one.reached && !one.allowed).collect();
    let names = listed(refused.iter().take(MOST_NAMED).map(|one| &one.host));
    let more = if refused.len() > MOST_NAMED { ", and more" } else { "" };
    (!refused.is_empty()).then(|| {
        format!(
            "left out, as refused: {names}{more}. To add one: moatgate environment network {environment} --allow HOST"
        )
    })
}

pub(super) fn describe(Hosts { hosts, missing }: &Hosts) -> String {
    let row = |one: &VisitedHost| {
        let allowed = match (one.allowed, one.reached) {
            (true, true) => "yes",
            (true, false) => "yes, and --allow leaves it out",
            (false, true) => "no, and --allow adds it",
            (false, false) => "no",
        };
        [
            one.host.clone(),
            one.requests.to_string(),
            one.refused.to_string(),
            one.spaces.to_string(),
            when(Some(one.last_seen)),
            allowed.to_owned(),
        ]
    };
    let text =
        table(Some(["HOST", "REQUESTS", "REFUSED", "SPACES", "LAST SEEN (UTC)", "ALLOWED"]), hosts.iter().map(row));
    if *missing > 0 {
        format!("{text}\nHistory lacks {missing} of the team's lines, so hosts may be missing.")
    } else {
        text
    }
}
