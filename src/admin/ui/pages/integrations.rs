//! The team's integrations.

use std::sync::Arc;

use maud::html;

use super::key_forms::{self, HEADINGS, KeyForm};
use crate::{
    admin::{
        Problem,
        key_views::Integrations,
        ui::{
            layout::heading,
            page_request::{Outcome, PageRequest},
            widgets::table,
        },
    },
    control::Rejection,
    directory::KeyName,
    services::Service,
    snapshot::Space,
};

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let Integrations { mut integrations } = request.get(&request.at("/integrations")).await?;
    integrations.sort_by_key(|key| !key.connected);
    let rows = html! { @for key in &integrations {
        (key_forms::row(request, &key.name, Some(key), &request.at(&format!("/integrations/{}", key.name))))
    } };
    let about = html! { "The team's keys for other services. " a href=(request.at("/environments")) { "Environments" } " choose which spaces may use them." };
    let content = html! { (heading("Integrations", about, "")) .panel { (table(&HEADINGS, rows)) } };
    request.show("Integrations", content).await
}

fn named(request: &PageRequest) -> Result<(KeyForm, Arc<Service>), Problem> {
    let config = request.control().config();
    let service = config.services.find_integration(&request.parameter("name")).map_err(Rejection::not_found)?;
    let (name, back) = (service.name.to_string(), request.at("/integrations"));
    let id = KeyName::Integration(service.name.clone()).id();
    Ok((KeyForm { id, route: format!("{back}/{name}"), name, back }, service.clone()))
}

pub(in crate::admin::ui) async fn connect(request: &mut PageRequest) -> Outcome {
    let (key, service) = named(request)?;
    let would_get = |space: &Space| {
        let settings = &space.version.settings;
        !settings.safe_for_third_parties && settings.integrations.includes(&service.name)
    };
    key.connect(request, service.is_built_in(), would_get).await
}

pub(in crate::admin::ui) async fn remove(request: &mut PageRequest) -> Outcome {
    named(request)?.0.remove(request).await
}
