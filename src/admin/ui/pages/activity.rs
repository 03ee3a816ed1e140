//! The team's history, and one request with the reason for its outcome.

use http::StatusCode;
use maud::{Markup, html};
use serde_json::Value;

use super::{approvals, environments, lines};
use crate::{
    admin::{
        caller::Permission,
        history::Lines,
        ui::{
            fields::Fields,
            layout::{heading, live, pause_button},
            page_request::{Outcome, PAGE_SIZE, PageRequest, escape},
            widgets::{action, code, copyable, count, empty, facts, number, panel, prose},
        },
        views::Approval,
    },
    control::Rejection,
    describe::{Summary, cause_and_remedy, endpoint, field},
    store::Owner,
};

/// Each is a parameter of the API's search, with its label and an example.
const USUAL: [(&str, &str, &str); 3] =
    [("space", "Space", ""), ("host", "Host", "api.github.com"), ("since", "Since", "2h, or 2030-01-31 14:00")];
const MORE: [(&str, &str, &str); 6] = [
    ("environment", "Environment", ""),
    ("service", "Service", "github"),
    ("reason", "Reason", "rule refused"),
    ("event", "Change", "key rotated"),
    ("request_id", "Request ID", ""),
    ("until", "Until", "1h"),
];
const DECISIONS: [(&str, &str); 6] = [
    ("", "Any"),
    ("refused", "Refused"),
    ("injected", "Key added"),
    ("passed", "Passed"),
    ("tunnelled", "Tunnelled"),
    ("answered", "Answered"),
];

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let names = USUAL.iter().chain(&MORE).map(|(name, ..)| *name).chain(["decision", "after"]);
    let query = Fields(names.map(|name| (name.to_owned(), request.query.get(name).to_owned())).collect());
    let found = request.get::<Lines>(&request.at(&format!("/history?limit={PAGE_SIZE}&{}", query.encode()))).await;
    let is_filtered = !query.encode().is_empty();
    let nothing = if is_filtered {
        let next = html! { "Each must match exactly. " a href=(request.path) { "Clear them" } " to see everything." };
        empty("Nothing matches these filters", next)
    } else {
        let next = html! { "Requests appear here as they end. " a href=(request.at("/spaces")) { "Connect a space" } " to send the first." };
        empty("No activity yet", next)
    };
    let results = match &found {
        Err(problem) if problem.status == StatusCode::UNPROCESSABLE_ENTITY => {
            request.form.fail_with(problem);
            nothing
        }
        _ => lines::or_problem(request, &found, nothing),
    };
    let (next, missing) = found.map(|lines| (lines.next, lines.missing.unsigned_abs())).unwrap_or_default();
    let results = html! {
        (results)
        @if missing > 0 { p.body.quiet { (count(missing, "line")) " came too fast, or while the disk was nearly full, and were only counted. The audit log may have them." } }
        (request.pager(next.as_deref()))
    };
    let (form, is_live) = (&request.form, !query.has("after"));
    let content = html! {
        (heading("Activity", "Every request and change, newest first.", if is_live { pause_button() } else { html! {} }))
        form.stack method="get" role="search" {
            .filters {
                (form.field("decision", "Outcome").select(&DECISIONS))
                @for (name, label, example) in USUAL { (form.field(name, label).example(example).text()) }
                .actions { button { "Filter" } @if is_filtered { a href=(request.path) { "Clear" } } }
            }
            details open[MORE.iter().any(|(name, ..)| query.has(name))] {
                summary { "More filters" }
                .filters { @for (name, label, example) in MORE { (form.field(name, label).example(example).text()) } }
            }
        }
        .panel { @if is_live { (live("lines", results)) } @else { (results) } }
    };
    request.show("Activity", content).await
}

pub(in crate::admin::ui) async fn request(request: &mut PageRequest) -> Outcome {
    let found: Lines =
        request.get(&request.at(&format!("/history?request_id={}", escape(&request.parameter("request"))))).await?;
    let mut line = lines::parse(&found)
        .pop()
        .ok_or_else(|| Rejection::not_found("history has no such request. It may be too old"))?;
    let (rows, filed_as) =
        (environments::all(request).await?, line.get("filed_as").unwrap_or(&line["environment"]).clone());
    let environment = rows.iter().find(|row| filed_as == *row.filed_as);
    if let Some(row) = environment {
        // The links and the remedy need the name that it has now.
        line["environment"] = row.name.to_string().into();
    }
    let get = |name| field(&line, name);
    let mut approval = None;
    if let Some(id) = line["approval"].as_str() {
        approval = request.get::<Approval>(&request.at(&format!("/approvals/{}", escape(id)))).await.ok();
    }
    let is_editable = request.may(Permission::Write) && environment.is_some_and(|row| row.owner != Owner::Config);
    let (mut is_fixed, environment) = (false, environment.map(|row| request.environment_url(&row.name)));
    if let Some(url) = environment.as_ref().filter(|_| get("reason") == "host_not_allowed") {
        let endpoint = endpoint(&line).parse();
        let summary = request.get::<Summary>(&format!("{url}/summary")).await;
        is_fixed = summary.is_ok_and(|summary| endpoint.is_ok_and(|endpoint| summary.network.allows(&endpoint)));
    }
    let space = request.live_space(&get("space")).map(|_| request.space_url(&get("space")));
    let (cause, remedy) = cause_and_remedy(&line);
    let why = html! { .body {
        p { (prose(&cause)) }
        @if is_fixed { p.quiet { "The current version allows it. A space that is still refused needs an upgrade." } }
        .actions { (ways_on(request, &line, environment.as_deref(), space.as_deref(), is_editable && !is_fixed)) }
        @if remedy.starts_with("moatgate ") { details { summary { "The same by command" } (copyable(&remedy)) } } @else { p.quiet { (prose(&remedy)) } }
    } };
    let link = |url: &Option<String>, text: String| html! { @if let Some(url) = url { a href=(url) { (text) } } @else { (text) } };
    let amount = |name| number(line[name].as_u64().unwrap_or_default());
    let details = facts([
        ("Request", code(&lines::request_line(&line))),
        ("Outcome", lines::outcome(&line)),
        ("Time", html! { (get("time").replace('T', " ").replace('Z', " UTC")) }),
        ("Space", link(&space, get("space"))),
        ("With credentials of", html! { (get("claimed_space")) }),
        (
            "Environment",
            html! { @if line["version"].is_number() { (link(&environment, get("environment"))) " v" (get("version")) } },
        ),
        ("Service", html! { (get("service")) }),
        ("Operation", code(&get("operation"))),
        ("Rule", code(&get("rule"))),
        (
            "Approval",
            html! { @if let Some(approval) = &approval {
                a href=(request.at(&format!("/approvals/{}", approval.id))) { (approvals::state(approval)) }
            } },
        ),
        ("Status", html! { (get("status")) }),
        (
            "Transfer",
            html! { (amount("bytes_up")) " bytes up, " (amount("bytes_down")) " down, in " (amount("duration_ms")) " ms" },
        ),
        (
            "AI call",
            html! { @if line["model"].is_string() {
                (code(&get("model"))) ", " (amount("input_tokens")) " tokens in, " (amount("output_tokens")) " out"
                @if line["cost_usd"].is_number() { ", $" (get("cost_usd")) }
            } },
        ),
        ("From", code(&get("peer"))),
        ("Request ID", code(&get("request_id"))),
    ]);
    let content = html! {
        (heading(html! { a href=(request.at("/activity")) { "Activity" } "Request" }, "", ""))
        @if !get("reason").is_empty() { (panel(if get("decision") == "refused" { "Why it was refused" } else { "What happened" }, "", why)) }
        (panel("Details", "", html! { .body { (details) } }))
    };
    request.show("Request", content).await
}

/// Links to the setting behind a refusal.
fn ways_on(
    request: &PageRequest,
    line: &Value,
    environment: Option<&str>,
    space: Option<&str>,
    is_editable: bool,
) -> Markup {
    let reason = field(line, "reason");
    let setting = match reason.as_str() {
        "host_not_allowed" | "own_key_refused" => Some(("network", "network settings")),
        "rule_refused" | "approval_pending" | "approval_denied" => Some(("access", "rules")),
        "safe_for_third_parties" => Some(("access", "access settings")),
        "not_granted" | "repository_not_granted" => Some(("integrations", "integrations")),
        "budget_exceeded" | "unmetered" => Some(("ai", "budget")),
        _ => None,
    };
    html! {
        @if let Some(url) = environment.filter(|_| is_editable && reason == "host_not_allowed") {
            (action(&format!("{url}/allow-host?host={}&space={}", escape(&endpoint(line)), escape(&field(line, "space"))), "Allow this host"))
        }
        @if let Some(id) = line["approval"].as_str() { a.button href=(request.at(&format!("/approvals/{}", escape(id)))) { "See the approval" } }
        @if let Some((url, (section, words))) = environment.zip(setting) {
            a.button href={ (url) "#section-" (section) } { "Open the " (words) " of " (field(line, "environment")) }
        }
        @if reason == "credential_unavailable" { a.button href=(request.at("/integrations")) { "Open Integrations" } }
        @if let Some(url) = space.filter(|_| ["space_paused", "wrong_placeholder"].contains(&&*reason)) { a.button href=(url) { "Open the space" } }
    }
}
