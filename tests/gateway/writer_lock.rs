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
