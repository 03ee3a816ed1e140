//! The list of what was refused during a run, each with what would allow it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    describe::{cause_and_remedy, field},
    shell::quote,
};

const MOST_LISTED: usize = 20;

/// `is_remote` says whether the settings are another gateway's, or else this run's.
pub(super) fn describe(lines: &[Value], is_remote: bool) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for line in lines {
        let what = [field(line, "host"), field(line, "operation")].join(" ").trim().to_owned();
        let remedy = if is_remote { cause_and_remedy(line).1.replace('\n', " ") } else { own_remedy(line) };
        *counts.entry((what, line["reason"].as_str().unwrap_or("the client left"), remedy)).or_default() += 1;
    }
    let mut text = "moatgate: the gateway refused:".to_owned();
    for ((what, reason, remedy), count) in counts.iter().take(MOST_LISTED) {
        let times = if *count > 1 { format!(", {count} times") } else { String::new() };
        text += &format!("\n  {what} ({reason}{times})");
        if !remedy.is_empty() {
            text += &format!("\n    {remedy}");
        }
    }
    if counts.len() > MOST_LISTED {
        text += &format!("\n  and {} more", counts.len() - MOST_LISTED);
    }
    text
}

/// A private gateway has only the run's flags and the config file.
fn own_remedy(line: &Value) -> String {
    let [host, service, operation, rule] = ["host", "service", "operation", "rule"].map(|name| field(line, name));
    let entry = if service.is_empty() { format!("access.{host:?}") } else { format!("access.{service}") };
    let setting = |words: String| format!("In the config's environment, {words}");
    match (field(line, "reason").as_str(), rule.as_str()) {
        ("host_not_allowed", _) | (_, "network.unlisted") => format!("To allow it: --allow {}", quote(&host)),
        ("rule_refused", "" | "default") => setting(format!("add {operation:?} to {entry}.allow")),
        ("rule_refused", _) => setting(format!("take {rule:?} out of {entry}")),
        ("approval_pending", _) => {
            setting(format!("move {rule:?} from {entry}.ask to allow: nobody can approve on a private gateway"))
        }
        ("not_granted" | "repository_not_granted", _) => {
            format!(
                "Export the key for {service} before the run, or connect it in the config and list it in the environment's integrations"
            )
        }
        ("safe_for_third_parties", _) => setting("turn safe_for_third_parties off".to_owned()),
        ("own_key_refused", _) => setting("set network.own_keys = \"allow\"".to_owned()),
        ("budget_exceeded" | "unmetered", _) => setting("raise or remove budget".to_owned()),
        _ => {
            let (cause, remedy) = cause_and_remedy(line);
            if remedy.starts_with("moatgate ") { cause } else { format!("{cause} {remedy}") }
        }
    }
}
