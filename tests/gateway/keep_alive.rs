//! An HTTP/1.1 connection between its requests, when the gateway has given back its buffers.

use std::time::Duration;

use http::Version;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::lab::*;

const REQUEST: &str = "GET /sized HTTP/1.1\r\nhost: api.stripe.com\r\n\r\n";

async fn start(reply_length: usize) -> Lab {
    let lab = Lab::start_with(|lab| lab.set("limits", json!({"idle_timeout": "2s"}))).await;
    lab.upstream.route("/sized", move |_| async move { respond(200, vec![b'x'; reply_length]) });
    lab
}

async fn read_reply(stream: &mut (impl AsyncRead + Unpin), length: usize) {
    assert_has(&read_head(stream).await, &["HTTP/1.1 200", &format!("content-length: {length}")]);
    let mut body = vec![0; length];
    soon(stream.read_exact(&mut body)).await.unwrap();
    assert!(body.iter().all(|byte| *byte == b'x'));
}

#[tokio::test]
async fn the_start_of_the_next_request_is_kept_wherever_it_breaks_off() {
    let lab = start(5).await;
    let mut stream = lab.space("dev").await.tls("api.stripe.com").await;
    for length in 0..=REQUEST.len() {
        let (early, late) = REQUEST.split_at(length);
        stream.write_all([REQUEST, early].concat().as_bytes()).await.unwrap();
        read_reply(&mut stream, 5).await;
        stream.write_all(late.as_bytes()).await.unwrap();
        read_reply(&mut stream, 5).await;
    }
    assert_eq!(lab.upstream.connections(), 1);
}

#[tokio::test]
async fn replies_that_wait_for_a_late_reader_arrive_whole() {
    const LENGTH: usize = 300_000;
    let lab = start(LENGTH).await;
    let mut stream = lab.space("dev").await.tls("api.stripe.com").await;
    stream.write_all(REQUEST.repeat(40).as_bytes()).await.unwrap();
    for _ in 0..40 {
        tokio::time::sleep(Duration::from_millis(20)).await;
        read_reply(&mut stream, LENGTH).await;
    }
}

#[tokio::test]
async fn each_request_restarts_the_idle_time_out_and_half_a_head_does_not() {
    let lab = start(5).await;
    let dev = lab.space("dev").await;
    let (mut silent, mut trickling) = (dev.tls("api.stripe.com").await, dev.tls("api.stripe.com").await);
    for _ in 0..6 {
        tokio::time::sleep(Duration::from_millis(500)).await;
        for stream in [&mut silent, &mut trickling] {
            stream.write_all(REQUEST.as_bytes()).await.unwrap();
            read_reply(stream, 5).await;
        }
    }
    trickling.write_all(b"GET /").await.unwrap();
    soon(async {
        while trickling.write_all(b"a").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    })
    .await;
    assert!(is_closed(&mut silent).await);
}

#[tokio::test]
async fn a_blank_line_after_a_request_does_not_hold_up_a_shutdown() {
    let mut lab = Lab::start_with(|lab| lab.set("proxy/drain_timeout", json!("1h"))).await;
    lab.upstream.route("/sized", |_| async { respond(200, "x") });
    let (dev, mut streams) = (lab.space("dev").await, Vec::new());
    for (early, late) in [("\r\n", ""), ("", "\r\n")] {
        let stream = streams.push_mut(dev.tls("api.stripe.com").await);
        for _ in 0..2 {
            stream.write_all([REQUEST, early].concat().as_bytes()).await.unwrap();
            read_reply(stream, 1).await;
            stream.write_all(late.as_bytes()).await.unwrap();
        }
    }
    lab.signal(Signal::TERM);
    assert!(lab.exit_status().await.success());
}

#[tokio::test]
async fn a_worker_borrows_anothers_upstream_connection_until_it_is_busy() {
    let lab = start(5).await;
    let (dev, mut connections) = (lab.space("dev").await, Vec::new());
    // Connections that stay open are spread over both workers.
    for _ in 0..8 {
        let connection = connections.push_mut(dev.connect("api.stripe.com", Version::HTTP_11).await);
        connection.call(get("https://api.stripe.com/sized")).await.ok();
    }
    assert_eq!(lab.upstream.connections(), 1);
    for turn in 0..400 {
        connections[turn % 8].call(get("https://api.stripe.com/sized")).await.ok();
    }
    assert_eq!(lab.upstream.connections(), 2);
}
