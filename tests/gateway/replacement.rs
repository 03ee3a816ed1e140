//! Replacing a running gateway with a new process.

use http::Version;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    lab::*,
    resending::{assert_each_post_arrives_once, before},
};

async fn posts_arrive_once_through_replacements(count: usize) {
    let (mut lab, dev, server) = before(Ending::GoAwayAfter(100)).await;
    let replacing = async {
        for quarter in 1..=3 {
            while server.processed.lock().len() < count * quarter / 5 {
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
            let mut old = lab.serve_beside(&["--replace"]).await;
            assert!(soon(old.wait()).await.unwrap().success());
        }
    };
    tokio::join!(assert_each_post_arrives_once(&dev, &server, count), replacing);
    eventually("each has its audit line", async || lab.audit_lines().len() == count).await;
}

#[tokio::test]
async fn no_post_fails_or_arrives_twice() {
    posts_arrive_once_through_replacements(2000).await;
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn none_of_20_000_posts_fails_or_arrives_twice() {
    posts_arrive_once_through_replacements(20_000).await;
}

#[tokio::test]
async fn streams_outlive_two_replacements_and_still_answer_to_changes() {
    let mut lab = Lab::start_with(|lab| lab.set("proxy/drain_timeout", json!("1ms"))).await;
    let (dev, dev2, mut inbox) = (lab.space("dev").await, lab.space("dev2").await, lab.upstream.inbox("/events"));
    let mut open = async |space: &Space, host: &str, key: &str| {
        tokio::join!(space.send(get(&format!("https://{host}/events")).bearer(&space[key])), inbox.stream())
    };
    let (mut kept, feed) = open(&dev, "api.openai.com", "OPENAI_API_KEY").await;
    let (mut disconnected, _feed) = open(&dev, "api.stripe.com", "STRIPE_API_KEY").await;
    let (mut rotated, _feed) = open(&dev2, "api.openai.com", "OPENAI_API_KEY").await;
    let mut idle = dev.connect("api.stripe.com", Version::HTTP_2).await;

    let mut oldest = lab.serve_beside(&["--replace"]).await;
    let mut older = lab.serve_beside(&["--replace"]).await;
    assert!(soon(older.wait()).await.unwrap().success());
    idle.call(get(STRIPE)).await.ok();
    lab.ask("POST", "/spaces/dev2/rotate", Value::Null).await;
    assert!(next_chunk(rotated.body_mut()).await.is_err());
    lab.change("teams/acme/integrations/stripe", Value::Null).await;
    assert!(next_chunk(disconnected.body_mut()).await.is_err());

    feed.send("still open\n").await;
    assert_eq!(next_chunk(kept.body_mut()).await.unwrap().unwrap(), "still open\n");
    drop((feed, kept));
    assert!(soon(oldest.wait()).await.unwrap().success());
    lab.reload().await;
}

#[tokio::test]
async fn every_older_process_follows_the_config_file_of_the_newest() {
    let mut lab = Lab::start().await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/events"));
    let mut open = async |host: &str, key: &str| {
        tokio::join!(dev.send(get(&format!("https://{host}/events")).bearer(&dev[key])), inbox.stream())
    };
    let (mut of_oldest, _feed) = open("api.stripe.com", "STRIPE_API_KEY").await;
    let _oldest = lab.serve_beside(&["--replace"]).await;
    let _keeps_older_running = open("api.openai.com", "OPENAI_API_KEY").await;
    let _older = lab.serve_beside(&["--replace"]).await;

    let unchanged = std::fs::read(lab.path("moatgate.toml")).unwrap();
    lab.set("teams/acme/integrations/stripe", Value::Null);
    lab.write_config();
    std::fs::rename(lab.path("moatgate.toml"), lab.path("new.toml")).unwrap();
    std::fs::write(lab.path("moatgate.toml"), unchanged).unwrap();
    let _newest = lab.moatgate().args(["serve", "--replace", "-c", "new.toml"]).kill_on_drop(true).spawn().unwrap();
    assert!(next_chunk(of_oldest.body_mut()).await.is_err());
}

#[tokio::test]
async fn a_gateway_that_stops_while_its_successor_starts_leaves_the_state_folder_to_it() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let mut lab = Lab::start().await;
    let mut successor = tokio::net::UnixStream::connect(lab.path("state/handover.sock")).await.unwrap();
    successor.write_u8(b'R').await.unwrap();
    soon(successor.read_u8()).await.unwrap();
    lab.signal(Signal::TERM);
    assert!(lab.exit_status().await.success() && lab.path("state/admin.address").exists());
}

#[tokio::test]
async fn a_successor_that_cannot_start_changes_nothing() {
    let mut lab = Lab::start().await;
    let dev = lab.space("dev").await;
    lab.set("audit/file", json!("missing/audit.jsonl"));
    lab.write_config();
    assert_has(&lab.cli(&["serve", "--replace"]).await.failure(), &["cannot open"]);
    dev.call_stripe().await.ok();
    lab.change("audit/file", json!("audit.jsonl")).await;
}

#[tokio::test]
async fn a_new_gateway_can_start_while_the_old_one_drains() {
    let mut lab = Lab::start_with(|lab| lab.set("proxy/drain_timeout", json!("1h"))).await;
    let (dev, mut inbox) = (lab.space("dev").await, lab.upstream.inbox("/events"));
    let (response, feed) = tokio::join!(dev.send(get("https://api.openai.com/events")), inbox.stream());
    lab.signal(Signal::TERM);
    eventually("its port is closed", async || tokio::net::TcpStream::connect(&dev.proxy).await.is_err()).await;
    lab.set("proxy/listen", json!(dev.proxy));
    lab.set("admin/listen", json!(lab.admin_address()));
    let mut old = lab.serve_beside(&[]).await;
    dev.call_stripe().await.ok();
    feed.send("the end").await;
    drop(feed);
    assert_eq!(Reply::read(response).await.text(), "the end");
    assert!(soon(old.wait()).await.unwrap().success());
    lab.reload().await;
}

#[tokio::test]
async fn sigusr2_starts_the_successor_and_tells_systemd_its_process() {
    let mut lab = Lab::prepare().await;
    let systemd = tokio::net::UnixDatagram::bind(lab.path("notify")).unwrap();
    let mut command = lab.moatgate();
    command.env("NOTIFY_SOCKET", lab.path("notify")).args(["serve", "-c", "moatgate.toml"]);
    lab.serve_by(command).await;
    let dev = lab.space("dev").await;
    lab.signal(Signal::USR2);
    let successor = loop {
        let mut message = Vec::with_capacity(256);
        soon(systemd.recv_buf(&mut message)).await.unwrap();
        if let Some(process) = String::from_utf8(message).unwrap().strip_prefix("MAINPID=") {
            break Pid::from_raw(process.trim().parse().unwrap()).unwrap();
        }
    };
    let (exit, reply) = (lab.exit_status().await, dev.call_stripe().await);
    kill_process(successor, Signal::KILL).unwrap();
    assert!(exit.success() && reply.status == 200);
}
