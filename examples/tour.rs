//! A tour of the gateway that needs no key and no network: `cargo run --example tour`.
//! It runs the real gateway, curl and git against the tests' local stand-in for the vendors.
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a demonstration")]

#[allow(dead_code, unused_imports, reason = "the tour uses a part of the tests' lab")]
#[path = "../tests/gateway/lab/mod.rs"]
mod lab;

use std::process::ExitCode;

use lab::{BASE, Lab, Space};
use serde_json::json;

fn main() -> ExitCode {
    // The lab starts this same program, with arguments, as the gateway.
    if std::env::args().len() > 1 {
        return moatgate::main();
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(tour());
    ExitCode::SUCCESS
}

async fn tour() {
    let mut lab = Lab::start().await;
    lab.upstream.github().create("acme/app", "").await;
    lab.upstream.github().create("oss/lib", "").await;
    let (dev, ci, guest) = (lab.space("dev").await, lab.space("ci").await, lab.space("guest").await);
    let charges = "curl -sS https://api.stripe.com/v1/charges -H \"Authorization: Bearer $STRIPE_API_KEY\"";
    let clone = |name| format!("git clone -q https://github.com/{name} $(mktemp -d -p .) && echo cloned");

    heading("1. A swap: the space dev holds a placeholder, and Stripe gets the real key");
    show(&lab, &dev, charges, true).await;

    heading("2. A refusal: the placeholder is worth nothing to another space");
    show(&lab, &ci, &charges.replace("$STRIPE_API_KEY", &dev["STRIPE_API_KEY"]), true).await;

    heading("3. A private clone: the space ci has no GitHub token, but its environment lists acme/app");
    show(&lab, &ci, &clone("acme/app"), true).await;

    heading("4. Safe mode: the space guest clones public repositories only");
    show(&lab, &guest, &clone("oss/lib"), true).await;
    show(&lab, &guest, &clone("acme/app"), false).await;

    heading("5. Access rules: dev may push only to its own branches");
    let rules = json!({"default": "read", "allow": ["push acme/app agents/{space}/**"]});
    lab.change(&format!("{BASE}/access/github"), rules).await;
    dev.sh("git clone -q https://github.com/acme/app; git -C app commit -q --allow-empty -m work").await.success();
    show(&lab, &dev, "git -C app push origin HEAD:agents/dev/fix", true).await;
    show(&lab, &dev, "git -C app push origin main", false).await;

    heading("6. A reload: the operator takes Stripe away from dev's environment");
    println!("  $ moatgate reload");
    print_lines("", &lab.change(&format!("{BASE}/integrations"), json!(["github"])).await);
    show(&lab, &dev, charges, true).await;

    heading("Each request left an audit line like this one");
    println!("  {}", lab.audited(json!({"reason": "not_granted"})).await);
}

fn heading(text: &str) {
    println!("\n{text}\n");
}

async fn show(lab: &Lab, space: &Space, script: &str, should_succeed: bool) {
    lab.upstream.forget();
    let ran = space.sh(script).await;
    assert_eq!(ran.code == Some(0), should_succeed, "{ran:?}");
    let placeholder = space.variables.get("STRIPE_API_KEY").map_or("", String::as_str);
    print_lines("the space sent:", &script.replace("$STRIPE_API_KEY", placeholder));
    let received = lab.upstream.seen().first().map_or("nothing".to_owned(), |seen| {
        let credential = Some(seen.credential()).filter(|text| !text.is_empty()).unwrap_or("(none)".to_owned());
        format!("{} {}{}\nAuthorization: {credential}", seen.method, seen.host, seen.target)
    });
    print_lines("the service received:", &received);
    print_lines("the space saw:", &(ran.stdout + &ran.stderr));
}

fn print_lines(label: &str, text: &str) {
    for (index, line) in text.lines().enumerate() {
        println!("  {:22}{line}", if index == 0 { label } else { "" });
    }
}
