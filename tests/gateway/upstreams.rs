//! Pooling, verifying, and upstreams that misbehave.

use http::Version;
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpListener};

use crate::{lab::*, protocols::lab_with_upstream};

async fn lab_with_own_stripe() -> (Lab, TcpListener) {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let lab = Lab::start_with(|lab| {
        lab.set("upstream/connect_to/api.stripe.com:443", json!(server.local_addr().unwrap()));
        lab.set("upstream/connect_timeout", json!("2s"));
    });
    (lab.await, server)
}

async fn accept_request(server: &TcpListener) -> tokio_rustls::server::TlsStream<tokio::net::TcpStream> {
    let mut stream = StandIn::acceptor(&[]).accept(soon(server.accept()).await.unwrap().0).await.unwrap();
    read_head(&mut stream).await;
    stream
}

const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

#[tokio::test]
async fn requests_share_a_pooled_connection_only_if_they_carry_the_same_key() {
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let lab = lab_with_upstream(version).await;
        for name in ["dev", "ci", "dev2", "dev"] {
            let space = lab.space(name).await;
            space.call(post(STRIPE, "x").bearer(&space["STRIPE_API_KEY"])).await.ok();
        }
        assert_eq!(lab.upstream.connections(), 1, "{version:?}");
        lab.space("guest").await.call(post(STRIPE, "x")).await.ok();
        assert_eq!(lab.upstream.connections(), 2, "{version:?}");
    }
}

#[tokio::test]
async fn streams_beyond_the_servers_limit_get_another_connection() {
    let lab = Lab::start().await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/events"));
    let mut connection = dev.connect("api.openai.com", Version::HTTP_2).await;
    let mut open = Vec::new();
    for _ in 0..25 {
        open.push(tokio::join!(connection.send(get("https://api.openai.com/events")), inbox.stream()));
    }
    assert_eq!(lab.upstream.connections(), 3);
}

#[tokio::test]
async fn a_burst_to_a_cold_upstream_dials_only_the_connections_that_it_needs() {
    // The stand-in allows ten streams on a connection.
    for (version, requests, expected) in [(Version::HTTP_2, 8, 1), (Version::HTTP_2, 35, 4), (Version::HTTP_11, 8, 8)] {
        let lab = lab_with_upstream(version).await;
        let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/events"));
        let Connection::Http2(mut sender) = dev.connect("api.openai.com", Version::HTTP_2).await else { panic!() };
        let _waiting: Vec<_> =
            (0..requests).map(|_| sender.send_request(get("https://api.openai.com/events"))).collect();
        let mut open = Vec::new();
        for _ in 0..requests {
            open.push(inbox.next().await);
        }
        assert_eq!(lab.upstream.connections(), expected, "{version:?}");
    }
}

#[tokio::test]
async fn an_unverified_upstream_gets_nothing() {
    let mut lab = Lab::prepare().await;
    lab.set("upstream/extra_roots", json!([]));
    let mut command = lab.moatgate();
    command.args(["serve", "-c", "moatgate.toml"]).env_remove("SSL_CERT_FILE");
    lab.serve_by(command).await;
    let dev = lab.space("dev").await;
    let call = async |url| dev.call(get(url).bearer(&dev["HCLOUD_TOKEN"])).await;
    assert_has(
        &call("https://api.hetzner.cloud/").await.refused(502, "upstream_failed").text(),
        &["TLS", "UnknownIssuer"],
    );

    lab.change("upstream/extra_roots", json!(["root.pem"])).await;
    assert_has(&call("https://api.hetzner.com/").await.refused(502, "upstream_failed").text(), &["not valid for name"]);
    assert!(lab.upstream.seen().is_empty());

    call("https://api.hetzner.cloud/").await.ok();
    lab.change("upstream/extra_roots", json!([])).await;
    call("https://api.hetzner.cloud/").await.refused(502, "upstream_failed");
}

#[tokio::test]
async fn a_stalled_handshake_times_out_alone_and_a_closed_port_is_named() {
    let (lab, server) = lab_with_own_stripe().await;
    let dev = lab.space("dev").await;
    let (reply, _stalled) = tokio::join!(dev.call(get(STRIPE)), server.accept());
    assert_has(&reply.refused(504, "upstream_failed").text(), &["api.stripe.com:443", "connecting timed out"]);
    let (reply, _) = tokio::join!(dev.call(get(STRIPE)), async { accept_request(&server).await.write_all(OK).await });
    reply.ok();
    drop(server);
    assert_has(&dev.call(get(STRIPE)).await.refused(502, "upstream_failed").text(), &["cannot connect"]);
}

#[tokio::test]
async fn a_connection_that_dies_under_a_request_repeats_it_only_if_that_is_safe() {
    let (lab, server) = lab_with_own_stripe().await;
    let dev = lab.space("dev").await;
    let mut connection = dev.connect("api.stripe.com", Version::HTTP_11).await;
    let client = async {
        connection.call(get(STRIPE)).await.ok();
        // Lets the connection return to the pool.
        lab.audited(json!({"status": 200})).await;
        connection.call(get(STRIPE)).await.ok();
        eventually("two requests are done", async || lab.audit_lines().len() == 2).await;
        connection.call(post(STRIPE, "")).await.refused(502, "upstream_failed");
    };
    tokio::join!(client, async {
        for _ in 0..2 {
            let mut stream = accept_request(&server).await;
            stream.write_all(OK).await.unwrap();
            read_head(&mut stream).await;
        }
    });
}

#[tokio::test]
async fn responses_that_cannot_be_relayed_faithfully_are_refused() {
    let (lab, server) = lab_with_own_stripe().await;
    let dev = lab.space("dev").await;
    for response in [
        "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "SSH-2.0-nonsense\r\n\r\n",
    ] {
        let (reply, _) = tokio::join!(dev.call(get(STRIPE)), async {
            accept_request(&server).await.write_all(response.as_bytes()).await
        });
        reply.refused(502, "upstream_failed");
    }
}

#[tokio::test]
async fn an_http2_server_that_never_speaks_times_out_and_is_not_pooled() {
    let (lab, server) = lab_with_own_stripe().await;
    let dev = lab.space("dev").await;
    let silent = async { StandIn::acceptor(&["h2"]).accept(server.accept().await.unwrap().0).await };
    let (reply, _held) = tokio::join!(dev.call(get(STRIPE)), silent);
    reply.refused(504, "upstream_failed");
    let (reply, _) = tokio::join!(dev.call(get(STRIPE)), async { accept_request(&server).await.write_all(OK).await });
    reply.ok();
}

#[tokio::test]
async fn an_answer_that_cuts_an_upload_short_reaches_the_client() {
    let (lab, server) = lab_with_own_stripe().await;
    let dev = lab.space("dev").await;
    for _ in 0..10 {
        let (reply, ()) = tokio::join!(dev.call(post(STRIPE, vec![0; 8 << 20])), async {
            let mut stream = accept_request(&server).await;
            stream.get_ref().0.set_nodelay(true).unwrap();
            stream.write_all(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n").await.unwrap();
        });
        assert_eq!(reply.status, 413, "{reply:?}");
    }
}

#[tokio::test]
async fn a_connection_that_a_space_logged_in_is_never_anothers() {
    let lab = Lab::start().await;
    let (dev, dev2) = (lab.space("dev").await, lab.space("dev2").await);
    for (space, credential, connections) in [(&dev, "NTLM a", 1), (&dev2, "Bearer b", 2), (&dev2, "Negotiate c", 3)] {
        space.call(get("http://a.example.test/").with("authorization", credential)).await.ok();
        assert_eq!(lab.upstream.connections(), connections);
    }
}
