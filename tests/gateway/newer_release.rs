//! A gateway that meets a version which a newer release saved.

use aws_lc_rs::{aead, hmac};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::lab::*;

/// Rewrites the newest version of `web` in the store, encrypted as a gateway would.
async fn save_as_a_newer_release(lab: &Lab, settings: Value) {
    let master = if lab.postgres.is_some() { "master.key" } else { "state/master.key" };
    let master = hex::decode(std::fs::read_to_string(lab.path(master)).unwrap().trim()).unwrap();
    let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &master), b"encryption\0");
    let key = aead::RandomizedNonceKey::new(&aead::AES_256_GCM, key.as_ref()).unwrap();
    let web = lab.read(WEB).await;
    let (id, number) = (web["id"].as_str().unwrap(), &web["version"]);
    let mut bytes = settings.to_string().into_bytes();
    let nonce = key.seal_in_place_append_tag(aead::Aad::from(format!("acme/{id}/{number}")), &mut bytes).unwrap();
    let sealed = STANDARD.encode([&nonce.as_ref()[..], &bytes].concat());
    lab.execute(&format!("UPDATE versions SET settings = '{sealed}' WHERE environment = '{id}' AND number = {number}"))
        .await;
}

#[tokio::test]
async fn its_spaces_are_refused_with_the_cause_and_the_rest_are_served() {
    let mut lab = Lab::with_web().await;
    lab.save(json!({"space_key": {"enabled": true}})).await;
    let earlier = lab.new_space("earlier", "web").await;
    lab.save(json!({})).await;
    let one = lab.new_space("one", "web").await;
    save_as_a_newer_release(&lab, json!({"space_key": {"enabled": true}, "network": {"later": ["a"]}})).await;
    lab.restart().await;

    let cause = "`network.later`";
    assert_has(&one.call_stripe().await.refused(503, "unreadable_version").text(), &[cause]);
    for url in ["https://example.test/", "http://example.test/", "http://moatgate.internal/manifest"] {
        one.call(get(url)).await.refused(503, "unreadable_version");
    }
    assert!(lab.upstream.seen().is_empty());
    assert_has(&lab.log(), &[cause]);
    earlier.call_stripe().await.ok();

    assert_has(lab.read(WEB).await["unreadable"].as_str().unwrap(), &[cause]);
    assert_has(&lab.cli(&["environment", "list", "--team", "acme"]).await.success(), &["needs a newer release"]);
    for (method, path, body) in [
        ("PUT", WEB, json!({})),
        ("POST", ENVIRONMENTS, json!({"name": "copy", "copy_from": "web"})),
        ("POST", SPACES, json!({"name": "two", "environment": "web"})),
        ("POST", &format!("{WEB}/upgrade"), json!({})),
        ("PUT", "/spaces/earlier/environment", json!({"environment": "web"})),
        ("GET", "/spaces/one/manifest", Value::Null),
    ] {
        lab.api(method, path, body).await.problem(409, cause);
    }

    lab.ask("POST", &format!("{WEB}/restore"), json!({"version": 2})).await;
    lab.ask("POST", &format!("{WEB}/upgrade"), json!({})).await;
    one.call_stripe().await.ok();
    assert_eq!(lab.space("one").await["MOATBOX_SPACE_KEY"], one["MOATBOX_SPACE_KEY"]);
}
