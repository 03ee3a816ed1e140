//! CPU per request with two workers, against one: `cargo bench --bench workers`.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a benchmark reports and stops")]

#[allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]
mod rig;

use http::Version;
use rig::*;
use serde_json::json;

/// The difference is small beside the machine's drift, so this takes more runs than the other benchmarks.
const RUNS: usize = 20;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (core, origin) = (split_cores(), start_origin().await);
    let both = format!("{},{core}", rustix::thread::sched_getcpu());
    println!("| µs of CPU per request | One worker | Two | Ratio |\n|---|---|---|---|");
    for (title, cores) in [("On one core", core.to_string()), ("On that core and the client's", both)] {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..RUNS {
            let mut loads = Vec::new();
            for workers in [1, 2] {
                let mut lab = prepare_lab(origin).await;
                lab.set("proxy/workers", json!(workers));
                let proxy = Proxy::moatgate(lab, &cores).await;
                let mut connections = proxy.client.warm_connections(64, Version::HTTP_11).await;
                proxy.client.keep_busy(&mut connections, 100).await;
                loads.push((proxy, connections));
            }
            for _ in 0..3 {
                for ((proxy, connections), samples) in loads.iter_mut().zip(&mut samples) {
                    samples
                        .push(proxy.cpu_during(proxy.client.keep_busy(connections, 150)).await * 1e6 / (64.0 * 150.0));
                }
            }
        }
        let ratio = ratio_with_spread(&samples[1], &samples[0]);
        println!("| {title} | {} | {} | {ratio} |", with_spread(&samples[0]), with_spread(&samples[1]));
    }
}
