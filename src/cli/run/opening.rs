//! What is said at the start of an isolated run: which keys it gets, and how open its network is.

use super::gateways::Context;
use crate::{
    cli::output::listed,
    describe::Summary,
    settings::{AccessEntry, Hosts, Level, Unlisted},
};

const MOST_HOSTS: usize = 6;

pub(super) fn describe(context: &Context) -> Vec<String> {
    let Some(summary) = &context.summary else {
        return vec!["keys and network: those of the space, which your role may not look up".to_owned()];
    };
    vec![keys(summary, context), network(summary, context)]
}

/// They are said even with `--quiet`.
pub(super) fn warnings(context: &Context) -> Vec<String> {
    let logins = context.access.iter().flat_map(|access| access.own_logins());
    let warn = |name| {
        format!(
            "the command's own login to {name} is not protected: it stays in the project's home, where the command can read it"
        )
    };
    let opened = context.access.iter().flat_map(|access| access.allow.iter().chain(&access.download));
    let is_local = |host: &String| ["localhost", "127.", "[::1]"].iter().any(|start| host.starts_with(start));
    let hint =
        |host| format!("inside, {host} is the sandbox's own loopback. `--forward PORT` lets the command reach yours");
    let hints = opened.map(ToString::to_string).filter(is_local).map(hint);
    logins.map(|service| warn(&service.name)).chain(hints).collect()
}

fn keys(summary: &Summary, context: &Context) -> String {
    let with_extent = |name: &String| match summary.access.get(name) {
        Some(entry) => format!("{name} ({})", extent(entry)),
        None if summary.ai.contains(name) => name.clone(),
        None => format!("{name} (everything)"),
    };
    let mut text = format!("keys: {}", listed(summary.ai.iter().chain(&summary.integrations).map(with_extent)));
    if !context.left_out.is_empty() {
        text += &format!(". Not granted: {}", listed(context.left_out.iter().map(|service| &service.name)));
    }
    text
}

fn extent(AccessEntry { default, allow, ask, deny, repositories }: &AccessEntry) -> String {
    let allowed: Vec<_> = allow.iter().map(|rule| &*rule.words).collect();
    let has_limits = !deny.is_empty() || !ask.is_empty() || repositories.is_some();
    match default {
        Level::All if !has_limits => "everything".to_owned(),
        Level::Read if !has_limits && allowed.is_empty() => "read only".to_owned(),
        Level::Read if !has_limits && allowed.len() <= 2 => format!("read, and {}", allowed.join(" and ")),
        Level::All => "everything, with exceptions".to_owned(),
        Level::Read => "read, and by its rules".to_owned(),
        _ => "by its rules".to_owned(),
    }
}

fn network(Summary { network, .. }: &Summary, context: &Context) -> String {
    let Some(allowed) = network.allow.as_ref().filter(|_| network.enforce) else {
        return "network: every public host is open".to_owned();
    };
    let downloads = context.access.iter().flat_map(|access| &access.download);
    let mut open: Vec<_> = allowed.iter().map(ToString::to_string).collect();
    open.extend(downloads.map(|hosts| match hosts {
        Hosts::EveryPublicHost => "every public host (downloads)".to_owned(),
        Hosts::Matching(rule) => format!("{rule} (downloads)"),
    }));
    if open.len() > MOST_HOSTS {
        let more = open.split_off(MOST_HOSTS - 1).len();
        open.push(format!("{more} more"));
    }
    let state = if open.is_empty() { "closed".to_owned() } else { format!("closed, except for {}", open.join(", ")) };
    let widening = match (network.unlisted, &context.access) {
        (Unlisted::Ask, _) => ". A request to another host waits for `moatgate approval watch`",
        (_, Some(_)) => ". `moatgate allow HOST` opens a host while this runs",
        (_, None) => "",
    };
    format!("network: {state}{widening}")
}
