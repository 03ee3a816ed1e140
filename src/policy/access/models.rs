//! The operations of a call to AI models: one for each model that it could run.

use std::collections::BTreeSet;

use super::operation::{Effect, Operation, Subject, doubt, legible_body};
use crate::{
    model::NameKind,
    policy::{Halt, RequestView, form, json, models::Models},
    services::{
        KeyFields, KeyPlace,
        model_names::{self, IMAGE_TOOL},
    },
};

pub(super) fn in_request(view: &RequestView<'_>, effect: Effect) -> Result<Vec<Operation>, Halt> {
    let (body, mut in_url) = (legible_body(view)?, Models::in_url(view.path, view.query));
    let takes_files = ["/images/", "/audio/", "/videos"].iter().any(|part| view.path.contains(part));
    if takes_files && view.media_type() == "multipart/form-data" {
        let fields = KeyFields { body, ..view.key_fields() };
        KeyPlace::Form("model".to_owned()).visit(&fields, |name, _| in_url.add_main(name));
        return Ok(operations(in_url, effect, true));
    }
    let mut models = view.models().clone();
    // Where the URL names the model, the body may be of any kind that the model takes.
    let may_be_other_than_json = in_url.has_main() && !body.trim_ascii_start().starts_with(b"{");
    if !models.is_json && !may_be_other_than_json {
        return Err(doubt("its body is not a JSON object"));
    }
    // A server may take the label's word that this is a form.
    models.is_open |= !view.is_labelled_json()
        && form::pairs(body).any(|(key, value)| !value.is_empty() && form::is_same_name(&key, "model"));
    Ok(operations(models, effect, true))
}

/// `needs_main` is false where an earlier request has chosen the model.
pub(super) fn operations(mut models: Models, effect: Effect, needs_main: bool) -> Vec<Operation> {
    models.names.extend(models.has_default_image_tool.then(|| IMAGE_TOOL.1.to_owned()));
    let is_open = models.is_open || needs_main && !models.has_main();
    let open =
        is_open.then(|| Operation { effect, ..any_model(doubt("it does not name every model that it could run")) });
    let named =
        |name: String| Operation { may_be: other_names(&name), ..Operation::named(NameKind::Model, name, effect) };
    models.names.into_iter().map(named).chain(open).collect()
}

pub(super) fn any_model(doubt: Halt) -> Operation {
    Operation::unclear(doubt, [Subject::Named(NameKind::Model, None)])
}

/// The operations in one message of a WebSocket. `needs_main` says whether each call there names its own model.
pub(crate) fn in_message(message: &json::Object<'_>, models: Models, needs_main: bool) -> Vec<Operation> {
    let Some([kind]) = message.members(["type"]) else {
        return vec![any_model(doubt("a message is not a JSON object with each key once"))];
    };
    let is_call = kind
        .is_some_and(|kind| json::string(kind).is_none_or(|kind| kind.trim().eq_ignore_ascii_case("response.create")));
    let mut operations = operations(models, Effect::Write, needs_main && is_call);
    operations
        .extend((needs_main && operations.is_empty()).then(|| Operation::new(Subject::BesideModel, Effect::Write)));
    operations
}

/// Vendors take one model under several names: with a maker, a region or an ARN before it, and a variant after it.
fn other_names(name: &str) -> Vec<Subject> {
    if model_names::could_be_any_model(name) {
        return vec![Subject::Named(NameKind::Model, None)];
    }
    let starts = [0].into_iter().chain(name.match_indices(['/', '.']).map(|(index, _)| index + 1)).take(8);
    let names = starts.flat_map(|start| [&name[start..], name[start..].split([':', '@']).next().unwrap_or_default()]);
    let others: BTreeSet<_> = names.filter(|other| *other != name).collect();
    others.into_iter().map(|other| Subject::Named(NameKind::Model, Some(other.to_owned()))).collect()
}
