//! Changes to a running gateway.

use std::fs;

use http::Version;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    lab::*,
    protocols::{assert_echoes, open_websocket, serve_websocket, websocket_handshake},
};

async fn uses_current_stripe_key(lab: &Lab, space: &Space) -> bool {
    space.call(get(STRIPE).bearer(&space["STRIPE_API_KEY"])).await.ok();
    lab.upstream.last().credential().ends_with(&lab.real["stripe"])
}

#[tokio::test]
async fn rotation_and_revocation_govern_the_next_request_on_an_open_connection() {
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let mut lab = Lab::start().await;
        let dev = lab.space("dev").await;
        let mut connection = dev.connect("api.stripe.com", version).await;
        let call = || get(STRIPE).bearer(&dev["STRIPE_API_KEY"]);
        connection.call(call()).await.ok();
        lab.rotate("stripe");
        assert_eq!(lab.reload().await, "reloaded:\n  team acme: integrations.stripe rotated\n");
        connection.call(call()).await.ok();
        assert_eq!(lab.upstream.last().credential(), format!("Bearer {}", lab.real["stripe"]));
        lab.change("teams/acme/integrations/stripe", json!(null)).await;
        assert_has(&connection.call(call()).await.refused(403, "not_granted").text(), &["no key for it"]);
    }
}

#[tokio::test]
async fn only_the_streams_that_lost_their_grant_end() {
    let mut lab = Lab::prepare().await;
    let _heads = serve_websocket(&mut lab, "files.stripe.com").await;
    lab.serve(&[]).await;
    let (dev, ci, mut inbox) = (lab.space("dev").await, lab.space("ci").await, lab.upstream.inbox("/events"));
    let mut shared = dev.connect("api.stripe.com", Version::HTTP_2).await;
    let events = |key: &str| get("https://api.stripe.com/events").bearer(key);
    let openai = get("https://api.openai.com/events").bearer(&dev["OPENAI_API_KEY"]);
    let revoked = [
        tokio::join!(dev.send(events(&dev["STRIPE_API_KEY"])), inbox.stream()),
        tokio::join!(shared.send(events(&dev["STRIPE_API_KEY"])), inbox.stream()),
    ];
    let kept = [
        tokio::join!(shared.send(events("sk_my_own")), inbox.stream()),
        tokio::join!(dev.send(openai), inbox.stream()),
        tokio::join!(ci.send(events(&ci["STRIPE_API_KEY"])), inbox.stream()),
    ];
    let (mut revoked_socket, mut kept_socket) = (dev.tls("files.stripe.com").await, ci.tls("files.stripe.com").await);
    open_websocket(&mut revoked_socket, &websocket_handshake("files.stripe.com", "/", &dev["STRIPE_API_KEY"])).await;
    open_websocket(&mut kept_socket, &websocket_handshake("files.stripe.com", "/", &ci["STRIPE_API_KEY"])).await;
    let mut tunnel = dev.connect("a.example.test", Version::HTTP_11).await;

    lab.rotate("openai");
    assert_has(&lab.change(&format!("{BASE}/integrations"), json!([])).await, &["ended 3 streams"]);
    for (response, feed) in revoked {
        feed.reader_gone().await;
        assert!(next_chunk(&mut response.into_body()).await.is_err());
    }
    assert!(is_closed(&mut revoked_socket).await);
    lab.audited(json!({"path": "/events", "decision": "injected", "reason": "not_granted", "complete": false})).await;
    for (response, feed) in kept {
        feed.send("more\n").await;
        assert_eq!(next_chunk(&mut response.into_body()).await.unwrap().unwrap(), "more\n");
    }
    assert_echoes(&mut kept_socket).await;
    tunnel.call(get("https://a.example.test/")).await.ok();
}

#[tokio::test]
async fn a_revoked_stream_ends_even_if_its_client_has_stopped_reading() {
    let mut lab = Lab::start().await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/events"));
    let call = get("https://api.stripe.com/events").bearer(&dev["STRIPE_API_KEY"]);
    let mut not_reading = dev.connect_without_reading("api.stripe.com").await;
    let (_unread, feed) = tokio::join!(not_reading.send(call), inbox.stream());
    for _ in 0..2 {
        soon(feed.send(vec![b' '; 1 << 20])).await;
    }
    lab.change(&format!("{BASE}/integrations"), json!([])).await;
    lab.audited(json!({"path": "/events", "reason": "not_granted"})).await;
    feed.reader_gone().await;
}

#[tokio::test]
async fn a_request_revoked_while_it_waits_gets_the_refusal() {
    let mut lab = Lab::start().await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/slow"));
    let (reply, _unanswered) =
        tokio::join!(dev.call(get("https://api.stripe.com/slow").bearer(&dev["STRIPE_API_KEY"])), async {
            let pending = inbox.next().await;
            lab.change(&format!("{BASE}/safe_for_third_parties"), json!(true)).await;
            pending
        });
    reply.refused(403, "safe_for_third_parties");
}

#[tokio::test]
async fn a_removed_space_loses_its_tunnels_and_comes_back_as_it_was() {
    let mut lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let mut tunnel = dev.tunnel("a.example.test:443").await;
    assert_has(&lab.change("spaces/dev", json!(null)).await, &["space dev: removed"]);
    assert!(is_closed(&mut tunnel).await);
    assert_has(&dev.try_tunnel("a.example.test:443").await.0, &["407"]);
    assert_has(&lab.change("spaces/dev", json!({"team": "acme"})).await, &["space dev: added"]);
    assert!(uses_current_stripe_key(&lab, &dev).await);
}

#[tokio::test]
async fn no_request_fails_during_200_reloads() {
    let mut lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let done = std::cell::Cell::new(false);
    let traffic = async |version| {
        let mut connection = dev.connect("api.stripe.com", version).await;
        while !done.get() {
            connection.call(post(STRIPE, "x").bearer(&dev["STRIPE_API_KEY"])).await.ok();
            dev.call(get(STRIPE).bearer(&dev["STRIPE_API_KEY"])).await.ok();
        }
    };
    tokio::join!(traffic(Version::HTTP_11), traffic(Version::HTTP_2), async {
        for round in 0..200 {
            lab.rotate("stripe");
            lab.set(&format!("{BASE}/repositories"), json!([format!("acme/r{round}")]));
            // Every tenth one replaces the pool too.
            lab.set("upstream/connect_timeout", json!(format!("{}s", 20 + round / 10)));
            lab.write_config();
            lab.ask("POST", "/reload", serde_json::Value::Null).await;
        }
        done.set(true);
    });
    assert!(lab.upstream.seen().len() > 20);
}

#[tokio::test]
async fn the_report_says_what_changed_and_versions_count_only_real_changes() {
    let mut lab = Lab::start().await;
    assert_eq!(lab.reload().await, "reloaded: nothing changed\n");
    lab.set("teams/acme/integrations/slack", json!(null));
    lab.set("upstream/allow_private", json!(["127.0.0.1"]));
    let report = lab.change("teams/acme/environments/ci/integrations", json!(["github"])).await;
    let expected = [
        "reloaded:",
        "  upstream.allow_private: changed",
        "  team acme: integrations.slack disconnected",
        "  environment acme/ci: saved as version 2 (integrations)",
        "  space ci: now on acme/ci version 2",
    ];
    assert_eq!(report.lines().collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_rejected_reload_changes_nothing() {
    let mut lab = Lab::start().await;
    let (dev, good) = (lab.space("dev").await, lab.config.clone());
    for (path, value, cause) in [
        ("teams/acme/integrations/slack/key", json!({"file": "missing"}), "does not exist"),
        ("audit/file", json!("missing/audit.jsonl"), "audit.file"),
        ("proxy/listen", json!("127.0.0.1:1"), "proxy.listen: changing this needs a restart"),
        ("admin/listen", json!("127.0.0.1:1"), "admin.listen: changing this needs a restart"),
        ("proxy/workers", json!(7), "proxy.workers: changing this needs a restart"),
        ("state_dir", json!("elsewhere"), "state_dir"),
    ] {
        lab.config = good.clone();
        lab.set(&format!("{BASE}/integrations"), json!([]));
        lab.set(path, value);
        lab.write_config();
        assert_has(&lab.cli(&["reload"]).await.failure(), &[cause]);
        assert!(uses_current_stripe_key(&lab, &dev).await);
    }
    lab.config = good;
    assert_eq!(lab.reload().await, "reloaded: nothing changed\n");
}

#[tokio::test]
async fn sighup_and_the_api_reload_and_the_api_wants_its_token() {
    let mut lab = Lab::start().await;
    let dev = lab.space("dev").await;
    lab.rotate("stripe");
    for token in ["", "wrong"] {
        assert_eq!(lab.admin(post("/api/v1/reload", "").bearer(token)).await.status, 401);
        assert_eq!(lab.admin(get("/api/v1/spaces/dev/manifest").bearer(token)).await.status, 401);
    }
    assert!(!uses_current_stripe_key(&lab, &dev).await);
    let token = fs::read_to_string(lab.path("state/admin.token")).unwrap();
    let report = lab.admin(post("/api/v1/reload", "").bearer(token.trim())).await.ok().json();
    assert_eq!(report, json!({"changes": ["team acme: integrations.stripe rotated"], "notes": [], "streams_ended": 0}));

    lab.rotate("stripe");
    lab.signal(Signal::HUP);
    eventually("the new key is used", async || uses_current_stripe_key(&lab, &dev).await).await;
}

#[tokio::test]
async fn watch_follows_edits_renames_and_secret_files_but_not_an_empty_file() {
    let mut lab = Lab::prepare().await;
    lab.serve(&["--watch"]).await;
    let dev = lab.space("dev").await;
    lab.rotate("stripe");
    eventually("the new key is used", async || uses_current_stripe_key(&lab, &dev).await).await;

    fs::write(lab.path("moatgate.toml"), "\n").unwrap();
    eventually("the empty file is passed over", async || lab.log().contains("is empty")).await;
    assert!(uses_current_stripe_key(&lab, &dev).await);
    fs::write(lab.path("moatgate.toml"), "[proxy").unwrap();
    eventually("the broken file is rejected", async || lab.log().contains("reload rejected")).await;

    lab.set(&format!("{BASE}/integrations"), json!([]));
    fs::write(lab.path("next.toml"), toml::to_string(&lab.config).unwrap()).unwrap();
    fs::rename(lab.path("next.toml"), lab.path("moatgate.toml")).unwrap();
    eventually("the change is printed", async || lab.log().contains("saved as version 2 (integrations)")).await;
    dev.call(get(STRIPE).bearer(&dev["STRIPE_API_KEY"])).await.refused(403, "not_granted");
}

#[tokio::test]
async fn an_upload_to_a_private_address_ends_when_the_address_is_no_longer_allowed() {
    let mut lab = Lab::start_with(|lab| lab.set("upstream/allow_private", json!(["127.0.0.1"]))).await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/upload"));
    let ((_feed, body), url) = (streamed(), format!("http://{}/upload", lab.upstream.plain_address));
    let (reply, ()) = tokio::join!(dev.call(request("PUT", &url, body)), async {
        let mut pending = inbox.next().await;
        assert_has(&lab.change("upstream/allow_private", json!([])).await, &["ended 1 stream"]);
        assert!(next_chunk(pending.request.body_mut()).await.is_err());
    });
    reply.refused(403, "private_address");
}

#[tokio::test]
async fn a_websocket_that_the_server_has_half_closed_still_ends() {
    use tokio::io::AsyncWriteExt;
    let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut lab =
        Lab::start_with(|lab| lab.set("upstream/connect_to/api.stripe.com:443", json!(server.local_addr().unwrap())))
            .await;
    let dev = lab.space("dev").await;
    let mut client = dev.tls("api.stripe.com").await;
    client.write_all(websocket_handshake("api.stripe.com", "/", &dev["STRIPE_API_KEY"]).as_bytes()).await.unwrap();
    let mut stream = StandIn::acceptor(&[]).accept(server.accept().await.unwrap().0).await.unwrap();
    read_head(&mut stream).await;
    stream.write_all(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n").await.unwrap();
    stream.shutdown().await.unwrap();
    read_head(&mut client).await;
    assert!(is_closed(&mut client).await);
    assert_has(&lab.change(&format!("{BASE}/integrations"), json!([])).await, &["ended 1 stream"]);
}

#[tokio::test]
async fn connecting_a_service_ends_the_tunnels_that_would_bypass_it() {
    let mut lab = Lab::start_with(|lab| lab.set("teams/acme/integrations/stripe", json!(null))).await;
    let mut tunnel = lab.space("dev").await.tls("api.stripe.com").await;
    lab.change("teams/acme/integrations/stripe/key", json!({"file": "stripe.secret"})).await;
    assert!(is_closed(&mut tunnel).await);
}

#[tokio::test]
async fn watch_tries_again_when_a_missing_secret_file_appears() {
    let mut lab = Lab::prepare().await;
    lab.serve(&["--watch"]).await;
    lab.set("teams/acme/integrations/slack/key", json!({"file": "late.secret"}));
    lab.write_config();
    eventually("the config is rejected", async || lab.log().contains("reload rejected")).await;
    lab.rotate("late");
    eventually("the key is read", async || lab.log().contains("integrations.slack rotated")).await;
}
