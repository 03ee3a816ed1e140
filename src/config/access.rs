//! Checking a version's access entries against the services that there are.

use std::sync::Arc;

use crate::{
    model::{Invalid, Name, Within, did_you_mean},
    policy::{TeamKeys, access::why_it_cannot_match},
    services::{Kind, OwnServices, Service, of_kind},
    settings::{AccessEntry, Governed, Settings},
    vendors,
};

/// Checks the services that `new` names. What `old` has too is left alone, so that a service which has since been
/// removed does not stand in the way of other edits.
pub(crate) fn check_services(
    new: &Settings,
    old: &Settings,
    own: &OwnServices,
    team: &TeamKeys,
) -> Result<(), Invalid> {
    new.integrations.check_known(own, &old.integrations)?;
    let legacy = new.legacy_custom_apis.iter().filter_map(|(name, api)| api.service(name).ok().map(Arc::new));
    let others = own.integrations().cloned().chain(of_kind(Kind::AiProvider).cloned());
    let known: Vec<_> = team.all().map(|key| key.service.clone()).chain(legacy).chain(others).collect();
    for (governed, entry) in new.access.iter().filter(|(governed, entry)| old.access.get(governed) != Some(entry)) {
        let here = ["access", &governed.to_string()];
        let service = match governed {
            Governed::Service(name) => Some(find(&known, name).within(&here)?),
            Governed::Hosts(_) => None,
        };
        check_entry(entry, service).within(&here)?;
    }
    Ok(())
}

fn find<'a>(known: &'a [Arc<Service>], name: &Name) -> Result<&'a Service, Invalid> {
    known.iter().find(|service| service.name == *name).map(|service| &**service).ok_or_else(|| {
        let hint = did_you_mean(name, known.iter().map(|service| &*service.name));
        let hint = if hint.is_empty() { "; expected a service's name, or a host such as example.com" } else { &hint };
        Invalid::new(format!("unknown service `{name}`{hint}"))
    })
}

fn check_entry(entry: &AccessEntry, service: Option<&Service>) -> Result<(), Invalid> {
    let AccessEntry { repositories, default: _, allow: _, ask: _, deny: _ } = entry;
    if repositories.is_some() && !service.is_some_and(|service| service.is_built_in() && service.git.is_some()) {
        return Err(Invalid::at(&["repositories"], "only the github entry has this key"));
    }
    for (list, rules) in entry.lists() {
        for (index, rule) in rules.iter().enumerate() {
            let why = why_it_cannot_match(rule, service).or_else(|| vendors::of(service?).why_it_cannot_match(rule));
            if let Some(why) = why {
                return Err(Invalid::at(&[list, &index.to_string()], format!("this rule can never match: {why}")));
            }
        }
    }
    Ok(())
}
