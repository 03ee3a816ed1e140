//! An action that asks first. It is a page of its own, which the script shows over the page that links to it.

use maud::{Markup, Render, html};

use super::visit::{Outcome, Visit};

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

impl Visit {
    /// A dialog with no button only tells something.
    pub(super) async fn ask(&mut self, Dialog { title, effect, controls, button, back }: Dialog) -> Outcome {
        let content = html! {
            form #form.dialog method="post" action=(self.url_with(&self.query)) data-dirty[!self.form.errors.is_empty()] {
                h1 #dialog-title { (title) }
                (effect)
                (self.form.other_errors(&controls))
                (controls)
                footer.actions {
                    @if let Some((label, tone)) = &button {
                        a.button href=(back) data-cancel { "Cancel" }
                        button class=(tone) { (label) }
                    } @else {
                        a.button.primary href=(back) { "Done" }
                    }
                }
            }
        };
        self.show(&title, content).await
    }
}
