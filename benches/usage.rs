//! How long a report on a month of AI usage takes: `cargo bench --bench usage`.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a benchmark reports and stops")]

#[allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]
mod rig;

use std::time::Instant;

use rig::{lab::*, percentile};

const SPACES: u64 = 100_000;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut lab = Lab::start().await;
    lab.kill().await;
    lab.execute(&fill_january()).await;
    lab.serve(&[]).await;

    println!("| Report | Rows | Time |\n|---|---|---|");
    for (title, query, requests) in [
        ("The month by space", "by=space&from=2025-01-01&to=2025-01-31", 31 * SPACES),
        ("Its 100 costliest spaces", "by=space&from=2025-01-01&to=2025-01-31&limit=100", 31 * 100),
        ("By model", "by=model&from=2025-01-01&to=2025-01-31", 31 * SPACES),
        ("One space by day", "by=day&space=space-7&from=2025-01-01&to=2025-01-31", 31),
        ("The 2nd to the 30th by space", "by=space&from=2025-01-02&to=2025-01-30", 29 * SPACES),
    ] {
        let (mut seconds, mut rows) = (Vec::new(), Vec::new());
        for _ in 0..5 {
            let start = Instant::now();
            let reply = lab.api("GET", &format!("/teams/acme/usage?{query}"), serde_json::Value::Null).await;
            seconds.push(start.elapsed().as_secs_f64());
            rows = reply.ok().json()["rows"].as_array().unwrap().clone();
        }
        assert_eq!(rows.iter().map(|row| row["requests"].as_u64().unwrap()).sum::<u64>(), requests, "{title}");
        println!("| {title} | {} | {:.0} ms |", rows.len(), percentile(seconds, 50) * 1e3);
    }
}

/// Every space makes a call each day. The levels are those of `migrations/0005_usage.sql`.
fn fill_january() -> String {
    let sums =
        "SUM(requests), SUM(input_tokens), SUM(output_tokens), SUM(cost), 0, 0 FROM usage WHERE level = 'detail'";
    let week = "printf('2025-01/%02d', min((substr(period, 9) - 1) / 7, 3) * 7 + 1)";
    format!(
        "WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < {SPACES})
         INSERT INTO usage SELECT 'acme', 'detail', printf('2025-01-%02d', day.n), 'space-' || space.n, 'web',
             'model-' || (space.n % 10), 1, 1000, 100, (space.n * 7919 + day.n) % 1000003, 0, 0
             FROM counter AS day CROSS JOIN counter AS space WHERE day.n <= 31 ORDER BY 3, 4;
         INSERT INTO usage SELECT team, 'team', period, '', environment, model, {sums} GROUP BY 1, 3, 5, 6;
         INSERT INTO usage SELECT team, 'span', {week}, space, '', '', {sums} GROUP BY 1, 3, 4;
         INSERT INTO usage SELECT team, 'span', '2025-01', space, '', '', {sums} GROUP BY 1, 4;"
    )
}
