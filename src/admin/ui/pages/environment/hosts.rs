//! The hosts that an environment's spaces asked for, and adding them to its allowlist.

use maud::html;

use super::frame::Current;
use crate::{
    admin::{
        caller::Permission,
        history::Hosts,
        requests::Upgrade,
        ui::{
            dialog::Dialog,
            page_request::{Outcome, PAGE_SIZE, PageRequest, escape},
            widgets::{Tone, action, badge, codes, count, empty, number, panel, post_button, table, when},
        },
    },
    model::{Host, HostRule, Invalid, given_for},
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
    let rows = html! { @for one in hosts[start..].iter().take(PAGE_SIZE as usize) { tr {
        td.main { a href=(request.at(&format!("/activity?environment={}&host={}", current.view.name, escape(&one.host)))) { code { (one.host) } } }
        td { @if one.allowed { (badge(Tone::Good, "allowed")) } @else { (badge(Tone::Bad, "not allowed")) } }
        td { (count(one.requests.unsigned_abs(), "request")) @if one.refused > 0 { span.quiet { ", " (number(one.refused.unsigned_abs())) " refused" } } }
        td { (count(one.spaces.unsigned_abs(), "space")) }
        td.quiet { (when(one.last_seen)) }
        td.actions { @if may_edit && !one.allowed {
            (post_button(&current.at(&format!("/allow-host?host={}", escape(&one.host))), "Allow"))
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
                p.body.quiet { "Allow saves v" (current.view.version + 1) " with the host on the list. " (current.reach(current.view.settings.auto_upgrade)) }
            }
            (table(&["Host", "In the current version", "Requests", "From", "Last seen", ""], rows))
        }
        @if missing > 0 { p.body.quiet { "History lacks " (count(missing.unsigned_abs(), "line")) " that came too fast, so hosts may be missing." } }
        (request.pager(next.as_deref()))
    };
    current.show(request, "Hosts", panel("Hosts that its spaces asked for", actions, body)).await
}

/// Adds one host to the allowlist, or makes an allowlist of all that have been reached.
pub(in crate::admin::ui) async fn allow(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (current, one) = (Current::read(request).await?, request.query.filled("host").map(str::to_owned));
    let (mut settings, back) = (current.view.settings.clone(), current.at("/hosts"));
    let hosts = match &one {
        Some(host) => vec![host.clone()],
        None if request.is_post => request.form.fields.all("hosts").map(str::to_owned).collect(),
        None => {
            let Hosts { hosts, .. } = request.get(&current.at(SINCE)).await?;
            hosts.into_iter().filter(|one| one.reached && is_one_host(&one.host)).map(|one| one.host).collect()
        }
    };
    // A space chose these names, so none may stand for more than one host.
    if hosts.len() > 1000 || !hosts.iter().all(|host| is_one_host(host)) {
        let why = "this is not the name of one host; a pattern goes in the environment's settings";
        return Err(Invalid::new(why).into());
    }
    if one.is_some() && settings.network.allow.is_none() {
        return Err(Invalid::new("this environment allows every public host already").into());
    }
    // Only a space on the current version is offered, so that its upgrade brings nothing but the host.
    let asker = request.query.filled("space").and_then(|name| request.live_space(name)).filter(|space| {
        space.version.environment() == current.view.name && space.version.number == current.view.version
    });
    let asker = asker.map(|space| space.identity.name.clone()).filter(|_| !current.view.settings.auto_upgrade);
    let allowed = settings.network.allow.get_or_insert_default();
    for host in given_for::<Vec<HostRule>>("hosts", hosts.clone())? {
        if !allowed.contains(&host) {
            allowed.push(host);
        }
    }
    if let Some(saved) = current.submit(request, "", settings.edits_since(&current.view.settings)).await {
        let what = one.map_or(count(hosts.len() as u64, "host"), |host| format!("`{host}`"));
        let mut notice = format!("Saved v{}, which allows {what}.", saved.version);
        if let Some(name) = asker.filter(|_| request.form.fields.has("upgrade")) {
            match request.send(&current.at("/upgrade"), Upgrade { spaces: Some(vec![name.clone()]) }).await {
                Ok(_) => notice += &format!(" {name} runs it now."),
                Err(problem) => notice += &format!(" {name} was not upgraded: {}.", problem.message()),
            }
        }
        return request.done(&notice, &back);
    }
    if !request.is_post {
        request.form.fields.tick("upgrade", true);
    }
    let controls = html! {
        div { (codes(&hosts)) }
        @for host in &hosts { input type="hidden" name="hosts" value=(host); }
        (current.seen())
        @if let Some(name) = asker { (request.form.field("upgrade", &format!("Upgrade {name} to it now")).checkbox()) }
        @if one.is_none() { p { "Every other host is then refused, apart from the services whose keys a space gets." } }
    };
    let dialog = Dialog::new(if one.is_some() { "Allow this host" } else { "Allow only these hosts" }, &back);
    let dialog = dialog.effect(current.reach(current.view.settings.auto_upgrade)).controls(controls);
    request.ask(dialog.button(format!("Save as v{}", current.view.version + 1))).await
}

fn is_one_host(text: &str) -> bool {
    !text.contains('*') && text.parse::<Host>().is_ok()
}
