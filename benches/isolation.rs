//! What `run` and `run --isolate` add to a command's start and end: `cargo bench --bench isolation`.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a benchmark reports and stops")]

#[allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]
mod rig;

use std::time::Instant;

use rig::{lab::*, percentile};

const RUNS: usize = 101;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let laptop = Laptop::new().await;
    laptop.outside("git init -q").await;
    let (mut alone, mut plain, mut isolated) =
        (clean_command("true", &laptop.work), laptop.lab.moatgate(), laptop.isolate(&[]));
    plain.args(["run", "-c", "moatgate.toml", "--", "true"]);
    isolated.arg("true");
    // The lab has one root. A person's machine has about 150, which the gateway reads as it starts.
    for command in [&mut plain, &mut isolated] {
        command.env_remove("SSL_CERT_FILE");
    }
    println!("| Command | Median | 90th percentile |\n|---|---|---|");
    for (name, command) in
        [("true", &mut alone), ("moatgate run -- true", &mut plain), ("moatgate run --isolate -- true", &mut isolated)]
    {
        let mut times = Vec::new();
        for _ in 0..RUNS {
            let start = Instant::now();
            run(command).await.success();
            times.push(start.elapsed().as_secs_f64() * 1e3);
        }
        println!("| `{name}` | {:.0} ms | {:.0} ms |", percentile(times.clone(), 50), percentile(times, 90));
    }
}
