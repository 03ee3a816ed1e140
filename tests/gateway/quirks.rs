//! HTTP that is unusual, and that other proxies pass.

use std::future::ready;

use http::Version;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::lab::*;

/// Sends a request line and headers to the proxy listener.
async fn send_raw(space: &Space, start: &str) -> TcpStream {
    let (login, _) = space["HTTPS_PROXY"].trim_start_matches("http://").split_once('@').unwrap();
    let (user, password) = login.split_once(':').unwrap();
    let mut stream = TcpStream::connect(&space.proxy).await.unwrap();
    let head = format!("{start}\r\nProxy-Authorization: {}\r\n\r\n", basic(user, password));
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

#[tokio::test]
async fn a_client_that_half_closes_gets_its_reply_and_one_that_gives_up_ends_the_request() {
    let lab = Lab::start().await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/slow"));
    let mut stream = send_raw(&dev, "GET https://a.example.test/slow HTTP/1.1").await;
    stream.shutdown().await.unwrap();
    inbox.next().await.answer.send(respond(200, "answer")).ok().unwrap();
    let mut reply = String::new();
    soon(stream.read_to_string(&mut reply)).await.unwrap();
    assert!(reply.ends_with("answer"), "{reply}");

    let stream = send_raw(&dev, "GET https://a.example.test/slow HTTP/1.1").await;
    let mut pending = inbox.next().await;
    tokio::time::sleep(std::time::Duration::from_millis(700)).await;
    drop(stream);
    soon(pending.answer.closed()).await;
}

#[tokio::test]
async fn a_websocket_may_be_asked_for_by_its_own_scheme() {
    let lab = Lab::start().await;
    let start =
        "GET wss://a.example.test/socket HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade";
    read_head(&mut send_raw(&lab.space("dev").await, start).await).await;
    assert_eq!(lab.upstream.last().header("upgrade"), "websocket");
    assert_eq!(lab.upstream.last().host, "a.example.test");
}

#[tokio::test]
async fn header_names_keep_their_case_where_no_key_is_added() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let lab = Lab::start_with(|lab| {
        lab.set("upstream/connect_to/soap.example.test:443", json!(server.local_addr().unwrap()));
        lab.set(&format!("{BASE}/network"), json!({"allow": ["soap.example.test"]}));
    })
    .await;
    let dev = lab.space("dev").await;
    let (ran, ()) = tokio::join!(dev.sh("curl -si --http1.1 -H 'SOAPAction: a' https://soap.example.test/"), async {
        let mut stream = StandIn::acceptor(&[]).accept(soon(server.accept()).await.unwrap().0).await.unwrap();
        assert_has(&read_head(&mut stream).await, &["SOAPAction: a"]);
        stream.write_all(b"HTTP/1.1 200 OK\r\nX-Session-ID: 1\r\nContent-Length: 0\r\n\r\n").await.unwrap();
    });
    assert_has(&ran.success(), &["X-Session-ID: 1"]);
}

#[tokio::test]
async fn many_header_fields_pass_and_too_many_are_refused_in_words() {
    let lab = Lab::start().await;
    let mut connection = lab.space("dev").await.connect("api.stripe.com", Version::HTTP_11).await;
    let with_fields = |count| (0..count).fold(get(STRIPE), |request, n| request.with(&format!("x-{n}"), "1"));
    connection.call(with_fields(200)).await.ok();
    assert_has(&connection.call(with_fields(500)).await.refused(431, "limit_exceeded").text(), &["400 header fields"]);
}

#[tokio::test]
async fn raw_deflate_and_codings_that_name_no_compression_are_masked_too() {
    let lab = Lab::start().await;
    let (dev, key) = (lab.space("dev").await, lab.real["stripe"].clone());
    let length = key.len() as u16;
    let stored_block = [&[1][..], &length.to_le_bytes(), &(!length).to_le_bytes(), key.as_bytes()].concat();
    for (coding, body) in
        [("deflate", stored_block), ("None", key.clone().into()), ("UTF-8, identity", key.clone().into())]
    {
        lab.upstream.route("/coded", move |_| ready(respond(200, body.clone()).with("content-encoding", coding)));
        let reply = dev.call(get("https://api.stripe.com/coded").bearer(&dev["STRIPE_API_KEY"])).await;
        assert_eq!(reply.ok().text(), "*".repeat(key.len()), "{coding}");
    }
}

#[tokio::test]
async fn proxy_status_has_the_standard_error_for_a_bad_certificate_and_a_private_address() {
    let lab = Lab::start().await;
    let (dev, private) = (lab.space("dev").await, format!("http://{}/", lab.upstream.plain_address));
    for (url, error) in [("https://api.hetzner.com/", "tls_certificate_error"), (&private, "destination_ip_prohibited")]
    {
        assert_has(dev.call(get(url)).await.headers["proxy-status"].to_str().unwrap(), &[&format!("error={error};")]);
    }
}

#[tokio::test]
async fn a_placeholder_in_basic_auth_becomes_the_key_in_the_services_own_place() {
    let lab = Lab::start_with(|lab| {
        let api = "teams/acme/ai_profiles/main/custom_apis/maps";
        lab.set(api, json!({"base_url": "https://maps.example.test", "query": "k"}));
        lab.connect(&format!("{api}/key"), "maps");
    })
    .await;
    let dev = lab.space("dev").await;
    for (service, header) in
        [("anthropic", "x-api-key"), ("openai", "authorization"), ("search", "x-search-key"), ("maps", "")]
    {
        let name = service.to_uppercase();
        dev.sh(&format!("curl -sSf -u user:${name}_API_KEY ${name}_BASE_URL/path?a=1")).await.success();
        let seen = lab.upstream.last();
        let place = if header.is_empty() { seen.target.clone() } else { seen.header(header) };
        assert!(place.ends_with(&lab.real[service]) && !seen.header("authorization").contains("Basic"), "{place}");
    }
}

#[tokio::test]
async fn raw_deflate_has_one_member_only() {
    let lab = Lab::start().await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/coded"));
    let (feed, body) = streamed();
    let (mut response, _) =
        tokio::join!(dev.send(get("https://api.stripe.com/coded").bearer(&dev["STRIPE_API_KEY"])), async {
            inbox.next().await.answer.send(http::Response::new(body).with("content-encoding", "deflate"))
        });
    feed.send([3, 0].repeat(1000)).await;
    assert!(next_chunk(response.body_mut()).await.is_err());
}
