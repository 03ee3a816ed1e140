//! The team's people.

use http::Method;
use maud::html;

use crate::{
    admin::{
        Problem,
        caller::Permission,
        requests::{MemberEdit, NewMember},
        ui::{
            dialog::Dialog,
            layout::heading,
            page_request::{Outcome, PAGE_SIZE, PageRequest},
            widgets::{action, copyable, count, empty, main_action, panel, quiet, some_spaces, table, when},
        },
        views::{self, Member, Members, Removal},
    },
    config::Role,
    control::Rejection,
    model::Name,
};

const ROLES: [(&str, &str); 3] = [
    ("member", "Member: reads"),
    ("admin", "Admin: also changes keys, environments and spaces"),
    ("owner", "Owner: also manages people"),
];

async fn all(request: &PageRequest) -> Result<Vec<Member>, Problem> {
    Ok(request.get::<Members>(&request.at("/members?limit=10000")).await?.members)
}

async fn named(request: &PageRequest) -> Result<Member, Problem> {
    request.require(Permission::Manage)?;
    let found = all(request).await?.into_iter().find(|member| *member.name == *request.parameter("member"));
    found.ok_or_else(|| Rejection::not_found("the team has no such member").into())
}

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let mut members = all(request).await?;
    let (total, may_manage, add) = (members.len() as u64, request.may(Permission::Manage), request.at("/members/+"));
    // Only the operator can leave a team without an owner.
    let owners: Vec<_> = members.iter().filter(|one| one.role == Role::Owner).map(|one| one.name.clone()).collect();
    let is_last_owner = |name: &Name| owners == std::slice::from_ref(name) && request.caller.member_name().is_some();
    members.retain(|member| request.finds(&member.name) && *member.name > *request.page().after);
    let next = views::cut(&mut members, PAGE_SIZE, |member| member.name.to_string());
    let rows = html! { @for Member { name, role, expires_at, declared, .. } in &members { tr {
        @let url = request.at(&format!("/members/{name}"));
        td { strong { (name) } @if request.caller.member_name() == Some(name) { " " (quiet("(you)")) } }
        td { (role.word()) }
        td.quiet { @if let Some(moment) = expires_at { "removed " (when(*moment)) } }
        td.actions {
            @if *declared { (quiet("Set in the config file")) } @else if may_manage && is_last_owner(name) { (quiet("The only owner")) }
            @else if may_manage { (action(&url, "Change")) (action(&format!("{url}/remove"), "Remove")) }
        }
    } } };
    let body = html! {
        @if !members.is_empty() {
            (table(&["Name", "Role", "Expiry", ""], rows))
        } @else if total > 0 {
            (empty("No member has that in their name", "Try a shorter part of the name."))
        } @else {
            (empty("No members yet", html! { a href={ (add) "?role=owner" } data-dialog { "Add an owner" } ", who can then run the team without the operator." }))
        }
        (request.pager(next.as_deref()))
    };
    let content = html! {
        (heading("Members", "Each has a token, for this dashboard, the commands and the API.", html! { @if may_manage { (main_action(&add, "Add member")) } }))
        (panel(count(total, "member"), request.search_box("Search members"), body))
    };
    request.show("Members", content).await
}

pub(in crate::admin::ui) async fn add(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Manage)?;
    let (path, expires_in) = (request.at("/members"), request.optional("expires_in"));
    let (name, role) = (request.required("name"), request.required("role"));
    let member = name.zip(role).map(|(name, role)| NewMember { name, role, expires_in });
    if let Some(Member { name, role, token, .. }) = request.submit(&path, member).await {
        let effect = "Give them this token now, because it is never shown again. They sign in with it, or set it as MOATGATE_TOKEN.";
        let dialog = Dialog::new(format!("Added {name} as {}", role.word()), &path).effect(effect);
        return request.ask(dialog.controls(copyable(&token.unwrap_or_default()))).await;
    }
    let controls = html! {
        (request.form.field("name", "Name").hint("Lower-case letters, digits, - and _.").text())
        (request.form.field("role", "Role").select(&ROLES))
        (request.form.field("expires_in", "Remove after").hint("Such as 90d. Leave it empty to keep them.").text())
    };
    request.ask(Dialog::new("Add member", &path).controls(controls).button("Add member")).await
}

pub(in crate::admin::ui) async fn edit(request: &mut PageRequest) -> Outcome {
    let (Member { name, role, expires_at, .. }, back) = (named(request).await?, request.at("/members"));
    request.rests_on((role, expires_at));
    let is_for_good = request.form.fields.get("expires_in").eq_ignore_ascii_case("never");
    let expires_in = if is_for_good { Some(None) } else { request.optional("expires_in").map(Some) };
    let edit = MemberEdit { role: request.required("role"), expires_in };
    if let Some(Member { role, .. }) = request.submit(&format!("{back}/{name}"), Some(edit)).await {
        return request.done(&format!("Saved {name} as {}.", role.word()), &back);
    }
    if !request.is_post {
        request.form.fields.set("role", role.word());
    }
    let controls = html! {
        (request.form.field("role", "Role").select(&ROLES))
        (request.form.field("expires_in", "Remove after").hint("Such as 90d from now, or never. Leave it empty for no change.").text())
    };
    let effect = html! { "It takes effect at once." @if let Some(moment) = expires_at { " They are due to be removed " (when(moment)) "." } };
    request.ask(Dialog::new(format!("Change {name}"), &back).effect(effect).controls(controls).button("Save")).await
}

pub(in crate::admin::ui) async fn remove(request: &mut PageRequest) -> Outcome {
    let (Member { name, role, .. }, back) = (named(request).await?, request.at("/members"));
    let own = request.caller.read().await?.store.spaces_of_member(&request.team, &name).await?;
    let names: Vec<_> = own.iter().map(|row| &row.name).collect();
    request.rests_on((role, &names));
    if let Some(Removal { paused }) = request.confirm(Method::DELETE, &format!("{back}/{name}")).await {
        let back = if request.caller.member_name() == Some(&name) { "/" } else { &back };
        let paused = if paused.is_empty() {
            String::new()
        } else {
            format!(", and paused {}", some_spaces(paused.len() as u64, &paused))
        };
        return request.done(&format!("Removed {name}{paused}."), back);
    }
    let pauses = if own.is_empty() {
        String::new()
    } else {
        format!(", and it pauses their {}", some_spaces(own.len() as u64, &names))
    };
    let effect = format!("Their token and sign-ins stop at once{pauses}. This cannot be undone.");
    request.ask(Dialog::new(format!("Remove {name}"), &back).effect(effect).danger("Remove member")).await
}
