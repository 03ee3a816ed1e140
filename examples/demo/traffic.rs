//! What the demo's spaces send, and what the stand-in vendors answer.

use std::time::Duration;

use http::Request;
use serde_json::{Value, json};

use crate::lab::{Body, Lab, Space, With, full, get, post, refund_of, request, respond_json, run};

pub(crate) const MODELS: [(&str, u32); 3] = [("large-model", 15), ("medium-model", 3), ("small-model", 1)];

pub(crate) fn imitate_vendors(lab: &mut Lab) {
    lab.set("limits/ask_timeout", json!("1s"));
    for (model, price) in MODELS {
        lab.set(&format!("prices/{model}"), json!({"input": price, "output": 5 * price}));
    }
    lab.upstream.imitate(|seen| {
        let asked: Value = seen.text().parse().ok().filter(|_| seen.target == "/v1/messages")?;
        let tokens = asked["max_tokens"].as_u64()?;
        Some(respond_json(
            200,
            json!({"model": asked["model"], "usage": {"input_tokens": 6 * tokens, "output_tokens": tokens}}),
        ))
    });
}

/// Gives every page something to show from the start: a failed set-up, a low budget and two approvals.
pub(crate) async fn open(lab: &Lab, spaces: &[Space]) {
    lab.upstream.github().create("acme/app", "").await;
    run(spaces[2].command(std::env::current_exe().unwrap()).arg("apply").arg("--workspace").arg(lab.path("workspace")))
        .await;
    spaces[4].call(model_call(&spaces[4], 0, 5000)).await;
    let merge =
        request("PUT", "https://api.github.com/repos/acme/app/pulls/412/merge", full(r#"{"merge_method": "squash"}"#));
    let merge = merge.with("content-type", "application/json").bearer(&spaces[0]["GH_TOKEN"]);
    tokio::join!(
        spaces[3].call(refund_of(&spaces[3], "charge=ch_3Pq8&amount=4900&reason=duplicate")),
        spaces[0].call(merge)
    );
    for turn in 0..24 {
        send_one(spaces, turn).await;
    }
}

pub(crate) async fn keep_sending(spaces: &[Space]) {
    for turn in 0.. {
        tokio::time::sleep(Duration::from_millis(900)).await;
        send_one(spaces, turn).await;
    }
}

async fn send_one(spaces: &[Space], turn: usize) {
    let (agent, bot) = (&spaces[turn / 12 % 3], &spaces[3]);
    let github = |path: &str| format!("https://api.github.com/repos/acme/app/{path}");
    let (space, request) = match turn % 12 {
        0 | 4 | 8 => (agent, model_call(agent, turn / 4 % 3, 300)),
        1 => (agent, get(&github("pulls")).bearer(&agent["GH_TOKEN"])),
        2 | 6 => (agent, get("https://registry.example.test/left-pad")),
        3 => (bot, get("https://api.stripe.com/v1/charges").bearer(&bot["STRIPE_API_KEY"])),
        5 => (agent, get("https://telemetry.example.test/collect")),
        7 => (&spaces[5], model_call(&spaces[5], 2, 800)),
        9 => {
            (agent, post(&github("releases"), "{}").with("content-type", "application/json").bearer(&agent["GH_TOKEN"]))
        }
        10 => (&spaces[6], get("http://docs.example.test/guide")),
        _ => (agent, get("https://docs.example.test/reference")),
    };
    // A visitor may have deleted or rotated the space, and then it cannot even connect.
    if space.try_tunnel("moatgate.internal:80").await.0.starts_with("HTTP/1.1 200") {
        space.call(request).await;
    }
}

fn model_call(space: &Space, model: usize, tokens: u32) -> Request<Body> {
    let body = json!({"model": MODELS[model].0, "max_tokens": tokens, "messages": []});
    post("https://api.anthropic.com/v1/messages", body.to_string()).bearer(&space["ANTHROPIC_API_KEY"])
}
