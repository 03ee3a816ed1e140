//! Access rules by method and path, `"read"`, and rules as a setting.

use serde_json::{Value, json};

use crate::lab::*;

#[tokio::test]
async fn read_goes_by_each_services_conventions() {
    let ruled = Ruled::start().await;
    let services = AI_PROVIDERS.iter().chain(&INTEGRATIONS).chain(&["aws", "gmail", "tracker"]);
    let access: Value = services.map(|name| (*name, "read")).collect();
    ruled
        .check(
            access,
            &[
                ("GET https://api.anthropic.com/v1/models", Value::Null),
                ("POST https://api.anthropic.com/v1/messages/count_tokens", json!({"model": "m"})),
                ("POST https://api.openai.com/v1/vector_stores/v/search", json!({})),
                ("POST https://generativelanguage.googleapis.com/v1beta/models/m:countTokens", json!({})),
                ("GET https://openrouter.ai/api/v1/models", Value::Null),
                ("POST https://api.cloudflare.com/client/v4/graphql", json!({"query": "{ viewer { zones } }"})),
                ("GET https://discord.com/api/v10/users/@me", Value::Null),
                ("POST https://api.github.com/markdown", json!({"text": "a"})),
                ("GET https://api.github.com/graphql?query=%7Bviewer%7Bid%7D%7D", Value::Null),
                ("GET https://gmail.googleapis.com/gmail/v1/users/me/messages", Value::Null),
                ("HEAD https://api.hetzner.cloud/v1/servers", Value::Null),
                ("POST https://api.linear.app/graphql", json!({"query": "query { issues { nodes { id } } }"})),
                ("POST https://api.notion.com/v1/data_sources/d/query", json!({})),
                ("POST https://slack.com/api/conversations.history", json!("channel=C1")),
                ("GET https://api.stripe.com/v1/setup_intents?payment_method=pm_1", Value::Null),
                ("GET https://b.s3.eu-west-1.amazonaws.com/key", Value::Null),
                ("POST https://ec2.eu-west-1.amazonaws.com/", json!("Action=DescribeInstances&Filter.1.Name=action")),
                ("POST https://securityhub.eu-west-1.amazonaws.com/findings", json!({})),
            ],
            &[
                ("POST https://api.anthropic.com/v1/messages", json!({"model": "m"})),
                ("DELETE https://api.openai.com/v1/files/f", Value::Null),
                ("POST https://generativelanguage.googleapis.com/v1beta/models/m:generateContent", json!({})),
                ("GET https://generativelanguage.googleapis.com/v1beta/files/f?$httpMethod=DELETE", Value::Null),
                ("POST https://openrouter.ai/api/v1/chat/completions", json!({"model": "m"})),
                ("POST https://api.cloudflare.com/client/v4/zones", json!({})),
                ("POST https://discord.com/api/v10/channels/1/messages", json!({})),
                ("GET https://api.github.com/graphql?query=mutation%7BaddStar%7D", Value::Null),
                ("GET https://api.github.com/GraphQL/?query=mutation%7BaddStar%7D", Value::Null),
                ("POST https://api.github.com/markdown/../user/repos", json!({})),
                ("POST https://api.github.com/markdown", json!("_method=DELETE")),
                ("POST https://gmail.googleapis.com/gmail/v1/users/me/messages/send", json!({})),
                ("POST https://api.hetzner.cloud/v1/servers/1/actions/reboot", Value::Null),
                ("POST https://api.linear.app/graphql", json!({"query": "mutation { issueDelete }"})),
                ("POST https://api.notion.com/v1/pages", json!({})),
                ("GET https://slack.com/api/chat.postMessage?text=a", Value::Null),
                ("GET https://slack.com/API/chat.postMessage/conversations.history", Value::Null),
                ("POST https://slack.com/api/files.getUploadURLExternal", Value::Null),
                ("POST https://api.stripe.com/v1/charges", json!("amount=1")),
                ("DELETE https://b.s3.eu-west-1.amazonaws.com/key", Value::Null),
                ("GET https://b.s3.eu-west-1.amazonaws.com/?session", Value::Null),
                ("GET https://ec2.eu-west-1.amazonaws.com/?Action=TerminateInstances", Value::Null),
                ("GET https://ec2.eu-west-1.amazonaws.com/any?Action=TerminateInstances", Value::Null),
                (
                    "POST https://ec2.eu-west-1.amazonaws.com/?Action=DescribeInstances",
                    json!("Action=TerminateInstances"),
                ),
                ("POST https://securityhub.eu-west-1.amazonaws.com/findings/import", json!({})),
                ("GET https://iot.eu-west-1.amazonaws.com/confirmdestination/token", Value::Null),
                ("PUT https://tracker.example.test/issues/1", json!({})),
            ],
        )
        .await;
}

#[tokio::test]
async fn a_google_batch_is_each_request_in_it() {
    let ruled = Ruled::start().await;
    ruled.set(json!({"gmail": {"default": "read", "deny": ["GET /gmail/v1/users/me/drafts/**"]}})).await;
    for (last, is_sent) in [
        ("GET /gmail/v1/users/me/labels", true),
        ("GET /gmail/v1/users/a@example.test/drafts/1", false),
        ("DELETE /gmail/v1/users/me/messages/1", false),
        ("GET /gmail/v1/users/me/messages/1\r\nX-HTTP-Method-Override: DELETE", false),
    ] {
        let part = |line| format!("--b\r\nContent-Type: application/http\r\n\r\n{line}\r\n\r\n");
        let batch =
            post("https://gmail.googleapis.com/batch", part("GET /gmail/v1/users/me/profile") + &part(last) + "--b--");
        let batch = batch.with("content-type", "multipart/mixed; boundary=b").bearer(&ruled.one["GMAIL_ACCESS_TOKEN"]);
        assert_eq!(ruled.is_sent(batch).await, is_sent, "{last}");
    }
}

#[tokio::test]
async fn a_deny_covers_the_vendors_other_routes_to_the_same_call() {
    let ruled = Ruled::start().await;
    let deny = |rule| json!({"default": "all", "deny": [rule]});
    let access = json!({
        "discord": deny("POST /api/v10/channels/*/messages"),
        "slack": deny("POST /api/users.list"),
        "github": deny("PATCH /repos/acme/app/hooks/*"),
        "stripe": deny("DELETE /v1/customers/*"),
        "tracker": deny("DELETE /**"),
    });
    let sent = [
        ("POST https://discord.com/api/v9/channels/1/typing", Value::Null),
        ("GET https://slack.com/api/users.info", Value::Null),
        ("POST https://api.github.com/repos/acme/app/hooks", json!({})),
        ("POST https://api.stripe.com/v1/customers/c", json!("invoice_settings[default_payment_method]=pm_1")),
        ("POST https://tracker.example.test/issues", json!({"method": "DELETE"})),
    ];
    let refused = [
        ("POST https://discord.com/api/v9/channels/1/messages", Value::Null),
        ("POST https://discord.com/api/channels/1/messages", Value::Null),
        ("GET https://slack.com/api/users.list/x", Value::Null),
        ("PATCH https://api.github.com/repositories/7/hooks/1", json!({})),
        ("POST https://api.github.com/repos/ACME/app/hooks/1", json!({})),
        ("POST https://api.stripe.com/v1/customers/c", json!("a=b&%5Fmethod=delete")),
        ("POST https://tracker.example.test/issues", json!({"_method": "DELETE"})),
    ];
    ruled.check(access, &sent, &refused).await;
}

#[tokio::test]
async fn a_refusal_says_what_was_asked_and_what_is_allowed_and_is_audited() {
    let ruled = Ruled::start().await;
    ruled
        .set(json!({"stripe": {"default": "read", "allow": ["POST /v1/customers"], "deny": ["GET /v1/balance"]}}))
        .await;
    let reply =
        ruled.one.call(ruled.request(&format!("POST {STRIPE}"), &json!("amount=1"))).await.refused(403, "rule_refused");
    assert_has(
        reply.json()["error"]["message"].as_str().unwrap(),
        &["POST /v1/charges is not allowed", "read, and use POST /v1/customers"],
    );
    for line in ["GET /v1/balance", "POST /v1/customers"] {
        ruled.one.call(ruled.request(&line.replace(" /", " https://api.stripe.com/"), &Value::Null)).await;
        ruled.lab.audited(json!({"operation": line, "rule": line})).await;
    }
    ruled.lab.audited(json!({"reason": "rule_refused", "operation": "POST /v1/charges", "rule": "default"})).await;
    assert_has(
        &ruled.one.call(get("http://moatgate.internal/")).await.text(),
        &["stripe: default read; allow POST /v1/customers; deny GET"],
    );
}

#[tokio::test]
async fn a_hosts_entry_governs_every_request_there_and_must_agree_with_the_services() {
    let ruled = Ruled::start().await;
    let access = json!({
        "*.example.test": {"default": "read", "allow": ["POST /-/audit"]},
        "tracker": {"default": "all", "deny": ["GET /b"]},
    });
    let sent = [
        ("GET https://packages.example.test/@scope%2fwidget", Value::Null),
        ("POST https://packages.example.test/-/audit", json!({})),
        ("GET https://tracker.example.test/a", Value::Null),
    ];
    let refused = [
        ("PUT https://packages.example.test/widget", json!({})),
        ("POST https://tracker.example.test/a", json!({})),
        ("GET https://tracker.example.test/b", Value::Null),
    ];
    ruled.check(access, &sent, &refused).await;
    assert!(!ruled.is_sent(post("http://packages.example.test/widget", "")).await);
    let upgrade = get("https://packages.example.test/ws").with("connection", "Upgrade").with("upgrade", "websocket");
    assert!(!ruled.is_sent(upgrade).await);
    let by_another_name = ruled.one.tunnel("api.example.com:443").await;
    assert!(ruled.one.try_handshake(by_another_name, "packages.example.test", http::Version::HTTP_11).await.is_err());
    let mut other_protocol = ruled.one.tunnel("packages.example.test:22").await;
    tokio::io::AsyncWriteExt::write_all(&mut other_protocol, b"SSH-2.0-x\r\n").await.unwrap();
    assert_has(&read_head(&mut other_protocol).await, &["400"]);
}

#[tokio::test]
async fn a_stream_or_websocket_ends_when_it_loses_its_rule_and_not_before() {
    let ruled = Ruled::start().await;
    let (mut ticks, mut sockets) = (ruled.lab.upstream.inbox("/ticks"), ruled.lab.upstream.inbox("/socket"));
    let (response, feed) = tokio::join!(
        ruled.one.send(ruled.request("GET https://api.stripe.com/v1/ticks", &Value::Null)),
        ticks.stream()
    );
    let (mut body, key) = (response.into_body(), Some(ruled.one["TRACKER_API_KEY"].as_str()));
    let (mut client, mut server) = WebSocket::pair(&ruled.one, &mut sockets, &format!("{TRACKER}/socket"), key).await;

    ruled.set(json!({"stripe": "read", "tracker": {"default": "none", "allow": ["GET /socket"]}})).await;
    assert!(feed.send("tick\n").await && next_chunk(&mut body).await.unwrap().is_some());
    server.send(TEXT, "tick").await;
    assert_eq!(client.receive().await.unwrap(), "tick");

    ruled.set(json!({"stripe": {"default": "read", "deny": ["GET /v1/ticks"]}, "tracker": "read"})).await;
    assert!(next_chunk(&mut body).await.is_err() && client.receive().await.is_none());
    ruled.lab.audited(json!({"reason": "rule_refused", "rule": "GET /v1/ticks"})).await;
}

#[tokio::test]
async fn a_bad_entry_is_refused_with_its_field_and_a_suggestion() {
    let ruled = Ruled::start().await;
    let allow = |rule: &str| json!({"default": "none", "allow": ["GET /", rule]});
    let many = |count| json!({"default": "none", "allow": (0..count).map(|number| format!("GET /{number}")).collect::<Vec<_>>()});
    let hosts = |count| (0..count).map(|number| (format!("h{number}.test"), "read")).collect::<Value>();
    for (access, field, words) in [
        (json!({"strype": "read"}), "access.strype", "`stripe`"),
        (json!({"stripe": "write"}), "access.stripe", "\"read\""),
        (json!({"stripe": {"allow": []}}), "access.stripe", "`default` is missing"),
        (json!({"stripe": "read", "Stripe": "all"}), "access.stripe", "another entry"),
        (json!({"stripe": allow("GET v1")}), "access.stripe.allow.1", "`GET /v1`"),
        (json!({"stripe": allow("push acme/app main")}), "access.stripe.allow.1", "no git repositories"),
        (json!({"stripe": {"default": "all", "repositories": "listed"}}), "access.stripe.repositories", "github"),
        (json!({"github": allow("@pull-request")}), "access.github.allow.1", "`@pull-requests`"),
        (json!({"github": allow("push app main")}), "access.github.allow.1", "OWNER/REPO"),
        (json!({"aws": allow("action s3:GetObjct")}), "access.aws.allow.1", "`GetObject`"),
        (json!({"aws": allow("action dynamo:Query")}), "access.aws.allow.1", "`dynamodb`"),
        (json!({"slack": allow("GET /api/users.list")}), "access.slack.allow.1", "`POST /api/users.list`"),
        (json!({"a.test": allow("tool a")}), "access.\"a.test\".allow.1", "[services]"),
        (json!({"stripe": many(201)}), "access.stripe", "at most 200"),
        (hosts(101), "access", "at most 100"),
    ] {
        assert_eq!(ruled.lab.api("PUT", WEB, json!({"access": access})).await.problem(422, words), field);
    }
    let passed = json!({"access": {"*.a.test": "read"}, "network": {"passthrough": ["b.a.test"]}});
    ruled.lab.api("PUT", WEB, passed).await.problem(422, "passthrough");
    assert_eq!(ruled.set(hosts(100)).await["version"], 3);
    ruled.set(json!({"stripe": many(200)})).await;
}

#[tokio::test]
async fn commands_edit_show_and_compare_rules() {
    let Ruled { lab, .. } = Ruled::start().await;
    let access = async |more: &[&str]| lab.cli(&[&["environment", "access", "web"], more].concat()).await;
    assert_has(&access(&["github", "--allow", "@issues"]).await.failure(), &["give its default"]);
    let saved =
        access(&["GitHub", "Read", "--allow", "@issues", "--deny", "push */* main", "--repositories", "listed"])
            .await
            .success();
    assert_has(
        &saved,
        &[
            "access (live)",
            "+ github: default: read\n  + github: repositories: listed\n  + github: allow: @issues\n  + github: deny: push */* main",
            "Note: the GraphQL",
        ],
    );
    assert_has(&access(&["github", "--remove", "@merge"]).await.failure(), &["no rule `@merge`"]);
    access(&["github", "--remove", "@issues"]).await.success();
    assert_has(
        &lab.cli(&["environment", "summary", "web"]).await.success(),
        &["github: default read; listed repositories only; deny"],
    );
    access(&["github", "--clear"]).await.success();
    assert_eq!(lab.read(WEB).await["settings"]["access"], json!({}));
}

#[tokio::test]
async fn explain_agrees_with_live_traffic() {
    use proptest::{
        sample::subsequence,
        strategy::{Strategy, ValueTree},
        test_runner::TestRunner,
    };
    let ruled = Ruled::start().await;
    let operations = [
        ("github", "push acme/app main", "PATCH https://api.github.com/repos/acme/app/git/refs/heads/main", json!({})),
        (
            "github",
            "delete-ref acme/app refs/tags/v1",
            "DELETE https://api.github.com/repos/acme/app/git/refs/tags/v1",
            Value::Null,
        ),
        (
            "github",
            "mutation mergeBranch",
            "POST https://api.github.com/graphql",
            json!({"query": "mutation { mergeBranch }"}),
        ),
        ("github", "GET /user", "GET https://api.github.com/user", Value::Null),
        ("tracker", "query issues", "POST https://tracker.example.test/graphql", json!({"query": "{ issues }"})),
        (
            "tracker",
            "tool close",
            "POST https://tracker.example.test/mcp",
            json!({"id": 1, "method": "tools/call", "params": {"name": "close"}}),
        ),
        ("anthropic", "model a-1", "POST https://api.anthropic.com/v1/messages", json!({"model": "a-1"})),
        (
            "gemini",
            "model g-1.5",
            "POST https://generativelanguage.googleapis.com/v1/models/g-1.5:generateContent",
            json!({}),
        ),
        ("aws", "action ec2:StopInstances", "POST https://ec2.eu-west-1.amazonaws.com/", json!("Action=StopInstances")),
        (
            "aws",
            "model a.b:0",
            "POST https://bedrock-runtime.eu-west-1.amazonaws.com/model/a.b%3A0/converse",
            json!({}),
        ),
        ("aws", "PUT /b/key", "PUT https://b.s3.eu-west-1.amazonaws.com/key", json!("text")),
    ];
    let (mut runner, mut outcomes) = (TestRunner::deterministic(), std::collections::BTreeSet::new());
    for default in ["all", "read", "none"].repeat(4) {
        let mut access: Value = operations
            .iter()
            .map(|(service, ..)| (*service, json!({"default": default, "allow": [], "deny": ["PURGE /"]})))
            .collect();
        for list in ["allow", "deny"] {
            for (service, words, ..) in subsequence(operations.to_vec(), 4).new_tree(&mut runner).unwrap().current() {
                access[service][list].as_array_mut().unwrap().push(words.into());
            }
        }
        ruled.set(access.clone()).await;
        for (service, words, line, body) in &operations {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("operation", words), ("service", service)])
                .finish();
            let answer = ruled.lab.read(&format!("/spaces/one/explain?{query}")).await;
            let is_sent = ruled.is_sent(ruled.request(line, body)).await;
            assert_eq!(
                (answer["decision"] == "injected", &answer["operation"]),
                (is_sent, &json!(words)),
                "{answer} under {access}"
            );
            outcomes.insert((words, is_sent));
        }
    }
    assert_eq!(outcomes.len(), 2 * operations.len());
    ruled.set(json!({"github": "read"})).await;
    assert_has(
        &ruled.lab.cli(&["explain", "--space", "one", "push", "acme/app", "main"]).await.success(),
        &["refused (rule_refused)"],
    );
}

#[tokio::test]
async fn a_filter_named_method_is_no_override_at_a_vendor_that_takes_none() {
    let ruled = Ruled::start().await;
    let access = json!({"cloudflare": "read", "gmail": "read", "tracker": "read", "api.hetzner.cloud": "read"});
    let sent = [
        ("GET https://api.cloudflare.com/client/v4/zones/z/api_gateway/operations?method=POST", Value::Null),
        ("GET https://api.cloudflare.com/client/v4/radar/attacks/layer7/summary?httpMethod=PUT", Value::Null),
        ("GET https://api.hetzner.cloud/v1/servers?method=DELETE", Value::Null),
    ];
    let refused = [
        ("GET https://api.cloudflare.com/client/v4/zones/z?_method=DELETE", Value::Null),
        ("GET https://gmail.googleapis.com/gmail/v1/users/me/messages/1?httpMethod=DELETE", Value::Null),
        ("GET https://tracker.example.test/issues/1?method=DELETE", Value::Null),
    ];
    ruled.check(access, &sent, &refused).await;
}

#[tokio::test]
async fn reading_gives_no_vendors_secrets_unless_a_rule_names_the_call() {
    let ruled = Ruled::start().await;
    ruled.lab.upstream.imitate(|_| {
        Some(respond_json(
            200,
            json!({"data": [{"client_secret": "pi_1_secret_2", "url": "/?intent_client_secret=pi_1_secret_2&a=b"}]}),
        ))
    });
    let upload_token =
        [("GET https://api.cloudflare.com/client/v4/accounts/a/pages/projects/p/upload-token", Value::Null)];
    let payments = async || ruled.call("GET https://api.stripe.com/v1/payment_intents", "").await.ok().json();
    ruled.check(json!({"cloudflare": "read", "stripe": "read"}), &[], &upload_token).await;
    assert_eq!(
        payments().await["data"][0],
        json!({"client_secret": "*************", "url": "/?intent_client_secret=*************&a=b"})
    );

    let naming = |rule| json!({"default": "read", "allow": [rule]});
    let access = json!({"cloudflare": naming("GET /**/upload-token"), "stripe": naming("GET /v1/payment_intents")});
    ruled.check(access, &upload_token, &[]).await;
    assert_eq!(payments().await["data"][0]["client_secret"], "pi_1_secret_2");
}
