//! An action that asks first. It is a page of its own, which the script shows over the page that links to it.

use maud::{Markup, Render, html};
use serde::Serialize;
use serde_json::json;

use super::page_request::{Outcome, PageRequest};

pub(super) struct Dialog {
    title: String,
    /// What it will do, and to which spaces.
    effect: Markup,
    controls: Markup,
    button: Option<(String, &'static str)>,
    /// Where Cancel leads.
    back: String,
}

impl Dialog {
    pub(super) fn new(title: impl Into<String>, back: &str) -> Self {
        Self { title: title.into(), effect: html! {}, controls: html! {}, button: None, back: back.to_owned() }
    }

    pub(super) fn effect(self, effect: impl Render) -> Self {
        Self { effect: html! { p { (effect) } }, ..self }
    }

    pub(super) fn controls(self, controls: Markup) -> Self {
        Self { controls, ..self }
    }

    pub(super) fn button(self, label: impl Into<String>) -> Self {
        Self { button: Some((label.into(), "primary")), ..self }
    }

    /// For what cannot be undone.
    pub(super) fn danger(self, label: impl Into<String>) -> Self {
        Self { button: Some((label.into(), "danger")), ..self }
    }
}

impl PageRequest {
    /// Says what a dialog's form was filled in from. If someone has changed that since, the form is not sent.
    pub(super) fn rests_on(&mut self, state: impl Serialize) {
        let seen = self.control().master_key().fingerprint("dialog", &json!(state).to_string());
        if self.is_post && self.form.fields.filled("rests_on").is_some_and(|given| given != seen) {
            self.form.fail(
                "",
                "Someone else changed this first, so nothing was done. Look again, and then confirm or cancel",
            );
        }
        self.form.fields.set("rests_on", seen);
    }

    /// A dialog with no button only tells something.
    pub(super) async fn ask(&mut self, Dialog { title, effect, controls, button, back }: Dialog) -> Outcome {
        let content = html! {
            form #form.dialog method="post" action=(self.url_with(&self.query)) data-dirty[!self.form.errors.is_empty()] {
                h1 #dialog-title { (title) }
                (effect)
                (self.form.other_errors(&controls))
                (controls)
                @if let Some(seen) = self.form.fields.filled("rests_on") { input type="hidden" name="rests_on" value=(seen); }
                footer.actions {
                    @if let Some((label, tone)) = &button {
                        a.button href=(back) data-cancel { "Cancel" }
                        button class=(tone) { (label) }
                    } @else {
                        a.button.primary href=(back) data-done { "Done" }
                    }
                }
            }
        };
        self.show(&title, content).await
    }
}
