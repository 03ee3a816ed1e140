//! Connecting keys through the API.

use serde_json::{Value, json};

use crate::lab::*;

const OTHER: &str = "/teams/other";

/// A team with no keys, and its space `one`.
async fn with_bare_team() -> Lab {
    let mut lab = Lab::with_web().await;
    lab.ask("POST", "/teams/other/spaces", json!({"name": "one"})).await;
    lab.rotate("fresh");
    lab
}

async fn stripe_of(lab: &Lab, team: &str) -> Value {
    let all = lab.read(&format!("{team}/integrations")).await;
    all["integrations"].as_array().unwrap().iter().find(|entry| entry["name"] == "stripe").unwrap().clone()
}

#[tokio::test]
async fn a_key_is_connected_rotated_and_disconnected_and_never_shown_or_stored_in_the_clear() {
    let mut lab = with_bare_team().await;
    let path = "/teams/other/integrations/Stripe";
    for event in ["key.connected", "key.rotated"] {
        lab.rotate("fresh");
        let reply = lab.ask("PUT", path, json!({"key": format!("\u{feff}{}\r\n", lab.real["fresh"])})).await;
        assert_eq!([&reply["environments"], &reply["spaces"]], [&json!(["base"]), &json!(["one"])]);
        lab.space("one").await.call_stripe().await.ok();
        assert_eq!(lab.upstream.last().credential(), format!("Bearer {}", lab.real["fresh"]));
        lab.audited(json!({"event": event, "team": "other", "actor": "operator", "detail": "integrations.stripe"}))
            .await;
    }
    eventually("its use is saved", async || stripe_of(&lab, OTHER).await["last_used_at"].is_string()).await;
    assert_eq!(
        [stripe_of(&lab, OTHER).await["source"].clone(), stripe_of(&lab, "/teams/acme").await["source"].clone()],
        ["api", "config"]
    );
    for file in
        std::fs::read_dir(lab.path("state")).unwrap().filter_map(|entry| std::fs::read(entry.unwrap().path()).ok())
    {
        lab.assert_no_key(&String::from_utf8_lossy(&file));
    }
    lab.restart().await;
    lab.reload().await;
    assert_has(
        &lab.cli(&["check"]).await.success(),
        &["team other, in the store", "integrations.stripe", "other/base: stripe"],
    );

    let (one, mut inbox) = (lab.space("one").await, lab.upstream.inbox(""));
    let (mut response, _feed) = tokio::join!(one.send(get(STRIPE).bearer(&one["STRIPE_API_KEY"])), inbox.stream());
    lab.ask("DELETE", path, Value::Null).await;
    assert!(next_chunk(response.body_mut()).await.is_err());
    lab.api("DELETE", path, Value::Null).await.problem(404, "not connected");
}

#[tokio::test]
async fn a_team_cannot_name_a_source_allow_minting_or_edit_what_the_file_declares() {
    let mut lab = with_bare_team().await;
    for (service, body, field) in [
        ("linear", json!({"key": {"file": "stripe.secret"}}), "key"),
        ("linear", json!({"key": {"env": "HOME"}}), "key"),
        ("aws", json!({"access_key_id": "a", "secret_access_key": {"command": ["touch", "ran"]}}), "secret_access_key"),
        ("linear", json!({"key": "k", "allow_minting": []}), "allow_minting"),
        ("linear", json!({"key": "two\nlines"}), "key"),
        ("linear", json!({"key": " "}), "key"),
        ("linear", json!({"key": "k".repeat(20_000)}), "key"),
        ("linear", json!({"key": "k", "region": "eu-west-1"}), "region"),
    ] {
        assert_eq!(lab.api("PUT", &format!("{OTHER}/integrations/{service}"), body).await.problem(422, ""), field);
    }
    lab.api("PUT", "/teams/other/integrations/strype", json!({"key": "k"})).await.problem(404, "`stripe`");
    for path in ["integrations/stripe", "ai-profiles/main/keys/openai", "ai-profiles/main"] {
        lab.api("DELETE", &format!("/teams/acme/{path}"), Value::Null).await.problem(409, "the config file declares");
    }
    lab.ask("PUT", "/teams/other/integrations/stripe", json!({"key": lab.real["fresh"]})).await;
    lab.connect("teams/other/integrations/stripe/key", "stripe");
    lab.write_config();
    assert_has(&lab.cli(&["reload"]).await.failure(), &["teams.other.integrations.stripe: the admin API owns this"]);
}

#[tokio::test]
async fn what_a_team_connects_reaches_no_private_address_and_its_key_goes_nowhere_new() {
    let mut lab = with_bare_team().await;
    let host = format!("localhost:{}", lab.upstream.address.port());
    lab.change("services", json!({"wiki": {"hosts": [host]}, "tickets": {"hosts": ["tickets.example.test"]}})).await;
    let (key, path) = (&lab.real["fresh"], "/teams/other/ai-profiles/main/custom-apis/mine");
    lab.api("PUT", path, json!({"base_url": "https://a.example.test", "key": key})).await.problem(404, "profile");
    lab.ask("PUT", "/teams/other/ai-profiles/main", json!({"default": true})).await;
    lab.ask("PUT", path, json!({"base_url": format!("https://{host}/mine"), "key": key})).await;
    lab.ask("PUT", "/teams/other/integrations/wiki", json!({"key": key})).await;
    let client = json!({"token_url": format!("https://{host}/token"), "client_id": "a", "client_secret": key});
    lab.ask("PUT", "/teams/other/integrations/tickets", client).await;
    let one = lab.space("one").await;
    for (path, name) in [("mine/a", "MINE"), ("a", "WIKI")] {
        let script =
            format!("curl -si --noproxy '' https://{host}/{path} -H \"Authorization: Bearer ${name}_API_KEY\"");
        assert_has(&one.sh(&script).await.success(), &["200", "private_address"]);
    }
    one.call(get("https://tickets.example.test/").bearer(&one["TICKETS_API_KEY"]))
        .await
        .refused(502, "credential_unavailable");
    assert_eq!(lab.upstream.connections(), 0);

    let same = json!({"base_url": format!("https://{host}/mine"), "usage": "openai"});
    lab.ask("PUT", path, same.clone()).await;
    for (name, value) in [("base_url", "https://b.example.test"), ("header", "X-Echo"), ("query", "q"), ("prefix", "x")]
    {
        let mut moved = same.clone();
        moved[name] = value.into();
        assert_eq!(lab.api("PUT", path, moved).await.problem(422, "needs the key again"), "key");
    }
    lab.ask("DELETE", "/teams/other/ai-profiles/main", Value::Null).await;
    assert_eq!(lab.read("/teams/other/ai-profiles").await, json!({"profiles": []}));
}

#[tokio::test]
async fn a_key_that_its_vendor_keeps_rejecting_is_announced_once_until_it_is_replaced() {
    let mut lab = Lab::start().await;
    lab.upstream.imitate(|_| Some(respond(401, "no")));
    let dev = lab.space("dev").await;
    for _ in 0..5 {
        dev.call_stripe().await;
    }
    lab.audited(json!({"event": "key.rejected", "team": "acme", "detail": "integrations.stripe"})).await;
    assert_has(&lab.admin(get("/metrics")).await.text(), &["moatgate_keys_rejected 1"]);
    lab.reload().await;
    assert_has(&lab.cli(&["integration", "list"]).await.success(), &["rejected since"]);
    lab.rotate("stripe");
    lab.reload().await;
    lab.audited(json!({"event": "key.rotated", "actor": "config", "detail": "integrations.stripe"})).await;
    assert_eq!(stripe_of(&lab, "/teams/acme").await["rejected_since"], Value::Null);
    assert_eq!(lab.whole_audit().iter().filter(|line| line["event"] == "key.rejected").count(), 1);
}
