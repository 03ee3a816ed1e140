//! One server may answer for many names, as the stand-in does. A tunnel reaches only the one that it is allowed.

use http::Version;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::lab::*;

async fn start(network: Value) -> (Lab, Space) {
    let lab = Lab::start_with(|lab| {
        lab.set(&format!("{BASE}/network"), network);
        lab.set("upstream/connect_to/*.test:8443", json!(lab.upstream.address));
    })
    .await;
    let dev = lab.space("dev").await;
    (lab, dev)
}

fn fenced() -> Value {
    json!({"allow": ["allowed.example.test", "pinned.example.test", "pinned2.example.test"], "passthrough": ["pinned.example.test", "pinned2.example.test"]})
}

async fn shakes_hands(space: &Space, endpoint: &str, server_name: &str) -> bool {
    space.try_handshake(space.tunnel(endpoint).await, server_name, Version::HTTP_11).await.is_ok()
}

#[tokio::test]
async fn a_passthrough_reaches_only_names_that_would_get_one_themselves() {
    let (lab, dev) = start(fenced()).await;
    for (name, expected) in [
        ("pinned.example.test", true),
        ("pinned2.example.test", true),
        ("allowed.example.test", false),
        ("other.example.test", false),
        ("127.0.0.1", false),
    ] {
        assert_eq!(shakes_hands(&dev, "pinned.example.test:443", name).await, expected, "{name}");
    }
    lab.audited(json!({"host": "pinned.example.test", "decision": "refused", "reason": "host_mismatch"})).await;

    let mut plain = Connection::over(dev.tunnel("pinned.example.test:80").await, Version::HTTP_11).await;
    plain.call(get("http://pinned.example.test/")).await.ok();
    plain.call(get("http://other.example.test/")).await.refused(421, "host_mismatch");
}

#[tokio::test]
async fn an_open_network_allows_any_name_until_the_rules_change() {
    let (mut lab, dev) = start(json!({})).await;
    let mut fronted =
        dev.handshake(dev.tunnel("pinned.example.test:443").await, "other.example.test", Version::HTTP_11).await;
    lab.change(&format!("{BASE}/network"), fenced()).await;
    assert!(is_closed(&mut fronted).await);

    lab.change(&format!("{BASE}/network"), json!({"own_keys": "refuse"})).await;
    assert!(shakes_hands(&dev, "a.example.test:443", "b.example.test").await);
    assert!(!shakes_hands(&dev, "a.example.test:443", "api.openai.com").await);
}

/// Returns once the gateway has taken the client's silence for another protocol, and has dialled the server.
async fn after_a_pause(lab: &mut Lab, dev: &Space, start: &[u8]) -> (TcpStream, TcpStream) {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    lab.change("upstream/connect_to/allowed.example.test:8443", json!(server.local_addr().unwrap())).await;
    let mut client = dev.tunnel("allowed.example.test:8443").await;
    client.write_all(start).await.unwrap();
    (client, soon(server.accept()).await.unwrap().0)
}

#[tokio::test]
async fn a_pause_skips_no_check() {
    let (mut lab, dev) = start(fenced()).await;
    let (client, mut server) = after_a_pause(&mut lab, &dev, b"").await;
    let mut late =
        Connection::over(dev.handshake(client, "allowed.example.test", Version::HTTP_11).await, Version::HTTP_11).await;
    late.call(get("https://other.example.test:8443/")).await.refused(421, "host_mismatch");
    assert!(is_closed(&mut server).await);

    let (mut client, mut server) = after_a_pause(&mut lab, &dev, b"GET").await;
    soon(server.read_exact(&mut [0; 3])).await.unwrap();
    client.write_all(b" / HTTP/1.1\r\nHost: other.example.test\r\n\r\n").await.unwrap();
    assert!(is_closed(&mut server).await);
}

#[tokio::test]
async fn a_server_may_speak_first_and_its_starttls_is_held_to_the_name() {
    let (mut lab, dev) = start(fenced()).await;
    for (name, expected) in [("allowed.example.test", true), ("other.example.test", false)] {
        let (mut client, mut server) = after_a_pause(&mut lab, &dev, b"").await;
        server.write_all(b"220").await.unwrap();
        soon(client.read_exact(&mut [0; 3])).await.unwrap();
        client.write_all(b"STARTTLS\r\n").await.unwrap();
        soon(server.read_exact(&mut [0; 10])).await.unwrap();
        let (client, _) =
            tokio::join!(dev.try_handshake(client, name, Version::HTTP_11), StandIn::acceptor(&[]).accept(server));
        assert_eq!(client.is_ok(), expected, "{name}");
    }
}
