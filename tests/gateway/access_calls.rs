//! Access rules for AI models, AWS and MCP tools.

use serde_json::{Value, json};

use crate::lab::*;

#[tokio::test]
async fn each_model_that_a_call_names_is_an_operation() {
    let ruled = Ruled::start().await;
    let small = json!({"default": "none", "allow": ["model small*"]});
    let not_big = json!({"default": "all", "deny": ["model big"]});
    let sent = &[
        (
            "POST https://api.anthropic.com/v1/messages",
            json!({"model": "small", "tools": [{"input_schema": {"properties": {"model": {}}}}]}),
        ),
        ("POST https://api.anthropic.com/v1/messages/batches", json!({"requests": [{"params": {"model": "small"}}]})),
        (
            "POST https://generativelanguage.googleapis.com/v1beta/models/small:batchEmbedContents",
            json!({"requests": [{"model": "models/small"}]}),
        ),
        ("POST https://openrouter.ai/api/v1/chat/completions", json!({"models": ["small/a", "small/b"]})),
        ("POST https://bedrock-runtime.eu-west-1.amazonaws.com/model/small%3A0/converse", json!({})),
    ];
    let refused = &[
        ("POST https://api.anthropic.com/v1/messages", json!({"model": "small", "fallbacks": [{"model": "big"}]})),
        ("POST https://api.anthropic.com/v1/messages", json!({"model": "small", "fallbacks": "default"})),
        (
            "POST https://api.anthropic.com/v1/messages",
            json!({"model": "small", "tools": [{"type": "advisor", "model": "big"}]}),
        ),
        ("POST https://api.anthropic.com/v1/messages", json!({"model": "small", "Model": "big"})),
        (
            "POST https://api.anthropic.com/v1/messages/batches",
            json!({"model": "small", "requests": [{"params": {"model": "big"}}]}),
        ),
        ("POST https://api.openai.com/v1/responses", json!({"prompt": {"id": "p"}, "tools": [{"model": "small"}]})),
        (
            "POST https://api.openai.com/v1/responses",
            json!({"prompt": {"id": "p"}, "params": {"model": "small"}, "models": ["small"]}),
        ),
        (
            "POST https://api.openai.com/v1/responses",
            json!({"model": "small", "input": [{"tools": [{"model": "big"}]}]}),
        ),
        (
            "POST https://generativelanguage.googleapis.com/v1beta/interactions",
            json!({"model": "small", "agent": "research"}),
        ),
        ("POST https://api.openai.com/v1/batches", json!({"model": "small", "input_file_id": "f"})),
        ("POST https://api.openai.com/v1/chat/completions", json!(r#"{"model": "small"} {"model": "big"}"#)),
        (
            "POST https://generativelanguage.googleapis.com/v1beta/models/%62ig:generateContent",
            json!({"model": "small"}),
        ),
        ("POST https://generativelanguage.googleapis.com/v1beta/models/small:generateContent?model=big", json!({})),
        (
            "POST https://openrouter.ai/api/v1/chat/completions",
            json!({"model": "small", "models": ["maker/big:online"]}),
        ),
        ("POST https://openrouter.ai/api/v1/chat/completions", json!({"model": "openrouter/auto"})),
        ("POST https://bedrock-runtime.eu-west-1.amazonaws.com/model/eu.maker.big/invoke", json!({})),
        (
            "POST https://bedrock-runtime.eu-west-1.amazonaws.com/model/arn%3Aaws%3Abedrock%3Ar%3A1%3Aprovisioned-model%2Fa/invoke",
            json!({}),
        ),
    ];
    for entry in [small, not_big] {
        ruled
            .check(AI_PROVIDERS.iter().chain(&["aws"]).map(|name| (*name, entry.clone())).collect(), sent, refused)
            .await;
    }
}

#[tokio::test]
async fn a_websockets_calls_are_judged_whole_and_follow_an_upgrade() {
    let ruled = Ruled::start().await;
    let mut inbox = ruled.lab.upstream.inbox("/v1/responses");
    let mut open = async || {
        WebSocket::pair(
            &ruled.one,
            &mut inbox,
            "https://api.openai.com/v1/responses",
            Some(&ruled.one["OPENAI_API_KEY"]),
        )
        .await
    };
    let call = |model| {
        format!(r#"{{"type":"response.create","stream_id":"s","input":"{}","model":"{model}"}}"#, "a".repeat(600_000))
    };
    let (mut earlier, mut its_server) = open().await;
    tokio::join!(earlier.send(TEXT, call("big")), its_server.receive());
    ruled.set(json!({"openai": {"default": "none", "allow": ["model small"]}})).await;
    assert_eq!(earlier.receive().await, None);

    let (mut client, mut server) = open().await;
    assert_eq!(tokio::join!(client.send(TEXT, call("small")), server.receive()).1, Some(call("small")));
    client.send(TEXT, call("big")).await;
    let event: Value = serde_json::from_str(&client.receive().await.unwrap()).unwrap();
    assert_eq!((&event["status"], &event["stream_id"]), (&json!(403), &json!("s")));
    assert_has(event["error"]["message"].as_str().unwrap(), &["model big is not allowed"]);
    assert_eq!(server.receive().await, None);
}

#[tokio::test]
async fn an_aws_action_counts_only_where_its_service_reads_it() {
    let ruled = Ruled::start().await;
    ruled.set(json!({"aws": {"default": "read", "allow": ["action dynamodb:PutItem"], "deny": ["action secretsmanager:GetSecret*"]}})).await;
    for (service, line, targets, is_sent) in [
        ("dynamodb", "POST /", &["D.PutItem"][..], true),
        ("dynamodb", "POST /", &["D.Scan"], true),
        ("dynamodb", "POST /", &["D.DeleteTable"], false),
        ("dynamodb", "POST /", &["D.Scan", "D.DeleteTable"], false),
        ("dynamodb", "POST /?Action=DeleteTable", &["D.Scan"], false),
        ("dynamodb", "POST /service/D/operation/DeleteTable", &["D.Scan"], false),
        ("secretsmanager", "POST /", &["S.GetSecretValue"], false),
        ("ec2", "POST /", &["E.DescribeInstances"], false),
        ("lambda", "DELETE /2015-03-31/functions/a", &["L.GetFunction"], false),
        ("monitoring", "POST /service/G/operation/ListMetrics", &[], true),
        ("monitoring", "POST /service/G/operation/DeleteAlarms", &[], false),
        ("dynamodb", "POST https://b.s3.eu-west-1.amazonaws.com/", &["D.PutItem"], false),
    ] {
        let line = line.replace(" /", &format!(" https://{service}.eu-west-1.amazonaws.com/"));
        let (method, url) = line.split_once(' ').unwrap();
        let label = if targets.is_empty() { "application/cbor" } else { "application/x-amz-json-1.0" };
        let request = request(method, url, full("{}")).with("content-type", label);
        let request = targets.iter().fold(request, |request, target| request.with("x-amz-target", target));
        assert_eq!(ruled.is_sent(aws::signed(&ruled.one, service, request)).await, is_sent, "{line} {targets:?}");
    }
}

#[tokio::test]
async fn s3s_path_has_the_bucket_and_copies_and_bulk_deletes_count_too() {
    let ruled = Ruled::start().await;
    ruled
        .check(
            json!({"aws": {"default": "all", "deny": ["DELETE /b/kept/**", "GET /b/secret/**"]}}),
            &[
                ("DELETE https://b.s3.eu-west-1.amazonaws.com/tmp/a", Value::Null),
                ("POST https://c.s3.eu-west-1.amazonaws.com/?delete", json!("<Delete/>")),
            ],
            &[
                ("DELETE https://b.s3.eu-west-1.amazonaws.com/kept/a", Value::Null),
                ("DELETE https://s3.eu-west-1.amazonaws.com/b/kept%2Fa", Value::Null),
                ("POST https://b.s3.eu-west-1.amazonaws.com/?delete", json!("<Delete/>")),
                ("POST https://b.s3.eu-west-1.amazonaws.com/secret/a?select", json!("<Select/>")),
            ],
        )
        .await;
    ruled.set(json!({"aws": {"default": "none", "allow": ["* /b/out/**"]}})).await;
    for (source, is_sent) in [("b/out/a?versionId=1", true), ("/b/secret/a", false), ("b/out/../secret/a", false)] {
        let copy = ruled.request(&format!("PUT {}/out/b", aws::BUCKET), &Value::Null).with("x-amz-copy-source", source);
        assert_eq!(ruled.is_sent(copy).await, is_sent, "{source}");
    }
}

fn rpc(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": "a", "method": method, "params": params})
}

#[tokio::test]
async fn mcp_calls_are_judged_by_their_body_and_refused_in_json_rpc() {
    let ruled = Ruled::start().await;
    let (mcp, call) = ("POST https://tracker.example.test/mcp", |name| rpc("tools/call", json!({"name": name})));
    let handshake = [
        (mcp, rpc("initialize", json!({}))),
        (mcp, json!({"id": 1, "result": {}})),
        ("DELETE https://tracker.example.test/mcp", Value::Null),
        (mcp, call("get_a")),
    ];
    let others = [
        (mcp, call("drop")),
        (mcp, json!([call("get_a"), call("drop")])),
        (mcp, json!(r#"{"id":1,"method":"tools/call","params":{"name":"get_a","name":"drop"}}"#)),
        (mcp, json!({"id": 1, "Method": "tools/call", "params": {"name": "drop"}})),
        (mcp, rpc("Tools/Call", json!({"name": "drop"}))),
        ("POST https://tracker.example.test/MCP/", call("drop")),
    ];
    ruled.check(json!({"tracker": {"default": "all", "deny": ["tool drop"]}}), &handshake, &others).await;
    ruled.check(json!({"tracker": "read"}), &[(mcp, rpc("resources/read", json!({})))], &others).await;
    ruled
        .check(
            json!({"tracker": {"default": "none", "allow": ["tool get_*"]}}),
            &handshake,
            &[(mcp, rpc("prompts/get", json!({})))],
        )
        .await;
    assert!(!ruled.is_sent(ruled.request(mcp, &call("get_a")).with("mcp-name", "drop")).await);
    let reply = ruled.one.call(ruled.request(mcp, &others[1].1)).await.refused(200, "rule_refused").json();
    assert_eq!(each(&reply, "id"), json!(["a", "a"]));
    assert_has(reply[0]["error"]["message"].as_str().unwrap(), &["tool drop is not allowed"]);
}

#[tokio::test]
async fn a_list_of_tools_leaves_out_the_refused_ones_in_json_and_in_events() {
    let ruled = Ruled::start().await;
    ruled.set(json!({"tracker": {"default": "none", "allow": ["tool get_*"]}})).await;
    let list = |tools| format!(r#"{{"id":"a","result":{{"tools":[{tools}],"nextCursor":"c"}}}}"#);
    let (all, kept) = (list(r#"{"name":"drop"},{"name":"get_a","n":1e400}"#), list(r#"{"name":"get_a","n":1e400}"#));
    let mut inbox = ruled.lab.upstream.inbox("/mcp");
    for (line, body, label, sent, seen) in [
        ("POST", rpc("tools/list", json!({})), "application/json", all.clone(), kept.clone()),
        (
            "GET",
            Value::Null,
            "text/event-stream",
            format!(": ping\r\n\r\nid: 1\r\ndata: {all}\r\n\r\n"),
            format!(": ping\r\n\r\nid: 1\ndata: {kept}\n\n"),
        ),
    ] {
        let upstream = async {
            let (feed, body) = streamed();
            inbox.next().await.answer.send(http::Response::new(body).with("content-type", label)).ok().unwrap();
            for byte in sent.bytes() {
                feed.send(vec![byte]).await;
            }
        };
        assert_eq!(
            tokio::join!(ruled.one.call(ruled.request(&format!("{line} {TRACKER}/mcp"), &body)), upstream).0.text(),
            seen
        );
    }
}
