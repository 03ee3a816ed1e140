//! An approval for a person at a terminal.
//!
//! A space wrote its request, and could try to pass some of it off as the gateway's words. So each such line begins
//! with a bar and fits the screen, and the gateway's own account comes last, where nothing can scroll it away.

use std::io;

use rustix::termios::tcgetwinsize;

use crate::{
    admin::views::Approval,
    approvals::RequestPreview,
    cli::output::{table, when},
    model::printable,
    store::ApprovalState,
};

const BAR: &str = "  | ";
/// With the table, this fills a small terminal.
const USUAL_LINES: usize = 18;
const LONGEST_IN_LIST: usize = 80;

pub(super) fn list(approvals: &[Approval]) -> String {
    let row = |one: &Approval| {
        let (asked, operation) = (when(Some(one.asked_at)), wrapped(&one.operation, LONGEST_IN_LIST));
        let operation = operation[0].clone() + if operation.len() > 1 { "…" } else { "" };
        [one.id.clone(), asked, one.space.to_string(), state(one), one.host.clone(), one.rule.clone(), operation]
    };
    table(Some(["ID", "ASKED (UTC)", "SPACE", "STATE", "HOST", "RULE", "OPERATION"]), approvals.iter().map(row))
}

pub(super) fn whole(approval: &Approval) -> String {
    let Approval { id, space, environment, service, rule, covers, request, .. } = approval;
    // Under a pager, only stderr is the terminal. With no terminal there is no edge, and lines stay whole for a search.
    let size = tcgetwinsize(io::stdout()).or_else(|_| tcgetwinsize(io::stderr()));
    let columns = size.map_or(0, |size| usize::from(size.ws_col));
    let room = if columns > 2 * BAR.len() { columns - BAR.len() - 1 } else { usize::MAX };
    let quoted = |line: &str| quoted(line, room);
    let mut lines = Vec::new();
    if let Some(RequestPreview { headers, body, .. }) =
        request.as_ref().filter(|shown| !shown.headers.is_empty() || !shown.body.is_empty())
    {
        lines.push("It would send:".to_owned());
        let gap = (!headers.is_empty() && !body.is_empty()).then_some("");
        lines.extend(headers.iter().map(String::as_str).chain(gap).chain(body.split_terminator('\n')).flat_map(quoted));
    }
    if let Some(RequestPreview { trailers, .. }) = request.as_ref().filter(|shown| !shown.trailers.is_empty()) {
        lines.push("After the body, these trailers:".to_owned());
        lines.extend(trailers.iter().flat_map(|line| quoted(line)));
    }
    if let Some(RequestPreview { method, url, .. }) = request {
        lines.push("Request:".to_owned());
        lines.extend(quoted(&format!("{method} {url}")));
    }
    lines.push("Operation:".to_owned());
    lines.extend(quoted(&approval.operation));
    lines.push("Host:".to_owned());
    lines.extend(quoted(&approval.host));
    let rows = [
        ("Approval", format!("{id}, {}; asked at {} UTC", state(approval), when(Some(approval.asked_at)))),
        ("Space", format!("{space}, in {environment}")),
        ("Key", service.as_ref().map_or("none".to_owned(), |service| format!("the team's, for {service}"))),
        ("Rule", rule.clone()),
        ("For a while", format!("would cover {}", covers.join("; "))),
    ];
    lines.push(table(None, rows.map(|(label, text)| [label.to_owned(), text])));
    if lines.len() > USUAL_LINES {
        lines.push(format!("That was {} lines, so scroll up to see all that it would send.", lines.len()));
    }
    lines.extend(request.iter().flat_map(RequestPreview::warnings));
    lines.join("\n")
}

pub(super) fn outcome(approval: &Approval) -> String {
    match approval.until {
        Some(_) => format!("{}: {} may use {}", state(approval), approval.space, approval.covers.join("; ")),
        None => format!("{}: {}", state(approval), approval.id),
    }
}

fn state(Approval { state, decided_by, until, open_until, .. }: &Approval) -> String {
    let who = decided_by.as_deref().unwrap_or_default();
    match (state, until) {
        (ApprovalState::Pending, _) => "pending".to_owned(),
        (ApprovalState::Allowed, None) if open_until.is_none() => format!("allowed by {who}"),
        (ApprovalState::Allowed, None) => format!("allowed once by {who}"),
        (ApprovalState::Allowed, Some(_)) => format!("allowed by {who} until {} UTC", when(*until)),
        (ApprovalState::Denied, _) => format!("denied by {who}"),
        (ApprovalState::Withdrawn, _) => format!("allowed by {who}, then withdrawn"),
        (ApprovalState::Expired, _) => "expired".to_owned(),
    }
}

fn quoted(line: &str, room: usize) -> impl Iterator<Item = String> + use<> {
    wrapped(line, room).into_iter().map(|part| format!("{BAR}{part}"))
}

/// At least one line. Any character outside ASCII is counted as wide.
fn wrapped(text: &str, columns: usize) -> Vec<String> {
    let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
    for c in printable(text).replace('\t', "\\t").replace('\n', "\\n").chars() {
        let width = if c.is_ascii() { 1 } else { 2 };
        if used + width > columns {
            lines.push(std::mem::take(&mut line));
            used = 0;
        }
        line.push(c);
        used += width;
    }
    lines.push(line);
    lines
}
