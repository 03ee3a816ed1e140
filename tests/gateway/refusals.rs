//! What a refused client is told.

use serde_json::json;

use crate::lab::*;

#[tokio::test]
async fn a_refusal_has_its_vendors_shape_and_names_the_space_version_and_remedy() {
    let mut lab = Lab::start().await;
    let dev = lab.space("dev").await;
    lab.change(BASE, json!({"default": true, "integrations": [], "ai_profile": "none"})).await;
    for (host, variable, message, (field, value)) in [
        ("api.anthropic.com", "ANTHROPIC_API_KEY", "/error/message", ("/error/type", json!("permission_error"))),
        ("api.openai.com", "OPENAI_API_KEY", "/error/message", ("/error/code", json!("not_granted"))),
        ("openrouter.ai", "OPENROUTER_API_KEY", "/error/message", ("/error/param", json!(null))),
        (
            "generativelanguage.googleapis.com",
            "GEMINI_API_KEY",
            "/error/message",
            ("/error/status", json!("PERMISSION_DENIED")),
        ),
        ("api.cloudflare.com", "CLOUDFLARE_API_TOKEN", "/errors/0/message", ("/success", json!(false))),
        ("discord.com", "DISCORD_BOT_TOKEN", "/message", ("/code", json!(0))),
        ("api.github.com", "GH_TOKEN", "/message", ("/error", json!(null))),
        ("api.hetzner.cloud", "HCLOUD_TOKEN", "/error/message", ("/error/code", json!("forbidden"))),
        (
            "api.linear.app",
            "LINEAR_API_KEY",
            "/errors/0/extensions/userPresentableMessage",
            ("/errors/0/extensions/type", json!("forbidden")),
        ),
        ("api.notion.com", "NOTION_TOKEN", "/message", ("/code", json!("restricted_resource"))),
        ("slack.com", "SLACK_BOT_TOKEN", "/error", ("/ok", json!(false))),
        ("api.stripe.com", "STRIPE_API_KEY", "/error/message", ("/error/type", json!("invalid_request_error"))),
    ] {
        let scheme = if host == "discord.com" { "Bot" } else { "Bearer" };
        let reply = dev
            .call(get(&format!("https://{host}/x")).with("authorization", &format!("{scheme} {}", dev[variable])))
            .await;
        let reply = reply.refused(if host == "slack.com" { 200 } else { 403 }, "not_granted");
        assert_eq!(reply.headers["content-type"], "application/json");
        assert_eq!(reply.headers["proxy-status"], "moatgate; error=http_request_denied; details=\"not_granted\"");
        assert_eq!(reply.json().pointer(field).unwrap_or(&json!(null)), &value, "{host}");
        let text = reply.json().pointer(message).unwrap().to_string();
        assert_has(&text, &["space dev", "environment base", "version 2", "An admin can"]);
    }
    let lfs =
        dev.call(post("https://github.com/acme/app.git/info/lfs/objects/batch", "{}").bearer(&dev["GH_TOKEN"])).await;
    assert_eq!(lfs.refused(403, "not_granted").headers["content-type"], "application/vnd.git-lfs+json");
    assert!(lab.upstream.seen().is_empty());
}

#[tokio::test]
async fn a_client_that_sends_its_whole_upload_before_reading_still_sees_the_refusal() {
    use tokio::io::AsyncWriteExt;
    let lab = Lab::start().await;
    let (dev, ci) = (lab.space("dev").await, lab.space("ci").await);
    let mut stream = ci.tls("api.stripe.com").await;
    let (key, length) = (&dev["STRIPE_API_KEY"], 20 << 20);
    let head = format!(
        "PUT / HTTP/1.1\r\nHost: api.stripe.com\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}\r\n\r\n"
    );
    soon(stream.write_all(&[head.into_bytes(), vec![0; length]].concat())).await.unwrap();
    stream.flush().await.unwrap();
    assert_has(&read_head(&mut stream).await, &["403", "wrong_placeholder"]);
}

#[tokio::test]
async fn no_refusal_names_the_address_of_a_withheld_api() {
    let lab =
        Lab::start_with(|lab| lab.set("teams/acme/environments/shared/ai_profile", serde_json::json!("guests"))).await;
    let guest = lab.space("guest").await;
    let url = guest["ANTHROPIC_BASE_URL"].replace("anthropic", "search");
    for path in ["/v1/q", "/other", "/v1/../q"] {
        for key in [&*guest["ANTHROPIC_API_KEY"], "mine", ""] {
            let call = get(&format!("{url}{path}")).with("x-search-key", key);
            let reply = Connection::plain(&guest.proxy).await.call(call).await.refused(403, "safe_for_third_parties");
            assert!(!format!("{reply:?}").contains("example.test"), "{reply:?}");
        }
    }
}
