//! Only a caller who may write waits for the lock that all gateways' writes share.

use serde_json::{Value, json};

use crate::lab::*;

#[tokio::test]
async fn refusals_and_reads_do_not_wait_for_another_writer() {
    let lab = Lab::with_web().await;
    lab.new_space("one", "web").await;
    let _lock = lab.hold_writers_lock().await;
    let api = lab.operator();
    let blocked = tokio::spawn(async move { api.try_call("PUT", WEB, &json!({}), &[]).await });

    for (person, status) in [("max", 403), ("stranger", 404)] {
        for (method, path) in [
            ("DELETE", "/spaces/one"),
            ("PATCH", "/spaces/one"),
            ("PUT", "/spaces/one/environment"),
            ("POST", "/spaces/one/rotate"),
            ("DELETE", "/spaces/one/setup"),
            ("POST", SPACES),
            ("POST", ENVIRONMENTS),
            ("PUT", WEB),
            ("DELETE", WEB),
            ("DELETE", "/teams/acme/keys/one.abc"),
        ] {
            lab.api_with(&lab.real[person]).call(method, path, json!({})).await.problem(status, "");
        }
    }
    let admin = lab.api_with(&lab.real["ada"]);
    admin.call("PUT", "/teams/acme/environments/wbe", json!({})).await.problem(404, "web");
    admin.call("DELETE", "/teams/acme/keys/one.abc", Value::Null).await.problem(404, "no active key");
    admin.call("PUT", "/spaces/one/environment", json!({})).await.problem(422, "environment");
    admin.try_call("PUT", WEB, &json!({}), &[("if-match", "\"old\"")]).await.unwrap().problem(412, "changed");
    admin.call("GET", ENVIRONMENTS, Value::Null).await.ok();
    blocked.abort();
}

async fn report(space: &Space, attempt: &str, state: &str) -> Value {
    let progress = json!({"attempt": attempt, "is_claim": true, "state": state, "start": 0, "output": ""});
    space.call(post("http://moatgate.internal/setup", progress.to_string())).await.ok().json()
}

#[tokio::test]
async fn a_set_up_report_that_changes_nothing_writes_nothing() {
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    assert_eq!(report(&dev, "first", "ok").await["is_yours"], true);
    let _lock = lab.hold_writers_lock().await;
    assert_eq!(report(&dev, "first", "ok").await["state"], "ok");
    assert_eq!(report(&dev, "second", "running").await["is_yours"], false);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_fleet_stores_set_ups_beside_a_writer_and_gives_each_to_one_claim() {
    let mut lab = Lab::prepare().await;
    lab.use_postgres().await;
    lab.serve(&[]).await;
    let mut twin = lab.twin().await;
    twin.serve(&[]).await;
    let _lock = lab.hold_writers_lock().await;
    for name in ["dev", "dev2", "ci", "guest"] {
        let (here, there) = (lab.space(name).await, twin.space(name).await);
        let (first, second) = tokio::join!(report(&here, "first", "running"), report(&there, "second", "running"));
        assert_ne!(first["is_yours"], second["is_yours"]);
    }
}
