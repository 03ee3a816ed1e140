//! The requests that wait for a person.

use std::collections::HashMap;

use maud::{Markup, html};
use serde_json::Value;

use super::lines;
use crate::{
    admin::{
        caller::Permission,
        history::Lines,
        requests::{ApprovalDecision, Choice},
        ui::{
            dialog::Dialog,
            layout::{heading, live, pause_button},
            page_request::{Outcome, PAGE_SIZE, PageRequest, escape},
            widgets::{Tone, action, badge, code, codes, empty, facts, notice, output, panel, table, when},
        },
        views::{Approval, Approvals},
    },
    approvals::RequestPreview,
    describe::field,
    model::Moment,
    store::ApprovalState,
};

const TABS: [(&str, &str); 5] =
    [("", "Waiting"), ("allowed", "Allowed"), ("denied", "Denied"), ("withdrawn", "Withdrawn"), ("expired", "Expired")];
const DURATIONS: [(&str, &str); 4] = [("1h", "1 hour"), ("15m", "15 minutes"), ("8h", "8 hours"), ("7d", "7 days")];

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let (state, after) = (request.query.get("state").to_owned(), escape(request.query.get("after")));
    let path = request.at(&format!("/approvals?state={}&limit={PAGE_SIZE}&after={after}", escape(&state)));
    let Approvals { approvals, next } = request.get(&path).await?;
    let (is_waiting, pager) = (state.is_empty() || state == "pending", request.pager(next.as_deref()));
    let left = last_tries(request, &approvals).await;
    let how = html! {
        "A request waits here when a rule of its " a href=(request.at("/environments")) { "environment" } " says Ask, or when its host is not listed and the environment asks about those."
    };
    let body = html! {
        @if approvals.is_empty() {
            .panel { (empty(if is_waiting { "Nothing is waiting" } else { "None in the last 30 days" }, how)) }
        } @else if is_waiting {
            // The oldest comes first, so that a new one moves no button.
            .stack { @for approval in approvals.iter().rev() { (card(request, approval, &left)) } (pager) }
        } @else {
            .panel { (decided(request, &approvals)) (pager) }
        }
    };
    let content = html! {
        (heading("Approvals", "Risky requests wait here until an owner or admin decides.", pause_button()))
        nav.tabs aria-label="State" { @for (own, label) in TABS {
            @let is_current = own == state || own.is_empty() && is_waiting;
            a href={ (request.path) @if !own.is_empty() { "?state=" (own) } } aria-current=[is_current.then_some("page")] { (label) }
        } }
        (live("approvals", body))
    };
    request.show("Approvals", content).await
}

fn url_of(request: &PageRequest, id: &str) -> String {
    request.at(&format!("/approvals/{}", escape(id)))
}

fn decided(request: &PageRequest, approvals: &[Approval]) -> Markup {
    let rows = html! { @for approval in approvals { tr {
        td.main { a href=(url_of(request, &approval.id)) { (code(&approval.operation)) } }
        td { (approval.space) }
        td { (state(approval)) }
        td.quiet { (when(approval.asked_at)) }
        td.actions { (withdraw_link(request, approval)) }
    } } };
    table(&["Operation", "Space", "State", "Asked", ""], rows)
}

fn withdraw_link(request: &PageRequest, approval: &Approval) -> Markup {
    let is_in_force = approval.state == ApprovalState::Allowed && approval.open_until.is_some();
    html! { @if is_in_force && request.may(Permission::Write) { (action(&format!("{}/withdraw", url_of(request, &approval.id)), "Withdraw")) } }
}

pub(super) fn state(Approval { state, decided_by, until, open_until, .. }: &Approval) -> Markup {
    html! {
        @match (state, until) {
            (ApprovalState::Pending, _) => (badge(Tone::Warn, "undecided")),
            (ApprovalState::Allowed, None) => (badge(Tone::Good, if open_until.is_some() { "allowed once" } else { "allowed" })),
            (ApprovalState::Allowed, Some(until)) => (badge(Tone::Good, html! { "allowed, " (if until.has_passed() { "ended " } else { "ends " }) (when(*until)) })),
            (ApprovalState::Denied, _) => (badge(Tone::Bad, "denied")),
            (ApprovalState::Withdrawn, _) => (badge(Tone::Plain, "withdrawn")),
            (ApprovalState::Expired, _) => (badge(Tone::Plain, "expired")),
        }
        @if let Some(who) = decided_by { span.quiet { (if *state == ApprovalState::Withdrawn { " had been allowed by " } else { " decided by " }) (who) } }
    }
}

/// When a client last stopped waiting for each pending approval, by its ID. History knows, whichever gateway held it.
async fn last_tries(request: &PageRequest, approvals: &[Approval]) -> HashMap<String, Moment> {
    let pending = approvals.iter().filter(|approval| approval.state == ApprovalState::Pending);
    let Some(since) = pending.map(|approval| approval.asked_at).min() else { return HashMap::new() };
    let found = request.get::<Lines>(&request.at(&format!("/history?reason=approval_pending&since={since}"))).await;
    let end_of = |line: Value| {
        let began: Moment = field(&line, "time").parse().ok()?;
        Some((field(&line, "approval"), Moment(began.0 + line["duration_ms"].as_i64()?)))
    };
    found.iter().flat_map(lines::parse).rev().filter_map(end_of).collect()
}

fn card(request: &PageRequest, approval: &Approval, last_tries: &HashMap<String, Moment>) -> Markup {
    let Approval { id, space, environment, service, request: preview, .. } = approval;
    let is_abridged = preview.as_ref().is_some_and(|preview| preview.is_abridged);
    let part = |label, text_of: fn(&RequestPreview) -> String| {
        let text = preview.as_ref().map(text_of).unwrap_or_default();
        let is_long = text.lines().count() > 12 || text.len() > 600;
        html! { @if !text.is_empty() {
            (output(label, &text))
            @if is_long && !is_abridged { p.hint { (text.chars().count()) " characters. Scroll to read them all." } }
        } }
    };
    // A move ends a space's approvals, so one that is pending is in its space's environment, whatever that is called now.
    let live = request.live_space(space).filter(|_| approval.state == ApprovalState::Pending);
    let environment = live.map_or(environment.clone(), |space| space.version.environment());
    let asked = preview.as_ref().map(|preview| format!("{} {}", preview.method, preview.url));
    let shown = facts([
        ("Operation", code(&approval.operation)),
        ("Request", code(asked.as_ref().unwrap_or(&approval.host))),
        ("Body", part("Body", |preview| preview.body.clone())),
        ("Headers", part("Headers", |preview| preview.headers.join("\n"))),
        ("Trailers", part("Trailers", |preview| preview.trailers.join("\n"))),
        ("Key", html! { @if let Some(service) = service { "The team's key for " (service) } @else { "None" } }),
        ("Held by", html! { (code(&approval.rule)) " in " (environment) }),
    ]);
    let body = html! { .body {
        (shown)
        @for warning in preview.iter().flat_map(|preview| preview.warnings()) { (notice(Tone::Warn, warning)) }
        @if let Some(time) = last_tries.get(id).filter(|_| approval.state == ApprovalState::Pending) {
            p.quiet { "A client stopped waiting for this " (when(*time)) ". If it is allowed, the next try goes through." }
        }
        @if approval.state == ApprovalState::Pending && request.may(Permission::Write) {
            @if is_abridged {
                form method="post" action=(url_of(request, id)) { .actions {
                    a.button.primary href=(url_of(request, id)) { "Read it all and decide" }
                    button name="choice" value="deny" { "Deny" }
                } }
            } @else { (buttons(request, approval)) }
        }
    } };
    let title = html! { (space) " asks" (state(approval)) };
    let side = html! { a href=(url_of(request, id)) { (when(approval.asked_at)) } (withdraw_link(request, approval)) };
    html! { div id={ "approval-" (id) } data-decision[approval.state == ApprovalState::Pending] { (panel(title, side, body)) } }
}

fn buttons(request: &PageRequest, approval: &Approval) -> Markup {
    html! { form id={ "decide-" (approval.id) } method="post" action=(url_of(request, &approval.id)) {
        .actions {
            button.primary name="choice" value="once" { "Allow once" }
            button name="choice" value="deny" { "Deny" }
            .actions {
                span.quiet { "or" }
                button name="choice" value="while" { "Allow for" }
                select name="for" aria-label="How long to allow it for" { @for (value, label) in DURATIONS { option value=(value) { (label) } } }
            }
        }
        p.hint { "Allowing for a while covers every request of this space that falls under " (codes(&approval.covers)) }
    } }
}

pub(in crate::admin::ui) async fn page(request: &mut PageRequest) -> Outcome {
    let (path, fields) = (url_of(request, &request.parameter("approval")), request.form.fields.clone());
    let (decision, lifetime, outcome) = match fields.get("choice") {
        "once" => (Some(Choice::Allow), None, "Allowed once".to_owned()),
        "while" => (Some(Choice::Allow), request.required("for"), format!("Allowed for {}", fields.get("for"))),
        "deny" => (Some(Choice::Deny), None, "Denied".to_owned()),
        _ => (None, None, String::new()),
    };
    let body = decision.map(|decision| ApprovalDecision { decision, lifetime });
    if let Some(Approval { space, rule, .. }) = request.submit(&path, body).await {
        return request.done(&format!("{outcome}: the request of {space} under `{rule}`."), &request.at("/approvals"));
    }
    let approval: Approval = request.get(&path).await?;
    let left = last_tries(request, std::slice::from_ref(&approval)).await;
    let content = html! {
        (heading(html! { a href=(request.at("/approvals")) { "Approvals" } "Request" }, "", ""))
        (request.form.other_errors(&html! {}))
        (card(request, &approval, &left))
    };
    request.show("Approval", content).await
}

pub(in crate::admin::ui) async fn withdraw(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (path, back) = (url_of(request, &request.parameter("approval")), request.at("/approvals?state=allowed"));
    let Approval { space, covers, .. } = request.get(&path).await?;
    if request.delete(&path).await {
        return request.done(&format!("Withdrew the approval. {space} must ask again."), &back);
    }
    let effect =
        html! { (space) " must ask again for " (codes(&covers)) "and its streams that rely on this approval end." };
    request.ask(Dialog::new("Withdraw this approval", &back).effect(effect).danger("Withdraw")).await
}
