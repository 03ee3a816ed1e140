//! The `[upstream]` section.

use std::{collections::HashMap, sync::Arc};

use super::{Document, Sources, file};
use crate::{
    model::{Endpoint, HostPattern, Invalid, Within},
    tls::Roots,
    upstream::{Parent, Settings},
};

pub(super) async fn load(
    file: file::Upstream,
    document: &Document,
    sources: &mut Sources,
) -> Result<Settings, Invalid> {
    let mut settings = Settings::direct(Roots::of_system());
    for (index, path) in file.extra_roots.iter().enumerate() {
        let path = document.path(path);
        sources.files.insert(path.clone());
        let added = settings.roots.add_file(&path);
        added.map_err(|error| Invalid::at(&["extra_roots", &index.to_string()], format!("{error:#}")))?;
    }
    settings.guard.allow_private = file.allow_private.iter().map(|net| net.0).collect();
    settings.connect_timeout = file.connect_timeout.map_or(settings.connect_timeout, |span| span.0);
    settings.response_timeout = file.response_timeout.map_or(settings.response_timeout, |span| span.0);
    settings.connect_to = connect_to(&file)?;
    settings.parent = parent(file, document, sources).await?.map(Arc::new);
    Ok(settings)
}

fn connect_to(file: &file::Upstream) -> Result<HashMap<Endpoint<HostPattern>, Endpoint>, Invalid> {
    let mut rules = HashMap::new();
    for (written, to) in &file.connect_to {
        let here = ["connect_to", written];
        let from: Endpoint<HostPattern> = written.trim().parse().map_err(|why| Invalid::at(&here, why))?;
        if rules.insert(from.clone(), to.clone()).is_some() {
            return Err(Invalid::at(&here, format!("another key also means {from}")));
        }
    }
    Ok(rules)
}

async fn parent(file: file::Upstream, document: &Document, sources: &mut Sources) -> Result<Option<Parent>, Invalid> {
    let Some(url) = file.proxy else {
        let stray = file.proxy_login.map(|_| "proxy_login").or((!file.no_proxy.is_empty()).then_some("no_proxy"));
        return stray.map_or(Ok(None), |key| Err(Invalid::at(&[key], "this needs upstream.proxy")));
    };
    let login = sources.read_once(file.proxy_login.as_ref(), &document.folder).await.within(&["proxy_login"])?;
    if login.as_ref().is_some_and(|login| !login.expose().contains(':')) {
        return Err(Invalid::at(&["proxy_login"], "expected USER:PASSWORD"));
    }
    Ok(Some(Parent { endpoint: url.0, login, except: file.no_proxy }))
}
