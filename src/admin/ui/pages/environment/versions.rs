//! An environment's versions, and what changed since each.

use http::Method;
use maud::html;
use serde_json::{Value, json};

use super::{changes, frame::Current, read_only};
use crate::admin::{
    Problem,
    caller::Permission,
    ui::{
        dialog::Dialog,
        visit::{Outcome, PAGE_SIZE, Visit, escape},
        widgets::{Tone, action, badge, count, panel, table, when},
    },
    views::{Diff, Environment, Version},
};
use crate::control::Rejection;

pub(in crate::admin::ui) async fn list(visit: &mut Visit) -> Outcome {
    let current = Current::read(visit).await?;
    let path = current.at(&format!("/versions?limit={PAGE_SIZE}&after={}", escape(visit.query.get("after"))));
    let (versions, next) = visit.list::<Version>(&path, "versions").await?;
    let rows = html! { @for Version { version, saved_by, saved_at, spaces } in versions { tr {
        td {
            a href=(current.at(&format!("/versions/{version}"))) { "v" (version) }
            @if version == current.view.version { " " (badge(Tone::Info, "current")) }
        }
        td { (saved_by) }
        td.quiet { @if let Ok(moment) = saved_at.parse() { (when(moment)) } }
        td { (count(spaces, "space")) }
    } } };
    let body = html! { (table(&["Version", "Saved by", "Saved", "Run by"], rows)) (visit.pager(next.as_deref())) };
    current.show(visit, "Versions", panel("Versions", "", body)).await
}

fn number(visit: &Visit) -> Result<u32, Problem> {
    visit.parameter("version").parse().map_err(|_| Rejection::not_found("there is no such version").into())
}

pub(in crate::admin::ui) async fn page(visit: &mut Visit) -> Outcome {
    let (current, number) = (Current::read(visit).await?, number(visit)?);
    let version: Value = visit.get(&current.at(&format!("/versions/{number}"))).await?;
    let is_newest = number == current.view.version;
    let diff: Diff =
        visit.get(&current.at(&if is_newest { "/diff".to_owned() } else { format!("/diff?from={number}") })).await?;
    let restore = html! { @if !is_newest && current.is_editable_by(visit) {
        (action(&current.at(&format!("/versions/{number}/restore")), &format!("Restore v{number}")))
    } };
    let content = html! {
        @if diff.from != diff.to {
            (panel(format!("Changes from v{} to the current v{}", diff.from, diff.to), restore, changes::list(&diff.changes)))
        }
        h2 { "Settings of v" (number) }
        (read_only::settings(&version["settings"]))
    };
    current.show(visit, "Versions", content).await
}

pub(in crate::admin::ui) async fn restore(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Write)?;
    let (current, number) = (Current::read(visit).await?, number(visit)?);
    let restored = current.submit::<Environment>(visit, Method::POST, "/restore", json!({"version": number})).await;
    if let Some(saved) = restored {
        return visit.done(&format!("Saved the settings of v{number} as v{}.", saved.version), &current.url);
    }
    let diff: Diff = visit.get(&current.at(&format!("/diff?from={}&to={number}", current.view.version))).await?;
    let old: Value = visit.get(&current.at(&format!("/versions/{number}"))).await?;
    let dialog = Dialog::new(format!("Restore v{number}"), &current.at("/versions"))
        .effect(current.reach(old["settings"]["auto_upgrade"] == true))
        .controls(html! { .panel { (changes::list(&diff.changes)) } (current.seen()) });
    visit.ask(dialog.button(format!("Save as v{}", current.view.version + 1))).await
}
