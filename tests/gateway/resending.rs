//! What an upstream says it did not process is sent again, and nothing else is.

use http::Version;
use serde_json::json;

use crate::lab::*;

pub(crate) async fn before(ending: Ending) -> (Lab, Space, RetiringServer) {
    let server = RetiringServer::start(ending).await;
    let lab = Lab::start_with(|lab| lab.set("upstream/connect_to/api.stripe.com:443", json!(server.address))).await;
    let dev = lab.space("dev").await;
    (lab, dev, server)
}

/// Posts each number once, from 32 clients that reconnect when a reply tells them to, and checks what arrived.
pub(crate) async fn assert_each_post_arrives_once(space: &Space, server: &RetiringServer, count: usize) {
    let body = |number: usize| format!("{number:08}").repeat(if number.is_multiple_of(50) { 20_000 } else { 20 });
    let client = async |first: usize| {
        let mut connection = space.connect("api.stripe.com", Version::HTTP_11).await;
        for number in (first..count).step_by(32) {
            let reply = connection.call(post(STRIPE, body(number)).bearer(&space["STRIPE_API_KEY"])).await.ok();
            if reply.headers.contains_key("connection") {
                connection = space.connect("api.stripe.com", Version::HTTP_11).await;
            }
        }
    };
    futures_util::future::join_all((0..32).map(client)).await;
    let mut processed = server.processed.lock();
    processed.sort();
    assert_eq!(processed.len(), count);
    assert!(processed.iter().enumerate().all(|(number, arrived)| *arrived == body(number).as_bytes()));
}

#[tokio::test]
async fn posts_that_cross_with_a_goaway_arrive_once() {
    let (_lab, dev, server) = before(Ending::GoAwayAfter(40)).await;
    assert_each_post_arrives_once(&dev, &server, 800).await;
}

#[tokio::test]
async fn a_refused_stream_is_sent_again_unless_too_much_of_it_is_gone() {
    let (_lab, dev, server) = before(Ending::RefuseStream).await;
    for body in [Vec::new(), b"small".to_vec(), vec![b'a'; 1 << 20]] {
        dev.call(post(STRIPE, body.clone())).await.ok();
        assert_eq!(server.processed.lock().drain(..).collect::<Vec<_>>(), [body]);
    }
    dev.call(post(STRIPE, vec![b'a'; 8 << 20])).await.refused(502, "upstream_failed");
    assert!(server.processed.lock().is_empty());
}

#[tokio::test]
async fn a_request_that_may_have_been_processed_is_not_sent_again() {
    let (_lab, dev, server) = before(Ending::CloseUnanswered).await;
    for call in [post(STRIPE, "once"), request("DELETE", STRIPE, Body::default())] {
        let reply = dev.call(call).await.refused(502, "upstream_failed");
        assert!(!reply.text().contains("not a result of an error"));
        assert_eq!(server.processed.lock().drain(..).count(), 1);
    }
}
