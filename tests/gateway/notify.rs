//! A team's webhook.

use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::lab::*;

const HOOK: &str = "https://hooks.example.test/T0/secret-path";

fn notices(lab: &Lab) -> Vec<String> {
    let seen = lab.upstream.seen().into_iter().filter(|seen| seen.host == "hooks.example.test");
    seen.map(|seen| seen.text().parse::<Value>().unwrap()["text"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn each_new_approval_is_told_once_and_a_spaces_words_stay_text() {
    let ruled = Ruled::asking("100ms").await;
    let (lab, set) =
        (&ruled.lab, async |url: &str| ruled.lab.api("PATCH", "/teams/acme", json!({"notify": {"url": url}})).await);
    assert_eq!(set("http://hooks.example.test/").await.problem(422, "https://"), "notify.url");
    let reply = set(HOOK).await.ok();
    assert!(reply.json()["notifies"] == true && !reply.text().contains("secret-path"));

    ruled.set(json!({"tracker": {"default": "none", "ask": ["tool *"]}})).await;
    for (id, name) in
        [(1, "`<!channel> @here\n<https://a.test|b>"), (2, "`<!channel> @here\n<https://a.test|b>"), (3, "last")]
    {
        let call = json!({"id": id, "method": "tools/call", "params": {"name": name, "arguments": {"a": "private"}}});
        ruled.call("POST https://tracker.example.test/mcp", &call.to_string()).await;
    }
    eventually("the last is told", async || notices(lab).last().is_some_and(|text| text.contains("`tool last`"))).await;
    let [first, _] = &notices(lab)[..] else { panic!("{:?}", notices(lab)) };
    assert_has(first, &["`tool '&lt;!channel&gt; @\u{200b}here &lt;https://a.test|b&gt;` at `tracker.example.test`"]);
    assert!(!first.contains("private") && !lab.log().contains("secret-path"));
}

#[tokio::test]
async fn a_webhook_that_hangs_delays_nothing_and_one_that_fails_is_tried_again() {
    let mut ruled = Ruled::asking("60s").await;
    std::fs::write(ruled.lab.path("hook"), format!("\u{feff}{HOOK}\r\n")).unwrap();
    assert_has(&ruled.lab.change("teams/acme/notify", json!({"url": {"file": "hook"}})).await, &["notify changed"]);
    ruled.lab.api("PATCH", "/teams/acme", json!({"notify": null})).await.problem(409, "config file");
    let mut inbox = ruled.lab.upstream.inbox("/secret-path");
    let (reply, hanging) = tokio::join!(ruled.call(REFUND, "a"), async {
        let hanging = inbox.next().await;
        ruled.lab.decide("allow").await;
        hanging
    });
    reply.ok();
    let _ = hanging.answer.send(respond(503, ""));
    let body = inbox.next().await.request.into_body().collect().await.unwrap().to_bytes();
    assert_has(str::from_utf8(&body).unwrap(), &["POST /v1/refunds"]);
}

#[tokio::test]
async fn a_teams_own_webhook_reaches_no_private_address() {
    let mut ruled = Ruled::asking("100ms").await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    ruled.lab.change("upstream/allow_private", Value::Null).await;
    let url = format!("https://{}/", listener.local_addr().unwrap());
    ruled.lab.ask("PATCH", "/teams/acme", json!({"notify": {"url": url}})).await;
    ruled.call(REFUND, "a").await;
    eventually("the failure is logged", async || ruled.lab.log().contains("did not take a notice")).await;
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[tokio::test]
async fn a_budget_that_runs_out_is_told() {
    let ruled = Ruled::metered(async |_| {}).await;
    ruled.lab.ask("PATCH", "/teams/acme", json!({"notify": {"url": HOOK}})).await;
    ruled.lab.save(json!({"budget": {"usd": 1.2, "per": "day"}})).await;
    ruled.one.spend_a_dollar().await.ok();
    eventually("the warning is told", async || notices(&ruled.lab).concat().contains("`one` of acme has reached 80%"))
        .await;
}
