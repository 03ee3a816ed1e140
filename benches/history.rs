//! How long the first page of a search takes in five million lines: `cargo bench --bench history`.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a benchmark reports and stops")]

#[allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]
mod rig;

use std::time::{Instant, SystemTime};

use rig::{lab::*, percentile};
use sqlx::{AssertSqlSafe, Connection as _, SqliteConnection};

const LINES: u64 = 5_000_000;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut lab = Lab::start().await;
    lab.read("/teams/acme/history").await;
    lab.kill().await;
    let mut file =
        SqliteConnection::connect(&format!("sqlite://{}", lab.path("state/history.db").display())).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(fill())).execute(&mut file).await.unwrap();
    file.close().await.unwrap();
    lab.serve(&[]).await;

    println!("| Search | Lines | Time |\n|---|---|---|");
    for query in [
        "",
        "space=space-7",
        "environment=env-3",
        "host=host-7.example.com",
        "service=stripe",
        "decision=refused",
        "reason=host_not_allowed",
        "event=space.created",
        "request_id=0a1b2c3d4e5f-17",
        "since=1h",
        "until=4d",
        "host=none.example.com",
        "space=space-7&decision=refused",
        "environment=env-3&service=stripe&since=2d&until=1d",
        // Many lines have each of these values, and none has both.
        "service=stripe&decision=refused",
        "service=stripe&decision=passed",
    ] {
        let (mut seconds, mut count) = (Vec::new(), 0);
        for _ in 0..5 {
            let start = Instant::now();
            count = lab.read(&format!("/teams/acme/history?{query}")).await["lines"].as_array().unwrap().len();
            seconds.push(start.elapsed().as_secs_f64());
        }
        println!("| `{query}` | {count} | {:.0} ms |", percentile(seconds, 50) * 1e3);
    }
    let start = Instant::now();
    let hosts = lab.read("/teams/acme/environments/base/hosts").await["hosts"].as_array().unwrap().len();
    println!("| The hosts of a tenth of the lines | {hosts} | {:.0} ms |", start.elapsed().as_secs_f64() * 1e3);
}

/// One team's, ten lines a second up to now. Half get a key, and one in 97 of the rest is refused.
fn fill() -> String {
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - LINES * 100;
    format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000; DELETE FROM history;
         WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < {LINES})
         INSERT INTO history SELECT ({start} + n * 100) * 1000, {start} + n * 100, 800, 443, 'acme', '0a1b2c3d4e5f-' || n,
             iif(n % 10007 = 0, 'space.created', ''), iif(n % 194 = 1, 'host_not_allowed', ''), 'space-' || (n % 1009),
             iif(n % 2 = 0, 'api.stripe.com', 'host-' || (n % 499) || '.example.com'), iif(n % 2 = 0, 'stripe', ''),
             iif(n / 7 % 10 = 0, 'base', 'env-' || (n / 7 % 10)), iif(n % 2 = 0, 'injected', iif(n % 194 = 1, 'refused', 'passed')),
             '{{\"path\":\"' || printf('%0380d', n) || '\"}}' FROM counter;"
    )
}
