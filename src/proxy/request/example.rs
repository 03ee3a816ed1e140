//! The request that a client would send for an operation in a rule's words. `explain` decides on that.

use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::{
    model::{NameKind, RefChange, Rule, Selector},
    policy::access::why_it_cannot_match,
    services::Service,
    settings::Governed,
    snapshot::Space,
    vendors::{self, ExampleRequest},
};

/// `governed` is needed only where the operation could be for several services.
pub(super) fn request_for(
    space: &Space,
    operation: &Rule,
    governed: Option<&Governed>,
) -> Result<ExampleRequest, String> {
    if operation.words.contains('*') || operation.words.starts_with('@') {
        return Err("expected one operation, with no wildcard or bundle".to_owned());
    }
    let words = operation.words.replace("{space}", &space.identity.name);
    let (keyword, rest) = words.split_once(' ').unwrap_or_default();
    if let Some(Governed::Hosts(hosts)) = governed {
        let request =
            ExampleRequest { method: keyword.to_owned(), url: format!("https://{hosts}{rest}"), ..Default::default() };
        return why_it_cannot_match(operation, None).map_or(Ok(request), Err);
    }
    let service = service_for(space, operation, governed)?;
    let origin = format!("https://{}", service.api_authority());
    let post = |path: &str, body: serde_json::Value| {
        ExampleRequest::post(format!("{origin}{path}"), "application/json", body.to_string())
    };
    let conventions = &service.conventions;
    if let Some(request) = vendors::of(service).example_request(operation) {
        return Ok(request);
    }
    Ok(match &operation.selector {
        Selector::Ref { change, name, .. } => {
            let host = service.git_authorities().pop().unwrap_or_else(|| service.api_authority());
            let repository = rest.split(' ').next().unwrap_or_default().trim_end_matches(".git");
            let new = if *change == RefChange::Delete { "0" } else { "2" };
            let name = name.parts().join("/").replace("{space}", &space.identity.name);
            let command = format!("{} {} {name}\n", "1".repeat(40), new.repeat(40));
            let url = format!("https://{host}/{repository}.git/git-receive-pack");
            ExampleRequest::post(
                url,
                "application/x-git-receive-pack-request",
                format!("{:04x}{command}0000", command.len() + 4),
            )
        }
        Selector::Named(NameKind::Query | NameKind::Mutation, _) => {
            post(&conventions.graphql[0].path, json!({"query": format!("{keyword} {{ {rest} }}")}))
        }
        Selector::Named(NameKind::Tool, _) => post(
            &conventions.mcp[0].path,
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": rest}}),
        ),
        Selector::Named(..) => {
            let route = conventions.model_calls[0].words.trim_start_matches("POST ");
            let base = service.base_url.as_ref().map_or("", |url| &url.path);
            let in_path = utf8_percent_encode(rest, NON_ALPHANUMERIC).to_string();
            let path =
                route.replace("/**", base).replace("/v*", "/v1").replace("*:*", &format!("{in_path}:generateContent"));
            post(&path, json!({"model": rest}))
        }
        Selector::Route { .. } | Selector::Bundle(_) => {
            ExampleRequest { method: keyword.to_owned(), url: format!("{origin}{rest}"), ..Default::default() }
        }
    })
}

/// The one service that could have the operation. Among several, it is the one that has rules for it.
fn service_for<'a>(
    space: &'a Space,
    operation: &Rule,
    governed: Option<&Governed>,
) -> Result<&'a Arc<Service>, String> {
    let (grant, access) = (&space.version.grant, &space.version.settings.access);
    let key_of = |service: &Service| Governed::Service(service.name.clone());
    if let Some(governed) = governed {
        let service = grant
            .known()
            .find(|service| key_of(service) == *governed)
            .ok_or_else(|| format!("unknown service `{governed}`"))?;
        return why_it_cannot_match(operation, Some(service)).map_or(Ok(service), Err);
    }
    let mut services: Vec<_> =
        grant.known().filter(|service| why_it_cannot_match(operation, Some(service)).is_none()).collect();
    let rank = |service: &Arc<Service>| (grant.key_for(service).is_ok(), access.contains_key(&key_of(service)));
    let best = services.iter().map(|service| rank(service)).max();
    services.retain(|service| Some(rank(service)) == best);
    match services[..] {
        [only] => Ok(only),
        [] => Err("none of the team's services has such operations".to_owned()),
        _ => {
            let names: Vec<_> = services.iter().map(|service| &*service.name).collect();
            Err(format!("name the service too, one of {}", names.join(", ")))
        }
    }
}
