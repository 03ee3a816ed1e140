//! Whether a rule has any meaning for its service.

use crate::{
    model::{NameKind, Rule, Selector, did_you_mean},
    services::{Kind, Service},
};

/// Why no request could ever match a rule. `service` is `None` in a host's entry.
pub(crate) fn why_it_cannot_match(rule: &Rule, service: Option<&Service>) -> Option<String> {
    let Some(service) = service else {
        let why =
            "a host has only rules of a method and a path; for others, describe it under [services] in the config";
        return (!matches!(rule.selector, Selector::Route { .. })).then(|| why.to_owned());
    };
    let (name, conventions) = (&service.name, &service.conventions);
    let (is_possible, what, key) = match &rule.selector {
        Selector::Route { .. } => return None,
        Selector::Bundle(bundle) if conventions.bundles.contains_key(bundle) => return None,
        Selector::Bundle(bundle) => {
            let known: Vec<_> = conventions.bundles.keys().map(|known| format!("@{known}")).collect();
            return Some(format!(
                "{name} has no bundle @{bundle}{}",
                did_you_mean(&rule.words, known.iter().map(String::as_str))
            ));
        }
        Selector::Ref { repository, .. } if service.is_built_in() && service.git.is_some() => {
            let is_whole = repository.parts().len() == 2 || repository.parts().iter().any(|part| part == "**");
            return (!is_whole).then(|| "a repository is OWNER/REPO; write */* for any".to_owned());
        }
        Selector::Ref { .. } => (service.git.is_some(), "git repositories", "git"),
        Selector::Named(NameKind::Query | NameKind::Mutation, _) => {
            (!conventions.graphql.is_empty(), "GraphQL", "graphql")
        }
        Selector::Named(NameKind::Tool, _) => (!conventions.mcp.is_empty(), "MCP tools", "mcp"),
        Selector::Named(NameKind::Model, _) => (!conventions.model_calls.is_empty(), "models", ""),
        Selector::Named(NameKind::Action, _) => (conventions.has_actions, "actions", ""),
    };
    let is_own = !service.is_built_in() && service.kind == Kind::Integration && !key.is_empty();
    let remedy = if is_own {
        format!("the gateway's operator can set services.{name}.{key}")
    } else {
        "write a method and a path, as in `GET /v1/**`".to_owned()
    };
    (!is_possible).then(|| format!("{name} has no {what}; {remedy}"))
}
