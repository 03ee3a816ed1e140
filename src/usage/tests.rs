//! From a request's and a reply's bytes to a charge, at the vendors' list prices.

use std::time::Duration;

use http::{HeaderMap, header::CONTENT_TYPE};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Charge, Prices, ReplyReader, bill::Biller, estimate::ReplyEnd};
use crate::{
    policy::ModelCall,
    services::{Api, catalogue},
};

/// One call under a budget in dollars. A list in `reply` is a stream of those events.
fn charge_for(service: &str, api: Api, request: &Value, reply: &Value, end: ReplyEnd) -> Charge {
    let conventions = catalogue().iter().find(|it| *it.name == *service).unwrap().conventions.clone();
    let request = request.to_string();
    let body = crate::policy::json::Object::new(request.as_bytes());
    let models = crate::policy::models::Models::default().with_json(&body);
    let call = ModelCall::new(api, conventions).with_body(&models, Some(&body));
    let events = reply.as_array().map(|events| events.iter().map(|event| format!("data: {event}\n\n")).collect());
    let mut reader = ReplyReader::new(&HeaderMap::new());
    for piece in events.unwrap_or_else(|| reply.to_string()).as_bytes().chunks(97) {
        reader.push(piece);
    }
    let biller = Biller { call: &call, prices: &Prices::default(), guesses_held_input: true, counts_dollars: true };
    biller.bill(&reader.finish(), end, Duration::ZERO)
}

/// The cost to six places, with `~` before an estimate.
fn shown(charge: &Charge) -> String {
    format!("{}{}", if charge.is_estimate { "~" } else { "" }, (charge.cost.unwrap().as_number() * 1e6).round() / 1e6)
}

fn cost_of(service: &str, api: Api, request: Value, reply: Value) -> String {
    shown(&charge_for(service, api, &request, &reply, ReplyEnd::Complete))
}

/// A vendor's reply for some counts, and the dollars that a million of each cost.
struct Vendor {
    service: &'static str,
    api: Api,
    model: &'static str,
    rates: &'static [f64],
    reply: fn(&[u64], bool) -> Value,
}

const VENDORS: [Vendor; 7] = [
    Vendor {
        service: "anthropic",
        api: Api::Messages,
        model: "claude-opus-4-8",
        rates: &[5.0, 0.5, 6.25, 10.0, 25.0, 25.0, 10_000.0],
        reply: messages,
    },
    Vendor {
        service: "openai",
        api: Api::Chat,
        model: "gpt-audio",
        rates: &[2.5, 32.0, 10.0, 64.0, 10.0],
        reply: chat,
    },
    Vendor {
        service: "openai",
        api: Api::Responses,
        model: "gpt-6.3-astra",
        rates: &[8.0, 0.4, 10.0, 20.0, 40.0, 40.0, 10_000.0, 5.0, 8.0, 2.0, 30.0],
        reply: responses,
    },
    Vendor {
        service: "gemini",
        api: Api::Generate,
        model: "gemini-2.5-flash",
        rates: &[0.3, 1.0, 0.3, 0.03, 0.1, 0.3, 2.5, 2.5],
        reply: generate,
    },
    Vendor {
        service: "gemini",
        api: Api::Interaction,
        model: "gemini-3.1-flash-image-preview",
        rates: &[0.5, 0.5, 3.0, 60.0, 3.0, 14_000.0],
        reply: interaction,
    },
    Vendor {
        service: "aws",
        api: Api::Converse,
        model: "global.anthropic.claude-haiku-4-5-20251001-v1:0",
        rates: &[1.0, 0.1, 1.25, 2.0, 5.0],
        reply: converse,
    },
    Vendor {
        service: "openrouter",
        api: Api::Chat,
        model: "openai/gpt-4o-mini",
        rates: &[0.15, 0.075, 0.6],
        reply: routed,
    },
];

fn messages(counts: &[u64], is_streamed: bool) -> Value {
    let [input, read, short, hour, output, thinking, searches] = *counts else { unreachable!() };
    let mut usage = json!({"input_tokens": input, "cache_read_input_tokens": read, "cache_creation_input_tokens": short + hour,
        "cache_creation": {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": hour}, "output_tokens": 1, "speed": "standard"});
    let last = json!({"output_tokens": output + thinking, "output_tokens_details": {"thinking_tokens": thinking},
        "server_tool_use": {"web_search_requests": searches, "web_fetch_requests": 3}, "inference_geo": "global"});
    if is_streamed {
        return json!([{"type": "message_start", "message": {"usage": usage}}, {"delta": {"text": "hi"}}, {"type": "message_delta", "usage": last}]);
    }
    usage.as_object_mut().unwrap().extend(last.as_object().unwrap().clone());
    json!({"content": [{"type": "text", "text": "hi"}], "usage": usage})
}

fn chat(counts: &[u64], is_streamed: bool) -> Value {
    let [text, audio, output, spoken, reasoning] = *counts else { unreachable!() };
    let usage = json!({"prompt_tokens": text + audio, "prompt_tokens_details": {"audio_tokens": audio, "text_tokens": text, "cached_tokens": 0},
        "completion_tokens": output + spoken + reasoning, "total_tokens": counts.iter().sum::<u64>(),
        "completion_tokens_details": {"audio_tokens": spoken, "reasoning_tokens": reasoning, "rejected_prediction_tokens": output / 2}});
    let last = json!({"choices": [], "service_tier": "default", "usage": usage});
    if is_streamed { json!([{"choices": [{"delta": {"content": "hi"}}], "usage": null}, last]) } else { last }
}

fn responses(counts: &[u64], is_streamed: bool) -> Value {
    let [input, read, short, long, output, reasoning, searches, prompt, sketch, cached, image] = *counts else {
        unreachable!()
    };
    let written = json!({"ttl_30m_tokens": short, "ttl_12h_tokens": long});
    let usage = json!({"input_tokens": input + read + short + long, "output_tokens": output + reasoning,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": short + long, "cache_write_tokens_details": written},
        "output_tokens_details": {"reasoning_tokens": reasoning}});
    let images = json!({"input_tokens": prompt + sketch + cached, "input_tokens_details": {"text_tokens": prompt, "image_tokens": sketch + cached},
        "cached_tokens": cached, "cached_tokens_details": {"cached_image_tokens": cached}, "output_tokens": image});
    let response = json!({"error": null, "usage": usage, "tool_usage": {"web_search": {"num_requests": searches}, "image_gen": images}});
    if is_streamed { json!([{"delta": "hi"}, {"type": "response.completed", "response": response}]) } else { response }
}

fn generate(counts: &[u64], is_streamed: bool) -> Value {
    let [text, audio, video, read, read_audio, of_tools, output, thoughts] = *counts else { unreachable!() };
    let part = |modality: &str, count: u64| json!({"modality": modality, "tokenCount": count});
    let usage = json!({"promptTokenCount": text + audio + video + read + read_audio, "cachedContentTokenCount": read + read_audio,
        "promptTokensDetails": [part("TEXT", text + read), part("AUDIO", audio + read_audio), part("VIDEO", video)],
        "cacheTokensDetails": [part("AUDIO", read_audio)], "toolUsePromptTokenCount": of_tools,
        "candidatesTokenCount": output, "thoughtsTokenCount": thoughts, "serviceTier": "standard"});
    let chunk = |usage| json!({"candidates": [{"content": {"parts": [{"text": "hi"}]}}], "usageMetadata": usage});
    if is_streamed { json!([chunk(json!({"promptTokenCount": 1})), chunk(usage)]) } else { chunk(usage) }
}

fn interaction(counts: &[u64], is_streamed: bool) -> Value {
    let [text, picture, output, image, thoughts, searches] = *counts else { unreachable!() };
    let usage = json!({"total_input_tokens": text + picture, "input_tokens_by_modality": [{"modality": "image", "tokens": picture}],
        "total_output_tokens": output + image, "output_tokens_by_modality": [{"modality": "image", "tokens": image}],
        "total_thought_tokens": thoughts, "grounding_tool_count": [{"type": "google_search", "count": searches}]});
    let so_far = json!({"event_type": "step.stop", "usage": {"total_input_tokens": 1}});
    if is_streamed {
        json!([so_far, {"event_type": "interaction.completed", "interaction": {"usage": usage}}])
    } else {
        json!({"usage": usage})
    }
}

fn converse(counts: &[u64], _: bool) -> Value {
    let [input, read, short, hour, output] = *counts else { unreachable!() };
    json!({"usage": {"inputTokens": input, "cacheReadInputTokens": read, "cacheWriteInputTokens": short + hour, "outputTokens": output,
        "cacheDetails": [{"ttl": "1h", "inputTokens": hour}, {"ttl": "5m", "inputTokens": short}]}, "serviceTier": {"type": "default"}})
}

fn routed(counts: &[u64], _: bool) -> Value {
    let [input, read, output] = *counts else { unreachable!() };
    json!({"usage": {"prompt_tokens": input + read, "prompt_tokens_details": {"cached_tokens": read}, "completion_tokens": output}})
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_call_costs_the_sum_of_rate_times_tokens(
        vendor in 0..VENDORS.len(),
        mut counts in prop::collection::vec(prop_oneof![Just(0u64), 0..20_000u64], 11),
        is_streamed: bool,
    ) {
        let Vendor { service, api, model, rates, reply } = VENDORS[vendor];
        counts.truncate(rates.len());
        counts[0] += 1;
        let request = json!({"model": model, "tools": [{"type": "image_generation", "model": "gpt-image-2"}]});
        let charge = charge_for(service, api, &request, &reply(&counts, is_streamed), ReplyEnd::Complete);
        let sum: f64 = rates.iter().zip(&counts).map(|(rate, count)| rate * *count as f64 / 1e6).sum();
        prop_assert!((charge.cost.unwrap().as_number() - sum).abs() < 1e-8, "{model}: {charge:?}, and not {sum}");
        // OpenAI's rate for twelve hours is in no table.
        prop_assert_eq!(charge.is_estimate, api == Api::Responses && counts[3] > 0);
        let tokens = rates.iter().zip(&counts).filter(|(rate, _)| **rate < 1000.0).map(|(_, count)| count).sum::<u64>();
        prop_assert_eq!(charge.tally().tokens(), tokens);
    }
}

/// 100,000 tokens in and 10,000 out, with more members.
fn usage(more: Value) -> Value {
    let mut usage = json!({"input_tokens": 100_000, "output_tokens": 10_000});
    usage.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    usage
}

#[test]
fn a_tier_a_speed_and_a_region_change_the_rates_of_tokens_only() {
    let searches = json!({"web_search_requests": 10});
    for (model, more, cost) in [
        ("claude-opus-4-8", json!({"speed": "fast"}), "1.5"),
        ("claude-opus-4-8", json!({"speed": "fast", "inference_geo": "US", "server_tool_use": searches}), "1.75"),
        ("claude-opus-4-8", json!({"service_tier": "priority", "inference_geo": "not_available"}), "0.75"),
        ("claude-opus-4-6", json!({"speed": "fast"}), "~4.5"),
        ("claude-opus-4-8", json!({"inference_geo": "moon"}), "~4.5"),
        ("claude-opus-99", json!({}), "~1.5"),
    ] {
        assert_eq!(cost_of("anthropic", Api::Messages, json!({"model": model}), json!({"usage": usage(more)})), cost);
    }
    for (asked, served, cost) in [
        ("priority", json!("default"), "0.8"),
        ("auto", json!("priority"), "2"),
        ("flex", json!("flex"), "0.4"),
        ("flex", Value::Null, "0.8"),
        ("priority", Value::Null, "~2"),
        ("ultrafast", json!("ultrafast"), "~4.8"),
    ] {
        let reply = json!({"service_tier": served, "usage": usage(json!({}))});
        assert_eq!(
            cost_of("openai", Api::Responses, json!({"model": "gpt-5.5", "service_tier": asked}), reply),
            cost,
            "{asked}"
        );
    }
    let counts = json!({"promptTokenCount": 100_000, "candidatesTokenCount": 10_000, "serviceTier": "priority"});
    let request = json!({"model": "gemini-2.5-flash", "serviceTier": "priority", "cached_content": "a"});
    assert_eq!(cost_of("gemini", Api::Generate, request, json!({"usageMetadata": counts})), "0.099");
    let reply = json!({"usage": {"inputTokens": 100_000, "outputTokens": 10_000}, "serviceTier": {"type": "flex"}});
    assert_eq!(cost_of("aws", Api::Converse, json!({"model": "amazon.nova-pro-v1:0"}), reply), "0.056");
}

#[test]
fn a_long_prompt_has_its_own_rates_unless_it_is_the_sum_of_short_turns() {
    let turn = json!({"type": "message", "input_tokens": 150_000, "output_tokens": 0});
    for (iterations, cost) in [(json!([]), "1.8"), (json!([turn, turn]), "0.9")] {
        let reply = json!({"usage": {"input_tokens": 300_000, "output_tokens": 0, "iterations": iterations}});
        assert_eq!(cost_of("anthropic", Api::Messages, json!({"model": "claude-sonnet-4-5"}), reply), cost);
    }
}

#[test]
fn each_attempt_is_billed_at_its_own_models_rates_if_the_vendor_bills_it() {
    let request = json!({"model": "claude-fable-5", "fallbacks": [{"model": "claude-opus-5"}]});
    for (output, category, cost) in [
        (10_000, json!("cyber"), "2.25"),
        (0, json!("bio"), "1.75"),
        (0, json!("cyber"), "0.75"),
        (0, Value::Null, "0.75"),
        (0, json!("new"), "~1.75"),
    ] {
        let declined =
            json!({"type": "message", "model": "claude-fable-5", "input_tokens": 100_000, "output_tokens": output});
        let usage = usage(
            json!({"iterations": [declined, usage(json!({"type": "fallback_message", "model": "claude-opus-5"}))]}),
        );
        let block = json!({"type": "fallback", "trigger": {"type": "refusal", "category": category}});
        let start = json!({"message": {"model": "claude-fable-5", "usage": {"input_tokens": 100_000}}});
        let whole = json!({"model": "claude-opus-5", "content": [block], "usage": usage});
        for reply in [whole, json!([start, {"content_block": block}, {"type": "message_delta", "usage": usage}])] {
            let charge = charge_for("anthropic", Api::Messages, &request, &reply, ReplyEnd::Complete);
            assert_eq!((&*shown(&charge), charge.model.as_deref()), (cost, Some("claude-opus-5")), "{reply}");
        }
    }
    let request = || json!({"model": "claude-opus-5", "messages": ["word ".repeat(1000)]});
    for (category, cost) in [("cyber", "0"), ("bio", "0.5")] {
        let reply = json!({"stop_details": {"type": "refusal", "category": category}, "usage": usage(json!({"output_tokens": 0}))});
        assert_eq!(cost_of("anthropic", Api::Messages, request(), reply), cost);
    }
    let compaction =
        json!({"input_tokens": 0, "output_tokens": 0, "iterations": [usage(json!({"type": "compaction"}))]});
    assert_eq!(cost_of("anthropic", Api::Messages, request(), json!({"usage": compaction})), "0.75");
    let advised = usage(
        json!({"speed": "fast", "iterations": [usage(json!({"type": "advisor_message", "model": "claude-fable-5"}))]}),
    );
    assert_eq!(cost_of("anthropic", Api::Messages, request(), json!({"usage": advised})), "3");
}

#[test]
fn an_error_before_any_output_costs_only_what_was_reported() {
    let (error, start) = (
        json!({"type": "error", "error": {"type": "overloaded_error"}}),
        json!({"message": {"usage": {"input_tokens": 1000}}}),
    );
    let echo = json!({"usage": null, "instructions": "be brief", "metadata": {"text": "a label"}, "tools": [{"parameters": {"input": "x"}}]});
    for (service, api, model, reply, cost) in [
        ("anthropic", Api::Messages, "claude-opus-5", json!([error]), "0"),
        ("anthropic", Api::Messages, "claude-opus-5", json!([start, error]), "0.005"),
        ("anthropic", Api::Messages, "claude-opus-5", json!([start, {"delta": {"text": "four"}}, error]), "~0.0051"),
        (
            "openai",
            Api::Responses,
            "gpt-5.5",
            json!([{"type": "response.created", "response": echo}, {"type": "response.failed", "response": echo}]),
            "0",
        ),
        (
            "openrouter",
            Api::Chat,
            "maker/new",
            json!([{"error": {"code": 502}, "choices": [{"delta": {"content": ""}}]}]),
            "0",
        ),
        ("gemini", Api::Generate, "gemini-2.5-flash", json!([{"error": {"code": 503, "message": "Overloaded"}}]), "0"),
    ] {
        assert_eq!(
            cost_of(service, api, json!({"model": model, "input": "word ".repeat(1000)}), reply),
            cost,
            "{service}"
        );
    }
    let headers = b"\x0d:message-type\x07\0\x09exception";
    let frame = [
        &(headers.len() as u32 + 18).to_be_bytes()[..],
        &(headers.len() as u32).to_be_bytes(),
        &[0; 4],
        headers,
        b"{}",
        &[0; 4],
    ];
    let mut reader = ReplyReader::new(
        &[(CONTENT_TYPE, "application/vnd.amazon.eventstream".parse().unwrap())].into_iter().collect(),
    );
    reader.push(&frame.concat());
    assert!(reader.finish().has_error);
}

#[test]
fn usage_so_far_is_exact_only_if_nothing_can_follow_it() {
    let chunk =
        json!({"choices": [{"delta": {"content": "hi"}}], "usage": {"prompt_tokens": 10, "completion_tokens": 1}});
    let step = json!({"usage": {"total_input_tokens": 10}, "event_type": "step.stop"});
    for (reply, end, is_estimate) in [
        (json!([chunk]), ReplyEnd::Complete, false),
        (json!([chunk]), ReplyEnd::Stopped, true),
        (json!([chunk, []]), ReplyEnd::Stopped, false),
        (json!([chunk, {"choices": [{"delta": {"content": "more"}}]}]), ReplyEnd::Complete, true),
        (json!([step]), ReplyEnd::Stopped, true),
    ] {
        let charge = charge_for("openai", Api::Chat, &json!({"model": "gpt-5"}), &reply, end);
        assert_eq!(charge.is_estimate, is_estimate, "{reply}");
    }
}

#[test]
fn an_estimate_stays_within_what_the_model_can_take_in_and_put_out() {
    let request = json!({"model": "claude-sonnet-4-5", "max_tokens": 99_999_999, "messages": ["A".repeat(1 << 20)]});
    for (reply, end) in
        [(json!([]), ReplyEnd::Abandoned), (json!({"unknown": "x".repeat(1 << 20)}), ReplyEnd::Complete)]
    {
        let Charge { tokens, is_estimate, .. } = charge_for("anthropic", Api::Messages, &request, &reply, end);
        assert_eq!((tokens.input(), tokens.output(), is_estimate), (200_000, 64_000, true));
    }
}

#[test]
fn a_hosted_tools_image_is_charged_even_if_its_usage_is_missing() {
    let request = json!({"model": "gpt-5.5", "tools": [{"type": "image_generation", "model": "gpt-image-2"}]});
    let image = json!({"type": "image_generation_call", "result": "AAAA"});
    for (output, cost) in [(json!([]), "0.8"), (json!([image, {"type": "message"}, image]), "~1.1744")] {
        let response = json!({"output": output, "usage": usage(json!({}))});
        assert_eq!(cost_of("openai", Api::Responses, request.clone(), response.clone()), cost);
        let mut events: Vec<_> =
            output.as_array().unwrap().iter().flat_map(|item| [json!({"item": item}), json!({"item": item})]).collect();
        events.push(json!({"type": "response.completed", "response": response}));
        assert_eq!(cost_of("openai", Api::Responses, request.clone(), events.into()), cost);
    }
}

#[test]
fn a_hosted_search_is_charged_once_whether_or_not_the_usage_has_it() {
    let search = json!({"type": "web_search_call", "status": "completed"});
    for (tool_usage, cost) in [(Value::Null, "~0.82"), (json!({"web_search": {"num_requests": 1}}), "0.81")] {
        let reply = json!({"output": [search, search], "usage": usage(json!({})), "tool_usage": tool_usage});
        assert_eq!(cost_of("openai", Api::Responses, json!({"model": "gpt-5.5"}), reply), cost);
    }
}

#[test]
fn a_bedrock_profile_is_priced_by_the_model_that_answers() {
    let request = json!({"model": "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2"});
    let reply = json!({"model": "claude-sonnet-4-5-20250929", "usage": usage(json!({}))});
    assert_eq!(cost_of("aws", Api::Invoke, request, reply), "0.495");
}

#[test]
fn a_new_models_answer_is_taken_to_be_no_longer_than_most() {
    let request = json!({"model": "claude-new", "max_tokens": 99_999_999});
    for (reply, end) in [(json!([]), ReplyEnd::Abandoned), (json!({"images": "x".repeat(2 << 20)}), ReplyEnd::Complete)]
    {
        assert_eq!(charge_for("anthropic", Api::Messages, &request, &reply, end).tokens.output(), 128_000);
    }
}
