//! CPU and memory beside nginx, HAProxy and Squid: `cargo bench --bench peers [-- WORK…]`.
//! `MOATGATE_BASELINE=PATH` adds a column for another build of moatgate.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a benchmark reports and stops")]

#[allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]
mod rig;

use std::collections::BTreeMap;

use futures_util::future::join_all;
use http::Version;
use rig::*;

const RUNS: usize = 5;
const TURNS_PER_RUN: usize = 5;
const LONGEST_TURN: std::time::Duration = std::time::Duration::from_secs(50);
const WORK: [(&str, &str); 5] = [
    ("http1", "HTTP/1.1 keep-alive, 1 KiB, 64 connections: µs of CPU per request"),
    ("http2", "The same over HTTP/2"),
    ("handshake", "A full TLS handshake per request: µs of CPU"),
    ("download", "A 256 MiB download: ms of CPU per GiB"),
    ("idle", "KiB of memory per idle TLS connection"),
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (core, origin) = (split_cores(), start_origin().await);
    let asked: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mut names = vec!["moatgate", "nginx", "haproxy", "squid"];
    names.extend(baseline().map(|_| "baseline"));
    println!("| Work | {} | moatgate to the better of nginx and HAProxy |", names.join(" | "));
    println!("|{}", "---|".repeat(names.len() + 2));
    for (work, title) in WORK {
        if !asked.is_empty() && !asked.iter().any(|word| word == work) {
            continue;
        }
        let mut samples: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for _ in 0..RUNS {
            let mut proxies = Vec::new();
            for name in names.iter().filter(|name| (work, **name) != ("http2", "squid")) {
                proxies.push((name, Proxy::start(name, origin, core).await));
            }
            // Turns are short, because the machine's speed drifts. Memory gets one turn, because what
            // a first turn freed would hide the growth in a second.
            for _ in 0..if work == "idle" { 1 } else { TURNS_PER_RUN } {
                for (name, proxy) in &proxies {
                    let measured = tokio::time::timeout(LONGEST_TURN, measure(proxy, work)).await;
                    samples.entry(name).or_default().push(measured.unwrap_or_else(|_| panic!("{name} hung in {work}")));
                }
            }
        }
        let at = |name: &str, percent| percentile(samples[name].clone(), percent);
        let cell = |name: &&str| {
            if !samples.contains_key(name) {
                return "no HTTP/2".to_owned();
            }
            format!("{:.1} ({:.1}–{:.1})", at(name, 50), at(name, 25), at(name, 75))
        };
        let ratio = at("moatgate", 50) / at("nginx", 50).min(at("haproxy", 50));
        println!("| {title} | {} | {ratio:.2} |", names.iter().map(cell).collect::<Vec<_>>().join(" | "));
    }
}

async fn measure(proxy: &Proxy, work: &str) -> f64 {
    let client = &proxy.client;
    let mut warm = client.warm_connections(64, if work == "http2" { Version::HTTP_2 } else { Version::HTTP_11 }).await;
    client.keep_busy(&mut warm, 20).await;
    match work {
        "http1" | "http2" => proxy.cpu_during(client.keep_busy(&mut warm, 150)).await * 1e6 / (64.0 * 150.0),
        "handshake" => {
            let one_after_another = async || {
                for _ in 0..20 {
                    client.warm_connections(1, Version::HTTP_11).await;
                }
            };
            proxy.cpu_during(join_all((0..16).map(|_| one_after_another()))).await * 1e6 / 320.0
        }
        "download" => proxy.cpu_during(client.fetch(&mut warm[0], 256 << 20)).await * 4e3,
        _ => {
            let before = proxy.memory("VmRSS");
            let idle = client.warm_connections(1024, Version::HTTP_11).await;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            proxy.memory("VmRSS").saturating_sub(before) as f64 / idle.len() as f64
        }
    }
}
