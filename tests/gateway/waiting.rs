//! A request whose body is still arriving gets the rights and keys of when it is decided, not of when it began.

use http::Version;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::lab::*;

const HARMLESS: &str = r#"{"query": "{ viewer { id } }"}"#;
const MINTING: &str = r#"{"query": "mutation { webhookRotateSecret }"}"#;

async fn begin(space: &Space) -> (Feed, JoinHandle<Reply>) {
    let connection = space.connect("api.linear.app", Version::HTTP_11).await;
    begin_on(connection, "POST", "https://api.linear.app/graphql", &space["LINEAR_API_KEY"]).await
}

/// Returns once the gateway is waiting for the body, which it shows by answering `100 Continue`.
async fn begin_on(mut connection: Connection, method: &str, url: &str, token: &str) -> (Feed, JoinHandle<Reply>) {
    let (feed, body) = streamed();
    let mut call = request(method, url, body).bearer(token).with("expect", "100-continue");
    let (tell, mut continued) = tokio::sync::mpsc::channel(1);
    hyper::ext::on_informational(&mut call, move |_| tell.try_send(()).unwrap());
    let reply = tokio::spawn(async move { connection.call(call).await });
    feed.send(" ").await;
    soon(continued.recv()).await.unwrap();
    (feed, reply)
}

async fn finish((feed, reply): (Feed, JoinHandle<Reply>), body: &'static str) -> Reply {
    feed.send(body).await;
    drop(feed);
    soon(reply).await.unwrap()
}

#[tokio::test]
async fn it_cannot_mint_once_that_is_withdrawn() {
    let key = "teams/acme/integrations/linear/allow_minting";
    let mut lab = Lab::start_with(|lab| lab.set(key, json!(["webhook_secrets"]))).await;
    let dev = lab.space("dev").await;
    finish(begin(&dev).await, MINTING).await.ok();
    let waiting = begin(&dev).await;
    lab.change(key, json!([])).await;
    finish(waiting, MINTING).await.refused(403, "mints_credential");
    assert_eq!(lab.upstream.seen().len(), 1);
}

#[tokio::test]
async fn it_gets_the_rotated_key() {
    let mut lab = Lab::start().await;
    let waiting = begin(&lab.space("dev").await).await;
    lab.rotate("linear");
    lab.reload().await;
    finish(waiting, HARMLESS).await.ok();
    assert_eq!(lab.upstream.last().credential(), format!("Bearer {}", lab.real["linear"]));
}

#[tokio::test]
async fn it_is_cut_at_once_when_its_space_gets_new_credentials() {
    let lab = Lab::start().await;
    let (_feed, reply) = begin(&lab.space("dev").await).await;
    lab.ask("POST", "/spaces/dev/rotate", Value::Null).await;
    soon(reply).await.unwrap().refused(403, "identity_required");
    assert!(lab.upstream.seen().is_empty());
}

#[tokio::test]
async fn a_trickle_does_not_put_off_the_deadline() {
    let lab = Lab::start_with(|lab| lab.set("limits/body_timeout", json!("300ms"))).await;
    let (feed, reply) = begin(&lab.space("dev").await).await;
    tokio::spawn(async move {
        while feed.send(" ").await {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    });
    assert_has(&soon(reply).await.unwrap().refused(408, "limit_exceeded").text(), &["limits.body_timeout"]);
}

#[tokio::test]
async fn an_admin_who_is_removed_or_demoted_meanwhile_saves_nothing() {
    let mut lab = Lab::with_web().await;
    for (name, key, value, status) in [("ada", "ada", Value::Null, 401), ("olive", "olive/role", json!("member"), 403)]
    {
        let connection = Connection::plain(&lab.admin_address()).await;
        let waiting = begin_on(connection, "PUT", &format!("/api/v1{WEB}"), &lab.real[name]).await;
        lab.change(&format!("teams/acme/members/{key}"), value).await;
        finish(waiting, r#"{"setup_script": "true"}"#).await.problem(status, "");
    }
    assert_eq!(lab.read(WEB).await["version"], 1);
}
