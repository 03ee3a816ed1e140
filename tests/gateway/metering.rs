//! Reading what AI calls used, and reporting it.

use async_compression::tokio::bufread::GzipEncoder;
use http::Response;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::lab::*;

const CHAT: &str = "POST https://api.openai.com/v1/chat/completions";
const BEDROCK: &str = "POST https://bedrock-runtime.eu-west-1.amazonaws.com/model/m";

fn usage_in(line: &Value) -> Value {
    ["model", "input_tokens", "cache_read_tokens", "output_tokens", "cost_usd", "usage_estimated"]
        .map(|key| line[key].clone())
        .into()
}

/// Answers the next call with these bytes, in pieces of this size. Returns the call's body.
async fn answer(inbox: &mut Inbox, head: Response<()>, reply: &[u8], size: usize) -> String {
    let (pending, (feed, body)) = (inbox.next().await, streamed());
    let sent = http_body_util::BodyExt::collect(pending.request.into_body()).await.unwrap().to_bytes();
    pending.answer.send(head.map(|()| body)).ok().unwrap();
    for piece in reply.chunks(size) {
        feed.send(piece.to_vec()).await;
    }
    String::from_utf8_lossy(&sent).into()
}

#[tokio::test]
async fn every_vendors_reply_is_metered_streamed_or_not_compressed_or_not_and_arrives_unchanged() {
    let ruled =
        Ruled::metered(async |lab| lab.set("teams/acme/ai_profiles/main/custom_apis/search/usage", json!("Anthropic")))
            .await;
    let (mut inbox, mut count) = (ruled.lab.upstream.inbox(""), 0);
    for (api, line) in [
        ("messages", MESSAGES),
        ("messages", "POST https://search.example.test/v1/messages"),
        ("chat", CHAT),
        ("chat", "POST https://openrouter.ai/api/v1/chat/completions"),
        ("responses", "POST https://api.openai.com/v1/responses"),
        ("generate", "POST https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent"),
        ("converse", &format!("{BEDROCK}/converse")),
        ("invoke", &format!("{BEDROCK}/invoke")),
    ] {
        for (is_streamed, is_compressed, size) in
            [(false, false, 3), (true, false, 1), (true, true, 7), (false, true, 999)]
        {
            let (label, reply) = reply_of_a_dollar(api, is_streamed, true);
            let (mut head, mut sent) = (Response::new(()).with("content-type", label), reply.clone());
            if is_compressed {
                sent.clear();
                GzipEncoder::new(&reply[..]).read_to_end(&mut sent).await.unwrap();
                head = head.with("content-encoding", "gzip");
            }
            let body = json!({"model": "m", "stream": is_streamed, "stream_options": {"include_usage": true}});
            let mut request = ruled.request(line, &body);
            request = if line.contains("search.") {
                request.with("x-search-key", &ruled.one["SEARCH_API_KEY"])
            } else {
                request
            };
            let (seen, arrived) = tokio::join!(ruled.one.call(request), answer(&mut inbox, head, &sent, size));
            assert_eq!((&seen.body[..], arrived), (&reply[..], body.to_string()));
            count += 1;
            assert_eq!(
                usage_in(&ruled.lab.metered_line(count).await),
                json!(["m", 1100, 1000, 80, 1.0, false]),
                "{line} {is_streamed}"
            );
        }
    }
    let metrics = ruled.lab.admin(get("/metrics")).await.text();
    assert_has(
        &metrics,
        &["moatgate_ai_cost_usd_total{service=\"openai\"} 8.0", "{service=\"custom\",direction=\"output\"} 320"],
    );
}

#[tokio::test]
async fn a_chat_stream_is_asked_for_its_usage_and_the_client_does_not_see_that_chunk() {
    let ruled = Ruled::metered(async |_| {}).await;
    let mut inbox = ruled.lab.upstream.inbox("");
    let [(_, with), (_, without)] = [true, false].map(|asks| reply_of_a_dollar("chat", true, asks));
    for (count, options, size) in [
        (1, "", 1),
        (2, r#","stream_options":null"#, 9999),
        (3, r#","stream_options":{"include_usage":false,"a":1}"#, 50),
    ] {
        let request = ruled.request(CHAT, &json!(format!(r#"{{"model":"m","stream":true{options}}}"#)));
        let head = Response::new(()).with("content-length", &with.len().to_string());
        let (seen, arrived) = tokio::join!(ruled.one.call(request), answer(&mut inbox, head, &with, size));
        assert_eq!(seen.body, without);
        let arrived: Value = serde_json::from_str(&arrived).unwrap();
        assert_eq!(
            (&arrived["stream_options"]["include_usage"], arrived["stream_options"]["a"] == 1),
            (&json!(true), count == 3)
        );
        assert_eq!(ruled.lab.metered_line(count).await["cost_usd"], 1.0);
    }
}

#[tokio::test]
async fn each_vendors_extras_are_counted_and_errors_and_unknown_prices_are_told_apart() {
    let ruled = Ruled::metered(async |lab| lab.set("prices/advisor", json!({"input": 0, "output": 100_000}))).await;
    let mut inbox = ruled.lab.upstream.inbox("");
    let iterations = json!([{"type": "message", "input_tokens": 100}, {"type": "compaction", "input_tokens": 900}, {"type": "advisor_message", "model": "advisor", "output_tokens": 10}]);
    let plain = |model| json!({"model": model, "usage": {"input_tokens": 100, "output_tokens": 90}});
    let head = |status| Response::builder().status(status).body(()).unwrap();
    let counted =
        head(200).with("x-amzn-bedrock-input-token-count", "100").with("x-amzn-bedrock-output-token-count", "90");
    let cases = [
        (
            MESSAGES,
            head(200),
            json!({"usage": {"input_tokens": 100, "output_tokens": 0, "iterations": iterations}}),
            json!(["m", 1000, 0, 10, 2.0, false]),
        ),
        (
            "POST https://api.openai.com/v1/embeddings",
            head(200),
            json!({"usage": {"prompt_tokens": 5}}),
            json!(["m", 5, 0, 0, 0.005, false]),
        ),
        (
            "POST https://openrouter.ai/api/v1/chat/completions",
            head(200),
            json!({"model": "a/b", "usage": {"prompt_tokens": 5, "cost": 0.1, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.2}}}),
            json!(["a/b", 5, 0, 0, 0.3, false]),
        ),
        (
            "POST https://generativelanguage.googleapis.com/v1/models/m:streamGenerateContent",
            head(200),
            json!([{}, {"usageMetadata": {"promptTokenCount": 7}}]),
            json!(["m", 7, 0, 0, 0.007, false]),
        ),
        (&format!("{BEDROCK}/invoke"), counted, json!("image"), json!(["m", 100, 0, 90, 1.0, false])),
        (MESSAGES, head(200), plain("m-2030-01-01"), json!(["m-2030-01-01", 100, 0, 90, 1.0, false])),
        (MESSAGES, head(200), plain("unheard-of"), json!(["unheard-of", 100, 0, 90, null, false])),
        (MESSAGES, head(529), plain("m"), json!(["m", 0, 0, 0, 0.0, false])),
        (MESSAGES, head(200), json!("not a reply at all"), json!(["m", 7, 0, 20, 0.207, true])),
    ];
    for (index, (line, head, reply, expected)) in cases.into_iter().enumerate() {
        let reply = reply.to_string();
        let (seen, _) = tokio::join!(
            ruled.one.call(ruled.request(line, &json!({"model": "m"}))),
            answer(&mut inbox, head, reply.as_bytes(), 99)
        );
        assert_eq!((seen.text(), usage_in(&ruled.lab.metered_line(index + 1).await)), (reply, expected));
    }
    eventually("check names the model", async || {
        ruled.lab.cli(&["check"]).await.success().contains("no price: unheard-of;")
    })
    .await;
}

#[tokio::test]
async fn hanging_up_is_charged_at_least_what_was_received_or_the_cap() {
    let ruled = Ruled::metered(async |_| {}).await;
    let mut inbox = ruled.lab.upstream.inbox("");
    let request =
        |is_streamed| ruled.request(MESSAGES, &json!({"model": "m", "max_tokens": 5000, "stream": is_streamed}));
    let (mut response, feed) = tokio::join!(ruled.one.send(request(true)), inbox.stream());
    let start = json!({"message": {"usage": {"input_tokens": 700, "output_tokens": 1}}});
    feed.send(format!("data: {start}\n\n") + &"data: {\"delta\":{\"text\":\"a \"}}\n\n".repeat(300)).await;
    next_chunk(response.body_mut()).await.unwrap();
    drop(response);
    let line = ruled.lab.metered_line(1).await;
    assert!(
        line["usage_estimated"] == true && line["input_tokens"] == 700 && line["output_tokens"].as_u64() >= Some(300),
        "{line}"
    );

    let mut connection = ruled.one.connect("api.anthropic.com", http::Version::HTTP_2).await;
    let _unanswered =
        tokio::select! { _ = connection.send(request(false)) => panic!(), pending = inbox.next() => pending };
    assert_eq!(ruled.lab.metered_line(2).await["output_tokens"], 5000);
}

#[tokio::test]
async fn a_call_is_charged_when_its_reply_ends_even_if_its_upload_goes_on() {
    let ruled = Ruled::metered(async |lab| lab.set("limits/buffered_body", json!("1KiB"))).await;
    let (mut inbox, (upload, body)) = (ruled.lab.upstream.inbox(""), streamed());
    let call = ruled.request(MESSAGES, &json!({})).map(|_| body);
    let mut connection = ruled.one.connect("api.anthropic.com", http::Version::HTTP_2).await;
    let answering = async {
        upload.send(vec![b' '; 2048]).await;
        let pending = inbox.next().await;
        let usage = json!({"model": "m", "usage": {"input_tokens": 100, "output_tokens": 90}});
        pending.answer.send(respond_json(200, usage)).ok().unwrap();
        pending.request
    };
    let (reply, _still_being_read) = tokio::join!(connection.call(call), answering);
    reply.ok();
    let usage = ruled.lab.ask("GET", "/spaces/one/usage", Value::Null).await;
    assert_eq!(usage["output_tokens"], 90, "{usage}");
}

#[tokio::test]
async fn a_call_that_is_cut_is_charged_for_its_dearest_reading() {
    let ruled = Ruled::metered(async |lab| lab.set("prices/free", json!({"input": 0, "output": 0}))).await;
    ruled.lab.save(json!({"budget": {"usd": 100_000, "per": "day"}})).await;
    let mut inbox = ruled.lab.upstream.inbox("");
    let cases = [
        (
            "api.openai.com/v1/completions",
            json!({"model": "m", "max_tokens": 100, "n": 2, "prompt": ["a", "b", "c"]}),
            "output_tokens",
            600.0,
        ),
        ("api.openai.com/v1/responses", json!({"model": "m", "previous_response_id": "r"}), "input_tokens", 200_000.0),
        (
            "openrouter.ai/api/v1/chat/completions",
            json!({"model": "free", "models": ["m"], "max_tokens": 100}),
            "cost_usd",
            1.0,
        ),
        (
            "generativelanguage.googleapis.com/v1beta/models/m:generateContent",
            json!({"stream": true}),
            "output_tokens",
            128_000.0,
        ),
    ];
    for (index, (url, body, field, least)) in cases.into_iter().enumerate() {
        let mut connection = ruled.one.connect(url.split('/').next().unwrap(), http::Version::HTTP_2).await;
        let sending = connection.send(ruled.request(&format!("POST https://{url}"), &body));
        let _unanswered = tokio::select! { _ = sending => panic!("{url}"), pending = inbox.next() => pending };
        let line = ruled.lab.metered_line(index + 1).await;
        assert!(line[field].as_f64() >= Some(least), "{line}");
    }
    for (index, reply) in [
        json!({"model": "m", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 510}}),
        json!({"model": "m", "out": "a".repeat(500)}),
    ]
    .iter()
    .enumerate()
    {
        let (calling, reply) = (ruled.one.call(ruled.request(CHAT, &json!({"model": "m"}))), reply.to_string());
        tokio::join!(calling, answer(&mut inbox, Response::new(()), reply.as_bytes(), 999));
        assert!(ruled.lab.metered_line(index + 5).await["output_tokens"].as_u64() >= Some(500), "{reply}");
    }
}

#[tokio::test]
async fn an_error_about_another_message_frees_no_call_in_a_websocket() {
    let ruled = Ruled::metered(async |_| {}).await;
    let (mut inbox, key) = (ruled.lab.upstream.inbox("/v1/responses"), Some(&*ruled.one["OPENAI_API_KEY"]));
    let (mut client, mut server) =
        WebSocket::pair(&ruled.one, &mut inbox, "https://api.openai.com/v1/responses", key).await;
    for kind in ["response.create", "bogus", "response.cancel"] {
        client.send(TEXT, json!({"type": kind, "model": "m"}).to_string()).await;
        server.receive().await.unwrap();
    }
    for _ in 0..2 {
        tokio::join!(server.send(TEXT, r#"{"type":"error"}"#), client.receive());
    }
    drop((client, server));
    assert_eq!(ruled.lab.metered_line(1).await["usage_estimated"], true);
}

#[tokio::test]
async fn each_call_in_a_websocket_is_counted_once_and_held_to_the_budget() {
    let ruled = Ruled::metered(async |_| {}).await;
    ruled.lab.save(json!({"budget": {"usd": 3, "per": "day"}})).await;
    let mut inbox = ruled.lab.upstream.inbox("/v1/responses");
    let (mut client, mut server) = WebSocket::pair(
        &ruled.one,
        &mut inbox,
        "https://api.openai.com/v1/responses",
        Some(&ruled.one["OPENAI_API_KEY"]),
    )
    .await;
    let create =
        |stream| json!({"type": "response.create", "model": "m", "max_output_tokens": 90, "stream_id": stream});
    let event = |kind: &str, stream: &str, id: &str| {
        let usage = (kind == "completed").then(|| json!({"input_tokens": 100, "output_tokens": 90}));
        json!({"type": format!("response.{kind}"), "stream_id": stream, "response": {"id": id, "model": "m", "usage": usage, "output": "a".repeat(300_000)}})
    };
    for (calls, events) in [
        (vec![create("x")], vec![json!({"type": "error", "stream_id": "x"})]),
        (
            vec![create("a"), create("b")],
            vec![
                event("created", "b", "2"),
                event("created", "a", "1"),
                event("completed", "a", "1"),
                event("completed", "b", "2"),
            ],
        ),
        (
            vec![json!({"type": "response.steer"})],
            vec![event("completed", "b", "2"), event("created", "a", "3"), event("completed", "a", "3")],
        ),
    ] {
        for call in calls {
            client.send(TEXT, call.to_string()).await;
            server.receive().await.unwrap();
        }
        for event in events.iter().map(Value::to_string) {
            assert_eq!(tokio::join!(server.send(TEXT, &event), client.receive()).1.as_ref(), Some(&event));
        }
    }
    client.send(TEXT, create("c").to_string()).await;
    let refusal: Value = serde_json::from_str(&client.receive().await.unwrap()).unwrap();
    assert_eq!(
        [&refusal["status"], &refusal["error"]["code"], &refusal["stream_id"]],
        [&json!(429), &json!("insufficient_quota"), &json!("c")]
    );
    assert_eq!(server.receive().await, None);
    assert_eq!(usage_in(&ruled.lab.metered_line(1).await), json!(["m", 300, 0, 270, 3.0, false]));
}

#[tokio::test]
async fn reports_add_up_by_each_key_and_a_spaces_words_stay_text_and_few() {
    let ruled = Ruled::metered(async |_| {}).await;
    let (lab, dev) = (&ruled.lab, ruled.lab.space("dev").await);
    for space in [&ruled.one, &ruled.one, &dev] {
        space.spend_a_dollar().await.ok();
    }
    lab.upstream.imitate(|seen| Some(respond(200, seen.text().replace('}', r#","usage":{"input_tokens":1}}"#))));
    for number in 0..30 {
        let model = if number == 0 { "=cmd(\"a\");@b\u{1b}".to_owned() } else { format!("invented-{number}") };
        ruled.one.call(ruled.request(MESSAGES, &json!({"model": model}))).await.ok();
    }
    let rows = async |query: &str| lab.read(&format!("/teams/acme/usage?{query}")).await["rows"].clone();
    eventually("all calls are in the report", async || each(&rows("").await, "requests") == json!([32, 1])).await;
    assert_eq!(each(&rows("").await, "cost_usd"), json!([2.0, 1.0]));
    // A month is read as it is stored, and a longer range is added up.
    let long_ago = time::OffsetDateTime::now_utc().date() - time::Duration::days(40);
    assert_eq!(rows(&format!("from={long_ago}")).await, rows("").await);
    assert_eq!(each(&rows("limit=1").await, "key"), json!(["one"]));
    assert_eq!(each(&rows("by=environment").await, "key"), json!(["web", "base"]));
    assert_eq!(each(&rows("by=day&space=dev").await, "output_tokens"), json!([90]));
    assert_eq!(rows("from=2020-01-01&to=2020-03-09").await, json!([]));
    let models = rows("by=model").await;
    assert_eq!(
        (models.as_array().unwrap().len(), &models[1]["key"], &models[1]["cost_usd"]),
        (21, &json!("(other)"), &Value::Null)
    );
    assert_eq!(lab.api("GET", "/teams/acme/usage?to=tomorrow", Value::Null).await.problem(422, "such as"), "to");

    assert_has(
        &lab.cli(&["usage", "--by", "model", "--format", "csv"]).await.success(),
        &["\nm,3,300,270,3,0,0\n", "\n\"'=cmd(\"\"a\"\");'@b?\",1,1,0,,1,0"],
    );
    assert_has(&lab.cli(&["usage"]).await.success(), &["TOTAL", "$3.00", "no price: "]);
    assert_has(&lab.cli(&["usage", "--space", "onne"]).await.failure(), &["did you mean `one`"]);
    assert_eq!(dev.call(get("http://moatgate.internal/usage")).await.json()["cost_usd"], 1.0);
    assert!(!(lab.log() + &json!(lab.whole_audit()).to_string()).contains("private prompt"));
}
