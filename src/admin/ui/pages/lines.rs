//! Audit lines as a table. A space wrote much of what is in them.

use maud::{Markup, html};
use serde_json::Value;

use crate::{
    admin::{
        Problem,
        history::Lines,
        ui::{
            page_request::{PageRequest, escape},
            widgets::{Tone, badge, code, empty, prose, sentence, table},
        },
    },
    describe::{field, push_of},
    model::printable,
};

const LONGEST_IN_ROW: usize = 120;

pub(super) fn parse(lines: &Lines) -> Vec<Value> {
    lines.lines.iter().filter_map(|line| line.get().parse().ok()).collect()
}

/// A history that cannot be read must not take the rest of a page with it.
pub(super) fn or_problem(request: &PageRequest, found: &Result<Lines, Problem>, if_empty: Markup) -> Markup {
    match found {
        Ok(lines) if lines.lines.is_empty() => if_empty,
        Ok(lines) => table(
            &["Time (UTC)", "Outcome", "Space", "What"],
            html! { @for line in parse(lines) { (row(request, &line)) } },
        ),
        Err(problem) => empty("History cannot be read", prose(&sentence(&problem.detail))),
    }
}

fn row(request: &PageRequest, line: &Value) -> Markup {
    let (time, id) = (field(line, "time"), field(line, "request_id"));
    html! { tr {
        td.tight.quiet { time datetime=(time) title=(time) { (time.get(5..19).unwrap_or_default().replace('T', " ")) } }
        td.tight { (outcome(line)) }
        td.tight { (field(line, "space")) (field(line, "claimed_space")) }
        td.main {
            @if id.is_empty() {
                (change(line))
            } @else {
                a href=(request.at(&format!("/activity/{}", escape(&id)))) { (code(&shortened(&request_line(line)))) }
                " " (code(&shortened(&push_of(line))))
            }
        }
    } }
}

fn change(line: &Value) -> Markup {
    let version = line["version"].as_u64().map(|version| format!(" v{version}")).unwrap_or_default();
    html! {
        (sentence_case(&field(line, "event").replace("dashboard.signed_in", "sign-in").replace(['.', '_'], " ")))
        @if !["space", "gateway"].contains(&&*field(line, "actor")) { " by " (printable(&field(line, "actor"))) }
        span.quiet {
            @if let Some(environment) = line["environment"].as_str() { " · " (environment) (version) }
            @if let Some(detail) = line["detail"].as_str() { " · " (code(&shortened(detail))) }
        }
    }
}

fn sentence_case(words: &str) -> String {
    words.chars().take(1).flat_map(char::to_uppercase).chain(words.chars().skip(1)).collect()
}

pub(super) fn request_line(line: &Value) -> String {
    format!("{} {}{}", field(line, "method"), field(line, "host"), field(line, "path"))
}

fn shortened(text: &str) -> String {
    if text.len() > LONGEST_IN_ROW {
        format!("{}…", &text[..text.floor_char_boundary(LONGEST_IN_ROW)])
    } else {
        text.to_owned()
    }
}

pub(super) fn outcome(line: &Value) -> Markup {
    let (decision, status, reason) =
        (field(line, "decision"), field(line, "status"), field(line, "reason").replace('_', " "));
    match decision.as_str() {
        "" => badge(Tone::Info, "change"),
        "refused" if reason == "approval pending" => badge(Tone::Warn, reason),
        "refused" => badge(Tone::Bad, if reason.is_empty() { decision } else { reason }),
        _ if !reason.is_empty() => badge(Tone::Warn, format!("{decision}, {reason}")),
        "injected" => badge(Tone::Good, format!("key added {status}")),
        _ => badge(Tone::Plain, format!("{decision} {status}")),
    }
}
