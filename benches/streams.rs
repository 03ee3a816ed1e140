//! What the gateway adds to streams and to a first request, against going direct: `cargo bench --bench streams`.
//! `-- WORD…` narrows it to `memory`, `metering`, `delays` or `transfers`.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a benchmark reports and stops")]

#[allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]
mod rig;

use std::{net::SocketAddr, time::Duration};

use futures_util::future::join_all;
use http::Version;
use rig::{lab::*, *};
use serde_json::json;
use tokio::time::Instant;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (core, origin) = (split_cores(), start_origin().await);
    let direct = Client::new(origin, &StandIn::root_pem(), KEY);
    for part in chosen(&["memory", "metering", "delays", "transfers"]) {
        match part {
            "memory" => compare_memory(core).await,
            "metering" => compare_metering(origin, core).await,
            "delays" => compare_event_delays(&direct, origin, core).await,
            _ => compare_transfers(&direct, origin, core).await,
        }
    }
}

async fn compare_memory(core: usize) {
    for protocol in ["http/1.1", "h2"] {
        let (origin, mut sizes) = (start_origin_speaking(protocol).await, Vec::new());
        for _ in 0..5 {
            sizes.push(memory_per_stream(&Proxy::start("moatgate", origin, core).await).await);
        }
        println!("KiB of memory per open, metered stream from {protocol}: {}\n", with_spread(&sizes));
    }
}

async fn compare_transfers(direct: &Client, origin: SocketAddr, core: usize) {
    let start = async || Proxy::start("moatgate", origin, core).await;
    println!("\n| Work | Direct | Through moatgate | Its peak memory |\n|---|---|---|---|");
    let row = |title: &str, unit: &str, [direct, through]: [f64; 2], proxy: &Proxy| {
        println!("| {title} | {direct:.2} {unit} | {through:.2} {unit} | {} MiB |", proxy.memory("VmHWM") >> 10);
    };

    for version in [Version::HTTP_11, Version::HTTP_2] {
        let proxy = start().await;
        let seconds = medians(3, || upload(direct, Version::HTTP_11), || upload(&proxy.client, version)).await;
        row(&format!("A 1 GiB upload over {version:?}"), "s", seconds, &proxy);
    }

    let proxy = start().await;
    let tunnelled = Client { host: "a.example.test".to_owned(), token: KEY.to_owned(), ..proxy.client.clone() };
    let download = async |client: &Client| client.fetch(&mut client.connect(Version::HTTP_11).await, 1 << 30).await;
    row(
        "A 1 GiB download in an untouched tunnel",
        "s",
        medians(3, || download(direct), || download(&tunnelled)).await,
        &proxy,
    );

    let mut lab = prepare_lab(origin).await;
    lab.set(&format!("{BASE}/network"), json!({"allow": ["*.example.test"]}));
    let (proxy, count) = (Proxy::moatgate(lab, core).await, std::cell::Cell::new(0));
    let first = async |client: &Client| {
        let host = format!("h{}.example.test", count.replace(count.get() + 1));
        Client { host, token: KEY.to_owned(), ..client.clone() }.warm_connections(1, Version::HTTP_11).await
    };
    let seconds = medians(201, || first(direct), || first(&proxy.client)).await;
    row("The first request to a new host, decrypted", "ms", seconds.map(|seconds| seconds * 1e3), &proxy);

    let proxy = start().await;
    row("A clone of a 500 MiB repository", "s", clones(proxy.lab.as_ref().unwrap()).await, &proxy);
}

/// In seconds, interleaved.
async fn medians<A: Future, B: Future>(runs: usize, direct: impl Fn() -> A, through: impl Fn() -> B) -> [f64; 2] {
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..runs {
        let start = Instant::now();
        direct().await;
        let middle = Instant::now();
        through().await;
        samples[1].push(middle.elapsed().as_secs_f64());
        samples[0].push((middle - start).as_secs_f64());
    }
    samples.map(|samples| percentile(samples, 50))
}

/// Each stream has a client connection of its own, and has had its first event.
async fn memory_per_stream(proxy: &Proxy) -> f64 {
    let open = async || {
        let asked = json!({"model": "gpt-4o", "stream": true, "events": 1, "stays_open": true}).to_string();
        let mut connection = proxy.client.connect(Version::HTTP_11).await;
        let mut response = connection.send(proxy.client.request("POST", "/v1/responses", full(asked))).await;
        assert_eq!(response.status(), 200);
        next_chunk(response.body_mut()).await.unwrap().unwrap();
        (connection, response)
    };
    let mut streams = join_all((0..20).map(|_| open())).await;
    let before = proxy.memory("VmRSS");
    for _ in 0..45 {
        streams.extend(join_all((0..20).map(|_| open())).await);
    }
    tokio::time::sleep(Duration::from_millis(200)).await;
    proxy.memory("VmRSS").saturating_sub(before) as f64 / 900.0
}

/// One gateway serves the same events at two routes, in turns.
async fn compare_metering(origin: SocketAddr, core: usize) {
    const STREAMS: usize = 64;
    const EVENTS_EACH: usize = 200;
    let proxy = Proxy::start("moatgate", origin, core).await;
    let (client, lab) = (&proxy.client, proxy.lab.as_ref().unwrap());
    let read = async |connection: &mut Connection, path: &str, events: usize, pause_ms: Option<u64>| {
        let asked = json!({"model": "gpt-4o", "stream": true, "events": events, "pause_ms": pause_ms});
        let mut response = connection.send(client.request("POST", path, full(asked.to_string()))).await;
        assert_eq!(response.status(), 200);
        while next_chunk(response.body_mut()).await.unwrap().is_some() {}
    };
    let mut connections = client.warm_connections(STREAMS, Version::HTTP_11).await;
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..21 {
        for (path, samples) in ["/v1/unmetered", "/v1/responses"].into_iter().zip(&mut samples) {
            let streams = connections.iter_mut().map(|connection| read(connection, path, EVENTS_EACH, Some(2)));
            samples.push(proxy.cpu_during(join_all(streams)).await * 1e6 / (STREAMS * EVENTS_EACH) as f64);
        }
    }
    lab.audited(json!({"output_tokens": EVENTS_EACH, "usage_estimated": false})).await;
    let [plain, metered] = samples.map(|samples| percentile(samples, 50));
    println!("| Metering | Without | With |\n|---|---|---|\n| CPU per event | {plain:.2} µs | {metered:.2} µs |");
    for events in [50_000, 5_000_000] {
        read(&mut connections[0], "/v1/responses", events, None).await;
        lab.audited(json!({"output_tokens": events, "usage_estimated": false})).await;
        println!("| Peak memory after a stream of {events} events | | {} KiB |", proxy.memory("VmHWM"));
    }
}

/// A proxy on a core of its own sleeps between events, and a virtual machine can take milliseconds to wake that core.
/// The peers, and a run on the client's core, tell that from the proxy's own delay.
async fn compare_event_delays(direct: &Client, origin: SocketAddr, core: usize) {
    println!("\n| An SSE event's delay, p50 / p99 | Direct | moatgate | nginx | HAProxy |\n|---|---|---|---|---|");
    for (title, core) in [("On the client's core", rustix::thread::sched_getcpu()), ("On a core of its own", core)] {
        let mut runs: [Vec<_>; 4] = Default::default();
        for _ in 0..3 {
            runs[0].push(event_delays(direct).await);
            for (name, runs) in ["moatgate", "nginx", "haproxy"].iter().zip(&mut runs[1..]) {
                runs.push(event_delays(&Proxy::start(name, origin, core).await.client).await);
            }
        }
        let cells = runs.map(|runs| {
            let median = |percent| percentile(runs.iter().map(|run| percentile(run.clone(), percent)).collect(), 50);
            format!("{:.2} / {:.2} ms", median(50), median(99))
        });
        println!("| {title} | {} |", cells.join(" | "));
    }
}

/// In milliseconds. No connection opens or closes while events flow.
async fn event_delays(client: &Client) -> Vec<f64> {
    let (mut connections, mut responses) = (client.warm_connections(1000, Version::HTTP_11).await, Vec::new());
    for (index, connection) in connections.iter_mut().enumerate() {
        responses.push(connection.send(client.request("GET", &format!("/v1/events/{index}"), Body::default())).await);
    }
    let streams = responses.into_iter().map(|mut response| {
        tokio::spawn(async move {
            let mut delays = Vec::new();
            while delays.len() < EVENTS as usize {
                let bytes = next_chunk(response.body_mut()).await.unwrap().unwrap();
                let times =
                    str::from_utf8(&bytes).unwrap().split_whitespace().filter_map(|word| word.parse::<u128>().ok());
                delays.extend(times.map(|sent| (START.elapsed().as_micros() - sent) as f64 / 1e3));
            }
            assert_eq!(delays.len(), EVENTS as usize);
            (delays, response)
        })
    });
    let streams = join_all(streams);
    FIRST_EVENT.send_replace(Instant::now() + Duration::from_millis(500));
    streams.await.into_iter().flat_map(|stream| stream.unwrap().0).collect()
}

async fn upload(client: &Client, version: Version) {
    let ((feed, body), mut connection) = (streamed(), client.connect(version).await);
    let feeding = async move {
        for _ in 0..1024 {
            feed.send(PAYLOAD.clone()).await;
        }
    };
    let reply = tokio::join!(connection.call(client.request("POST", "/v1/files", body)), feeding).0;
    assert_eq!(reply.ok().text(), (1 << 30).to_string());
}

/// The repository is public, so that both can clone it. The gateway still decrypts, and adds the team's token.
async fn clones(lab: &Lab) -> [f64; 2] {
    let fill = "git config core.compression 0; git config core.bigFileThreshold 1m; \
                for n in $(seq 50); do head -c 10M /dev/urandom >$n; done; git add .; git commit -qm large; git gc -q";
    lab.upstream.github().create("oss/large", fill).await;
    let (dev, port) = (lab.space("dev").await, lab.upstream.address.port());
    let through = "rm -rf clone; git clone -q --bare https://github.com/oss/large clone";
    let direct = format!(
        "rm -rf clone; unset HTTPS_PROXY https_proxy; git -c http.curloptResolve=github.com:{port}:127.0.0.1 \
         -c http.extraHeader='Host: github.com' clone -q --bare https://github.com:{port}/oss/large clone"
    );
    let clone = async |script: &str| dev.sh(script).await.success();
    medians(3, || clone(&direct), || clone(through)).await
}
