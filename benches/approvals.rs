//! What 1,000 held requests cost the gateway, and other traffic: `cargo bench --bench approvals`.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a benchmark reports and stops")]

#[allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]
mod rig;

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::Version;
use rig::{lab::*, percentile};
use serde_json::json;

const SPACES: usize = 50;
const EACH: usize = 20;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let ruled = Ruled::asking("10m").await;
    let (lab, mut held) = (&ruled.lab, Vec::new());
    let mut spaces = Vec::new();
    for number in 0..SPACES {
        spaces.push(lab.new_space(&format!("space-{number}"), "web").await);
    }
    println!("| | Another space's median | Its 99th percentile | Memory |\n|---|---|---|---|");
    measure(&ruled).await;
    println!("| None held | {} |", measure(&ruled).await);

    for space in &spaces {
        for number in 0..EACH {
            let request = refund_of(space, &format!("amount={number:01000}"));
            let mut connection = space.connect("api.stripe.com", Version::HTTP_11).await;
            held.push(tokio::spawn(async move { connection.try_send(request).await.unwrap().status() }));
        }
    }
    let approvals = lab.pending(SPACES * EACH).await;
    println!("| {} held, each with its own connection and 1 KB | {} |", approvals.len(), measure(&ruled).await);

    for approval in &approvals {
        lab.ask("POST", &path_of(approval), json!({"decision": "allow"})).await;
    }
    assert!(join_all(held).await.into_iter().all(|status| status.unwrap() == 200));
    println!("| All allowed and sent | {} |", measure(&ruled).await);
}

/// Sends one request after another on one connection, for five seconds.
async fn measure(ruled: &Ruled) -> String {
    let mut connection = ruled.one.connect("api.stripe.com", Version::HTTP_11).await;
    let (mut micros, end) = (Vec::new(), Instant::now() + Duration::from_secs(5));
    while Instant::now() < end {
        let start = Instant::now();
        connection.call(get(STRIPE).bearer(&ruled.one["STRIPE_API_KEY"])).await.ok();
        micros.push(start.elapsed().as_secs_f64() * 1e6);
        ruled.lab.upstream.forget();
    }
    let [median, tail] = [50, 99].map(|percent| percentile(micros.clone(), percent));
    format!("{median:.0} µs | {tail:.0} µs | {} MiB", ruled.lab.memory("VmRSS") >> 10)
}
