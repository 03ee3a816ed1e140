//! A gateway with stand-in vendors and made-up traffic, for a look at the dashboard: `cargo run --example demo`.
//! It needs no key and no network, and leaves nothing behind.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a demonstration")]

#[allow(dead_code, unused_imports, reason = "the demo uses a part of the tests' lab")]
#[path = "../../tests/gateway/lab/mod.rs"]
mod lab;
mod past;
mod team;
mod traffic;

use std::process::ExitCode;

use lab::Lab;
use serde_json::Value;

fn main() -> ExitCode {
    // The lab starts this same program, with arguments, as the gateway.
    if std::env::args().len() > 1 {
        return moatgate::main();
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(demo());
    ExitCode::SUCCESS
}

async fn demo() {
    let mut lab = Lab::prepare().await;
    lab.set("teams", Value::Null);
    lab.set("spaces", Value::Null);
    traffic::imitate_vendors(&mut lab);
    past::fill_history(&lab).await;
    lab.serve(&[]).await;
    past::fill_usage(&lab).await;
    let (token, spaces) = team::make(&lab).await;
    traffic::open(&lab, &spaces).await;

    let link = async |api: lab::Api| {
        let reply = api.call("POST", "/sign-in-links", Value::Null).await.ok().json();
        format!("http://{}{}", lab.admin_address(), reply["path"].as_str().unwrap())
    };
    println!("Sign in as the owner of a busy team:\n  {}\n", link(lab.api_with(&token)).await);
    println!("Or as the operator, who can also open the empty team `fresh`:\n  {}\n", link(lab.operator()).await);
    println!(
        "Each link works once, for five minutes. After that, the owner's token is {token}\nCtrl-C stops the demo."
    );
    tokio::select! {
        () = traffic::keep_sending(&spaces) => {}
        _ = tokio::signal::ctrl_c() => {}
    }
}
