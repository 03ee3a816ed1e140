//! Every route of the OpenAPI document, tried as each kind of caller.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::lab::*;

/// From the least trusted on. Each may do all that those before it may.
const CALLERS: [&str; 7] = ["stranger", "space", "member", "space's owner", "admin", "owner", "operator"];

/// The least caller that each route lets in. `T` is a team, `E` an environment and `S` a space.
const WHO_MAY: [(&str, &str); 7] = [
    ("stranger", "GET /openapi.json, GET /teams, POST /keys/introspect, POST /sign-in-links"),
    ("space", "GET S, GET S/environment, GET S/explain, GET S/usage"),
    (
        "member",
        "GET T, GET T/members, GET T/integrations, GET T/ai-profiles, GET T/environments, GET T/spaces, GET T/keys, \
        GET T/usage, GET T/history, GET E, GET E/versions, GET E/versions/{version}, GET E/spaces, GET E/summary, GET E/diff, \
        GET E/hosts, POST T/spaces, GET T/approvals, GET T/approvals/{approval}",
    ),
    ("space's owner", "GET S/manifest, GET S/setup, POST S/rotate, POST S/pause, POST S/resume, DELETE S"),
    (
        "admin",
        "POST T/environments, PUT E, PATCH E, DELETE E, POST E/preview, POST E/restore, POST E/upgrade, PUT S/environment, \
        POST E/restore/preview, POST E/upgrade/preview, \
        DELETE S/setup, DELETE T/keys/{id}, PUT T/integrations/{name}, DELETE T/integrations/{name}, PUT T/ai-profiles/{profile}, \
        DELETE T/ai-profiles/{profile}, PUT T/ai-profiles/{profile}/keys/{name}, DELETE T/ai-profiles/{profile}/keys/{name}, \
        PUT T/ai-profiles/{profile}/custom-apis/{name}, DELETE T/ai-profiles/{profile}/custom-apis/{name}, \
         POST T/approvals/{approval}, DELETE T/approvals/{approval}",
    ),
    ("owner", "PATCH T, POST T/members, PATCH T/members/{member}, DELETE T/members/{member}"),
    ("operator", "POST /teams, POST /reload, GET /history, PATCH S, POST E/revoke-legacy"),
];

#[tokio::test]
async fn each_route_lets_in_exactly_those_who_may() {
    let lab = Lab::with_web().await;
    lab.ask("PATCH", "/teams/acme", json!({"self_service": true})).await;
    lab.save(json!({"space_key": {"enabled": true}})).await;
    let kim = lab.ask("POST", "/teams/acme/members", json!({"name": "kim", "role": "member"})).await;
    let mut table: BTreeMap<_, _> =
        WHO_MAY.iter().flat_map(|(least, routes)| routes.split(", ").map(move |route| (route, *least))).collect();
    let shorthand = [
        ("/api/v1", ""),
        ("/teams/{team}/environments/{environment}", "E"),
        ("/teams/{team}", "T"),
        ("/spaces/{space}", "S"),
    ];
    let values = [
        ("/api/v1", ""),
        ("{team}", "acme"),
        ("{environment}", "web"),
        ("{space}", "one"),
        ("{version}", "1"),
        ("{id}", "a"),
        ("{approval}", "a"),
        ("{member}", "ada"),
        ("{profile}", "main"),
        ("{name}", "openai"),
    ];
    for (template, item) in lab.read("/openapi.json").await["paths"].as_object().unwrap() {
        let fill = |pairs: &[(&str, &str)]| {
            pairs.iter().fold(template.clone(), |path, (name, value)| path.replace(name, value))
        };
        for method in item.as_object().unwrap().keys().filter(|key| *key != "parameters").map(|key| key.to_uppercase())
        {
            let route = format!("{method} {}", fill(&shorthand));
            let least = table.remove(&*route).unwrap_or_else(|| panic!("the table does not say who may {route}"));
            // An earlier route may have deleted or paused these.
            lab.api("POST", ENVIRONMENTS, json!({"name": "web"})).await;
            lab.api("DELETE", "/spaces/one", Value::Null).await;
            lab.save(json!({"space_key": {"enabled": true}})).await;
            lab.ask("POST", SPACES, json!({"name": "one", "environment": "web", "owner": "kim"})).await;
            let space_key = lab.read("/spaces/one/manifest").await["variables"]["MOATBOX_SPACE_KEY"].clone();
            let tokens = [
                &lab.real["stranger"],
                space_key.as_str().unwrap(),
                &lab.real["max"],
                kim["token"].as_str().unwrap(),
                &lab.real["ada"],
                &lab.real["olive"],
            ];
            let (path, body) = (fill(&values), if method == "GET" { Value::Null } else { json!({"no_such_key": 1}) });
            for token in ["", "wrong"] {
                assert_eq!(lab.api_with(token).call(&method, &path, body.clone()).await.status, 401, "{route}");
            }
            let mut may = false;
            for (caller, api) in
                CALLERS.into_iter().zip(tokens.map(|token| lab.api_with(token)).into_iter().chain([lab.operator()]))
            {
                may |= caller == least;
                let reply = api.call(&method, &path, body.clone()).await;
                let is_hidden = reply.status == 404
                    && ["no team `acme`", "no space `one`"].iter().any(|words| reply.text().contains(words));
                let expected = match (may, caller) {
                    (true, "space") if route == "POST /sign-in-links" => (true, false),
                    (true, _) => (false, false),
                    (false, "stranger") if path.contains("acme") || path.contains("one") => (false, true),
                    (false, _) => (true, false),
                };
                assert_eq!((reply.status == 403, is_hidden), expected, "{route} as {caller}: {reply:?}");
                if route == "DELETE S" && may {
                    break;
                }
            }
        }
    }
    assert!(table.is_empty(), "{table:?}");
    let with_address = json!({"name": "two", "addresses": ["10.0.0.1"]});
    lab.api_with(&lab.real["olive"]).call("POST", SPACES, with_address).await.problem(403, "operator");
    lab.ask("PATCH", "/teams/acme", json!({"self_service": false})).await;
    lab.api_with(&lab.real["max"]).call("POST", SPACES, json!({"name": "two"})).await.problem(403, "admins");
}
