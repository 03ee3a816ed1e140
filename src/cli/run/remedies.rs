//! What would allow each refusal of a run. No advice opens more than was refused, or than its words say.

use serde_json::Value;

use super::{
    gateways::Context,
    tally::{Refused, host_with_port, is_about_host, only_reads},
};
use crate::{
    describe::{cause_and_remedy, field},
    model::{Host, Rule},
    services::{Service, catalogue},
    settings::RunAccess,
    text::shell::quote,
};

enum Remedy {
    Flag(String),
    Sentence(String),
    None,
}

/// The flags make one line, and each sentence another.
pub(super) fn for_all<'a>(refusals: impl Iterator<Item = &'a Refused>, context: &Context) -> Vec<String> {
    let (mut flags, mut lines, mut has_host) = (Vec::new(), Vec::new(), false);
    for refused in refusals {
        has_host |= host_to_open(&refused.line, context).is_some();
        let (list, text) = match remedy(refused, context) {
            Remedy::Flag(flag) => (&mut flags, flag),
            Remedy::Sentence(sentence) => (&mut lines, sentence),
            Remedy::None => continue,
        };
        if !text.trim().is_empty() && !list.contains(&text) {
            list.push(text);
        }
    }
    if !flags.is_empty() {
        lines.insert(0, format!("To allow that next time: {}", flags.join(" ")));
    }
    if has_host && context.access.as_ref().is_some_and(|access| access.is_isolated) {
        let advice = "`moatgate allow --save` asks about each host, and keeps your answers for this project";
        lines.insert(1, advice.to_owned());
    }
    lines
}

/// For `moatgate why`, which knows the line and the config, and not the shell's keys or the flags of the run.
pub(in crate::cli) fn for_line(line: &Value, has_built_in_team: bool) -> String {
    let grants = has_built_in_team.then(|| Vec::from_iter(field(line, "service").parse().ok()));
    let context = Context {
        access: Some(RunAccess { is_isolated: true, grants, ..RunAccess::default() }),
        left_out: catalogue().iter().filter(|service| !service.is_ai_provider()).cloned().collect(),
        ..Context::default()
    };
    let refused = Refused { count: 1, line: line.clone(), only_reads: only_reads(line) };
    for_all([&refused].into_iter(), &context).join("\n")
}

/// `None` at a service that has a key. Opening its host would let the command send data to an account of another's.
pub(super) fn host_to_open(line: &Value, context: &Context) -> Option<String> {
    let host = field(line, "host").parse::<Host>().ok().filter(|_| is_about_host(line) && context.access.is_some())?;
    let has_key = context.granted.iter().chain(&context.left_out).any(|service| is_at(service, &host));
    let is_of_ai = catalogue().iter().any(|service| service.is_ai_provider() && is_at(service, &host));
    (!has_key && !is_of_ai).then(|| host_with_port(line))
}

fn is_at(service: &Service, host: &Host) -> bool {
    service.takes_keys_at(host) || service.has_host(host) || service.git_authorities().contains(&host.to_string())
}

fn remedy(refused: &Refused, context: &Context) -> Remedy {
    let line = &refused.line;
    let Some(access) = &context.access else { return Remedy::Sentence(cause_and_remedy(line).1.replace('\n', " ")) };
    if let Some(host) = host_to_open(line, context) {
        let flag = if refused.only_reads && access.is_isolated { "--download" } else { "--allow" };
        return Remedy::Flag(format!("{flag} {}", quote(&host)));
    }
    let by_flag = access.grants.as_ref().and_then(|_| by_grant(line, access, context));
    by_flag.unwrap_or_else(|| by_config(line, context))
}

/// Where the keys are the shell's.
fn by_grant(line: &Value, access: &RunAccess, context: &Context) -> Option<Remedy> {
    let (name, host) = (field(line, "service"), field(line, "host").parse::<Host>().ok());
    let by_host = || catalogue().iter().find(|service| host.as_ref().is_some_and(|host| is_at(service, host)));
    let service = catalogue().iter().find(|service| *service.name == *name).or_else(by_host)?;
    let is_among = |services: &[std::sync::Arc<Service>]| services.iter().any(|it| it.name == service.name);
    let (name, variable) = (&service.name, service.key_variables.first()?);
    Some(match &*field(line, "reason") {
        "rule_refused" if access.key_grants().any(|grant| grant.service.name == *name) => {
            match exact_rule(line).filter(|_| matches!(&*field(line, "rule"), "" | "default")) {
                Some(rule) => Remedy::Flag(format!("--grant {}", quote(&format!("{name}:{rule}")))),
                None => Remedy::Sentence(format!("`--grant '{name}:RULE'` allows more at {name}")),
            }
        }
        "own_key_refused" if is_among(&context.granted) => {
            Remedy::Sentence(format!("The command sent {name} a key that is not its placeholder"))
        }
        "host_not_allowed" if is_among(&context.granted) => Remedy::None,
        "host_not_allowed" | "own_key_refused" | "not_granted" | "repository_not_granted" => {
            if is_among(&context.left_out) {
                Remedy::Flag(format!("--grant {name}"))
            } else if service.is_ai_provider() {
                Remedy::Sentence(format!(
                    "For {name}, export {variable}, or let the command sign in with --grant {name}:own"
                ))
            } else {
                Remedy::Sentence(format!("For {name}, export {variable} and add --grant {name}"))
            }
        }
        _ => return None,
    })
}

/// The command chose the operation's words, and could have put a wildcard or a second operation in them.
fn exact_rule(line: &Value) -> Option<String> {
    let operation = field(line, "operation");
    let is_plain = operation.chars().all(|c| c.is_ascii_alphanumeric() || " /._-:@+=".contains(c));
    (is_plain && operation.parse::<Rule>().is_ok()).then_some(operation)
}

fn by_config(line: &Value, context: &Context) -> Remedy {
    let [host, service, rule] = ["host", "service", "rule"].map(|name| field(line, name));
    let entry = if service.is_empty() { format!("access.{host:?}") } else { format!("access.{service}") };
    let setting = |words: String| format!("In the config's environment, {words}");
    Remedy::Sentence(match (field(line, "reason").as_str(), rule.as_str()) {
        _ if is_about_host(line) => {
            let is_here = |service: &&_| host.parse().is_ok_and(|host| is_at(service, &host));
            let Some(service) = context.left_out.iter().map(|it| &**it).find(is_here) else { return Remedy::None };
            setting(format!("`integrations` or `ai_profile` leaves out {}", service.name))
        }
        ("rule_refused", "" | "default") => match exact_rule(line) {
            Some(rule) => setting(format!("add {rule:?} to {entry}.allow")),
            None => setting(format!("add a rule to {entry}.allow")),
        },
        ("rule_refused", _) => setting(format!("take {rule:?} out of {entry}")),
        ("approval_pending", _) => "`moatgate approval watch`, in another terminal, decides held requests".to_owned(),
        ("not_granted" | "repository_not_granted", _) => {
            format!("Connect {service} in the config, and list it in the environment's integrations")
        }
        ("safe_for_third_parties", _) => setting("turn safe_for_third_parties off".to_owned()),
        ("own_key_refused", _) => format!("The command sent {host} a key that is not its placeholder"),
        ("budget_exceeded", _) => {
            format!("A budget is spent, and `moatgate usage --space {}` shows which", field(line, "space"))
        }
        ("handshake_failed", _) => {
            format!("A client broke off TLS to {host}. It must trust the CA bundle that SSL_CERT_FILE names")
        }
        ("unmetered", _) => {
            "Under a budget, a call that cannot be counted is refused, and so is a model of an unknown vendor until [prices] has it".to_owned()
        }
        _ => {
            let (cause, remedy) = cause_and_remedy(line);
            if remedy.starts_with("moatgate ") { cause } else { format!("{cause} {remedy}") }
        }
    })
}
