//! The gateway behind one run: a private one that lasts as long as the command, or one elsewhere.

use std::{
    collections::BTreeMap,
    env,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail};
use parking_lot::Mutex;

use super::{tally::Tally, variables::Secrets};
use crate::{
    admin::{history::Lines, views::Space},
    cli::{
        client::{Client, escape},
        location::TOKEN_VARIABLE,
    },
    config::{Config, Document, Origin, RunSpace},
    describe::Summary,
    gateway::{Gateway, Guest},
    model::{Name, Secret, did_you_mean},
    sandbox::{Project, Trust},
    services::Service,
    settings::RunAccess,
    snapshot::Manifest,
    tls::Roots,
};

const PAGE: u32 = 1000;
const MOST_PAGES: usize = 20;
/// A gateway stores its lines twice a second.
const UNTIL_STORED: Duration = Duration::from_millis(800);

/// What a gateway gives the command, and what it keeps from it.
pub(super) struct Provision {
    pub(super) variables: BTreeMap<String, String>,
    pub(super) trust: Trust,
    pub(super) has_git_token: bool,
    pub(super) secrets: Secrets,
    /// What the config runs outside the sandbox, for a secret.
    pub(super) commands: Vec<PathBuf>,
    pub(super) context: Context,
}

/// What the person is told about, and what decides the advice that they get.
#[derive(Clone, Default)]
pub(super) struct Context {
    /// `None` if another gateway does not show it to this person.
    pub(super) summary: Option<Arc<Summary>>,
    /// `None` on another gateway.
    pub(super) access: Option<RunAccess>,
    pub(super) granted: Vec<Arc<Service>>,
    /// Those that have a key which the command does not get.
    pub(super) left_out: Vec<Arc<Service>>,
}

pub(super) enum Behind {
    Private { gateway: Box<Gateway>, tally: Arc<Mutex<Tally>> },
    Remote { client: Client, space: Box<Space>, since: Instant },
}

impl Behind {
    pub(super) async fn private(
        origin: &Origin,
        document: &Document,
        mut config: Config,
        asked: Option<&str>,
        access: RunAccess,
        project: Option<&Project>,
    ) -> Result<(Self, Provision)> {
        let run_space = Arc::new(run_space(&config, asked, access.clone(), project)?);
        config.run_space = Some(run_space.clone());
        let gateway = Gateway::start_as_guest(origin.clone(), document, config, Guest::Run).await?;
        let provision = match provision_of(&gateway, &run_space.name, access) {
            Ok(provision) => provision,
            Err(error) => {
                gateway.stop().await;
                return Err(error);
            }
        };
        let tally = Arc::new(Mutex::new(Tally::default()));
        let observed = tally.clone();
        gateway.control.audit.observe(move |line, is_write| {
            if let Ok(line) = serde_json::from_slice(line) {
                observed.lock().add(&line, is_write);
            }
        });
        Ok((Self::Private { gateway: gateway.into(), tally }, provision))
    }

    pub(super) async fn remote(origin: &Origin, name: &str) -> Result<(Self, Provision)> {
        let (client, path) = (Client::find(origin)?, format!("/spaces/{}", escape(name)));
        let manifest = format!("{path}/manifest");
        let (space, Manifest { variables, ca_bundle, ca_certificate, repositories, .. }) =
            tokio::try_join!(client.get::<Space>(&path), client.get(&manifest))?;
        let Space { team, environment, version, .. } = &space;
        let summary = client.get(&format!("/teams/{team}/environments/{environment}/summary?version={version}")).await;
        let provision = Provision {
            has_git_token: variables.contains_key("GH_TOKEN") || !repositories.is_empty(),
            variables,
            trust: Trust { gateways_ca: ca_certificate, bundle: ca_bundle },
            secrets: Secrets { values: own_token().collect(), variables: Vec::new() },
            commands: Vec::new(),
            context: Context { summary: summary.ok().map(Arc::new), ..Context::default() },
        };
        Ok((Self::Remote { client, space: space.into(), since: Instant::now() }, provision))
    }

    /// Stops a private gateway, and returns what the command did if that is wanted.
    pub(super) async fn finish(self, wants_tally: bool) -> Result<Tally> {
        match self {
            Self::Private { gateway, tally } => {
                gateway.stop().await;
                Ok(std::mem::take(&mut tally.lock()))
            }
            Self::Remote { client, space, since } if wants_tally => tally_from_history(&client, &space, since).await,
            Self::Remote { .. } => Ok(Tally::default()),
        }
    }
}

fn run_space(config: &Config, asked: Option<&str>, access: RunAccess, project: Option<&Project>) -> Result<RunSpace> {
    let only = config.spaces.keys().next().filter(|_| config.spaces.len() == 1).map(|name| &**name);
    let name = asked.or(only).unwrap_or("dev");
    let Some((name, space)) = config.spaces.get_key_value(name) else {
        let hint = did_you_mean(name, config.spaces.keys().map(|name| &**name));
        bail!("the config has no space `{name}`; name one with --space{hint}");
    };
    Ok(RunSpace {
        name: name.clone(),
        environment: space.environment.clone(),
        is_pinned: space.version.is_some(),
        project_id: project.map_or_else(|| "run".to_owned(), Project::id),
        access: Mutex::new(access),
        settings: Default::default(),
    })
}

fn provision_of(gateway: &Gateway, name: &Name, access: RunAccess) -> Result<Provision> {
    let (snapshot, config) = (gateway.control.live.snapshot(), gateway.control.config());
    let space = snapshot.spaces.named(name).context("the space did not load")?;
    let (version, directory) = (&space.version, gateway.control.directory());
    let granted: Vec<_> = version.grant.granted().iter().map(|key| key.service.clone()).collect();
    let of_team = directory.teams.get(&version.team).into_iter().flat_map(|team| team.keys.all());
    let mut left_out: Vec<_> = of_team.map(|key| key.service.clone()).filter(|it| !granted.contains(it)).collect();
    left_out.sort_by(|a, b| a.name.cmp(&b.name));
    left_out.dedup();
    let is_connected = |service: &Service| granted.iter().chain(&left_out).any(|it| it.name == service.name);
    if let Some(grant) = access.key_grants().find(|grant| !is_connected(grant.service)) {
        let name = &grant.service.name;
        let variable = grant.service.key_variables.first().map_or("its key", |name| &**name);
        bail!("--grant or `run.grant` names {name}, and this shell has no key for {name}. Export {variable} first");
    }

    let mut values: Vec<_> = own_token().chain(config.teams.values().flat_map(|team| team.secrets())).collect();
    values.extend(directory.teams.values().flat_map(|team| team.keyring.secrets()));
    let gateways_ca = Roots::pem(&snapshot.leaves.authority().trusted());
    let summary = Some(version.summary(|_| true, |_| true).into());
    Ok(Provision {
        variables: snapshot.variables(&space, &snapshot.advertise),
        trust: Trust { gateways_ca, bundle: snapshot.ca_bundle_text() },
        has_git_token: version.grant.reads_private_repositories(),
        secrets: Secrets { values, variables: config.sources.variables.iter().cloned().collect() },
        commands: config.sources.commands.iter().cloned().collect(),
        context: Context { summary, access: Some(access), granted, left_out },
    })
}

fn own_token() -> impl Iterator<Item = Secret> {
    let token = env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned());
    token.filter(|token| !token.is_empty()).map(Secret::new).into_iter()
}

async fn tally_from_history(client: &Client, space: &Space, since: Instant) -> Result<Tally> {
    tokio::time::sleep(UNTIL_STORED).await;
    let (mut tally, mut after) = (Tally::default(), String::new());
    for _ in 0..MOST_PAGES {
        // An age does not depend on the two clocks agreeing.
        let (team, name, age) = (&space.team, &space.name, since.elapsed().as_millis().max(1000) + 100);
        let path = format!("/teams/{team}/history?space={name}&since={age}ms&limit={PAGE}{after}");
        let Lines { lines, next, .. } = client.get(&path).await?;
        for line in lines.iter().filter_map(|line| serde_json::from_str(line.get()).ok()) {
            tally.add_from_history(&line);
        }
        let Some(next) = next else { return Ok(tally) };
        after = format!("&after={}", escape(&next));
    }
    tally.is_partial = true;
    Ok(tally)
}
