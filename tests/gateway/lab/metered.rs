//! A space whose AI calls have round prices, and the vendors' replies that report them.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::*;

pub(crate) const MESSAGES: &str = "POST https://api.anthropic.com/v1/messages";

impl Ruled {
    /// The model `m` costs a dollar for 1,000 input tokens, 10,000 cached ones or 100 output tokens.
    pub(crate) async fn metered(configure: impl AsyncFnOnce(&mut Lab)) -> Self {
        let mut lab = Lab::prepare().await;
        lab.set("prices/m", json!({"input": 1000, "output": 10_000, "cache_read": 100}));
        let one_dollar = json!({"model": "m", "usage": {"input_tokens": 100, "output_tokens": 90}});
        lab.upstream
            .imitate(move |seen| (seen.target == "/v1/messages").then(|| respond_json(200, one_dollar.clone())));
        configure(&mut lab).await;
        Self::of(lab).await
    }
}

impl Space {
    /// A call that costs a dollar, and reserves a little more.
    pub(crate) async fn spend_a_dollar(&self) -> Reply {
        let body = json!({"model": "m", "max_tokens": 100, "messages": ["a private prompt"]}).to_string();
        self.call(post("https://api.anthropic.com/v1/messages", body).bearer(&self["ANTHROPIC_API_KEY"])).await
    }
}

/// A vendor's whole reply, with its label, to a call of the model `m` that used 1,100 input tokens, of which 1,000
/// were cached, and 80 output tokens. `asks_usage` is Chat Completions' option.
pub(crate) fn reply_of_a_dollar(api: &str, is_streamed: bool, asks_usage: bool) -> (&'static str, Vec<u8>) {
    let forged = json!({"usage": {"input_tokens": 1, "prompt_tokens": 1}, "usageMetadata": {"promptTokenCount": 1}});
    let text = format!("hi {forged}");
    let (whole, events) = match api {
        "messages" | "invoke" => {
            let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 0, "output_tokens": 1});
            let start =
                json!({"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage});
            let mut whole = start.clone();
            whole["usage"]["output_tokens"] = json!(80);
            whole["content"] = json!([{"type": "tool_use", "id": "t", "name": "a", "input": forged}]);
            let events = vec![
                json!({"type": "message_start", "message": start}),
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
                json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
                json!({"type": "message_delta", "delta": {}, "usage": {"input_tokens": null, "output_tokens": 80}}),
                json!({"type": "message_stop"}),
            ];
            (whole, events)
        }
        "chat" => {
            let usage = json!({"prompt_tokens": 1100, "completion_tokens": 80, "prompt_tokens_details": {"cached_tokens": 1000}});
            let chunks = [
                json!({"model": "m", "choices": [{"index": 0, "delta": {"content": text}}], "usage": null}),
                json!({"model": "m", "choices": [], "usage": usage}),
            ];
            (
                json!({"model": "m", "choices": [{"message": {"content": text}}], "usage": usage}),
                chunks[..1 + usize::from(asks_usage)].to_vec(),
            )
        }
        "responses" => {
            let usage =
                json!({"input_tokens": 1100, "output_tokens": 80, "input_tokens_details": {"cached_tokens": 1000}});
            let whole =
                json!({"id": "r", "model": "m", "metadata": forged, "output": [{"text": text}], "usage": usage});
            let created = json!({"type": "response.created", "response": {"id": "r", "usage": null}});
            (whole.clone(), vec![created, json!({"type": "response.completed", "response": whole})])
        }
        "generate" => {
            let chunk = |output| {
                let usage = json!({"promptTokenCount": 1100, "cachedContentTokenCount": 1000, "candidatesTokenCount": output, "thoughtsTokenCount": 50});
                json!({"candidates": [{"content": {"parts": [{"text": text}]}}], "usageMetadata": usage, "modelVersion": "m"})
            };
            (chunk(30), vec![chunk(1), chunk(30)])
        }
        "converse" => {
            let usage =
                json!({"inputTokens": 100, "cacheReadInputTokens": 1000, "outputTokens": 80, "totalTokens": 1180});
            (json!({"usage": usage}), vec![json!({"delta": {"text": text}}), json!({"usage": usage})])
        }
        other => panic!("{other}"),
    };
    let frame = |event: &Value| match api {
        "invoke" => aws_frame("chunk", &json!({"bytes": STANDARD.encode(event.to_string())})),
        _ => aws_frame(if event["usage"].is_null() { "contentBlockDelta" } else { "metadata" }, event),
    };
    let event = |data: &Value| {
        data["type"].as_str().map(|kind| format!("event: {kind}\n")).unwrap_or_default() + &format!("data: {data}\n\n")
    };
    match api {
        _ if !is_streamed => ("application/json", format!("{whole:#}").into()),
        "invoke" | "converse" => ("application/vnd.amazon.eventstream", events.iter().flat_map(frame).collect()),
        _ => (
            "text/event-stream",
            (events.iter().map(event).collect::<String>() + if api == "chat" { "data: [DONE]\n\n" } else { "" }).into(),
        ),
    }
}

fn aws_frame(kind: &str, payload: &Value) -> Vec<u8> {
    let header = |(name, value): (&str, &str)| {
        [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat()
    };
    let (headers, payload) =
        ([(":message-type", "event"), (":event-type", kind)].map(header).concat(), payload.to_string());
    let mut frame =
        [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32(&frame).to_be_bytes());
    frame.extend(headers.into_iter().chain(payload.bytes()));
    frame.extend(crc32(&frame).to_be_bytes());
    frame
}

fn crc32(bytes: &[u8]) -> u32 {
    let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), step))
}
