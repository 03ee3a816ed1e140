//! The editor's controls, section by section.

use maud::{Markup, html};

use super::read_only::NONE_WHILE_SAFE;
use crate::{
    admin::ui::{controls::Form, fields::Fields, widgets::panel},
    settings::{self, AccessEntry, Network, SCOPES, Section},
};

/// The ID and title of each panel.
pub(super) const PANELS: [(&str, &str); 9] = [
    ("repositories", "Repositories"),
    ("variables", "Variables"),
    ("secret_files", "Secret files"),
    ("setup", "Setup script"),
    ("ai", "AI"),
    ("integrations", "Integrations"),
    ("network", "Network"),
    ("access", "Access"),
    ("space_key", "Space key"),
];

type Row = (String, Fields);

/// What the team has to choose from.
pub(super) struct Choices {
    pub(super) profiles: Vec<String>,
    /// Each with whether it is connected.
    pub(super) integrations: Vec<(String, bool)>,
}

pub(super) fn all(form: &Form, choices: &Choices, settings: &settings::Form) -> Markup {
    let sections: Vec<_> = Section::ALL.iter().map(|section| controls(*section, form, choices, settings)).collect();
    html! { @for (id, title) in PANELS {
        @let body = html! { .body { (form.error(id)) @for (panel, controls) in &sections { @if *panel == id { (controls) } } } };
        div id={ "section-" (id) } { (panel(title, "", body)) }
    } }
}

/// The ID of the panel that a section is in, and its controls.
fn controls(section: Section, form: &Form, choices: &Choices, settings: &settings::Form) -> (&'static str, Markup) {
    let field = |label| form.field(section.word(), label);
    let legacy = |label, names: Vec<&String>| {
        let options: Vec<_> = names.into_iter().map(|name| (name, name)).collect();
        let hint = "Untick one to remove it. New ones go on a profile.";
        ("ai", html! { @if !options.is_empty() { (field(label).hint(hint).checkboxes(&options)) } })
    };
    match section {
        Section::Repositories => ("repositories", repositories(form)),
        Section::Variables => ("variables", variables(form)),
        Section::SecretFiles => ("secret_files", secret_files(form)),
        Section::SetupScript => {
            let hint = "bash runs it once in /workspace, after the clones.";
            ("setup", field("Script").hint(hint).example("npm ci").lines(5))
        }
        Section::AiProfile => ("ai", ai_profile(form, choices)),
        Section::Integrations => ("integrations", unless_safe(integrations(form, choices))),
        Section::SpaceKey => ("space_key", unless_safe(space_key(form))),
        Section::SafeForThirdParties => {
            let hint = "For spaces that you hand to outsiders: no integrations, private repositories or space key, \
                        and AI only by a named profile.";
            ("access", field("Safe for third parties").hint(hint).checkbox())
        }
        Section::AutoUpgrade => {
            let hint = "Each save moves every space to the new version.";
            ("access", field("Apply changes to running spaces").hint(hint).checkbox())
        }
        Section::UsableBy => ("access", usable_by(form)),
        Section::Network => {
            let _each_has_a_control = |Network { allow: _, passthrough: _, own_keys: _, enforce: _, unlisted: _ }| ();
            ("network", network(form))
        }
        Section::Access => {
            let _each_has_a_control = |AccessEntry { default: _, allow: _, ask: _, deny: _, repositories: _ }| ();
            ("access", access(form))
        }
        Section::Budget => ("ai", html! { h3 { "Budget for each space" } (budget_controls(form)) }),
        Section::LegacyKeys => legacy("Keys from before AI profiles", settings.legacy_keys.keys().collect()),
        Section::LegacyCustomApis => {
            legacy("Custom APIs from before AI profiles", settings.legacy_custom_apis.keys().collect())
        }
    }
}

/// The style sheet shows one or the other, as the box for safe mode is ticked.
fn unless_safe(controls: Markup) -> Markup {
    html! { p.if-safe { (NONE_WHILE_SAFE) } .stack.unless-safe { (controls) } }
}

fn add_button(form: &Form, list: &str, label: &str) -> Markup {
    html! { button name="add" value=(list) autofocus[form.errors.is_empty() && form.focus == list] { (label) } }
}

fn remove_button((prefix, row): &Row, named_by: &str) -> Markup {
    html! { button.link name="remove" value=(prefix) { "Remove" span.unseen { " " (row.get(named_by)) } } }
}

fn carried((prefix, row): &Row, key: &str) -> Markup {
    html! { input type="hidden" name={ (prefix) "." (key) } value=(row.raw(key)); }
}

/// A stored secret, which stays as it is unless a new one is typed.
fn replaceable(form: &Form, row: &Row, key: &str, control: Markup) -> Markup {
    let is_open = !row.1.raw(key).is_empty() || !form.error(&format!("{}.{key}", row.0)).0.is_empty();
    html! { .kept.grow { code { (row.1.get("kept")) } (carried(row, "kept")) details open[is_open] { summary { "Replace" } (control) } } }
}

fn repositories(form: &Form) -> Markup {
    html! {
        p.quiet { "Cloned into /workspace at a space's first set-up, with no GitHub token in the space." }
        @for row in &form.fields.split_rows("repositories") {
            .row {
                (form.cell(row, "name", "Repository").example("owner/name").text())
                (form.cell(row, "branch", "Branch").example("Branch (optional)").text())
                (remove_button(row, "name"))
            }
        }
        .actions { (add_button(form, "repositories", "Add repository")) }
    }
}

fn variables(form: &Form) -> Markup {
    let paste = form.field("dotenv.text", "Lines of a .env file").example("NAME=value");
    html! {
        p.quiet { "A space can read these, hidden or not. For an API key, use an AI profile or an integration, which it cannot read." }
        @for row in &form.fields.split_rows("variables") {
            @let value = form.cell(row, "value", "Value");
            .row {
                @if row.1.has("kept") {
                    .grow.text { code { (row.1.get("name")) } (carried(row, "name")) (form.error(&format!("{}.name", row.0))) }
                    (replaceable(form, row, "value", value.example("New value").secret_lines(1)))
                } @else {
                    (form.cell(row, "name", "Name").example("NAME").text())
                    @if row.1.has("hidden") { (value.example("Value").secret_lines(1)) } @else { (value.example("Value").lines(1)) }
                }
                (form.cell(row, "hidden", "Hidden").checkbox())
                (remove_button(row, "name"))
            }
        }
        .actions { (add_button(form, "variables", "Add variable")) }
        details open[form.fields.has("dotenv.text")] {
            summary { "Paste .env" }
            .stack {
                (paste.hint("A name that is already here gets the new value, and stays hidden or visible. Nothing is expanded.").secret_lines(5))
                (form.field("dotenv.visible", "Show new values to every member").checkbox())
                .actions { button name="paste" value="on" { "Add these variables" } }
            }
        }
    }
}

fn secret_files(form: &Form) -> Markup {
    html! {
        p.quiet { "Written under /workspace with mode 600. Their contents are never shown here again." }
        @for row in &form.fields.split_rows("secret_files") {
            @let contents = form.cell(row, "contents", "Contents").example("Contents").secret_lines(3);
            .row {
                @if row.1.has("kept") {
                    .grow.text { code { (row.1.get("path")) } (carried(row, "path")) (form.error(&format!("{}.path", row.0))) }
                    (replaceable(form, row, "contents", contents))
                } @else {
                    (form.cell(row, "path", "Path").example("app/.env").text())
                    (contents)
                }
                (remove_button(row, "path"))
            }
        }
        .actions { (add_button(form, "secret_files", "Add file")) }
    }
}

fn ai_profile(form: &Form, choices: &Choices) -> Markup {
    let named = choices.profiles.iter().map(|name| (name.as_str(), name.as_str()));
    let profiles: Vec<_> = [("default", "Team default"), ("none", "None")].into_iter().chain(named).collect();
    let hint = "Spaces get a placeholder for each of its keys, and the gateway adds the real one.";
    form.field("ai_profile", "Profile").hint(hint).select(&profiles)
}

pub(in crate::admin::ui) fn budget_controls(form: &Form) -> Markup {
    html! { .row {
        (form.field("budget.usd", "US dollars").example("No limit").text())
        (form.field("budget.tokens", "Tokens").example("No limit").text())
        (form.field("budget.per", "Period").select(&[("day", "Per day"), ("month", "Per month"), ("total", "In total")]))
    } }
}

fn integrations(form: &Form, choices: &Choices) -> Markup {
    let mut options: Vec<_> = choices.integrations.iter().map(|(name, _)| (name.as_str(), name.as_str())).collect();
    // One that the operator has since removed must not drop out by itself.
    let gone: Vec<_> =
        form.fields.all("integrations.only").filter(|name| !options.contains(&(name, name))).take(100).collect();
    options.extend(gone.into_iter().map(|name| (name, name)));
    let connected: Vec<_> =
        choices.integrations.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name.as_str()).collect();
    let hint = format!(
        "The team has connected {}.",
        if connected.is_empty() { "none yet".to_owned() } else { connected.join(", ") }
    );
    html! {
        (form.field("integrations.all", "Every connected integration").hint(&hint).checkbox())
        .if-off { (form.field("integrations.only", "Only these").checkboxes(&options)) }
    }
}

fn network(form: &Form) -> Markup {
    let unlisted = [("refuse", "Refuse it"), ("ask", "Ask a person")];
    let own_keys = [("", "By the hosts and rules"), ("refuse", "Always refuse"), ("allow", "Always allow")];
    let allow = form.field("network.allow", "Allowed hosts").example("packages.example.com\n*.example.org");
    let about_own_keys = "With one, it can send data to its own account at a known service. \
                          By default it is refused if hosts are listed, and at a service that has rules.";
    html! {
        (form.field("network.restricted", "Allow only listed hosts").hint("Otherwise spaces reach the whole public internet.").checkbox())
        .if-on.stack {
            (allow.hint("One on each line. Services whose keys the space gets need no entry.").lines(4))
            (form.field("network.unlisted", "For any other host").select(&unlisted))
            (form.field("network.log_only", "Only log other hosts").hint("For trying a list out: nothing is refused or held.").checkbox())
        }
        (form.field("network.own_keys", "Keys of the space's own").hint(about_own_keys).select(&own_keys))
        details open[form.fields.has("network.passthrough")] {
            summary { "Hosts that are never decrypted" }
            (form.field("network.passthrough", "Passthrough hosts").hint("For clients that pin certificates. This allows nothing.").lines(2))
        }
    }
}

fn usable_by(form: &Form) -> Markup {
    html! {
        (form.field("usable_by.chosen", "Choose which members may make spaces here").hint("Otherwise, with self-service, members may use only the team's default environment.").checkbox())
        .if-on { (form.field("usable_by.names", "Members").hint("Names with commas between, or * for all. Empty is nobody but admins and owners.").text()) }
    }
}

fn access(form: &Form) -> Markup {
    html! {
        h3 { "Rules" }
        p.quiet { "Without rules, a space can do all that a key can. A request takes the first of deny, ask, allow and the default that matches." }
        @for row in &form.fields.split_rows("access") { (access_entry(form, row)) }
        .actions { (add_button(form, "access", "Add rules for a service or host")) }
        details {
            summary { "How to write a rule" }
            dl.facts { @for (meaning, rule) in EXAMPLES { dt { (meaning) } dd { code { (rule) } } } }
        }
    }
}

const EXAMPLES: [(&str, &str); 7] = [
    ("A method and path", "POST /v1/refunds/**"),
    ("A git branch", "push acme/app agents/{space}/**"),
    ("GitHub's bundles", "@pull-requests, @issues or @merge"),
    ("A GraphQL field", "mutation addComment"),
    ("An AWS action", "action dynamodb:PutItem"),
    ("An MCP tool", "tool get_*"),
    ("An AI model", "model claude-haiku-*"),
];

fn access_entry(form: &Form, row: &Row) -> Markup {
    let (prefix, own) = row;
    let levels = [("read", "Read only"), ("none", "Allow nothing"), ("all", "Allow everything")];
    html! { .entry {
        .row.labelled {
            (form.cell(row, "key", "Service or host").labelled().example("github, or *.example.com").text())
            (form.cell(row, "default", "By default").labelled().select(&levels))
            (remove_button(row, "key"))
        }
        @if own.get("key").eq_ignore_ascii_case("github") || own.has("listed") {
            (form.cell(row, "listed", "Only this environment's repositories").checkbox())
        }
        @for (rest, rule) in own.split_rows("rules") {
            @let rule = (format!("{prefix}.{rest}"), rule);
            .row {
                .narrow { (form.cell(&rule, "effect", "Effect").select(&[("allow", "Allow"), ("ask", "Ask"), ("deny", "Deny")])) }
                (form.cell(&rule, "rule", "Rule").example("POST /v1/refunds").text())
                (remove_button(&rule, "rule"))
            }
        }
        .actions { (add_button(form, &format!("{prefix}.rules"), "Add rule")) }
    } }
}

fn space_key(form: &Form) -> Markup {
    html! {
        (form.field("space_key.enabled", "Space key").hint("Each space gets an API key for itself, in MOATBOX_SPACE_KEY.").checkbox())
        .if-on { (form.field("space_key.scopes", "Scopes").checkboxes(&SCOPES.map(|scope| (scope, scope)))) }
    }
}
