//! Searching history, and the commands that read it.

use serde_json::{Value, json};

use crate::lab::*;

async fn found(lab: &Lab, query: &str, field: &str) -> Value {
    each(&lab.read(&format!("/teams/acme/history?{query}")).await["lines"], field)
}

async fn until_found(lab: &Lab, query: &str, count: usize) {
    eventually(query, async || found(lab, query, "time").await.as_array().unwrap().len() == count).await;
}

#[tokio::test]
async fn each_filter_finds_its_lines_newest_first_and_only_the_teams_own() {
    let mut lab = Lab::with_web().await;
    let (dev, guest) = (lab.space("dev").await, lab.space("guest").await);
    dev.call(get("https://api.stripe.com/1?secret=hush").bearer(&dev["STRIPE_API_KEY"])).await.ok();
    let first = lab.audited(json!({"path": "/1"})).await;
    dev.call(get("http://a.example.test/2")).await.ok();
    lab.audited(json!({"path": "/2"})).await;
    let refusal = guest.call(get("https://api.stripe.com/3").bearer(&dev["STRIPE_API_KEY"])).await;
    let (id, time) = (refusal.headers["moatgate-request-id"].to_str().unwrap(), first["time"].as_str().unwrap());
    until_found(&lab, "host=api.stripe.com", 2).await;
    lab.restart().await;
    for (query, paths) in [
        ("service=stripe", json!(["/3", "/1"])),
        ("host=API.Stripe.com&space=dev", json!(["/1"])),
        ("environment=base&decision=passed&since=1h", json!(["/2"])),
        ("reason=wrong_placeholder", json!(["/3"])),
        (&format!("request_id={id}"), json!(["/3"])),
        (&format!("service=stripe&since={time}&until={time}"), json!(["/1"])),
        ("service=stripe&until=1h", json!([])),
        ("host=%00'%20OR%201=1--", json!([])),
    ] {
        assert_eq!(found(&lab, query, "path").await, paths, "{query}");
    }
    assert_eq!(found(&lab, "event=environment.created&environment=web", "actor").await, json!(["operator"]));
    let page = lab.read("/teams/acme/history?service=stripe&limit=1").await;
    let rest = lab.read(&format!("/teams/acme/history?service=stripe&after={}", page["next"].as_str().unwrap())).await;
    assert_eq!(rest, json!({"lines": [first], "missing": 0}));
    assert_eq!(lab.read("/teams/other/history?service=stripe").await["lines"], json!([]));
    assert_eq!(lab.api("GET", "/teams/acme/history?since=lately", Value::Null).await.problem(422, "2h"), "since");
}

#[tokio::test]
async fn history_drops_its_oldest_lines_past_its_size_and_all_past_its_age() {
    let mut lab = Lab::start_with(|lab| lab.set("history/size", json!("20KiB"))).await;
    let dev = lab.space("dev").await;
    for number in 0..60 {
        dev.call(get(&format!("http://a.example.test/{number}"))).await.ok();
    }
    eventually("only the newest are kept", async || {
        let paths = found(&lab, "decision=passed", "path").await;
        paths[0] == "/59" && (10..40).contains(&paths.as_array().unwrap().len())
    })
    .await;
    lab.change("history/keep", json!("1s")).await;
    until_found(&lab, "decision=passed", 0).await;
}

#[tokio::test]
async fn a_history_that_cannot_be_opened_stops_nothing_else() {
    let mut lab = Lab::prepare().await;
    lab.set("store", Value::Null);
    std::fs::create_dir(lab.path("state")).unwrap();
    std::fs::write(lab.path("state/history.db"), "not a database".repeat(100)).unwrap();
    lab.serve(&[]).await;
    lab.space("dev").await.call_stripe().await.ok();
    lab.audited(json!({"service": "stripe"})).await;
    lab.api("GET", "/teams/acme/history", Value::Null).await.problem(503, "history.db");
    lab.new_space("one", "base").await;
}

#[tokio::test]
async fn audit_takes_the_same_filters_with_a_file_and_without_and_follows() {
    let mut lab = Lab::start().await;
    let dev = lab.space("dev").await;
    dev.call(get("http://a.example.test/plain")).await.ok();
    dev.call(get("http://api.stripe.com/refused").bearer(&dev["STRIPE_API_KEY"]))
        .await
        .refused(403, "insecure_transport");
    until_found(&lab, "reason=insecure_transport", 1).await;
    for audit in [json!({"file": "audit.jsonl"}), Value::Null] {
        lab.change("audit", audit).await;
        for flags in [["--host", "api.stripe.com"], ["--reason", "insecure_transport"]] {
            let printed =
                lab.cli(&[&["audit", "--no-follow", "--json", "--since", "1h"], &flags[..]].concat()).await.success();
            assert_eq!(serde_json::from_str::<Value>(&printed).unwrap()["path"], "/refused");
        }
        assert_has(&lab.cli(&["audit", "--space", "geust"]).await.failure(), &["did you mean `guest`"]);
    }
    let mut follow = lab.moatgate();
    follow
        .args(["audit", "-c", "moatgate.toml", "--host", "a.example.test"])
        .stdout(std::fs::File::create(lab.path("followed")).unwrap());
    let (_following, printed) = (follow.spawn().unwrap(), || std::fs::read_to_string(lab.path("followed")).unwrap());
    eventually("the old line is shown", async || printed().contains("/plain")).await;
    dev.call(get("http://a.example.test/later")).await.ok();
    eventually("the new line is shown", async || printed().contains("/later")).await;
    assert_eq!(printed().lines().count(), 3);
}

#[tokio::test]
async fn the_remedy_that_why_prints_allows_the_request_and_hosts_adds_only_what_needs_an_entry() {
    let lab = Lab::with_web().await;
    lab.save(json!({"access": {"stripe": {"default": "none", "deny": ["GET /v1/denied"]}}})).await;
    let one = lab.new_space("one", "web").await;
    let program = lab.moatgate().as_std().get_program().to_string_lossy().into_owned();
    let call =
        async |path: &str| one.call(get(&format!("https://api.stripe.com{path}")).bearer(&one["STRIPE_API_KEY"])).await;
    for path in ["/v1/a';touch$IFS'ran", "/v1/denied", "/v1/denied"] {
        let refusal = call(path).await;
        let answer =
            lab.cli(&["why", refusal.headers["moatgate-request-id"].to_str().unwrap(), "--json"]).await.success();
        let remedy = serde_json::from_str::<Value>(&answer).unwrap()["remedy"]
            .as_str()
            .unwrap()
            .replacen("moatgate", &program, 1);
        run(clean_command("sh", &lab.path("")).args(["-c", &remedy]).env("MOATGATE_CONFIG", "moatgate.toml"))
            .await
            .success();
    }
    call("/v1/denied").await.ok();
    assert!(!lab.path("ran").exists());

    one.call(get("http://a.example.test/")).await.ok();
    until_found(&lab, "host=a.example.test", 1).await;
    assert_has(
        &lab.cli(&["environment", "hosts", "web", "--team", "acme"]).await.success(),
        &["api.stripe.com", "leaves it out"],
    );
    lab.cli(&["environment", "hosts", "web", "--team", "acme", "--allow"]).await.success();
    assert_eq!(lab.read(WEB).await["settings"]["network"]["allow"], json!(["a.example.test:80"]));
}

#[tokio::test]
async fn allowing_the_listed_hosts_adds_none_that_was_refused() {
    let ruled = Ruled::asking("50ms").await;
    let visit = async |host: &str| ruled.one.call(get(&format!("http://{host}.example.test/"))).await;
    ruled.lab.save(json!({"access": {"ruled.example.test": "read"}})).await;
    for host in ["reached", "removed", "ruled"] {
        visit(host).await.ok();
    }
    ruled.one.call(post("http://ruled.example.test/", "")).await.refused(403, "rule_refused");
    ruled.lab.save(json!({"network": {"allow": [], "enforce": false}})).await;
    visit("logged").await.ok();
    ruled.lab.save(json!({"network": {"allow": [], "unlisted": "ask"}})).await;
    visit("held").await.refused(403, "approval_pending");
    ruled.lab.save(json!({"network": {"allow": []}})).await;
    for host in ["removed", "tried"] {
        visit(host).await.refused(403, "host_not_allowed");
    }
    until_found(&ruled.lab, "host=tried.example.test", 1).await;

    let ran = ruled.lab.cli(&["environment", "hosts", "web", "--allow"]).await;
    assert_has(
        &ran.stderr,
        &["removed.example.test, held.example.test, tried.example.test", "network web --allow HOST"],
    );
    assert_eq!(
        ruled.lab.read(WEB).await["settings"]["network"]["allow"],
        json!(["ruled.example.test:80", "logged.example.test:80", "reached.example.test:80"])
    );
}

#[tokio::test]
async fn hosts_count_each_request_and_space_once_when_lines_have_been_summed() {
    let lab = Lab::start().await;
    let spaces = [lab.space("dev").await, lab.space("dev2").await];
    // Lines are summed in spans of 8,192, so each round fills one up and begins the next.
    for round in 1..=3 {
        for space in [&spaces[0], &spaces[0], &spaces[1]] {
            space.call(get("http://a.example.test/")).await.ok();
        }
        until_found(&lab, "host=a.example.test", round * 3).await;
        lab.execute_in_history(&format!("UPDATE history_total SET last_id = {}", round * 8192 - 2)).await;
    }
    let hosts = lab.read("/teams/acme/environments/base/hosts").await["hosts"].take();
    assert_eq!(
        ["host", "requests", "spaces"].map(|field| each(&hosts, field)),
        [json!(["a.example.test"]), json!([9]), json!([2])]
    );
}
