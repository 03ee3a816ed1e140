//! Who is calling, and whom they say that they call.

use http::Version;
use serde_json::json;
use tokio::net::TcpStream;

use crate::lab::*;

#[tokio::test]
async fn a_challenge_leaves_the_connection_open_for_the_retry() {
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let mut connection = Connection::plain(&dev.proxy).await.in_absolute_form();
    let connect = || request("CONNECT", "api.stripe.com:443", Body::default());
    let token = dev["OPENAI_BASE_URL"].split(['/', '.']).find(|part| part.len() == 32).unwrap();
    let challenge = connection.call(connect()).await.refused(407, "identity_required");
    assert!(challenge.headers["proxy-authenticate"].to_str().unwrap().starts_with("Basic"));
    for wrong in
        [basic("dev", "wrong"), basic("dev", ""), basic("dev", token), basic("nobody", "x"), "Basic !".to_owned()]
    {
        connection.call(connect().with("proxy-authorization", &wrong)).await.refused(407, "identity_required");
    }
    connection.call(post("http://a.example.test/", vec![0; 300_000])).await.refused(407, "identity_required");
    assert_eq!(connection.send(connect().with("proxy-authorization", &dev.login)).await.status(), 200);
    assert!(lab.upstream.seen().is_empty());
}

#[tokio::test]
async fn a_base_url_names_its_space_by_a_secret_of_its_own() {
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let (url, key) = (&dev["OPENAI_BASE_URL"], &dev["OPENAI_API_KEY"]);
    let token = url.split(['/', '.']).find(|part| part.len() == 32).unwrap();
    let password = dev["HTTPS_PROXY"].split([':', '@']).find(|part| part.len() == 32).unwrap();
    let mut connection = Connection::plain(&dev.proxy).await;
    for wrong in [url.replace(token, password), url.replace("/dev.", "/dev2."), "/".to_owned()] {
        connection.call(get(&wrong).bearer(key)).await.refused(403, "identity_required");
    }
    connection.call(get(&url.replace("openai", "stripe")).bearer(key)).await.refused(403, "not_granted");
    assert!(lab.upstream.seen().is_empty());
}

#[tokio::test]
async fn names_that_disagree_are_refused() {
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let stripe = || get(STRIPE).bearer(&dev["STRIPE_API_KEY"]);
    for version in [Version::HTTP_11, Version::HTTP_2] {
        dev.connect("api.openai.com", version).await.call(stripe()).await.refused(421, "host_mismatch");
        let tls = dev.handshake(dev.tunnel("api.stripe.com:443").await, "api.openai.com", version).await;
        Connection::over(tls, version).await.call(stripe()).await.refused(421, "host_mismatch");
    }
    dev.call(stripe().with("host", "api.stripe.com").with("host", "a.example.test"))
        .await
        .refused(421, "host_mismatch");
    dev.call(stripe().with("host", "api.stripe.com:8443")).await.refused(421, "host_mismatch");
    let fronted = get("https://a.example.test/").with("host", "api.stripe.com").bearer(&dev["STRIPE_API_KEY"]);
    Reply::read(dev.send_in_absolute_form(fronted).await).await.refused(421, "host_mismatch");
    assert!(lab.upstream.seen().is_empty());
}

#[tokio::test]
async fn letter_case_and_a_trailing_dot_do_not_make_another_host() {
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let tls = dev.handshake(dev.tunnel("API.Stripe.COM.:443").await, "api.stripe.com", Version::HTTP_11).await;
    let call = get(STRIPE).with("host", "Api.Stripe.com.:443").bearer(&dev["STRIPE_API_KEY"]);
    Connection::over(tls, Version::HTTP_11).await.call(call).await.ok();
    let seen = lab.upstream.last();
    assert_eq!((seen.credential(), seen.host), (format!("Bearer {}", lab.real["stripe"]), "api.stripe.com".to_owned()));
}

#[tokio::test]
async fn an_https_url_in_absolute_form_gets_the_same_policy_and_no_proxy_headers() {
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let call = get(STRIPE).bearer(&dev["STRIPE_API_KEY"]).with("proxy-connection", "keep-alive");
    Reply::read(dev.send_in_absolute_form(call).await).await.ok();
    let seen = lab.upstream.last();
    assert_eq!(seen.credential(), format!("Bearer {}", lab.real["stripe"]));
    assert_eq!(seen.headers.keys().collect::<Vec<_>>(), ["authorization"]);
}

#[tokio::test]
async fn a_connection_does_not_follow_its_name_to_another_space() {
    let mut lab = Lab::start().await;
    let old = lab.space("dev").await;
    let mut connection = old.connect("api.stripe.com", Version::HTTP_11).await;
    lab.set("spaces/dev", json!(null));
    lab.reload().await;
    lab.connect("teams/rival/integrations/stripe/key", "rival");
    lab.change("spaces/dev", json!({"team": "rival"})).await;

    let new = lab.space("dev").await;
    connection.call(get(STRIPE).bearer(&new["STRIPE_API_KEY"])).await.refused(403, "identity_required");
    assert_has(&old.try_tunnel("api.stripe.com:443").await.0, &["407"]);
    lab.assert_no_key_sent();
}

#[tokio::test]
async fn garbage_gets_an_error_or_a_close_and_the_gateway_goes_on() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let lab = Lab::start().await;
    let dev = lab.space("dev").await;
    let login = format!("Proxy-Authorization: {}\r\nConnection: close\r\n\r\n", dev.login);
    let lines = [
        "CONNECT api.stripe.com HTTP/1.1",
        "CONNECT / HTTP/1.1",
        "CONNECT a@b.test:443 HTTP/1.1",
        "OPTIONS * HTTP/1.1",
        "GET ftp://a.test/ HTTP/1.1",
        "GET http://u:p@a.test/ HTTP/1.1",
        "GET http://a..test/ HTTP/1.1",
        "GET a.test:80 HTTP/1.1",
        "POST http://a.test/ HTTP/1.1\r\nTransfer-Encoding: gzip, chunked",
        "GET /é HTTP/1.1",
        "\u{16}\u{3}\u{1}",
    ];
    for line in lines {
        let mut stream = TcpStream::connect(&dev.proxy).await.unwrap();
        stream.write_all(format!("{line}\r\n{login}").as_bytes()).await.unwrap();
        assert!(read_head(&mut stream).await.starts_with("HTTP/1.1 4"), "{line}");
    }
    let mut tunnel = dev.tunnel("api.stripe.com:443").await;
    tunnel.write_all(&[0x16; 600]).await.unwrap();
    let _ = soon(tunnel.read_to_end(&mut Vec::new())).await;
    lab.audited(json!({"host": "api.stripe.com", "space": "dev", "reason": "handshake_failed"})).await;
    let repeated = format!("key={}&", dev["GEMINI_API_KEY"]).repeat(9);
    dev.call(get(&format!("https://generativelanguage.googleapis.com/?{repeated}"))).await.refused(400, "bad_request");
    assert!(lab.upstream.seen().is_empty());
    dev.call(get(STRIPE)).await.ok();
}

#[tokio::test]
async fn a_stale_clients_refusal_names_the_space_that_it_claimed_to_be() {
    let lab = Lab::start().await;
    let stale = lab.space("dev").await;
    lab.ask("POST", "/spaces/dev/rotate", serde_json::Value::Null).await;
    stale.try_tunnel("api.stripe.com:443").await;
    stale.sh("curl -s $OPENAI_BASE_URL/models").await;
    for status in [407, 403] {
        lab.audited(
            serde_json::json!({"status": status, "space": null, "claimed_space": "dev", "claimed_team": "acme"}),
        )
        .await;
    }
    assert_has(&lab.cli(&["audit", "--space", "dev", "--no-follow"]).await.success(), &["407"]);
}

#[tokio::test]
async fn a_team_sees_nothing_of_an_earlier_space_with_the_name_of_its_own() {
    let lab = Lab::with_web().await;
    let earlier = lab.new_space("reused", "web").await;
    lab.ask("DELETE", "/spaces/reused", serde_json::Value::Null).await;
    lab.ask("POST", "/teams/other/spaces", serde_json::json!({"name": "reused"})).await;
    earlier.sh("curl -s http://a.example.test/private; curl -s $OPENAI_BASE_URL/private").await;
    let lines = async |path: &str| lab.read(&format!("{path}/history?decision=refused")).await["lines"].clone();
    eventually("the operator has both lines", async || lines("").await.as_array().unwrap().len() == 2).await;
    assert_eq!(lines("/teams/other").await, serde_json::json!([]));
}
