//! The demo's team, made through the API so that all of it can be edited.

use serde_json::{Value, json};

use crate::lab::{ENVIRONMENTS, Lab, SPACES, Space};

/// Each space with its environment.
pub(crate) const NAMES: [(&str, &str); 7] = [
    ("fix-login", "agents"),
    ("update-deps", "agents"),
    ("write-docs", "agents"),
    ("refund-bot", "support"),
    ("triage-bot", "support"),
    ("nightly", "base"),
    ("contractor", "guests"),
];

/// Returns the owner's token, and the spaces in the order of [`NAMES`].
pub(crate) async fn make(lab: &Lab) -> (String, Vec<Space>) {
    let mut tokens = Vec::new();
    for name in ["acme", "fresh"] {
        lab.ask("POST", "/teams", json!({"name": name})).await;
    }
    for (name, role, expires_in) in
        [("lead", "owner", None), ("oncall", "admin", None), ("auditor", "member", Some("30d"))]
    {
        let member =
            lab.ask("POST", "/teams/acme/members", json!({"name": name, "role": role, "expires_in": expires_in})).await;
        tokens.push(member["token"].as_str().unwrap().to_owned());
    }
    lab.ask("PATCH", "/teams/acme", json!({"budget": {"usd": 2000, "per": "month"}})).await;
    let owner = lab.api_with(&tokens[0]);
    let call = async |method: &str, path: &str, body: Value| {
        let reply = owner.call(method, path, body).await;
        assert!(reply.status.is_success(), "{reply:?}");
    };
    call("PUT", "/teams/acme/ai-profiles/main", json!({"default": true})).await;
    for (list, name) in [
        ("ai-profiles/main/keys", "anthropic"),
        ("ai-profiles/main/keys", "openai"),
        ("integrations", "github"),
        ("integrations", "stripe"),
        ("integrations", "slack"),
    ] {
        call("PUT", &format!("/teams/acme/{list}/{name}"), json!({"key": lab.real[name]})).await;
    }
    call("GET", ENVIRONMENTS, Value::Null).await;
    for (name, settings) in environments() {
        call("POST", ENVIRONMENTS, json!({"name": name})).await;
        call("PUT", &format!("{ENVIRONMENTS}/{name}"), settings).await;
    }
    let mut spaces = Vec::new();
    for (name, environment) in NAMES {
        call("POST", SPACES, json!({"name": name, "environment": environment})).await;
        spaces.push(lab.space(name).await);
    }
    // One space is left behind, so that there is something to upgrade.
    call("PUT", &format!("{ENVIRONMENTS}/agents"), json!({"budget": {"usd": 40, "per": "day"}})).await;
    call("POST", &format!("{ENVIRONMENTS}/agents/upgrade"), json!({"spaces": ["fix-login", "update-deps"]})).await;
    (tokens.swap_remove(0), spaces)
}

fn environments() -> [(&'static str, Value); 3] {
    let agents = json!({
        "repositories": [{"name": "acme/app", "branch": "main"}],
        "variables": {"NODE_ENV": "development", "DATABASE_URL": {"value": "postgres://demo:made-up@db/staging", "hidden": true}},
        "secret_files": {"app/.npmrc": {"contents": "fund=false\n"}},
        "setup_script": "cd app\necho 'Installing dependencies'\ntest -f package.json || { echo 'package.json is missing'; exit 1; }\n",
        "integrations": ["github", "slack"],
        "network": {"allow": ["registry.example.test", "docs.example.test"]},
        "access": {"github": {"default": "read", "allow": ["push acme/app agents/{space}/**", "@pull-requests"], "ask": ["@merge"]}},
        "budget": {"usd": 25, "per": "day"},
        "space_key": {"enabled": true},
    });
    let support = json!({
        "integrations": ["stripe", "slack"],
        "access": {"stripe": {"default": "read", "ask": ["POST /v1/refunds"]}},
        "budget": {"usd": 1, "per": "day"},
        "auto_upgrade": true,
    });
    [("agents", agents), ("support", support), ("guests", json!({"safe_for_third_parties": true}))]
}
