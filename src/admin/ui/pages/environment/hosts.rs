//! The hosts that an environment's spaces asked for, and adding them to its allowlist.

use maud::html;

use super::{changes, frame::Current};
use crate::{
    admin::{
        Problem,
        caller::Permission,
        history::{Hosts, VisitedHost},
        requests::{DryRun, Upgrade},
        ui::{
            dialog::Dialog,
            fields::Fields,
            page_request::{Outcome, PAGE_SIZE, PageRequest, escape},
            pages::space_rows,
            widgets::{Tone, action, badge, count, empty, number, panel, post_button, quiet, table, when},
        },
        views::VersionMove,
    },
    model::{HostRule, Invalid, Name, given_for},
    settings::Unlisted,
};

const SINCE: &str = "/hosts?since=7d";

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let current = Current::read(request).await?;
    let Hosts { mut hosts, missing } = request.get(&current.at(SINCE)).await?;
    let (may_edit, has_list) = (current.is_editable_by(request), current.view.settings.network.allow.is_some());
    hosts.retain(|one| request.finds(&one.host));
    hosts.sort_by_key(|one| one.allowed);
    let start = request.query.get("after").parse().unwrap_or(0_usize).min(hosts.len());
    let next = Some(start + PAGE_SIZE as usize).filter(|next| *next < hosts.len()).map(|next| next.to_string());
    // Otherwise the save would bring some spaces more than the host, which the person must see first.
    let is_one_click = !current.view.settings.auto_upgrade || current.behind == 0;
    let rows = html! { @for one in hosts[start..].iter().take(PAGE_SIZE as usize) { tr {
        @let activity = format!("/activity?environment={}&host={}", current.view.name, escape(&one.host));
        td.main { a href=(request.at(&activity)) { code { (one.host) } } " " (quiet(port_words(one))) }
        td { @if one.allowed { (badge(Tone::Good, "allowed")) } @else { (badge(Tone::Bad, "not allowed")) } }
        td { (count(one.requests.unsigned_abs(), "request")) @if one.refused > 0 { span.quiet { ", " (number(one.refused.unsigned_abs())) " refused" } } }
        td { (count(one.spaces.unsigned_abs(), "space")) }
        td.quiet { (when(one.last_seen)) }
        td.actions { @if may_edit && !one.allowed {
            @let hosts = Fields(one.entries().map(|entry| ("host".to_owned(), entry)).collect());
            @let url = current.at(&format!("/allow-host?version={}&{}", current.view.version, hosts.encode()));
            @if is_one_click { (post_button(&url, "Allow")) } @else { (action(&url, "Allow")) }
        } }
    } } };
    let actions = html! {
        (request.search_box("Search hosts"))
        @if may_edit && !has_list && !hosts.is_empty() { (action(&current.at("/allow-host"), "Allow only these…")) }
    };
    let body = html! {
        @if hosts.is_empty() {
            (empty("No hosts in the last 7 days", "They appear here once this environment's spaces send requests."))
        } @else {
            @if may_edit && has_list {
                p.body.quiet {
                    "Allow saves v" (current.view.version + 1) " with the host and its port on the list. "
                    @if current.view.settings.auto_upgrade { "Spaces get it at once." }
                    @else { "Running spaces get it when you upgrade them." }
                }
            }
            (table(&["Host", "In the current version", "Requests", "From", "Last seen", ""], rows))
        }
        @if missing > 0 { p.body.quiet { "History lacks " (count(missing.unsigned_abs(), "line")) " that came too fast, so hosts may be missing." } }
        (request.pager(next.as_deref()))
    };
    current.show(request, "Hosts", panel("Hosts that its spaces asked for", actions, body)).await
}

fn port_words(VisitedHost { ports, .. }: &VisitedHost) -> String {
    match ports {
        [lowest, highest] if lowest == highest => format!("port {lowest}"),
        [lowest, highest] => format!("ports {lowest} and {highest}"),
    }
}

/// Adds one host to the allowlist, or makes an allowlist of all that have been reached.
pub(in crate::admin::ui) async fn allow(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (current, is_one) = (Current::read(request).await?, request.query.has("host"));
    let (entries, back) = (wanted_entries(request, &current).await?, current.at("/hosts"));
    let mut settings = current.view.settings.clone();
    if is_one && settings.network.allow.is_none() {
        return Err(Invalid::new("this environment allows every public host already").into());
    }
    // A list that is not enforced would not do what its button says.
    settings.network.enforce |= !is_one;
    let allowed = settings.network.allow.get_or_insert_default();
    for entry in &entries {
        if !allowed.contains(entry) {
            allowed.push(entry.clone());
        }
    }
    let (edits, words) = (settings.edits_since(&current.view.settings), entries.iter().map(ToString::to_string));
    let what = if is_one {
        format!("`{}`", words.collect::<Vec<_>>().join("` and `"))
    } else if entries.is_empty() {
        "only the services whose keys a space gets".to_owned()
    } else {
        count(entries.len() as u64, "host")
    };
    if edits.0.is_empty() && request.is_post {
        return request.done(&format!("v{} allows {what} already.", current.view.version), &back);
    }
    let preview = request.send(&current.at("/preview"), DryRun(&edits)).await?;
    let asker = asker(request, &current).await.filter(|_| !settings.auto_upgrade);
    // A row's button is sent with no preview, so it may do only what the list said: add the host to that version.
    let is_as_listed = request.query.filled("version").is_none_or(|listed| listed == current.view.version.to_string())
        && preview.moves.iter().all(|moved| moved.from == current.view.version);
    if request.is_post && !request.form.fields.has("rests_on") && !is_as_listed {
        request.form.fail(
            "",
            "Something has changed since that list was shown, so nothing was done. Look at what this does now",
        );
    }
    request.rests_on((current.state_of(&preview.moves), asker.as_ref().map(|(_, missed)| current.state_of(missed))));
    if let Some(saved) = current.submit(request, "", edits).await {
        let mut notice = format!("Saved v{}, which allows {what}.", saved.version);
        if let Some((name, missed)) = asker.filter(|_| request.form.fields.has("upgrade")) {
            let from = missed.first().map_or(current.view.version, |moved| moved.from);
            match request
                .send(&current.at("/upgrade"), Upgrade { spaces: Some(vec![name.clone()]), from: Some(vec![from]) })
                .await
            {
                Ok(_) => notice += &format!(" {name} runs it now."),
                Err(problem) => notice += &format!(" {name} was not upgraded: {}.", problem.message()),
            }
        }
        return request.done(&notice, &back);
    }
    if !request.is_post {
        // An upgrade that brings more than the host is for the person to choose.
        request.form.fields.tick("upgrade", asker.as_ref().is_some_and(|(_, missed)| missed.is_empty()));
    }
    let others = if settings.network.unlisted == Unlisted::Ask { "needs a person's approval" } else { "is refused" };
    let controls = html! {
        .panel { (changes::list(&preview.diff.changes)) }
        @if !is_one {
            @for entry in &entries { input type="hidden" name="hosts" value=(entry); }
            p { "Every other host then " (others) ", apart from the services whose keys a space gets." }
        }
        (current.reach(&preview))
        @if let Some((name, missed)) = &asker {
            (request.form.field("upgrade", &format!("Upgrade {name} to it now")).checkbox())
            @if !missed.is_empty() { p { (name) " is behind, so an upgrade also brings it this:" } (changes::by_version(&current.url, missed)) }
        }
    };
    let dialog = Dialog::new(if is_one { "Allow this host" } else { "Allow only these hosts" }, &back);
    request.ask(dialog.controls(controls).button(format!("Save as v{}", preview.diff.to))).await
}

async fn wanted_entries(request: &PageRequest, current: &Current) -> Result<Vec<HostRule>, Problem> {
    let entries: Vec<String> = if request.query.has("host") {
        request.query.all("host").map(str::to_owned).collect()
    } else if request.is_post {
        request.form.fields.all("hosts").map(str::to_owned).collect()
    } else {
        let Hosts { hosts, .. } = request.get(&current.at(SINCE)).await?;
        hosts.iter().filter(|one| one.reached && !one.host.contains('*')).flat_map(VisitedHost::entries).collect()
    };
    // A space chose these names, so none may stand for more than one host.
    if entries.len() > 2000 || entries.iter().any(|entry| entry.contains('*')) {
        return Err(
            Invalid::new("this is not the name of one host; a pattern goes in the environment's settings").into()
        );
    }
    Ok(given_for("hosts", entries)?)
}

/// The space whose request was refused, if it can be upgraded, with what it has missed since its version.
async fn asker(request: &PageRequest, current: &Current) -> Option<(Name, Vec<VersionMove>)> {
    let space = space_rows::of_team(request, request.query.get("space")).await.ok().filter(|space| !space.declared)?;
    let upgrade = Upgrade { spaces: Some(vec![space.name.clone()]), from: None };
    Some((space.name, request.send(&current.at("/upgrade/preview"), DryRun(&upgrade)).await.ok()?.moves))
}
