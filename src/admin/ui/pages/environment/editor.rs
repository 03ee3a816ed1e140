//! An environment's settings. A save takes two steps: the first shows what it would change, and the second makes it.

use http::{Method, StatusCode};
use maud::{Markup, html};
use serde_json::json;

use super::{
    changes,
    entered::Entered,
    frame::Current,
    merge::merge,
    read_only,
    sections::{self, Choices},
    settings_form::fields_of,
    summary,
};
use crate::{
    admin::{
        Problem,
        caller::Permission,
        requests::DryRun,
        ui::{
            controls::Form,
            fields::Fields,
            page_request::{Outcome, PageRequest},
            widgets::{Tone, notice},
        },
        views::{Diff, Environment, Preview},
    },
    settings::{self, Edits},
    text::dotenv,
};

/// The API names one error at a time, so it is asked again without the field at fault, up to this often.
const MOST_ERRORS: usize = 12;

pub(in crate::admin::ui) async fn page(request: &mut PageRequest) -> Outcome {
    let current = Current::read(request).await?;
    let aside = summary::panel(request, &current).await;
    let main = if request.is_post || current.is_editable_by(request) {
        request.require(Permission::Write)?;
        let mut editor = Editor { request, current: &current, conflict: None, review: None };
        if editor.request.is_post {
            if let Some(saved) = editor.take_post().await? {
                let reach = if saved.spaces.is_empty() { "" } else { upgrade_words(&saved) };
                return request.done(&format!("Saved {} as v{}.{reach}", saved.name, saved.version), &current.url);
            }
        } else {
            editor.request.form.fields =
                fields_of(&current.view.settings).with("base", &current.view.version.to_string());
        }
        editor.render()
    } else {
        read_only::settings(&current.view.settings)
    };
    current.show(request, "Settings", html! { .with-aside { (main) aside { (aside) } } }).await
}

fn upgrade_words(saved: &Environment) -> &'static str {
    if saved.spaces.iter().all(|space| space.version == saved.version) { " Its spaces run it now." } else { "" }
}

struct Editor<'a> {
    request: &'a mut PageRequest,
    current: &'a Current,
    /// What others have saved since the person began.
    conflict: Option<Diff>,
    review: Option<Review>,
}

struct Review {
    preview: Preview,
    /// It stands for the edits that are shown, so that no others can be saved unseen.
    fingerprint: String,
    is_empty: bool,
}

impl Editor<'_> {
    /// Returns the environment if it was saved.
    async fn take_post(&mut self) -> Result<Option<Environment>, Problem> {
        let is_arranging = arrange(&mut self.request.form);
        self.catch_up().await?;
        if is_arranging || !self.request.form.errors.is_empty() {
            return Ok(None);
        }
        let Some((edits, preview)) = self.check().await else { return Ok(None) };
        let subject = json!([self.current.state_of(&preview.moves), &edits]).to_string();
        let fingerprint = self.request.control().master_key().fingerprint("reviewed edits", &subject);
        if self.request.form.fields.get("reviewed") != fingerprint {
            self.review = Some(Review { preview, fingerprint, is_empty: edits.0.is_empty() });
            return Ok(None);
        }
        match self.request.exchange(Method::PUT, &self.current.url, edits, Some(&self.current.tag)).await {
            Ok((saved, _)) => return Ok(Some(saved)),
            Err(problem) if problem.status == StatusCode::PRECONDITION_FAILED => {
                let why = "Someone else saved first, so nothing was overwritten. Save again to see their changes";
                self.request.form.fail("", why);
            }
            Err(problem) => self.request.form.fail("", problem.detail),
        }
        Ok(None)
    }

    /// If someone else has saved, notes what they changed, and takes it into the form.
    async fn catch_up(&mut self) -> Result<(), Problem> {
        let newest = self.current.view.version;
        let base: u32 = self.request.form.fields.get("base").parse().unwrap_or(newest);
        if base != newest {
            let diff: Diff = self.request.get(&self.current.at(&format!("/diff?from={base}"))).await?;
            let (mut draft, row) =
                self.request.caller.read_environment(&self.request.team, &self.current.view.id).await?;
            let began_with = fields_of(&settings::Form::redacted(&draft.settings(&row, base).await?));
            let who = self.current.view.versions.first().map_or("Someone", |version| &version.saved_by);
            let theirs = fields_of(&self.current.view.settings);
            for field in merge(&mut self.request.form.fields, &began_with, &theirs, &diff.changes) {
                let why = format!(
                    "{who} changed this too, as shown at the top. Yours is kept here. Save again to replace theirs"
                );
                self.request.form.fail(&field, why);
            }
            self.request.form.fields.set("base", newest.to_string());
            self.conflict = Some(diff);
        }
        Ok(())
    }

    /// The edits and what they would change. `None` once every error has been put beside its field.
    async fn check(&mut self) -> Option<(Edits, Preview)> {
        let (mut fields, mut skipped) = (self.request.form.fields.clone(), Vec::new());
        // Settings that go through the form unchanged come out spelled in another way.
        let base = &self.current.view.settings;
        let untouched = Entered::default().read(&fields_of(base), base);
        for round in 0..MOST_ERRORS {
            let mut entered = Entered::default();
            let mut edits = entered.read(&fields, base).edits_since(&untouched);
            for (name, why) in entered.errors.iter().filter(|_| round == 0) {
                self.request.form.fail(name, why);
            }
            edits.0.retain(|section, _| !skipped.contains(section));
            let problem = match self.request.send(&self.current.at("/preview"), DryRun(&edits)).await {
                Ok(preview) => return self.request.form.errors.is_empty().then_some((edits, preview)),
                Err(problem) => problem,
            };
            let key = problem.field.as_deref().unwrap_or_default();
            let name = entered.field_for(key);
            self.request.form.fail(name, problem.message());
            match name.rsplit_once('.').filter(|(row, _)| row.ends_with(|c: char| c.is_ascii_digit())) {
                Some((row, _)) => fields.remove(row),
                None if name.is_empty() => break,
                None => skipped.extend(name.split('.').next().map(str::to_owned)),
            }
        }
        None
    }

    fn render(&self) -> Markup {
        let (request, view) = (&*self.request, &self.current.view);
        let (form, save) = (&request.form, format!("Save as v{}", view.version + 1));
        let controls = sections::all(form, &choices(request), &self.current.view.settings);
        // The ID keeps the form good even if someone renames the environment meanwhile.
        html! { form #form.stack method="post" action=(request.environment_url(&view.id)) data-dirty[request.is_post] {
            // Enter presses a form's first button, which must not be a Remove.
            button hidden { (save) }
            input type="hidden" name="base" value=(form.fields.get("base"));
            @if let Some(diff) = &self.conflict { (self.render_conflict(diff)) }
            (form.other_errors(&controls))
            @if let Some(review) = &self.review { (self.render_review(review, &save)) }
            nav.index aria-label="Sections" { @for (id, title) in sections::PANELS { a href={ "#section-" (id) } { (title) } } }
            (controls)
            .panel.save-bar {
                @if form.errors.is_empty() {
                    p.quiet { span.if-dirty { "You have unsaved changes." } span.if-clean { "You see what changes before it is saved." } }
                } @else {
                    p.error { "Nothing was saved. Fix what is marked in red." }
                }
                .actions {
                    a.button.if-dirty href=(self.current.url) { "Discard" }
                    button.primary[self.review.is_none()] #save { @if self.review.is_some() { "Review again" } @else { (save) "…" } }
                }
            }
        } }
    }

    fn render_conflict(&self, diff: &Diff) -> Markup {
        let who = self.current.view.versions.first().map_or("Someone", |version| &version.saved_by);
        html! { section.panel role="alert" {
            .body { (notice(Tone::Warn, html! { p {
                strong { (who) " saved v" (diff.to) " while you were editing." }
                " Nothing was overwritten, and your edits are still here. Their changes are now in the form too, except where you both changed the same thing, which is marked. They changed:"
            } })) }
            (changes::list(&diff.changes))
        } }
    }

    fn render_review(&self, Review { preview, fingerprint, is_empty }: &Review, save: &str) -> Markup {
        html! { section #review.panel tabindex="-1" autofocus aria-labelledby="review-title" {
            header { h2 #review-title { "Review v" (preview.diff.to) } span.quiet { "Not saved yet" } }
            (changes::list(&preview.diff.changes))
            .body hidden[*is_empty] {
                (self.current.reach(preview))
                p.hint { "An upgrade brings what is marked live to a running space. The rest is only for spaces that have not been set up." }
                // Only this button saves, so a double click on the other cannot skip the review.
                .actions { button.primary name="reviewed" value=(fingerprint) { (save) } span.quiet { "or go on editing below." } }
            }
        } }
    }
}

/// Adds or removes a row, and takes in a pasted `.env`. True if that is all that was asked for.
fn arrange(form: &mut Form) -> bool {
    let fields = &mut form.fields;
    let is_arranging = ["add", "remove", "paste"].iter().any(|button| fields.has(button));
    if let Some(list) = fields.filled("add").map(str::to_owned) {
        let row = fields.next_row(&list);
        let first = match list.as_str() {
            "secret_files" => "path",
            "access" => "key",
            "repositories" | "variables" => "name",
            _ => "rule",
        };
        form.focus = format!("{row}.{first}");
        fields.add(&form.focus, "");
    }
    let pasted_from = fields.next_row("variables");
    match dotenv::parse(fields.get("dotenv.text")) {
        Ok(variables) if variables.len() > 200 => form.fail("dotenv.text", "an environment has at most 200 variables"),
        Ok(variables) => add_variables(fields, variables.iter().map(|(name, value)| (&**name, value.as_str()))),
        Err(why) => form.fail("dotenv.text", why),
    }
    if form.fields.has("paste") {
        form.focus = format!("{pasted_from}.name");
    }
    // This comes last, so that no new row gets the removed one's number, and with it what the script kept of it.
    if let Some(row) = form.fields.filled("remove").map(str::to_owned) {
        form.fields.remove(&row);
        // The row's buttons are gone, so the keyboard goes on from its list's Add.
        row.rsplit_once('.').unwrap_or_default().0.clone_into(&mut form.focus);
    }
    is_arranging
}

fn add_variables<'a>(fields: &mut Fields, variables: impl Iterator<Item = (&'a str, &'a str)>) {
    let old = fields.split_rows("variables");
    for (name, value) in variables {
        let (row, same) = (fields.next_row("variables"), old.iter().find(|(_, row)| row.get("name") == name));
        let is_hidden = same.map_or(!fields.has("dotenv.visible"), |(_, row)| row.has("hidden"));
        if let Some((prefix, _)) = same {
            fields.remove(prefix);
        }
        fields.add(format!("{row}.name"), name);
        fields.add(format!("{row}.value"), value);
        fields.tick(&format!("{row}.hidden"), is_hidden);
    }
    fields.remove("dotenv.text");
}

fn choices(request: &PageRequest) -> Choices {
    let config = request.control().config();
    let keys = request.team_entry().map(|team| team.keys.clone()).unwrap_or_default();
    let is_connected = |name: &str| keys.integrations.iter().any(|key| *key.service.name == *name);
    let names = config.services.integrations().map(|service| &service.name);
    Choices {
        profiles: keys.ai_profiles.keys().map(ToString::to_string).collect(),
        integrations: names.map(|name| (name.to_string(), is_connected(name))).collect(),
    }
}
