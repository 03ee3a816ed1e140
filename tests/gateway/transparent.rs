//! Clients that know of no proxy, load balancers in front, and TLS on the proxy listener.

use std::net::SocketAddr;

use http::Version;
use ppp::v2::{self, Builder, Command, Protocol};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::lab::*;

const DEV: &str = "127.0.0.5";
const CI: &str = "127.0.0.6";
const BALANCER: &str = "127.0.0.9";

async fn start() -> (Lab, Space) {
    let lab = Lab::start_with(|lab| {
        lab.set("proxy/transparent", json!("127.0.0.1:0"));
        lab.set("proxy/load_balancers", json!([BALANCER, CI]));
        lab.set("spaces/dev/addresses", json!([DEV]));
        lab.set("spaces/ci/addresses", json!([CI]));
    })
    .await;
    let dev = lab.space("dev").await;
    (lab, dev)
}

async fn through_balancer(from: &str, listener: &str, client: &str, destination: SocketAddr) -> TcpStream {
    let ends = (SocketAddr::new(client.parse().unwrap(), 40_000), destination);
    let header = Builder::with_addresses(v2::Version::Two | Command::Proxy, Protocol::Stream, ends).build().unwrap();
    let mut stream = connect_from(from, listener).await;
    stream.write_all(&header).await.unwrap();
    stream
}

#[tokio::test]
async fn each_address_gets_its_own_grants_over_tls_and_plain_http() {
    let (lab, dev) = start().await;
    let call = async |from, host: &str, version| {
        let tls = dev.handshake(connect_from(from, &lab.transparent_address()).await, host, version).await;
        Connection::over(tls, version).await.call(get(&format!("https://{host}/")).bearer(&dev["STRIPE_API_KEY"])).await
    };
    call(CI, "api.stripe.com", Version::HTTP_11).await.refused(403, "wrong_placeholder");
    call(DEV, "a.example.test", Version::HTTP_11).await.ok();
    lab.audited(json!({"host": "a.example.test", "decision": "tunnelled", "space": "dev"})).await;
    lab.assert_no_key_sent();
    call(DEV, "api.stripe.com", Version::HTTP_2).await.ok();
    assert_has(&lab.upstream.last().credential(), &[&lab.real["stripe"]]);

    let plain =
        async |from| Connection::over(connect_from(from, &lab.transparent_address()).await, Version::HTTP_11).await;
    let mut connection = plain(DEV).await;
    connection.call(get("http://a.example.test/")).await.ok();
    connection
        .call(get("http://api.stripe.com/").bearer(&dev["STRIPE_API_KEY"]))
        .await
        .refused(403, "insecure_transport");
    let with_login = get("http://a.example.test/").with("proxy-authorization", &lab.space("dev2").await.login);
    plain("127.0.0.7").await.call(with_login).await.refused(403, "identity_required");
}

#[tokio::test]
async fn a_client_hello_may_come_in_many_records_and_packets() {
    let (lab, dev) = start().await;
    let (client, mut relay) = tokio::io::duplex(1 << 16);
    let mut gateway = connect_from(DEV, &lab.transparent_address()).await;
    gateway.set_nodelay(true).unwrap();
    tokio::spawn(async move {
        let mut record = [0; 5];
        relay.read_exact(&mut record).await.unwrap();
        let mut hello = vec![0; u16::from_be_bytes([record[3], record[4]]).into()];
        relay.read_exact(&mut hello).await.unwrap();
        for piece in hello.chunks(100) {
            for part in [&record[..3], &[0, piece.len() as u8], piece] {
                gateway.write_all(part).await.unwrap();
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
        }
        let ((mut from_client, mut to_client), (mut from, mut to)) = (tokio::io::split(relay), gateway.split());
        let _ = tokio::join!(tokio::io::copy(&mut from_client, &mut to), tokio::io::copy(&mut from, &mut to_client));
    });
    let tls = dev.try_handshake(client, "api.stripe.com", Version::HTTP_11).await.unwrap();
    Connection::over(tls, Version::HTTP_11).await.call(get(STRIPE).bearer(&dev["STRIPE_API_KEY"])).await.ok();
}

#[tokio::test]
async fn the_gateway_is_never_its_own_destination() {
    let (mut lab, dev) = start().await;
    let own = lab.transparent_address();
    lab.set("upstream/allow_private", json!(["127.0.0.0/8"]));
    lab.change("upstream/connect_to/loop.test:443", json!(own)).await;
    assert!(dev.try_handshake(connect_from(DEV, &own).await, "loop.test", Version::HTTP_11).await.is_err());
    lab.audited(json!({"host": "loop.test", "reason": "private_address"})).await;
    assert!(dev.try_handshake(connect_from(DEV, &own).await, "127.0.0.1", Version::HTTP_11).await.is_err());
    lab.audited(json!({"space": "dev", "reason": "bad_request"})).await;
}

#[tokio::test]
async fn only_a_load_balancer_can_say_who_is_calling() {
    let (lab, dev) = start().await;
    let destination = "127.0.0.9:443".parse().unwrap();
    let stream = through_balancer(BALANCER, &lab.transparent_address(), DEV, destination).await;
    let tls = dev.handshake(stream, "api.stripe.com", Version::HTTP_11).await;
    Connection::over(tls, Version::HTTP_11).await.call(get(STRIPE).bearer(&dev["STRIPE_API_KEY"])).await.ok();
    lab.audited(json!({"peer": DEV, "decision": "injected"})).await;

    let plain = async |stream| {
        let mut connection = Connection::over(stream, Version::HTTP_11).await.in_absolute_form();
        connection.try_send(get("http://a.example.test/")).await.is_ok_and(|response| response.status() == 200)
    };
    assert!(plain(through_balancer(BALANCER, &dev.proxy, DEV, destination).await).await);
    assert!(!plain(through_balancer(CI, &dev.proxy, DEV, destination).await).await);
    assert!(!plain(connect_from(BALANCER, &dev.proxy).await).await);
}

#[tokio::test]
async fn other_protocols_are_tunnelled_under_the_same_rules_whoever_speaks_first() {
    let (mut lab, dev) = start().await;
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let destination = server.local_addr().unwrap();
    let open = async |lab: &Lab| through_balancer(BALANCER, &lab.transparent_address(), DEV, destination).await;
    assert!(is_closed(&mut open(&lab).await).await);
    lab.audited(json!({"port": destination.port(), "reason": "private_address"})).await;

    lab.set("upstream/allow_private", json!(["127.0.0.1"]));
    for network in [json!({}), json!({"allow": ["127.0.0.1"]})] {
        lab.change(&format!("{BASE}/network"), network).await;
        for (greeting, by_connect) in [("", false), ("SSH-2.0-x\r\n", false), ("", true), ("SSH-2.0-x\r\n", true)] {
            let mut client = if by_connect {
                let mut stream = connect_from(DEV, &dev.proxy).await;
                stream.write_all(format!("CONNECT {destination} HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
                read_head(&mut stream).await;
                stream
            } else {
                open(&lab).await
            };
            client.write_all(greeting.as_bytes()).await.unwrap();
            let (mut accepted, mut heard) = (soon(server.accept()).await.unwrap().0, vec![0; greeting.len()]);
            accepted.read_exact(&mut heard).await.unwrap();
            accepted.write_u8(220).await.unwrap();
            assert_eq!((soon(client.read_u8()).await.unwrap(), &heard[..]), (220, greeting.as_bytes()));
        }
    }
    lab.change(&format!("{BASE}/network"), json!({"allow": ["a.example.test"]})).await;
    assert!(is_closed(&mut open(&lab).await).await);
    lab.audited(json!({"port": destination.port(), "decision": "refused", "reason": "host_not_allowed"})).await;
}

#[tokio::test]
async fn an_https_proxy_url_works_for_curl_git_and_base_urls() {
    let mut lab = Lab::start().await;
    lab.upstream.github().create("acme/app", "").await;
    let port = lab.space("dev").await.proxy.replace("127.0.0.1:", "");
    lab.change("proxy/advertise", json!(format!("https://localhost:{port}"))).await;
    let dev = lab.space("dev").await;
    assert!(dev["HTTPS_PROXY"].starts_with("https://dev:") && dev["OPENAI_BASE_URL"].starts_with("https://localhost:"));
    let script = format!(
        "curl -fsS --proxy-cacert $SSL_CERT_FILE -u $STRIPE_API_KEY: {STRIPE}; git clone -q https://github.com/acme/app; \
         curl -fsS -H \"Authorization: Bearer $OPENAI_API_KEY\" $OPENAI_BASE_URL/models"
    );
    dev.sh(&script).await.success();
    assert_has(&lab.upstream.last().credential(), &[&lab.real["openai"]]);
    dev.sh("curl -fsS -x $(echo $HTTPS_PROXY | sed s/https/http/) http://a.example.test/").await.failure();
}
