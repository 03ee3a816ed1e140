//! A company's own services.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::lab::*;

#[tokio::test]
async fn each_kind_of_key_is_swapped_masked_and_withheld_like_a_built_in_one() {
    let mut lab = Lab::start().await;
    lab.connect("teams/acme/integrations/tracker/key", "tracker");
    lab.upstream.imitate(|seen| Some(respond(200, seen.everything() + &seen.header("authorization"))));
    for (mut service, arguments, expected) in [
        (json!({}), "-H \"Authorization: Bearer $K\"", "Bearer KEY"),
        (json!({"header": "Private-Token"}), "-H \"private-token: $K\"", "\"KEY\""),
        (json!({"query": "token"}), "-G -d token=$K", "?token=KEY"),
        (json!({"basic_user": "bot"}), "-u anybody:$K", "Basic bot:KEY"),
    ] {
        (service["hosts"], service["key_variable"]) = (json!(["*.example.test"]), json!("K"));
        lab.change("services/tracker", service).await;
        let reply = lab.space("dev").await.sh(&format!("curl -sS {arguments} {TRACKER}/issues")).await.success();
        assert_has(&lab.upstream.last().everything(), &[&expected.replace("KEY", &lab.real["tracker"])]);
        lab.assert_no_key(&reply);
        assert!(!reply.contains(&basic("bot", &lab.real["tracker"])));
    }
    for name in ["ci", "guest"] {
        assert!(!lab.space(name).await.variables.contains_key("K"));
    }
    lab.change("teams/acme/environments/ci/integrations", json!(["Tracker"])).await;
    assert!(lab.space("ci").await.variables.contains_key("K"));
}

#[tokio::test]
async fn it_may_be_private_but_only_for_requests_that_get_its_key_at_its_own_port() {
    let mut lab = Lab::prepare().await;
    let address = format!("localhost:{}", lab.upstream.address.port());
    lab.set("services/tracker/hosts", json!(["tracker.example.test:8443", address]));
    lab.connect("teams/acme/integrations/tracker/key", "tracker");
    lab.serve(&[]).await;
    let dev = lab.space("dev").await;
    let curl = async |arguments: &str| dev.sh(&format!("curl -sS --noproxy '' {arguments}")).await.success();
    let key = "-H \"Authorization: Bearer $TRACKER_API_KEY\"";
    assert_has(&curl(&format!("https://{address}/")).await, &["off limits"]);
    curl(&format!("{key} {TRACKER}/")).await;
    lab.assert_no_key_sent();
    curl(&format!("{key} https://{address}/")).await;
    assert_eq!(lab.upstream.last().credential(), format!("Bearer {}", lab.real["tracker"]));
}

#[tokio::test]
async fn oauth_tries_both_logins_and_follows_a_rotated_refresh_token() {
    let mut lab = Lab::prepare().await;
    lab.set("services/tracker/hosts", json!(["tracker.example.test"]));
    let entry = "teams/acme/integrations/tracker";
    lab.set(
        entry,
        json!({"token_url": "https://login.example.test/token?p=1", "client_id": "gate", "scopes": ["a", "b"]}),
    );
    for name in ["client_secret", "refresh_token"] {
        lab.connect(&format!("{entry}/{name}"), name);
    }
    let count = AtomicU64::new(0);
    lab.upstream.imitate(move |seen| {
        (seen.target == "/token?p=1").then(|| {
            if !seen.text().contains("client_secret=") {
                return respond_json(401, json!({"error": "invalid_client"}));
            }
            let number = count.fetch_add(1, SeqCst);
            respond_json(
                200,
                json!({"access_token": format!("access-{number}"), "refresh_token": "next", "expires_in": "0"}),
            )
        })
    });
    lab.serve(&[]).await;
    let dev = lab.space("dev").await;
    for (number, refresh_token) in [&lab.real["refresh_token"], "next"].into_iter().enumerate() {
        lab.upstream.forget();
        dev.call(get(TRACKER).bearer(&dev["TRACKER_API_KEY"])).await.ok();
        let [by_basic, by_form, call] = &lab.upstream.seen()[..] else { panic!("{:?}", lab.upstream.seen()) };
        assert_eq!(by_basic.credential(), format!("Basic gate:{}", lab.real["client_secret"]));
        assert_has(&by_form.text(), &[&format!("refresh_token={refresh_token}&"), "scope=a+b"]);
        assert_eq!(call.credential(), format!("Bearer access-{number}"));
    }
}

#[tokio::test]
async fn another_git_host_gets_the_key_with_no_placeholder_and_obeys_push_rules() {
    let ruled = Ruled::start().await;
    ruled.lab.upstream.accept_github_token(&ruled.lab.real["tracker"]);
    ruled.lab.upstream.github().create("acme/app", "").await;
    ruled.set(json!({"tracker": {"default": "read", "allow": ["push group/** agents/**"]}})).await;
    let start = "git clone -q git@tracker.example.test:group/acme/app.git; cd app; git commit -q --allow-empty -m work";
    ruled.one.sh(&format!("{start}; git push -q origin HEAD:agents/a")).await.success();
    assert_has(
        &ruled.one.sh("cd app; git push origin main").await.failure(),
        &["[remote rejected]", "push group/acme/app main"],
    );

    ruled.set(json!({"tracker": {"default": "all", "deny": ["push acme/app main"]}})).await;
    for path in ["api/app.git", "acme/app/.git", "acme/app.git.git", "acme/info/lfs/app.git"] {
        let command = format!("0066{} {} refs/heads/main\n0000", "0".repeat(40), "1".repeat(40));
        let push = post(&format!("{TRACKER}/{path}/git-receive-pack"), command)
            .with("content-type", "application/x-git-receive-pack-request");
        assert!(!ruled.is_sent(push.bearer(&ruled.one["TRACKER_API_KEY"])).await, "{path}");
    }
    ruled.set(json!({"tracker": "read"})).await;
    ruled.lab.upstream.forget();
    let as_git = |path: &str| post(&format!("{TRACKER}{path}"), "{}").with("content-type", "application/json");
    ruled.one.call(as_git("/api/v1/repos/a/b/contents/git-upload-pack")).await;
    ruled.one.call(as_git("/group/files/git-upload-pack")).await.refused(403, "rule_refused");
    ruled.lab.save(json!({"integrations": []})).await;
    ruled.one.sh("cd app; git fetch").await.failure();
    ruled.lab.assert_no_key_sent();
}

#[tokio::test]
async fn a_deny_that_a_changed_service_can_no_longer_meet_refuses_everything() {
    let mut ruled = Ruled::start().await;
    ruled.set(json!({"tracker": {"default": "all", "deny": ["tool drop"]}})).await;
    ruled.lab.change("services/tracker/mcp", Value::Null).await;
    let reply = ruled.one.call(ruled.request(&format!("POST {TRACKER}/mcp"), &json!({}))).await;
    assert_has(&reply.refused(403, "rule_refused").text(), &["`tool drop` can no longer match"]);
    assert_has(
        &ruled.lab.save(json!({"variables": {"A": "b"}})).await["notes"].to_string(),
        &["every call to tracker is refused"],
    );
}

#[tokio::test]
async fn a_bad_description_is_refused_with_its_key() {
    let mut lab = Lab::prepare().await;
    lab.connect("teams/acme/integrations/tracker/key", "tracker");
    for (name, service, words) in [
        ("github", json!({"hosts": ["a.test"]}), "services.github: `github` is a built-in service"),
        ("tracker", json!({"hosts": []}), "services.tracker.hosts"),
        ("tracker", json!({"hosts": ["https://a.test/"]}), "services.tracker.hosts.0"),
        ("tracker", json!({"hosts": ["a.test"], "header": "a", "basic_user": "b"}), "only one of"),
        ("tracker", json!({"hosts": ["a.test"], "mcp": ["mcp"]}), "services.tracker.mcp.0"),
        ("tracker", json!({"hosts": ["a.test"], "key_variable": "SEARCH_API_KEY"}), "both set SEARCH_API_KEY"),
        ("trackers", json!({"hosts": ["a.test"]}), "did you mean `trackers`"),
    ] {
        lab.set("services", json!({name: service}));
        lab.write_config();
        assert_has(&lab.cli(&["check"]).await.failure(), &[words]);
    }
}
