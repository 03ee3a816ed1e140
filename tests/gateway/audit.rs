//! The audit log.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::lab::*;

#[tokio::test]
async fn a_line_says_who_used_what_and_holds_no_query_or_token() {
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let url = format!("{}/files?user=private", dev["OPENAI_BASE_URL"]);
    Connection::plain(&dev.proxy).await.call(post(&url, "12345").bearer(&dev["OPENAI_API_KEY"])).await.ok();
    let mut line = lab.audited(json!({"space": "dev", "method": "POST"})).await;
    let fields = line.as_object_mut().unwrap();
    humantime::parse_rfc3339(fields.remove("time").unwrap().as_str().unwrap()).unwrap();
    assert!(fields.remove("request_id").unwrap().is_string() && fields.remove("duration_ms").unwrap().is_u64());
    let expected = json!({
        "peer": "127.0.0.1", "space": "dev", "team": "acme", "environment": "base", "version": 1, "method": "POST",
        "host": "api.openai.com", "port": 443, "path": "/v1/files", "service": "openai", "decision": "injected",
        "reason": null, "status": 200, "bytes_up": 5, "bytes_down": 11, "complete": true});
    assert_eq!(line, expected);
    assert_eq!(lab.path("audit.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    dev.call(get(&url.replace("127.0.0.1", "localhost"))).await.refused(403, "private_address");
    lab.audited(json!({"host": "localhost", "path": "/openai/v1/files"})).await;
}

#[tokio::test]
async fn every_request_and_tunnel_gets_exactly_one_line() {
    let lab = Lab::start().await;
    let (dev, ci) = (lab.space("dev").await, lab.space("ci").await);
    dev.call(get(STRIPE)).await.ok();
    let refusal = ci.call(get(STRIPE).bearer(&dev["STRIPE_API_KEY"])).await;
    dev.sh("curl -sSf https://a.example.test/").await.success();
    Connection::plain(&dev.proxy).await.in_absolute_form().call(get("http://b.example.test/")).await;

    lab.audited(json!({"decision": "passed", "service": "stripe"})).await;
    let id = refusal.headers["moatgate-request-id"].to_str().unwrap();
    lab.audited(
        json!({"request_id": id, "space": "ci", "service": "stripe", "reason": "wrong_placeholder", "status": 403}),
    )
    .await;
    lab.audited(json!({"decision": "tunnelled", "method": "CONNECT", "host": "a.example.test", "path": null})).await;
    lab.audited(json!({"decision": "refused", "space": null, "host": "b.example.test", "status": 407})).await;
    assert_eq!(lab.audit_lines().len(), 4);
}

#[tokio::test]
async fn lines_go_to_standard_output_until_a_reload_names_a_file() {
    let mut lab = Lab::start_with(|lab| lab.set("audit", json!(null))).await;
    let dev = lab.space("dev").await;
    dev.call(get("https://api.stripe.com/first")).await.ok();
    eventually("the line is printed", async || lab.log().contains(r#""path":"/first""#)).await;
    lab.change("audit/file", json!("audit.jsonl")).await;
    dev.call(get("https://api.stripe.com/second")).await.ok();
    lab.audited(json!({"path": "/second"})).await;
}

#[tokio::test]
async fn an_unknown_callers_lines_are_bounded_and_the_rest_are_counted() {
    const SENT: usize = 1500;
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let mut stranger = Connection::plain(&dev.proxy).await.in_absolute_form();
    for _ in 0..SENT {
        stranger.call(get("http://example.test/")).await.refused(407, "identity_required");
    }
    let suppressed = || -> usize {
        let events = lab.whole_audit().into_iter().filter(|line| line["event"] == "audit.lines_suppressed");
        events.map(|event| event["count"].as_u64().unwrap() as usize).sum()
    };
    eventually("every request is written or counted", async || lab.audit_lines().len() + suppressed() == SENT).await;
    assert!(suppressed() > 0);
    dev.call_stripe().await.ok();
    lab.audited(json!({"space": "dev", "decision": "injected"})).await;
}

#[tokio::test]
async fn control_and_direction_characters_reach_neither_the_file_nor_the_terminal() {
    const HIDDEN: [char; 4] = ['\u{9b}', '\u{202e}', '\u{2028}', '\u{e0041}'];
    let (lab, text) = (Lab::with_web().await, String::from_iter(HIDDEN));
    lab.space("dev").await.call(get(&format!("{STRIPE}/{text}"))).await.ok();
    lab.audited(json!({"path": format!("/v1/charges/{text}")})).await;
    lab.save(json!({"variables": {"A": text}})).await;
    lab.new_space("one", "web").await;

    let mut outputs = vec![std::fs::read_to_string(lab.path("audit.jsonl")).unwrap()];
    for command in [
        "audit --no-follow",
        "environment show web --team acme",
        "environment show web --team acme --json",
        "space manifest one",
    ] {
        outputs.push(lab.cli(&command.split(' ').collect::<Vec<_>>()).await.success());
    }
    outputs.push(lab.cli(&["environment", "show", &text, "--team", "acme"]).await.failure());
    for output in outputs {
        assert!(output.contains("202e") && !output.contains(HIDDEN), "{output}");
    }
}
