//! The parts that every page is made of. Their styles are in `assets/components.css`.

use maud::{Markup, Render, html};

use crate::{
    model::{Dollars, Moment, printable},
    settings::{Budget, Per},
};

#[derive(Clone, Copy)]
pub(super) enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
    Info,
}

impl Render for Tone {
    fn render_to(&self, class: &mut String) {
        class.push_str(match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
            Self::Info => "info",
        });
    }
}

pub(super) fn badge(tone: Tone, text: impl Render) -> Markup {
    html! { span class={ "badge " (tone) } { (text) } }
}

pub(super) fn notice(tone: Tone, body: impl Render) -> Markup {
    html! { div class={ "notice " (tone) } { (body) } }
}

pub(super) fn panel(title: impl Render, actions: impl Render, body: impl Render) -> Markup {
    html! { section.panel { header { h2 { (title) } .actions { (actions) } } (body) } }
}

/// What an empty list shows: what is missing, and what to do next.
pub(super) fn empty(title: &str, next: impl Render) -> Markup {
    html! { .empty { p.title { (title) } p { (next) } } }
}

/// On a narrow screen each row becomes a card, so a cell must make sense without its heading.
pub(super) fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        table.list {
            thead { tr { @for heading in headings {
                th scope="col" { @if heading.is_empty() { span.unseen { "Actions" } } @else { (heading) } }
            } } }
            tbody { (rows) }
        }
    }
}

pub(super) fn facts<'a>(rows: impl IntoIterator<Item = (&'a str, Markup)>) -> Markup {
    html! { dl.facts { @for (label, value) in rows.into_iter().filter(|(_, value)| !value.0.is_empty()) { dt { (label) } dd { (value) } } } }
}

/// A link to a dialog, which is a page of its own where there are no scripts.
pub(super) fn action(url: &str, label: &str) -> Markup {
    html! { a.button href=(url) data-dialog { (label) } }
}

pub(super) fn risky_action(url: &str, label: &str) -> Markup {
    html! { a.button.removed href=(url) data-dialog { (label) } }
}

pub(super) fn main_action(url: &str, label: &str) -> Markup {
    html! { a.button.primary href=(url) data-dialog { (label) } }
}

/// For what needs no asking, because it is easily undone.
pub(super) fn post_button(url: &str, label: &str) -> Markup {
    html! { form method="post" action=(url) { button { (label) } } }
}

/// Text that someone untrusted wrote. What could hide or reorder it is escaped.
pub(super) fn code(text: &str) -> Markup {
    html! { @if !text.is_empty() { code { (printable(text)) } } }
}

pub(super) fn codes<T: ToString>(items: impl IntoIterator<Item = T>) -> Markup {
    let items: Vec<_> =
        items.into_iter().map(|item| html! { code.chip { (printable(&item.to_string())) } " " }).collect();
    html! { @if items.is_empty() { (quiet("None")) } @for item in items { (item) } }
}

pub(super) fn output(label: &str, text: &str) -> Markup {
    html! { pre tabindex="0" role="group" aria-label=(label) { "\n" (printable(&text.replace("\r\n", "\n"))) } }
}

pub(super) fn copyable(text: &str) -> Markup {
    html! { .copyable { pre { (printable(text)) } button.scripted type="button" data-copy { "Copy" } } }
}

pub(super) fn quiet(text: impl Render) -> Markup {
    html! { span.quiet { (text) } }
}

/// As in "3 min ago" or "in 2 h", with the exact time on hover.
pub(super) fn when(moment: Moment) -> Markup {
    let seconds = (Moment::now().0 - moment.0) / 1000;
    let span = match seconds.abs() {
        0..60 => None,
        length @ 60..3570 => Some(format!("{} min", (length + 30) / 60)),
        length @ 3570..172_800 => Some(format!("{} h", (length + 1800) / 3600)),
        length => Some(format!("{} days", (length + 43_200) / 86_400)),
    };
    let text = match (span, seconds >= 0) {
        (None, true) => "just now".to_owned(),
        (None, false) => "within a minute".to_owned(),
        (Some(span), true) => format!("{span} ago"),
        (Some(span), false) => format!("in {span}"),
    };
    html! { time datetime=(moment) title=(moment) { (text) } }
}

pub(super) fn number(value: u64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// As in "1 space" or "1,200 spaces".
pub(super) fn count(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

/// As in "12 spaces (a, b, c and 9 more)".
pub(super) fn some_spaces(total: u64, names: &[impl ToString]) -> String {
    let named: Vec<_> = names.iter().take(5).map(ToString::to_string).collect();
    let more = total.saturating_sub(named.len() as u64);
    match (named.is_empty(), more) {
        (true, _) => count(total, "space"),
        (false, 0) => format!("{} ({})", count(total, "space"), named.join(", ")),
        (false, _) => format!("{} ({} and {} more)", count(total, "space"), named.join(", "), number(more)),
    }
}

pub(super) fn cost(dollars: Option<Dollars>) -> String {
    let Some(text) = dollars.map(|dollars| dollars.to_string()) else { return "no price".to_owned() };
    let (whole, cents) = text[1..].split_once('.').unwrap_or_default();
    format!("${}.{cents}", number(whole.parse().unwrap_or_default()))
}

pub(super) fn budget_words(Budget { usd, tokens, per }: Budget) -> String {
    let amounts: Vec<_> =
        usd.map(|usd| cost(Some(usd))).into_iter().chain(tokens.map(|tokens| count(tokens, "token"))).collect();
    let period = if per == Per::Total { "in total".to_owned() } else { format!("per {per}") };
    format!("{} {period}", amounts.join(" or "))
}

/// The API's messages are clauses. One that begins with a name keeps its case.
pub(super) fn sentence(clause: &str) -> String {
    const OPENERS: [&str; 16] = [
        "a", "an", "at", "expected", "give", "in", "make", "no", "only", "the", "there", "this", "unknown", "you",
        "your", "another",
    ];
    let mut text = clause.to_owned();
    if OPENERS.contains(&clause.split([' ', ',']).next().unwrap_or_default()) {
        text[..1].make_ascii_uppercase();
    }
    if text.ends_with(['.', '?']) { text } else { text + "." }
}

/// A message in which backticks mark code.
pub(super) fn prose(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { (code(part)) } @else { (printable(part)) } } }
}
