//! Starting, staying up and stopping.

use http::Version;
use rustix::process::Signal;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use crate::lab::*;

#[tokio::test]
async fn sigterm_lets_open_requests_finish_and_then_exits() {
    let mut lab = Lab::start_with(|lab| lab.set("proxy/drain_timeout", json!("1h"))).await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/events"));
    let _idle = (dev.connect("api.stripe.com", Version::HTTP_2).await, dev.tls("api.stripe.com").await);
    let _silent = (TcpStream::connect(&dev.proxy).await.unwrap(), dev.tunnel("api.stripe.com:443").await);
    let (response, feed) = tokio::join!(dev.send(get("https://api.openai.com/events")), inbox.stream());
    lab.admin(get("/readyz")).await.ok();

    lab.signal(Signal::TERM);
    eventually("it turns unready", async || lab.admin(get("/readyz")).await.status == 503).await;
    feed.send("the end").await;
    drop(feed);
    assert_eq!(Reply::read(response).await.text(), "the end");
    assert!(lab.exit_status().await.success());
    assert_eq!(lab.audit_lines()[0]["complete"], true);
    assert_has(&lab.cli(&["reload"]).await.failure(), &["no gateway is running"]);
}

#[tokio::test]
async fn the_deadline_or_a_second_signal_ends_what_is_left_and_audits_it() {
    // One worker has a scheduler of its own.
    for (deadline, signals_again, workers) in [("200ms", false, 2), ("200ms", false, 1), ("1h", true, 2)] {
        let mut lab = Lab::start_with(|lab| {
            lab.set("proxy/drain_timeout", json!(deadline));
            lab.set("proxy/workers", json!(workers));
        })
        .await;
        let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/events"));
        let (response, _feed) = tokio::join!(dev.send(get("https://api.openai.com/events")), inbox.stream());
        let _tunnel = dev.tunnel("a.example.test:443").await;
        lab.signal(Signal::TERM);
        if signals_again {
            eventually("it drains", async || lab.log().contains("draining")).await;
            lab.signal(Signal::INT);
        }
        assert!(lab.exit_status().await.success());
        assert!(next_chunk(&mut response.into_body()).await.is_err());
        assert_eq!(lab.audit_lines().iter().map(|line| &line["complete"]).collect::<Vec<_>>(), [false, false]);
    }
}

#[tokio::test]
async fn a_port_or_state_folder_in_use_gets_one_clear_line() {
    let mut lab = Lab::start().await;
    let error = lab.cli(&["serve"]).await.failure();
    assert!(error.contains("another gateway is using") && error.lines().count() == 1, "{error}");
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = taken.local_addr().unwrap().to_string();
    lab.set("admin/listen", json!(address));
    lab.write_config();
    let error = lab.cli(&["serve"]).await.failure();
    assert_has(&error, &[&address, "admin.listen", "in use"]);
    assert_eq!(error.lines().count(), 1);
}
