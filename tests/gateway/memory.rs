//! What one space makes the gateway hold is counted against `buffered_per_space`, in both directions.

use bytes::Bytes;
use http::{Response, Version};
use hyper::body::Incoming;
use serde_json::json;

use crate::lab::*;

const HELD: &str = "https://api.stripe.com/held";
/// Each stalled body counts for over half a MiB.
const MOST_STALLED: usize = 64;

async fn start() -> (Lab, Space) {
    let lab = Lab::start_with(|lab| lab.set("limits/buffered_per_space", json!("32MiB"))).await;
    let dev = lab.space("dev").await;
    (lab, dev)
}

async fn assert_only_dev_is_refused(lab: &Lab, refused: Response<Incoming>) {
    assert_has(&Reply::read(refused).await.refused(429, "limit_exceeded").text(), &["limits.buffered_per_space"]);
    lab.space("dev2").await.call(get(STRIPE)).await.ok();
}

async fn assert_recovers(dev: &Space) {
    eventually("the memory is given back", async || dev.call(get(STRIPE)).await.status == 200).await;
}

#[tokio::test]
async fn replies_that_are_not_read_use_it_up() {
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let (lab, dev) = start().await;
        lab.upstream.route("/held", async |_| {
            let (feed, body) = streamed();
            tokio::spawn(async move { while feed.send(Bytes::from_static(&[b' '; 1 << 16])).await {} });
            Response::new(body)
        });
        let mut unread = Vec::new();
        while unread.len() < MOST_STALLED * 2 {
            let mut connection = dev.connect("api.stripe.com", version).await;
            // A reply that finds no room after it has begun is cut.
            let Ok(response) = connection.try_send(get(HELD)).await else { continue };
            if response.status() != 200 {
                assert_only_dev_is_refused(&lab, response).await;
                break;
            }
            unread.push((connection, response));
        }
        assert!((8..MOST_STALLED * 2).contains(&unread.len()), "{}", unread.len());
        drop(unread);
        assert_recovers(&dev).await;
    }
}

#[tokio::test]
async fn streams_that_are_read_use_none() {
    let (lab, dev) = start().await;
    let (mut inbox, mut connection) =
        (lab.upstream.inbox("/held"), dev.connect("api.stripe.com", Version::HTTP_2).await);
    let mut open = Vec::new();
    for _ in 0..MOST_STALLED * 2 {
        open.push(tokio::join!(connection.send(get(HELD).bearer(&dev["STRIPE_API_KEY"])), inbox.stream()));
    }
    for (response, feed) in &mut open {
        feed.send("event\n").await;
        assert_eq!(next_chunk(response.body_mut()).await.unwrap().unwrap(), "event\n");
    }
}

#[tokio::test]
async fn uploads_that_the_upstream_is_not_ready_for_use_it_up() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (mut lab, dev) = start().await;
    lab.change("upstream/connect_to/api.notion.com:443", json!(silent.local_addr().unwrap())).await;
    let (mut feeds, mut uploads) = (Vec::new(), tokio::task::JoinSet::new());
    for _ in 0..MOST_STALLED {
        let ((feed, body), mut connection) = (streamed(), dev.connect("api.notion.com", Version::HTTP_2).await);
        feeds.push(feed);
        uploads.spawn(async move { connection.send(request("PUT", "https://api.notion.com/a", body)).await });
    }
    let first_to_end = soon(uploads.join_next()).await.unwrap().unwrap();
    assert_eq!(first_to_end.status(), 429);
    drop((uploads, feeds));
    assert_recovers(&dev).await;
}

#[tokio::test]
async fn the_heads_of_open_requests_use_it_up() {
    let (lab, dev) = start().await;
    lab.upstream.route("/held", async |_| Response::new(streamed_without_end()));
    let (mut open, padding) = (Vec::new(), "a".repeat(120 << 10));
    let refused = loop {
        let response = dev.send(get(HELD).with("connection", "x-pad").with("x-pad", &padding)).await;
        if response.status() != 200 {
            break response;
        }
        open.push(response);
        assert!(open.len() * padding.len() < 32 << 20);
    };
    assert_only_dev_is_refused(&lab, refused).await;
    drop(open);
    assert_recovers(&dev).await;
}

#[tokio::test]
async fn a_costly_compression_is_not_asked_for_and_counts_if_it_comes() {
    let (lab, dev) = start().await;
    let keyed = |url| get(url).bearer(&dev["STRIPE_API_KEY"]);
    for (offered, sent) in
        [("gzip, deflate, br, zstd", "gzip, deflate"), ("br;q=1, *", "identity"), ("GZIP;q=0.5", "GZIP;q=0.5")]
    {
        dev.call(keyed(STRIPE).with("accept-encoding", offered)).await.ok();
        assert_eq!(lab.upstream.last().header("accept-encoding"), sent);
    }
    dev.call(get(STRIPE).with("accept-encoding", "br")).await.ok();
    assert_eq!(lab.upstream.last().header("accept-encoding"), "br", "a reply without a key is not decoded");

    lab.upstream.route("/held", async |_| Response::new(streamed_without_end()).with("content-encoding", "br"));
    let first = dev.send(keyed(HELD)).await;
    assert_eq!(first.status(), 200);
    assert_only_dev_is_refused(&lab, dev.send(keyed(HELD)).await).await;
}

fn streamed_without_end() -> Body {
    let (feed, body) = streamed();
    std::mem::forget(feed);
    body
}

#[tokio::test]
async fn many_short_headers_count_for_more_than_their_text() {
    let (lab, dev) = start().await;
    lab.upstream.route("/held", async |_| Response::new(streamed_without_end()));
    let mut open = tokio::task::JoinSet::new();
    for _ in 0..40 {
        let call = request("POST", "https://api.github.com/graphql", streamed_without_end()).bearer(&dev["GH_TOKEN"]);
        let call = (0..5000).fold(call, |call, _| call.with("a", ""));
        let mut connection = dev.connect("api.github.com", Version::HTTP_2).await;
        open.spawn(async move { connection.call(call).await });
    }
    soon(open.join_next()).await.unwrap().unwrap().refused(429, "limit_exceeded");
}

#[tokio::test]
async fn downloads_past_the_bound_are_refused_at_their_start_and_cut_nothing() {
    const LENGTH: usize = 4 << 20;
    let (lab, dev) = start().await;
    let mut inbox = lab.upstream.inbox("/held");
    let (mut events, feed) = tokio::join!(dev.send(get(HELD)), inbox.stream());
    lab.upstream.route("/file", async |_| Response::new(full(vec![b' '; LENGTH])));
    let downloads = futures_util::future::join_all((0..40).map(async |_| {
        let mut connection = dev.connect("api.stripe.com", Version::HTTP_2).await;
        (connection.send(get("https://api.stripe.com/file")).await, connection)
    }));
    let (accepted, refused): (Vec<_>, Vec<_>) = downloads.await.into_iter().partition(|(head, _)| head.status() == 200);
    assert!(accepted.len() >= 8 && !refused.is_empty() && refused.iter().all(|(head, _)| head.status() == 429));
    feed.send("event\n").await;
    assert_eq!(next_chunk(events.body_mut()).await.unwrap().unwrap(), "event\n");
    for (response, _connection) in accepted {
        assert_eq!(Reply::read(response).await.body.len(), LENGTH);
    }
}

#[tokio::test]
async fn a_stream_that_is_read_outlives_others_that_use_the_memory_up() {
    let (lab, dev) = start().await;
    let (mut inbox, mut not_reading) =
        (lab.upstream.inbox("/held"), dev.connect_without_reading("api.stripe.com").await);
    let (mut events, feed) = tokio::join!(dev.send(get(HELD)), inbox.stream());
    let mut stalled = Vec::new();
    for _ in 0..MOST_STALLED {
        stalled.push(tokio::join!(not_reading.send(get(HELD)), inbox.stream()));
    }
    for (_, feed) in &stalled {
        feed.send("event\n").await;
    }
    lab.audited(json!({"path": "/held", "reason": "limit_exceeded"})).await;
    for _ in 0..3 {
        feed.send("event\n").await;
        assert_eq!(next_chunk(events.body_mut()).await.unwrap().unwrap(), "event\n");
    }
}
