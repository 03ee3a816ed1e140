//! A form's controls. Each shows what was typed, and its error beside it.

use std::{collections::HashMap, sync::Arc};

use maud::{Markup, html};

use super::{
    fields::Fields,
    widgets::{prose, sentence},
};
use crate::{admin::Problem, control::Control, model::Secret};

/// A typed secret goes back to the browser only encrypted, as the value of a ticked box whose name has this at its end.
const SEALED: char = '~';
const MOST_ERRORS: usize = 20;

pub(super) struct Form {
    pub(super) fields: Fields,
    /// Each with its field's name, or with none.
    pub(super) errors: Vec<(String, String)>,
    /// The field that gets the cursor.
    pub(super) focus: String,
    control: Arc<Control>,
    /// The page and the person that typed secrets are sealed for. `None` unless the form was posted, so that no link can
    /// fill a secret in unseen.
    place: Option<String>,
}

impl Form {
    pub(super) fn new(mut fields: Fields, control: &Arc<Control>, place: Option<String>) -> Self {
        let mut sealed: HashMap<_, _> = fields.0.extract_if(.., |(name, _)| name.ends_with(SEALED)).collect();
        for (name, value) in fields.0.iter_mut().filter(|(_, value)| value.is_empty()) {
            if let Some((text, place)) = sealed.remove(&format!("{name}{SEALED}")).zip(place.as_ref())
                && let Some(secret) = control.master_key().open(&format!("{place} in {name}"), &text)
            {
                secret.expose().clone_into(value);
            }
        }
        Self { fields, errors: Vec::new(), focus: String::new(), control: control.clone(), place }
    }

    pub(super) fn fail(&mut self, field: &str, message: impl ToString) {
        // A field shows only its first error.
        if self.errors.len() < MOST_ERRORS && (field.is_empty() || self.error_of(field).is_none()) {
            self.errors.push((field.to_owned(), sentence(&message.to_string())));
        }
    }

    /// For a form whose fields are named like the API's keys.
    pub(super) fn fail_with(&mut self, problem: &Problem) {
        // A list is one field, and the API names the item.
        let field = problem.field.as_deref().unwrap_or_default();
        let list = field.rsplit_once('.').filter(|(_, index)| index.parse::<usize>().is_ok());
        self.fail(list.map_or(field, |(list, _)| list), problem.message());
    }

    /// The errors that `controls` has no field for.
    pub(super) fn other_errors(&self, controls: &Markup) -> Markup {
        let is_placed = |field: &str| controls.0.contains(&format!("id=\"{field}-error\""));
        html! {
            @for (field, message) in self.errors.iter().filter(|(field, _)| !is_placed(field)) {
                p.notice.bad role="alert" { @if !field.is_empty() { code { (field) } ": " } (prose(message)) }
            }
        }
    }

    pub(super) fn error(&self, name: &str) -> Markup {
        html! { @if let Some(message) = self.error_of(name) { p.error id={ (name) "-error" } { (prose(message)) } } }
    }

    fn error_of(&self, name: &str) -> Option<&str> {
        self.errors.iter().find(|(field, _)| field == name).map(|(_, message)| message.as_str())
    }

    pub(super) fn field<'a>(&'a self, name: &str, label: &'a str) -> Field<'a> {
        Field { form: self, name: name.to_owned(), label, hint: "", example: "", is_in_row: false, value: None }
    }

    /// A field of a repeated row, whose label is only for screen readers.
    pub(super) fn cell<'a>(&'a self, (prefix, row): &'a (String, Fields), key: &str, label: &'a str) -> Field<'a> {
        Field { is_in_row: true, value: Some(row.raw(key)), ..self.field(&format!("{prefix}.{key}"), label) }
    }
}

pub(super) struct Field<'a> {
    form: &'a Form,
    name: String,
    label: &'a str,
    hint: &'a str,
    example: &'a str,
    is_in_row: bool,
    value: Option<&'a str>,
}

impl<'a> Field<'a> {
    pub(super) fn hint(self, hint: &'a str) -> Self {
        Self { hint, ..self }
    }

    pub(super) fn labelled(self) -> Self {
        Self { is_in_row: false, ..self }
    }

    pub(super) fn example(self, example: &'a str) -> Self {
        Self { example, ..self }
    }

    pub(super) fn text(self) -> Markup {
        self.input("text", self.value(), self.example, false)
    }

    pub(super) fn suggesting(self, suggestions: &[&str]) -> Markup {
        self.framed(html! {
            input type="text" id=(self.name) name=(self.name) value=(self.value()) list={ (self.name) "-list" } autocomplete="off"
                aria-invalid=[self.invalid()] aria-describedby=[self.described_by()] autofocus[self.has_focus()];
            datalist id={ (self.name) "-list" } { @for text in suggestions { option value=(text) {} } }
        })
    }

    pub(super) fn date(self) -> Markup {
        self.input("date", self.value(), "", false)
    }

    pub(super) fn lines(self, rows: u8) -> Markup {
        self.textarea(rows, self.value(), self.example, false)
    }

    pub(super) fn secret(self) -> Markup {
        self.input("password", "", self.example, true)
    }

    pub(super) fn secret_lines(self, rows: u8) -> Markup {
        self.textarea(rows, "", self.example, true)
    }

    /// Each option is its value and its label.
    pub(super) fn select<V: AsRef<str>, L: AsRef<str>>(self, options: &[(V, L)]) -> Markup {
        let is_listed = self.value().is_empty() || options.iter().any(|(value, _)| value.as_ref() == self.value());
        self.framed(html! {
            select id=(self.name) name=(self.name) aria-invalid=[self.invalid()] aria-describedby=[self.described_by()]
                autofocus[self.has_focus()] {
                @for (value, label) in options {
                    option value=(value.as_ref()) selected[value.as_ref() == self.value()] { (label.as_ref()) }
                }
                // A choice that has since gone must not turn into another by itself.
                @if !is_listed { option selected { (self.value()) } }
            }
        })
    }

    pub(super) fn checkbox(self) -> Markup {
        html! {
            .check {
                input type="checkbox" id=(self.name) name=(self.name) checked[!self.value().is_empty()]
                    aria-describedby=[self.described_by()];
                div { label for=(self.name) { (self.label) } (self.notes()) }
            }
        }
    }

    /// One field that has each ticked value.
    pub(super) fn checkboxes<V: AsRef<str>, L: AsRef<str>>(self, options: &[(V, L)]) -> Markup {
        let is_ticked = |value: &str| self.form.fields.all(&self.name).any(|ticked| ticked == value);
        html! {
            fieldset.choices id=(self.name) {
                legend { (self.label) }
                @for (value, label) in options {
                    label { input type="checkbox" name=(self.name) value=(value.as_ref()) checked[is_ticked(value.as_ref())]; (label.as_ref()) }
                }
                (self.notes())
            }
        }
    }

    fn input(&self, kind: &str, value: &str, placeholder: &str, is_secret: bool) -> Markup {
        self.framed(html! {
            input type=(kind) id=(self.name) name=(self.name) value=(value) placeholder=(placeholder) autocomplete="off"
                autocapitalize="off" spellcheck="false" aria-invalid=[self.invalid()] aria-describedby=[self.described_by()]
                autofocus[self.has_focus()];
            @if is_secret { (self.sealed()) }
        })
    }

    fn textarea(&self, rows: u8, value: &str, placeholder: &str, is_secret: bool) -> Markup {
        self.framed(html! {
            textarea id=(self.name) name=(self.name) rows=(rows) placeholder=(placeholder) autocomplete="off" autocapitalize="off"
                spellcheck="false" aria-invalid=[self.invalid()] aria-describedby=[self.described_by()] autofocus[self.has_focus()] {
                // A browser drops the first line break in a text area.
                @if value.starts_with('\n') { "\n" }
                (value)
            }
            @if is_secret { (self.sealed()) }
        })
    }

    fn framed(&self, control: Markup) -> Markup {
        html! { .field { label.unseen[self.is_in_row] for=(self.name) { (self.label) } (control) (self.notes()) } }
    }

    fn notes(&self) -> Markup {
        html! {
            (self.form.error(&self.name))
            @if !self.hint.is_empty() { p.hint id={ (self.name) "-hint" } { (self.hint) } }
        }
    }

    fn sealed(&self) -> Markup {
        let place = self.form.place.as_ref().filter(|_| !self.value().is_empty());
        let seal = |place| {
            self.form.control.master_key().seal(&format!("{place} in {}", self.name), &Secret::new(self.value())).ok()
        };
        let sealed = place.and_then(seal);
        html! { @if let Some(sealed) = sealed {
            label.sealed { input type="checkbox" checked name={ (self.name) (SEALED) } value=(sealed); "Use what you entered before" }
        } }
    }

    fn value(&self) -> &str {
        self.value.unwrap_or_else(|| self.form.fields.raw(&self.name))
    }

    fn has_focus(&self) -> bool {
        self.form.errors.first().map_or(&self.form.focus, |(field, _)| field) == &self.name
    }

    fn invalid(&self) -> Option<&'static str> {
        self.form.error_of(&self.name).map(|_| "true")
    }

    fn described_by(&self) -> Option<String> {
        let note = self.invalid().map(|_| "error").or((!self.hint.is_empty()).then_some("hint"))?;
        Some(format!("{}-{note}", self.name))
    }
}
