//! The gateway behind one run: a private one that lasts as long as the command, or one elsewhere.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::{
    admin::{history::Lines, views::Space},
    cli::client::{Client, escape},
    config::{Config, Document, Origin},
    gateway::{Gateway, Takeover},
    model::{HostRule, Moment, Name, Span, did_you_mean},
    settings::Settings,
    snapshot::Manifest,
    store::{History, Search},
};

const MOST_REFUSALS: u32 = 1000;
/// A gateway stores its lines twice a second.
const UNTIL_STORED: Duration = Duration::from_millis(800);

/// What a gateway gives the command.
pub(super) struct Provision {
    pub(super) variables: BTreeMap<String, String>,
    pub(super) ca_bundle: String,
    pub(super) has_git_token: bool,
}

pub(super) enum Behind {
    Private { gateway: Box<Gateway>, team: Name },
    Remote { client: Client, space: Box<Space>, since: Instant },
}

/// Leaves one space in the config, and moves all that the gateway writes into `folder`.
pub(super) fn make_private(
    config: &mut Config,
    asked: Option<&str>,
    allow: &[HostRule],
    folder: &Path,
) -> Result<Name> {
    let name = pick_space(config, asked)?;
    config.fixed.state_dir = folder.join("state");
    config.ca_dir = folder.join("certs");
    config.fixed.proxy = (Ipv4Addr::LOCALHOST, 0).into();
    config.fixed.admin = config.fixed.proxy;
    (config.advertise, config.fixed.transparent) = (None, None);
    config.load_balancers.clear();
    (config.fixed.store, config.fixed.master_key) = (None, None);
    config.spaces.retain(|other, _| *other == name);
    for space in config.spaces.values_mut() {
        space.addresses.clear();
        if space.version.take().is_some() {
            tracing::warn!(
                "{name} runs its environment as the file has it now: a throwaway store has no older versions"
            );
        }
    }
    // Standard output belongs to the command, so audit lines are discarded unless the config names a file.
    config.audit_file.get_or_insert("/dev/null".into());
    // Nobody can reach this gateway to approve a request.
    config.limits.ask_timeout = Span::seconds(1);
    for team in config.teams.values_mut() {
        team.notify = None;
        if team.environments.is_empty() && !allow.is_empty() {
            team.environments.insert(Name::built_in("base"), Settings::default());
            team.default_environment = Some(Name::built_in("base"));
        }
        for settings in team.environments.values_mut().filter(|_| !allow.is_empty()) {
            settings.network.allow.get_or_insert_default().extend_from_slice(allow);
            settings.network.enforce = true;
        }
    }
    Ok(name)
}

fn pick_space(config: &Config, asked: Option<&str>) -> Result<Name> {
    let only = config.spaces.keys().next().filter(|_| config.spaces.len() == 1).map(|name| &**name);
    let name = asked.or(only).unwrap_or("dev");
    match config.spaces.get_key_value(name) {
        Some((name, _)) => Ok(name.clone()),
        None => bail!(
            "the config has no space `{name}`; name one with --space{}",
            did_you_mean(name, config.spaces.keys().map(|name| &**name))
        ),
    }
}

impl Behind {
    pub(super) async fn private(
        origin: Origin,
        document: &Document,
        config: Config,
        name: &Name,
    ) -> Result<(Self, Provision)> {
        let gateway = Gateway::start(origin, document, config, Takeover::IfDraining).await?;
        let snapshot = gateway.control.live.snapshot();
        let space = snapshot.spaces.named(name).context("the space did not load")?;
        let provision = Provision {
            variables: snapshot.variables(&space, &snapshot.advertise),
            ca_bundle: snapshot.ca_bundle_text(),
            has_git_token: space.version.grant.reads_private_repositories(),
        };
        Ok((Self::Private { gateway: gateway.into(), team: space.version.team.clone() }, provision))
    }

    pub(super) async fn remote(origin: &Origin, name: &str) -> Result<(Self, Provision)> {
        let (client, path) = (Client::find(origin)?, format!("/spaces/{}", escape(name)));
        let manifest = format!("{path}/manifest");
        let (space, Manifest { variables, ca_bundle, repositories, .. }) =
            tokio::try_join!(client.get::<Space>(&path), client.get(&manifest))?;
        let has_git_token = variables.contains_key("GH_TOKEN") || !repositories.is_empty();
        Ok((
            Self::Remote { client, space: space.into(), since: Instant::now() },
            Provision { variables, ca_bundle, has_git_token },
        ))
    }

    /// Stops a private gateway. If they are wanted, returns the audit lines of what was refused, newest first.
    pub(super) async fn finish(self, wants_refusals: bool) -> Result<Vec<Value>> {
        match self {
            Self::Private { gateway, team } => {
                let history = History::in_folder(&gateway.control.config().fixed.state_dir);
                let filters = vec![("decision", "refused".to_owned())];
                gateway.stop().await;
                if !wants_refusals {
                    return Ok(Vec::new());
                }
                let search = Search {
                    team: &team,
                    filters,
                    request_id: None,
                    since: Moment(0),
                    until: None,
                    after: None,
                    limit: MOST_REFUSALS,
                };
                Ok(history.search(&search).await?.iter().filter_map(|(_, line)| line.parse().ok()).collect())
            }
            Self::Remote { client, space, since } => {
                tokio::time::sleep(UNTIL_STORED).await;
                // An age does not depend on the two clocks agreeing.
                let (team, name, age) = (&space.team, &space.name, since.elapsed().as_millis().max(1000) + 100);
                let path =
                    format!("/teams/{team}/history?space={name}&decision=refused&since={age}ms&limit={MOST_REFUSALS}");
                Ok(client.get::<Lines>(&path).await?.lines.iter().filter_map(|line| line.get().parse().ok()).collect())
            }
        }
    }
}
