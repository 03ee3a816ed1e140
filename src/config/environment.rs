//! One environment's section, with its secrets read from their sources.

use std::path::Path;

use super::{Sources, check_services};
use crate::{
    model::{Invalid, Secret, Within},
    policy::TeamKeys,
    services::OwnServices,
    settings::{Form, Given, SecretKind, Settings},
};

pub(super) async fn load(
    mut form: Form,
    services: &OwnServices,
    team: &TeamKeys,
    folder: &Path,
    sources: &mut Sources,
) -> Result<Settings, Invalid> {
    let mut sourced = Vec::new();
    for (path, holds, given) in form.secrets() {
        let source = match given {
            Given::Source(source) => source,
            _ if holds == SecretKind::Key => {
                let why = "expected { env }, { file } or { command }: a key never goes in this file";
                return Err(Invalid::at(&path, why));
            }
            _ => continue,
        };
        source.check_read_once().within(&path)?;
        sources.note(source, folder);
        let secret = match holds {
            SecretKind::Key => source.read_key(folder).await,
            SecretKind::Value => source.read(folder).await,
            SecretKind::File => source.read_lines(folder).await,
        };
        let secret = secret.map_err(|why| Invalid::at(&path, why))?;
        *given = secret.as_ref().map(Secret::expose).map_or(Given::Missing, |text| Given::Text(text.to_owned()));
        sourced.extend((holds == SecretKind::Value).then(|| path[1].to_owned()));
    }
    let settings = form.into_settings(&Settings::default())?;
    check_services(&settings, &Settings::default(), services, team)?;
    let settings = settings.prepared()?;
    match sourced.iter().find(|name| settings.variables.get(name.trim()).is_some_and(|variable| !variable.hidden)) {
        Some(name) => Err(Invalid::at(&["variables", name, "hidden"], "a value from a secret source is always hidden")),
        None => Ok(settings),
    }
}
