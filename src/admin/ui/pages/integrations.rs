//! The team's integrations.

use std::sync::Arc;

use maud::html;

use super::key_forms::{self, HEADINGS, Key};
use crate::{
    admin::{
        Problem,
        team_keys::Integrations,
        ui::{
            layout::heading,
            visit::{Outcome, Visit},
            widgets::table,
        },
    },
    control::Rejection,
    directory::KeyName,
    services::Service,
    snapshot::Space,
};

pub(in crate::admin::ui) async fn list(visit: &mut Visit) -> Outcome {
    let Integrations { mut integrations } = visit.get(&visit.at("/integrations")).await?;
    integrations.sort_by_key(|key| !key.connected);
    let rows = html! { @for key in &integrations {
        (key_forms::row(visit, &key.name, Some(key), &visit.at(&format!("/integrations/{}", key.name))))
    } };
    let about = html! { "The team's keys for other services. " a href=(visit.at("/environments")) { "Environments" } " choose which spaces may use them." };
    visit.show("Integrations", html! { (heading("Integrations", about, "")) .panel { (table(&HEADINGS, rows)) } }).await
}

fn named(visit: &Visit) -> Result<(Key, Arc<Service>), Problem> {
    let service = visit
        .control()
        .config()
        .services
        .find_integration(&visit.parameter("name"))
        .map_err(Rejection::not_found)?
        .clone();
    let (name, back) = (service.name.to_string(), visit.at("/integrations"));
    Ok((
        Key { id: KeyName::Integration(service.name.clone()).id(), route: format!("{back}/{name}"), name, back },
        service,
    ))
}

pub(in crate::admin::ui) async fn connect(visit: &mut Visit) -> Outcome {
    let (key, service) = named(visit)?;
    let would_get = |space: &Space| {
        let settings = &space.version.settings;
        !settings.safe_for_third_parties && settings.integrations.includes(&service.name)
    };
    key.connect(visit, service.is_built_in(), would_get).await
}

pub(in crate::admin::ui) async fn remove(visit: &mut Visit) -> Outcome {
    named(visit)?.0.remove(visit).await
}
