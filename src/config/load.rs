//! From the file as written to a checked config, with its secrets read.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use super::{
    DeclaredSpaces, Document, FixedSettings, Members, Retention, RunOptions, RunSpace, Sources, Space, Team, built_in,
    file, team, upstream,
};
use crate::{
    credentials::MasterKey,
    model::{AddressRange, Invalid, Name, Target, Within, did_you_mean},
    services::OwnServices,
    snapshot::Limits,
    tls::ServerIdentity,
    usage::Prices,
};

pub(crate) struct Config {
    pub(crate) fixed: FixedSettings,
    pub(crate) advertise: Option<Target>,
    pub(crate) admin_url: Option<String>,
    pub(crate) admin_tls: Option<ServerIdentity>,
    /// The peers that send a PROXY header.
    pub(crate) load_balancers: Vec<AddressRange>,
    /// How long keys are still added while a shared store is out of reach.
    pub(crate) store_grace: Duration,
    pub(crate) drain_timeout: Duration,
    pub(crate) ca_dir: PathBuf,
    pub(crate) audit_file: Option<PathBuf>,
    pub(crate) history: Retention,
    pub(crate) upstream: crate::upstream::Settings,
    pub(crate) limits: Limits,
    pub(crate) services: OwnServices,
    pub(crate) prices: Arc<Prices>,
    pub(crate) teams: BTreeMap<Name, Team>,
    /// Empty in a config that is in force.
    pub(crate) spaces: DeclaredSpaces,
    pub(crate) members: Members,
    pub(crate) sources: Sources,
    pub(crate) run_options: RunOptions,
    /// Whether its team is the one that takes its keys from the shell.
    pub(crate) has_built_in_team: bool,
    /// Set in the gateway of a `moatgate run`.
    pub(crate) run_space: Option<Arc<RunSpace>>,
}

impl Config {
    pub(crate) async fn load(document: &Document) -> anyhow::Result<Self> {
        Self::load_recording_sources(document, &mut Sources::default()).await
    }

    /// Adds each source to `tried` before reading it, so that a caller can wait for a missing one.
    pub(crate) async fn load_recording_sources(document: &Document, tried: &mut Sources) -> anyhow::Result<Self> {
        let file: file::File = document.parse()?;
        // A server whose teams all come from the API must not pick up the keys of the shell that starts it.
        let is_for_a_laptop = file.run.is_some();
        Self::of_file(file, is_for_a_laptop, document, tried).await
    }

    /// For `run`, where a file that declares no team keeps the built-in one.
    pub(crate) async fn load_for_run(document: &Document) -> anyhow::Result<Self> {
        Self::of_file(document.parse()?, true, document, &mut Sources::default()).await
    }

    /// For reading what runs have recorded, which needs the store's secrets and no others.
    pub(crate) async fn load_without_keys(document: &Document) -> anyhow::Result<Self> {
        let mut file: file::File = document.parse()?;
        (file.upstream, file.admin) = Default::default();
        for team in file.teams.values_mut() {
            team.default_ai_profile = None;
            team.notify = None;
            (team.ai_profiles, team.integrations, team.environments, team.members) = Default::default();
        }
        Self::of_file(file, true, document, &mut Sources::default()).await
    }

    /// Only `[run]`, for a run whose keys are on another gateway.
    pub(crate) fn run_options_in(document: &Document) -> anyhow::Result<RunOptions> {
        let options = document.parse::<file::File>()?.run.unwrap_or_default();
        options.check().within(&["run"]).map_err(|invalid| document.locate(&invalid))?;
        Ok(options)
    }

    async fn of_file(
        mut file: file::File,
        keeps_built_in_team: bool,
        document: &Document,
        tried: &mut Sources,
    ) -> anyhow::Result<Self> {
        let adds_team = keeps_built_in_team && file.teams.is_empty();
        if adds_team {
            let built_in: file::File = toml::from_str(&built_in::text())?;
            file.teams = built_in.teams;
            for (name, space) in built_in.spaces {
                file.spaces.entry(name).or_insert(space);
            }
        }
        let config = Self::build(file, document, tried).await.map_err(|invalid| document.locate(&invalid))?;
        Ok(Self { has_built_in_team: adds_team || document.label == built_in::LABEL, ..config })
    }

    /// Takes the spaces out. They are needed only until the store has them, and there may be a million.
    pub(crate) fn split_off_spaces(mut self) -> (Arc<Self>, DeclaredSpaces) {
        let spaces = std::mem::take(&mut self.spaces);
        (Arc::new(self), spaces)
    }

    async fn build(file: file::File, document: &Document, sources: &mut Sources) -> Result<Self, Invalid> {
        let (proxy, admin) = (file.proxy.listen.0, file.admin.listen.0);
        if proxy == admin && proxy.port() != 0 {
            return Err(Invalid::at(&["admin", "listen"], "proxy.listen has the same address"));
        }
        let transparent = file.proxy.transparent.map(|listen| listen.0);
        if transparent.is_some_and(|address| address.port() != 0 && [proxy, admin].contains(&address)) {
            return Err(Invalid::at(&["proxy", "transparent"], "another listener has the same address"));
        }
        let workers = file.proxy.workers;
        if workers.is_some_and(|workers| workers.get() > 1024) {
            return Err(Invalid::at(&["proxy", "workers"], "at most 1024 are allowed"));
        }
        let store = sources.read_once(file.store.as_ref(), &document.folder).await.within(&["store"])?;
        let master_key = sources.read_once(file.master_key.as_ref(), &document.folder).await.within(&["master_key"])?;
        if let Some(key) = &master_key {
            MasterKey::parse(key).map_err(|why| Invalid::at(&["master_key"], why))?;
        }
        if store.is_some() && master_key.is_none() {
            let why = "set master_key too, to the same 64 hex digits on every gateway: `openssl rand -hex 32`";
            return Err(Invalid::at(&["store"], why));
        }
        if file.store_grace.is_some_and(|span| span.0 < Duration::from_secs(1)) {
            return Err(Invalid::at(&["store_grace"], "expected at least 1s"));
        }
        let run_options = file.run.unwrap_or_default();
        run_options.check().within(&["run"])?;
        let admin_tls = admin_tls(file.admin.tls, document, sources).await.within(&["admin", "tls"])?;
        let upstream = upstream::load(file.upstream, document, sources).await.within(&["upstream"])?;
        let mut services = OwnServices::default();
        for (name, described) in &file.services {
            services.0.insert(name.clone(), described.service(name).within(&["services", name])?.into());
        }
        let (mut teams, mut members) = (BTreeMap::new(), Members::default());
        for (name, team) in file.teams {
            let team = team::load(&name, team, &services, &document.folder, sources, &mut members)
                .await
                .within(&["teams", &name])?;
            teams.insert(name, team);
        }
        for (name, space) in &file.spaces {
            check_space(space, &teams).within(&["spaces", name])?;
        }
        let state_dir = document.state_dir(file.state_dir);
        Ok(Self {
            fixed: FixedSettings { state_dir, store, master_key, proxy, transparent, admin, workers },
            advertise: file.proxy.advertise.map(|url| url.0),
            admin_url: file.admin.advertise.map(|url| url.0),
            load_balancers: file.proxy.load_balancers,
            store_grace: file.store_grace.map_or(Duration::from_secs(300), |span| span.0),
            drain_timeout: file.proxy.drain_timeout.0,
            ca_dir: document.ca_dir(file.ca.dir),
            audit_file: file.audit.file.map(|path| document.path(&path)),
            history: file.history,
            admin_tls,
            upstream,
            limits: file.limits,
            services,
            prices: Prices::new(file.prices).within(&["prices"])?.into(),
            teams,
            spaces: file.spaces,
            members,
            sources: sources.clone(),
            run_options,
            has_built_in_team: false,
            run_space: None,
        })
    }
}

async fn admin_tls(
    tls: Option<file::AdminTls>,
    document: &Document,
    sources: &mut Sources,
) -> Result<Option<ServerIdentity>, Invalid> {
    let Some(file::AdminTls { cert, key }) = tls else { return Ok(None) };
    let path = document.path(&cert);
    sources.files.insert(path.clone());
    let key = sources.read_once(Some(&key), &document.folder).await.within(&["key"])?;
    let key = key.ok_or_else(|| Invalid::at(&["key"], "this cannot be optional"))?;
    let chain = crate::system::files::read(&path).map_err(|error| Invalid::at(&["cert"], format!("{error:#}")))?;
    ServerIdentity::new(&chain, &key).map(Some)
}

/// Checks a declared space. Only the store can say whether its environment exists, since the API may have made it.
fn check_space(space: &Space, teams: &BTreeMap<Name, Team>) -> Result<(), Invalid> {
    if !teams.contains_key(&space.team) {
        let hint = did_you_mean(&space.team, teams.keys().map(|name| &**name));
        return Err(Invalid::at(&["team"], format!("unknown team `{}`{hint}", space.team)));
    }
    AddressRange::check_list(&space.addresses)
}
