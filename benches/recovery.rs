//! What the gateway still holds after abuse and reloads: `cargo bench --bench recovery`.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a benchmark reports and stops")]

#[allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]
mod rig;

use std::time::Duration;

use rig::lab::*;
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let lab = Lab::start_with(|lab| {
        lab.set("proxy/transparent", json!("127.0.0.1:0"));
        lab.set("spaces/ci/addresses", json!(["127.0.0.5"]));
    })
    .await;
    let dev = lab.space("dev").await;
    println!("| After round | Resident memory | Descriptors |\n|---|---|---|");
    for round in 0..=40 {
        for _ in 0..if round == 0 { 0 } else { 200 } {
            abuse(&lab, &dev).await;
            lab.ask("POST", "/reload", Value::Null).await;
        }
        dev.call(get(STRIPE)).await.ok();
        tokio::time::sleep(Duration::from_secs(2)).await;
        println!("| {round} | {:.1} MiB | {} |", lab.memory("VmRSS") as f64 / 1024.0, lab.descriptors());
    }
}
