//! What can be done to a space.

use http::Method;
use maud::html;
use serde_json::Value;

use super::{environments, space_rows};
use crate::{
    admin::{
        Problem,
        caller::Permission,
        requests::{Move, NewSpace, SpaceEdit},
        ui::{
            dialog::Dialog,
            page_request::{Outcome, PageRequest},
            widgets::copyable,
        },
        views::{Placement, Space},
    },
    snapshot::Manifest,
    text::shell::quote,
};

struct Target {
    space: Space,
    /// Its page.
    url: String,
}

impl Target {
    async fn read(request: &PageRequest, needed: Permission) -> Result<Self, Problem> {
        let space = space_rows::of_team(request, &request.parameter("space")).await?;
        request.caller.check_space(&space.name, needed).await?;
        Ok(Self { url: request.space_url(&space.name), space })
    }

    /// For an action that must not reach a later space of the same name.
    async fn to_confirm(request: &mut PageRequest, needed: Permission) -> Result<Self, Problem> {
        let target = Self::read(request, needed).await?;
        request.rests_on(target.space.created_at);
        Ok(target)
    }

    fn route(&self, rest: &str) -> String {
        format!("/spaces/{}{rest}", self.space.name)
    }

    fn dialog(&self, verb: &str, effect: &str) -> Dialog {
        Dialog::new(format!("{verb} {}", self.space.name), &self.url).effect(effect)
    }
}

/// Only the proxy's URL is shown. The rest of the manifest holds hidden values.
pub(in crate::admin::ui) async fn credentials(request: &mut PageRequest) -> Outcome {
    let target = Target::to_confirm(request, Permission::Use).await?;
    let Some(manifest) = request.confirm::<Manifest>(Method::GET, &target.route("/manifest")).await else {
        let effect = "The command holds the space's proxy password. Showing it is recorded in the team's activity.";
        return request.ask(target.dialog("Connect", effect).button("Show the command")).await;
    };
    let proxy = manifest.variables.get("HTTPS_PROXY").map_or("", String::as_str);
    let command = format!("HTTPS_PROXY={} moatgate apply\n. /workspace/.moatgate/env", quote(proxy));
    let effect = "Run this in the container or VM, which needs the moatgate binary. It writes the variables, files and CA, and runs the set-up.";
    request.ask(target.dialog("Connect", effect).controls(copyable(&command))).await
}

pub(in crate::admin::ui) async fn pause(request: &mut PageRequest) -> Outcome {
    let target = Target::to_confirm(request, Permission::Use).await?;
    if request.confirm::<Space>(Method::POST, &target.route("/pause")).await.is_some() {
        return request.done(&format!("Paused {}.", target.space.name), &target.url);
    }
    let effect = "Its open streams end, and its requests are refused until it is resumed.";
    request.ask(target.dialog("Pause", effect).button("Pause")).await
}

pub(in crate::admin::ui) async fn resume(request: &mut PageRequest) -> Outcome {
    let target = Target::to_confirm(request, Permission::Use).await?;
    if request.confirm::<Space>(Method::POST, &target.route("/resume")).await.is_some() {
        return request.done(&format!("Resumed {}.", target.space.name), &target.url);
    }
    request.ask(target.dialog("Resume", "Its requests are let through again.").button("Resume")).await
}

pub(in crate::admin::ui) async fn rotate(request: &mut PageRequest) -> Outcome {
    let target = Target::to_confirm(request, Permission::Use).await?;
    if request.confirm::<Space>(Method::POST, &target.route("/rotate")).await.is_some() {
        return request.done(&format!("{} has new credentials. Connect it again.", target.space.name), &target.url);
    }
    let effect = "Its proxy password, placeholders, space key and approvals stop working at once, so you must connect it again. This cannot be undone.";
    request.ask(target.dialog("Rotate", effect).danger("Rotate credentials")).await
}

pub(in crate::admin::ui) async fn delete(request: &mut PageRequest) -> Outcome {
    let target = Target::to_confirm(request, Permission::Use).await?;
    if request.delete(&target.route("")).await {
        return request.done(&format!("Deleted the space {}.", target.space.name), &request.at("/spaces"));
    }
    let effect =
        "Its streams end, and its credentials never work again. Its history and usage stay. This cannot be undone.";
    request.ask(target.dialog("Delete", effect).danger("Delete space")).await
}

pub(in crate::admin::ui) async fn reset_setup(request: &mut PageRequest) -> Outcome {
    let target = Target::to_confirm(request, Permission::Write).await?;
    if request.delete(&target.route("/setup")).await {
        return request.done("The set-up is queued again.", &target.url);
    }
    let effect = "Its state and output are deleted, and the next moatgate apply in the space runs the clones and the script again.";
    request.ask(target.dialog("Run the set-up again in", effect).danger("Run again")).await
}

pub(in crate::admin::ui) async fn fork(request: &mut PageRequest) -> Outcome {
    let target = Target::read(request, Permission::Write).await?;
    let Space { name: parent, environment, version, .. } = &target.space;
    request.rests_on((environment, version));
    let fork = request.required("name").map(|name| NewSpace { fork_of: Some(parent.clone()), ..NewSpace::named(name) });
    if let Some(Space { name, .. }) = request.submit(&request.at("/spaces"), fork).await {
        return request.done(&format!("Created {name} as a fork of {parent}."), &request.space_url(&name));
    }
    let effect = format!(
        "The fork runs {environment} v{version} and shares this space's budget. It has credentials of its own."
    );
    let controls = request.form.field("name", "Name of the fork").text();
    request.ask(target.dialog("Fork", &effect).controls(controls).button("Fork")).await
}

pub(in crate::admin::ui) async fn move_space(request: &mut PageRequest) -> Outcome {
    let target = Target::read(request, Permission::Write).await?;
    let environments = environments::all(request).await?;
    let versions: Vec<_> = environments.iter().map(|row| (&row.name, row.version)).collect();
    request.rests_on((&target.space.environment, target.space.version, versions));
    let typed = request.form.fields.filled("version");
    let version = typed.map(|text| text.trim_start_matches(['v', 'V']).parse::<u32>()).transpose();
    if version.is_err() {
        request.form.fail("version", "expected a version's number, such as 3");
    }
    let place =
        request.required("environment").map(|environment| Move { environment, version: version.ok().flatten() });
    if let Some(Placement { environment, version }) = request.submit(&target.route("/environment"), place).await {
        return request.done(&format!("Moved {} to {environment} v{version}.", target.space.name), &target.url);
    }
    if !request.is_post {
        request.form.fields.set("environment", &*target.space.environment);
    }
    let options: Vec<_> =
        environments.iter().map(|row| (&*row.name, format!("{} (now v{})", row.name, row.version))).collect();
    let controls = html! {
        (request.form.field("environment", "Environment").select(&options))
        (request.form.field("version", "Version").hint("Leave it empty for the current one.").text())
    };
    let effect = "It gets that version's keys, rules and variables at once. Repositories and the setup script run only if it has never been set up.";
    request.ask(target.dialog("Move", effect).controls(controls).button("Move")).await
}

pub(in crate::admin::ui) async fn addresses(request: &mut PageRequest) -> Outcome {
    let target = Target::read(request, Permission::Operate).await?;
    request.rests_on(&target.space.addresses);
    let typed: Value = request.form.fields.items("addresses").collect();
    let edit = request.checked("addresses", typed).map(|addresses| SpaceEdit { addresses });
    if request.submit(&target.route(""), edit).await.is_some() {
        return request.done("Saved the space's addresses.", &target.url);
    }
    if !request.is_post {
        let lines: Vec<_> = target.space.addresses.iter().map(ToString::to_string).collect();
        request.form.fields.set("addresses", lines.join("\n"));
    }
    let hint = "One address or range on each line.";
    let controls = request.form.field("addresses", "Addresses").hint(hint).example("10.1.0.7").lines(3);
    let effect = "Whatever calls from these is this space, and its credentials work from nowhere else.";
    request.ask(target.dialog("Addresses of", effect).controls(controls).button("Save")).await
}
