//! The AI vendors' sides of a coding agent's turn.

use http::Response;
use serde_json::{Value, json};

use super::*;

pub(crate) const ANSWER: &str = "The stand-in has spoken";

impl Lab {
    /// Each vendor answers a call that has its real key with [`ANSWER`]. Given the input for WebFetch, Claude first
    /// calls that tool.
    pub(crate) fn serve_models(&self, web_fetch: Option<Value>) {
        let real = self.real.clone();
        self.upstream.imitate(move |seen| {
            let path = seen.target.split('?').next().unwrap();
            let (vendor, reply) = match path {
                _ if seen.headers.contains_key("upgrade") => return Some(respond(426, "")),
                "/api/web/domain_info" => return Some(respond_json(200, json!({"can_fetch": true}))),
                "/v1/messages" => {
                    let is_due = seen.text().contains("WebFetch") && !seen.text().contains("toolu_1");
                    ("anthropic", events(&anthropic(web_fetch.as_ref().filter(|_| is_due))))
                }
                "/v1/responses" => ("openai", events(&openai())),
                _ if path.ends_with(":streamGenerateContent") => ("gemini", events(&[gemini()])),
                _ if path.ends_with(":generateContent") => ("gemini", respond_json(200, gemini())),
                _ => return None,
            };
            Some(if seen.everything().contains(&real[vendor]) { reply } else { respond(401, "") })
        });
    }
}

fn events(all: &[Value]) -> Response<Body> {
    let event = |data: &Value| match data["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    };
    respond(200, all.iter().map(event).collect::<String>()).with("content-type", "text/event-stream")
}

fn anthropic(web_fetch: Option<&Value>) -> Vec<Value> {
    let (block, delta, stop_reason) = match web_fetch {
        Some(input) => (
            json!({"type": "tool_use", "id": "toolu_1", "name": "WebFetch", "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        None => (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": ANSWER}), "end_turn"),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message =
        json!({"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn openai() -> Vec<Value> {
    let item = json!({"id": "msg_1", "type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]});
    vec![
        json!({"type": "response.created", "response": {"id": "resp_1"}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "resp_1"}}),
    ]
}

fn gemini() -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": [{"text": ANSWER}]}, "finishReason": "STOP"}]})
}
