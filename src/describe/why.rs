//! Why an audit line's request was refused, and the command that would allow it.

use serde_json::Value;

use crate::{redact::with_wildcards, text::shell::quote};

/// A field as text, which is empty if the line has none.
pub(crate) fn field(line: &Value, name: &str) -> String {
    match &line[name] {
        Value::Null => String::new(),
        other => other.as_str().map_or_else(|| other.to_string(), str::to_owned),
    }
}

/// What a push did, which its path does not show. Empty for any other line.
pub(crate) fn push_of(line: &Value) -> String {
    if field(line, "path").ends_with("/git-receive-pack") { field(line, "operation") } else { String::new() }
}

/// The host and port of a line's request.
pub(crate) fn endpoint(line: &Value) -> String {
    format!("{}:{}", field(line, "host"), field(line, "port"))
}

/// People paste the remedy into a shell, so whatever the space chose is quoted.
pub(crate) fn cause_and_remedy(line: &Value) -> (String, String) {
    let [space, team, environment, host, service, operation, rule] =
        ["space", "team", "environment", "host", "service", "operation", "rule"].map(|name| field(line, name));
    let change =
        |verb: &str, flags: &str| format!("moatgate environment {verb} {environment} {flags} --team {team} --upgrade");
    let (cause, remedy) = match line["reason"].as_str().unwrap_or_default() {
        "" => ("The gateway let it through, so the status is the server's own.".to_owned(), String::new()),
        "host_not_allowed" => (
            format!("{} is not on the allowlist (`network.allow`) of the version that the space ran.", endpoint(line)),
            change("network", &format!("--allow={}", quote(&endpoint(line)))),
        ),
        "rule_refused" => {
            let governed = quote(if service.is_empty() { &host } else { &service }).into_owned();
            match rule.as_str() {
                "" | "default" => (
                    format!("No access rule allows `{operation}`."),
                    change("access", &format!("{governed} --allow={}", quote(&with_wildcards(&operation)))),
                ),
                _ => (
                    format!("The rule `{rule}` denies `{operation}`."),
                    change("access", &format!("{governed} --remove={}", quote(&rule))),
                ),
            }
        }
        "not_granted" => (
            format!("The version does not get {service}'s key for this request."),
            format!(
                "See that the team has the key (`moatgate integration list`, `moatgate ai list`), then:\n{}",
                change("save", "--integrations LIST --ai-profile NAME")
            ),
        ),
        "safe_for_third_parties" => (
            "The version is safe for third parties, which turns this off.".to_owned(),
            change("save", "--safe-for-third-parties false"),
        ),
        "repository_not_granted" => (
            "The version does not get GitHub's key for this repository.".to_owned(),
            change("save", "--integrations LIST,github"),
        ),
        "own_key_refused" => (
            "The request had a key that is not the space's placeholder.".to_owned(),
            change("network", "--own-keys allow"),
        ),
        "budget_exceeded" => (
            format!("A budget is spent; `moatgate usage --space {space}` shows which."),
            change("save", "--budget AMOUNT/PERIOD"),
        ),
        "unmetered" => (
            "Under a budget, a call that cannot be counted or has no price is refused.".to_owned(),
            format!("The operator can add the model under [prices]. Or:\n{}", change("save", "--budget none")),
        ),
        "approval_pending" => (
            format!("Under `{rule}`, `{operation}` needs a person's approval, and had none."),
            match field(line, "approval").as_str() {
                "" => "Send the request again, and decide it in `moatgate approval watch`.".to_owned(),
                id => format!("moatgate approval show {id} --team {team}\nmoatgate approval allow {id} --team {team}"),
            },
        ),
        "approval_denied" => (
            format!("A person denied it; `moatgate approval show {} --team {team}` says who.", field(line, "approval")),
            "The same request, sent again, asks anew.".to_owned(),
        ),
        "identity_required" if line["claimed_team"].is_string() => (
            "The caller had credentials of this space from before a rotation, or called from the wrong address."
                .to_owned(),
            format!("moatgate space env {}", field(line, "claimed_space")),
        ),
        "space_paused" => ("The space was paused.".to_owned(), format!("moatgate space resume {space}")),
        "wrong_placeholder" => (
            "The placeholder is another space's or service's, or from before a rotation.".to_owned(),
            format!("moatgate space env {space}"),
        ),
        other => {
            let (cause, remedy) = fixed_words(other);
            (cause.to_owned(), remedy.to_owned())
        }
    };
    (cause, remedy)
}

fn fixed_words(reason: &str) -> (&'static str, &'static str) {
    match reason {
        "identity_required" => {
            ("The caller showed no space's current credentials.", "Give it the variables of `moatgate space env NAME`.")
        }
        "insecure_transport" => ("A key is never sent over plain HTTP.", "Use https://."),
        "private_address" => {
            ("The host's address is not public.", "The operator can list it in upstream.allow_private.")
        }
        "mints_credential" => {
            ("The call would give the space a real credential.", "The operator can name it in the key's allow_minting.")
        }
        "limit_exceeded" => {
            ("The space reached one of the gateway's limits.", "The operator can raise it under [limits].")
        }
        "host_mismatch" => (
            "The tunnel, the TLS server name and the Host header named different hosts.",
            "Use one name for all three.",
        ),
        "ambiguous_path" => (
            "The server could read the path in another way than the gateway.",
            "Send it without `..`, encoded slashes or override headers.",
        ),
        "bad_request" => (
            "The request was malformed, or had a body that the gateway must read and could not.",
            "The reply to the client names the part.",
        ),
        "handshake_failed" => {
            ("The client broke off TLS.", "Have it trust the CA bundle that `moatgate space env` names.")
        }
        "credential_unavailable" => (
            "The vendor rejected the team's key, or issued no token.",
            "Look at `moatgate integration list`, and connect the key again.",
        ),
        "upstream_failed" => ("The gateway allowed it, but could not reach the server or lost it.", ""),
        "unreadable_version" => {
            ("A newer release saved the space's version.", "The operator can upgrade this gateway.")
        }
        _ => ("This release of the command does not know the reason.", ""),
    }
}
