//! What `run` and `run --isolate` add to a command's start and end: `cargo bench --bench isolation`.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a benchmark reports and stops")]

#[allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]
mod rig;

use std::{process::Stdio, time::Instant};

use rig::{lab::*, with_spread};
use tokio::io::AsyncReadExt;

const RUNS: usize = 101;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let laptop = Laptop::new().await;
    laptop.outside("git init -q").await;
    let (mut alone, mut plain, mut isolated) =
        (clean_command("echo", &laptop.work), laptop.lab.moatgate(), laptop.isolate(&[]));
    plain.args(["run", "-c", "moatgate.toml", "--", "echo"]);
    isolated.arg("echo");
    // The lab has one root. A person's machine has about 150, which the gateway reads as it starts.
    for command in [&mut plain, &mut isolated] {
        command.env_remove("SSL_CERT_FILE");
    }
    println!("| Command | Until it writes, in ms | Until it has ended |\n|---|---|---|");
    for (name, command) in
        [("echo", &mut alone), ("moatgate run -- echo", &mut plain), ("moatgate run --isolate -- echo", &mut isolated)]
    {
        let (mut starts, mut ends) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            let start = Instant::now();
            let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
            assert_eq!(process.stdout.take().unwrap().read_u8().await.unwrap(), b'\n');
            starts.push(start.elapsed().as_secs_f64() * 1e3);
            assert!(process.wait_with_output().await.unwrap().status.success());
            ends.push(start.elapsed().as_secs_f64() * 1e3);
        }
        println!("| `{name}` | {} | {} |", with_spread(&starts), with_spread(&ends));
    }
}
