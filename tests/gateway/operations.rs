//! Metrics, the audit table, CA rotation, systemd and the generated files.

use std::{fs, process::Stdio};

use http::Version;
use rustix::process::Signal;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::UnixDatagram,
};

use crate::{clients::installed, lab::*};

#[tokio::test]
async fn metrics_count_decisions_under_labels_that_nobody_can_add_to() {
    let lab = Lab::start().await;
    let (dev, ci) = (lab.space("dev").await, lab.space("ci").await);
    dev.call_stripe().await.ok();
    ci.call(get(STRIPE).bearer(&dev["STRIPE_API_KEY"])).await;
    dev.call(post("https://search.example.test/v1", "12345").with("x-search-key", &dev["SEARCH_API_KEY"])).await.ok();
    lab.reload().await;
    lab.audited(json!({"service": "search"})).await;
    let _open = dev.tls("api.stripe.com").await;
    let page = async || lab.admin(get("/metrics")).await.ok().text();
    eventually("one connection is open", async || page().await.contains("moatgate_open_connections 1\n")).await;
    assert_has(
        &page().await,
        &[
            "moatgate_requests_total{service=\"stripe\",decision=\"injected\",reason=\"none\"} 1\n",
            "{service=\"stripe\",decision=\"refused\",reason=\"wrong_placeholder\"} 1\n",
            "{service=\"custom\",decision=\"injected\"",
            "moatgate_response_seconds_count 2\n",
            "moatgate_bytes_total{direction=\"up\"} 5\n",
            "moatgate_reloads_total{result=\"applied\"} 1\n",
            "moatgate_config_generation 2\n",
            "moatgate_ca_expiry_timestamp_seconds 2",
        ],
    );
    assert!(!page().await.contains("search") && !page().await.contains("acme"));
}

#[tokio::test]
async fn the_audit_table_filters_and_follows_a_rotated_file() {
    let lab = Lab::start().await;
    let (dev, ci) = (lab.space("dev").await, lab.space("ci").await);
    dev.call_stripe().await.ok();
    ci.call(get(STRIPE).bearer(&dev["STRIPE_API_KEY"])).await;
    let id = lab.audited(json!({"space": "ci", "decision": "refused"})).await["request_id"].clone();
    let table = lab.cli(&["audit", "--no-follow", "--decision", "Refused"]).await.success();
    assert_has(
        &table,
        &[&format!(
            "ci                refused    403     GET api.stripe.com/v1/charges wrong_placeholder (why {})\n",
            id.as_str().unwrap()
        )],
    );
    assert_eq!(table.lines().count(), 2);

    let mut command = lab.moatgate();
    let mut follower = command
        .args(["audit", "-c", "moatgate.toml", "--space", "dev", "-n", "1"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = async || soon(lines.next_line()).await.unwrap().unwrap();
    assert_has(&(next().await + &next().await), &["SPACE", "injected"]);
    fs::rename(lab.path("audit.jsonl"), lab.path("audit.jsonl.1")).unwrap();
    lab.reload().await;
    ci.call_stripe().await.ok();
    dev.call(get("http://a.example.test/after")).await.ok();
    assert_has(&next().await, &["passed", "/after"]);
}

#[tokio::test]
async fn spaces_keep_https_through_rotations_until_their_ca_is_retired() {
    let lab = Lab::start().await;
    lab.upstream.github().create("acme/app", "").await;
    let keep_bundle = async |name: &str| {
        let mut space = lab.space("dev").await;
        let current =
            fs::copy(&space["SSL_CERT_FILE"], lab.path(name)).map(|_| space["SSL_CERT_FILE"].clone()).unwrap();
        space
            .variables
            .values_mut()
            .filter(|value| **value == current)
            .for_each(|value| *value = lab.path(name).display().to_string());
        space
    };
    let strict = "openssl s_client -x509_strict -verify_return_error -CAfile $SSL_CERT_FILE -proxy ${HTTPS_PROXY#*@} -proxy_user dev \
                  -proxy_pass pass:$(echo $HTTPS_PROXY | cut -d: -f3 | cut -d@ -f1) -connect api.stripe.com:443";
    let clients = format!("curl -fsS {STRIPE}; git ls-remote https://github.com/acme/app; {strict}");
    let mut spaces = vec![keep_bundle("0.pem").await];
    for name in ["1.pem", "2.pem"] {
        lab.cli(&["ca", "rotate"]).await.success();
        assert_has(&lab.reload().await, &["ca: changed"]);
        spaces.push(keep_bundle(name).await);
        for space in &spaces {
            space.connect("api.stripe.com", Version::HTTP_2).await;
            space.sh(&clients).await.success();
        }
    }
    lab.cli(&["ca", "retire"]).await.success();
    lab.reload().await;
    spaces[2].sh(&clients).await.success();
    assert_has(&spaces[1].sh(&clients).await.failure(), &["certificate"]);
    assert_has(&lab.cli(&["ca", "retire"]).await.failure(), &["no old CA"]);
}

#[tokio::test]
async fn systemd_hears_of_readiness_reloads_and_stopping() {
    let mut lab = Lab::prepare().await;
    let socket = UnixDatagram::bind(lab.path("notify")).unwrap();
    let mut serve = lab.moatgate();
    serve.args(["serve", "-c", "moatgate.toml"]).env("NOTIFY_SOCKET", lab.path("notify"));
    lab.serve_by(serve).await;
    let hears = async |start: &str| {
        let mut message = Vec::with_capacity(256);
        soon(socket.recv_buf(&mut message)).await.unwrap();
        assert!(message.starts_with(start.as_bytes()), "{}", String::from_utf8_lossy(&message));
    };
    hears("READY=1").await;
    lab.signal(Signal::HUP);
    hears("RELOADING=1\nMONOTONIC_USEC=").await;
    hears("READY=1").await;
    lab.signal(Signal::TERM);
    hears("STOPPING=1").await;
}

#[tokio::test]
async fn bash_completes_commands() {
    let lab = Lab::prepare().await;
    let script = lab.cli(&["completions", "bash"]).await.success()
        + "\nCOMP_WORDS=(moatgate space rot) COMP_CWORD=2; _moatgate moatgate rot space; echo $COMPREPLY";
    fs::write(lab.path("script"), script).unwrap();
    assert_eq!(run(clean_command("bash", &lab.path("")).arg("script")).await.success(), "rotate\n");
}

#[tokio::test]
#[ignore = "needs the client tier"]
async fn the_schema_accepts_real_configs_and_rejects_a_misspelt_key() {
    let mut lab = Lab::prepare().await;
    lab.connect_aws();
    lab.set(&format!("{BASE}/variables/A"), json!({"value": {"env": "A"}}));
    lab.set("limits", json!({"connections": 5, "idle_timeout": "1m"}));
    fs::write(lab.path("schema.json"), lab.cli(&["schema"]).await.success()).unwrap();
    let program = "import json, jsonschema, sys, tomllib
jsonschema.validate(tomllib.load(open(sys.argv[1], 'rb')), json.load(open('schema.json')))";
    let validate = async |lab: &Lab, file: &str| {
        lab.write_config();
        run(clean_command(installed("bin/python3"), &lab.path("")).args(["-c", program, file])).await
    };
    validate(&lab, concat!(env!("CARGO_MANIFEST_DIR"), "/config/moatgate.toml")).await.success();
    validate(&lab, "moatgate.toml").await.success();
    lab.set(&format!("{BASE}/integration"), json!("all"));
    assert_has(&validate(&lab, "moatgate.toml").await.failure(), &["'integration' was unexpected"]);
}
