//! What a space may reach, for an agent that was just refused.

use crate::{
    model::{Endpoint, Host, HostRule, INTERNAL_HOST},
    services::{Service, catalogue},
    settings::{Network, OwnKeysRefused, Unlisted},
    snapshot::{Space, Version},
    usage::Ledger,
};

impl Space {
    pub(crate) fn describe_access(&self, ledger: &Ledger) -> String {
        let version = &self.version;
        let (settings, grant) = (&version.settings, &version.grant);
        let mut lines = vec![format!(
            "This is the space {} of the team {}. It runs version {} of the environment {}{}.",
            self.identity.name,
            version.team,
            version.number,
            version.environment(),
            if settings.safe_for_third_parties { ", which is safe for third parties" } else { "" }
        )];

        lines.push(
            "\nServices. Send the variable's value where the service takes its key; the gateway adds the real one."
                .into(),
        );
        lines.extend(grant.granted().iter().map(|key| service_line(&key.service)));
        lines.extend(grant.granted().is_empty().then(|| "  none".to_owned()));

        for host in catalogue().iter().filter_map(|service| service.git.as_ref()?.host.as_ref()) {
            lines.extend(git_lines(version, host));
        }

        lines.push("\nOther hosts. Private addresses are off limits unless the gateway's operator allows them.".into());
        let Network { allow, enforce, unlisted, own_keys: _, passthrough: _ } = &settings.network;
        match allow.as_deref().filter(|_| *enforce) {
            None => lines.push("  any public host".into()),
            Some([]) if grant.downloads().next().is_none() => lines.push("  none".into()),
            Some(patterns) => lines.extend(patterns.iter().map(|pattern| format!("  {pattern}"))),
        }
        lines.extend(grant.downloads().map(|hosts| format!("  {hosts}, only for downloads")));
        if allow.is_some() && *enforce && *unlisted == Unlisted::Ask {
            lines.push("  any other public host, if a person approves; the request waits for that".into());
        }
        if !settings.access.is_empty() {
            lines.push("\nRules. A request takes the first of deny, ask, allow and default that matches it.".into());
            let line = |(governed, entry)| format!("  {governed}: {entry}").replace("{space}", &self.identity.name);
            lines.extend(settings.access.iter().map(line));
        }
        for standing in self.standing.iter().filter(|standing| !standing.until.has_passed()) {
            lines.push(format!("\nApproved until {}: {}", standing.until, standing.topics.join("; ")));
        }
        lines.extend(self.usage(ledger).budget.map(|budget| format!("\nIts AI budget is {budget}.")));
        if grant.own_keys_refused != OwnKeysRefused::Nowhere {
            lines.push(format!("\nKeys other than this space's placeholders are {}.", grant.own_keys_refused));
        }
        let remedy = if grant.is_isolated_run {
            "For a host, ask the user to type `moatgate allow HOST` in another terminal"
        } else {
            "For more, ask a team admin to edit the environment and upgrade the space"
        };
        lines.push(format!(
            "\nNothing inside the space can change this. {remedy}.\n\
             Also at http://{INTERNAL_HOST}: /manifest, /usage and /ca.pem.\n"
        ));
        lines.join("\n")
    }
}

fn git_lines(Version { settings, grant, .. }: &Version, host: &Host) -> Vec<String> {
    let is_granted =
        grant.granted().iter().any(|key| key.service.git.as_ref().is_some_and(|git| git.host.as_ref() == Some(host)));
    let (listed, others) = if is_granted {
        ("read and write", "whatever the team's token allows")
    } else {
        let is_reachable =
            settings.network.allows(&Endpoint { host: host.clone(), port: 443 }) || !settings.network.enforce;
        let listed = if grant.reads_private_repositories() { "read" } else { "read if it is public" };
        (listed, if is_reachable { "read if public" } else { "none" })
    };
    let mut lines = vec![format!("\nGit. Use https://{host}/ URLs, with no credential.")];
    lines.extend(settings.repositories.iter().map(|checkout| format!("  {}: {listed}", checkout.name)));
    lines.push(format!("  others: {others}"));
    lines
}

fn service_line(service: &Service) -> String {
    let hosts: Vec<_> = service.hosts.iter().map(HostRule::to_string).collect();
    let variables: Vec<_> = service.key_variables.iter().map(|name| format!("${name}")).collect();
    let base_url = service.base_url.as_ref().map(|url| format!(", or at ${}", url.variable)).unwrap_or_default();
    let git = if service.git.is_some() && !service.is_built_in() { "; git needs no credential there" } else { "" };
    format!("  {}: {} at {}{base_url}{git}", service.name, variables.join(", "), hosts.join(", "))
}
