//! Renaming and deleting an environment, and making it the default.

use super::frame::Current;
use crate::admin::{
    caller::Permission,
    requests::EnvironmentEdit,
    ui::{
        dialog::Dialog,
        page_request::{Outcome, PageRequest},
        widgets::count,
    },
    views::Environment,
};

pub(in crate::admin::ui) async fn rename(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let current = Current::read(request).await?;
    let edit = EnvironmentEdit { name: request.required("name"), default: None };
    let old = &current.view.name;
    if let Some(Environment { name, .. }) = request.submit(&current.url, Some(edit)).await {
        return request.done(&format!("Renamed {old} to {name}."), &request.environment_url(&name));
    }
    if !request.is_post {
        request.form.fields.set("name", &**old);
    }
    let dialog = Dialog::new(format!("Rename {old}"), &current.url)
        .effect("Its spaces go on as they are. Scripts that use the old name must change.");
    request.ask(dialog.controls(request.form.field("name", "Name").text()).button("Rename")).await
}

pub(in crate::admin::ui) async fn make_default(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let Current { view, url, .. } = Current::read(request).await?;
    if request.submit(&url, Some(EnvironmentEdit { name: None, default: Some(true) })).await.is_some() {
        return request.done(&format!("{} is now the default environment.", view.name), &url);
    }
    let effect = "New spaces start on it unless another is chosen. No running space changes.";
    let dialog = Dialog::new(format!("Make {} the default", view.name), &url);
    request.ask(dialog.effect(effect).button("Make default")).await
}

pub(in crate::admin::ui) async fn delete(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let current = Current::read(request).await?;
    let name = &current.view.name;
    request.rests_on((&current.tag, current.spaces > 0));
    if request.delete(&current.url).await {
        return request.done(&format!("Deleted the environment {name}."), &request.at("/environments"));
    }
    let effect = match current.spaces {
        0 => "No space runs it. This cannot be undone.".to_owned(),
        spaces => format!(
            "It is run by {}, which will go on unchanged but get no upgrade. This cannot be undone.",
            count(spaces, "space")
        ),
    };
    request.ask(Dialog::new(format!("Delete {name}"), &current.url).effect(effect).danger("Delete environment")).await
}
