//! Renaming and deleting an environment, and making it the default.

use http::Method;
use serde_json::{Value, json};

use super::frame::Current;
use crate::admin::{
    caller::Permission,
    ui::{
        dialog::Dialog,
        visit::{Outcome, Visit},
        widgets::count,
    },
    views::Environment,
};

pub(in crate::admin::ui) async fn rename(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Write)?;
    let (current, body) = (Current::read(visit).await?, json!({"name": visit.form.fields.get("name")}));
    let old = &current.view.name;
    if let Some(Environment { name, .. }) = visit.submit(Method::PATCH, &current.url, body).await {
        return visit.done(&format!("Renamed {old} to {name}."), &visit.environment_url(&name));
    }
    if !visit.is_post {
        visit.form.fields.set("name", &**old);
    }
    let dialog = Dialog::new(format!("Rename {old}"), &current.url)
        .effect("Its spaces go on as they are. Scripts that use the old name must change.");
    visit.ask(dialog.controls(visit.form.field("name", "Name").text()).button("Rename")).await
}

pub(in crate::admin::ui) async fn make_default(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Write)?;
    let Current { view, url, .. } = Current::read(visit).await?;
    if visit.did(Method::PATCH, &url, json!({"default": true})).await {
        return visit.done(&format!("{} is now the default environment.", view.name), &url);
    }
    let effect = "New spaces start on it unless another is chosen. No running space changes.";
    visit.ask(Dialog::new(format!("Make {} the default", view.name), &url).effect(effect).button("Make default")).await
}

pub(in crate::admin::ui) async fn delete(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Write)?;
    let current = Current::read(visit).await?;
    let name = &current.view.name;
    if visit.did(Method::DELETE, &current.url, Value::Null).await {
        return visit.done(&format!("Deleted the environment {name}."), &visit.at("/environments"));
    }
    let effect = match current.spaces() {
        0 => "No space runs it. This cannot be undone.".to_owned(),
        spaces => format!(
            "It is run by {}, which will go on unchanged but get no upgrade. This cannot be undone.",
            count(spaces, "space")
        ),
    };
    visit.ask(Dialog::new(format!("Delete {name}"), &current.url).effect(effect).danger("Delete environment")).await
}
