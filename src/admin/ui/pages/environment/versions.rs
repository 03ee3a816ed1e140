//! An environment's versions, and what changed since each.

use maud::html;

use super::{changes, frame::Current, read_only};
use crate::admin::{
    Problem,
    caller::Permission,
    requests::{DryRun, Restore},
    ui::{
        dialog::Dialog,
        page_request::{Outcome, PAGE_SIZE, PageRequest, escape},
        widgets::{Tone, action, badge, count, panel, table, when},
    },
    views::{Diff, Version, VersionSettings, Versions},
};
use crate::control::Rejection;

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let current = Current::read(request).await?;
    let path = current.at(&format!("/versions?limit={PAGE_SIZE}&after={}", escape(request.query.get("after"))));
    let Versions { versions, next } = request.get(&path).await?;
    let rows = html! { @for Version { version, saved_by, saved_at, spaces } in versions { tr {
        td {
            a href=(current.at(&format!("/versions/{version}"))) { "v" (version) }
            @if version == current.view.version { " " (badge(Tone::Info, "current")) }
        }
        td { (saved_by) }
        td.quiet { @if let Ok(moment) = saved_at.parse() { (when(moment)) } }
        td { (count(spaces, "space")) }
    } } };
    let body = html! { (table(&["Version", "Saved by", "Saved", "Run by"], rows)) (request.pager(next.as_deref())) };
    current.show(request, "Versions", panel("Versions", "", body)).await
}

fn number(request: &PageRequest) -> Result<u32, Problem> {
    request.parameter("version").parse().map_err(|_| Rejection::not_found("there is no such version").into())
}

pub(in crate::admin::ui) async fn page(request: &mut PageRequest) -> Outcome {
    let (current, number) = (Current::read(request).await?, number(request)?);
    let version: VersionSettings = request.get(&current.at(&format!("/versions/{number}"))).await?;
    let is_newest = number == current.view.version;
    let diff: Diff =
        request.get(&current.at(&if is_newest { "/diff".to_owned() } else { format!("/diff?from={number}") })).await?;
    let restore = html! { @if !is_newest && current.is_editable_by(request) {
        (action(&current.at(&format!("/versions/{number}/restore")), &format!("Restore v{number}")))
    } };
    let content = html! {
        @if diff.from != diff.to {
            (panel(format!("Changes from v{} to the current v{}", diff.from, diff.to), restore, changes::list(&diff.changes)))
        }
        h2 { "Settings of v" (number) }
        (read_only::settings(&version.settings))
    };
    current.show(request, "Versions", content).await
}

pub(in crate::admin::ui) async fn restore(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (current, number) = (Current::read(request).await?, number(request)?);
    let restore = Restore { version: number };
    let preview = request.send(&current.at("/restore/preview"), DryRun(&restore)).await?;
    request.rests_on(current.state_of(&preview.moves));
    if let Some(saved) = current.submit(request, "/restore", restore).await {
        return request.done(&format!("Saved the settings of v{number} as v{}.", saved.version), &current.url);
    }
    let dialog = Dialog::new(format!("Restore v{number}"), &current.at("/versions"))
        .controls(html! { .panel { (changes::list(&preview.diff.changes)) } (current.reach(&preview)) });
    request.ask(dialog.button(format!("Save as v{}", preview.diff.to))).await
}
