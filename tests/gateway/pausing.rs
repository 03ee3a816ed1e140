//! Stopping a space: pausing it, letting it expire, and putting it back a version.

use serde_json::{Value, json};

use crate::lab::*;

#[tokio::test]
async fn a_pause_ends_streams_refuses_everything_and_outlasts_a_reload_and_a_restart() {
    let mut lab = Lab::start().await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/stream"));
    let (mut keyed, _feed) =
        tokio::join!(dev.send(get("https://api.stripe.com/stream").bearer(&dev["STRIPE_API_KEY"])), inbox.stream());
    let (mut tunnelled, _feed) = tokio::join!(dev.send(get("https://a.example.test/stream")), inbox.stream());
    assert_has(&lab.cli(&["space", "pause", "dev"]).await.success(), &["paused by operator"]);
    assert!(next_chunk(keyed.body_mut()).await.is_err() && next_chunk(tunnelled.body_mut()).await.is_err());
    lab.reload().await;
    lab.restart().await;
    lab.ask("POST", "/spaces/dev/rotate", Value::Null).await;
    let dev = lab.space("dev").await;
    for url in [STRIPE, "https://a.example.test/", "http://a.example.test/", "http://moatgate.internal/manifest"] {
        dev.call(get(url)).await.refused(403, "space_paused");
    }
    lab.space("dev2").await.call_stripe().await.ok();
    lab.cli(&["space", "resume", "dev"]).await.success();
    dev.call_stripe().await.ok();
    eventually("its use is saved", async || lab.read("/spaces/dev").await["last_used_at"].is_string()).await;
}

/// The worker that relays a tunnel races the thread that cuts it, so one try would seldom show a fault.
#[tokio::test]
async fn every_tunnel_that_a_pause_cuts_is_logged_with_the_reason() {
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    for _ in 0..20 {
        let _open = [dev.tunnel("a.example.test:443").await, dev.tunnel("a.example.test:443").await];
        lab.ask("POST", "/spaces/dev/pause", Value::Null).await;
        lab.ask("POST", "/spaces/dev/resume", Value::Null).await;
    }
    let reasons = || {
        let tunnels = lab.audit_lines().into_iter().filter(|line| line["decision"] == "tunnelled");
        tunnels.map(|line| line["reason"].clone()).collect::<Vec<_>>()
    };
    eventually("all are logged", async || reasons().len() == 40).await;
    assert_eq!(reasons(), vec![json!("space_paused"); 40]);
}

#[tokio::test]
async fn a_paused_spaces_key_is_inactive_and_an_expired_space_is_deleted() {
    let lab = Lab::with_web().await;
    lab.save(json!({"space_key": {"enabled": true}})).await;
    let one = lab.new_space("one", "web").await;
    lab.ask("POST", "/spaces/one/pause", Value::Null).await;
    assert_eq!(lab.ask("POST", "/keys/introspect", json!({"key": one["MOATBOX_SPACE_KEY"]})).await["active"], false);
    assert_eq!(
        lab.api("POST", SPACES, json!({"name": "brief", "expires_in": "soon"})).await.problem(422, "8h"),
        "expires_in"
    );
    lab.cli(&["space", "create", "brief", "--team", "acme", "--expires-in", "1s"]).await.success();
    lab.audited(json!({"event": "space.deleted", "space": "brief", "actor": "gateway"})).await;
    lab.api("GET", "/spaces/brief/manifest", Value::Null).await.problem(404, "no space");
}

#[tokio::test]
async fn a_space_goes_back_a_version_and_a_store_back_to_its_backup() {
    let mut lab = Lab::with_web().await;
    lab.save(json!({"variables": {"A": "2"}})).await;
    lab.new_space("one", "web").await;
    lab.cli(&["store", "backup", "backup.db"]).await.success();
    lab.cli(&["space", "rollback", "one"]).await.success();
    assert_eq!(lab.place_of("one").await, "web 1");
    assert_has(&lab.cli(&["space", "rollback", "one"]).await.failure(), &["the first version"]);
    assert_has(&lab.cli(&["space", "rollback", "one", "--version", "9"]).await.failure(), &["no version 9"]);

    assert_has(&lab.cli(&["store", "restore", "backup.db"]).await.failure(), &["stop the gateway"]);
    lab.kill().await;
    std::fs::write(lab.path("empty.db"), "").unwrap();
    for bad in ["empty.db", "moatgate.toml"] {
        assert_has(&lab.cli(&["store", "restore", bad]).await.failure(), &["cannot restore"]);
    }
    assert_has(&lab.cli(&["store", "restore", "backup.db"]).await.success(), &["store.before-"]);
    lab.serve(&[]).await;
    assert_eq!(lab.place_of("one").await, "web 2");
}

#[tokio::test]
async fn a_use_from_before_a_space_was_made_is_not_shown_as_its_own() {
    let lab = Lab::with_web().await;
    lab.ask("POST", SPACES, json!({"name": "one"})).await;
    lab.execute("INSERT INTO space_use VALUES ('one', 1)").await;
    assert_eq!(lab.read("/spaces/one").await["last_used_at"], Value::Null);
    lab.execute("UPDATE space_use SET last_used_at = 4000000000000").await;
    assert!(lab.read("/spaces/one").await["last_used_at"].is_string());
}
