//! Turns the config and the store into the snapshot that requests read, and changes them together or not at all.

mod change;
mod compile;
mod draft;
mod environments;
mod follow;
mod reconcile;
mod refresh;
mod rehearsal;
mod setup;
mod spaces;
mod state_dir;
mod watch;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;
use arc_swap::ArcSwap;
use tokio::{sync::Mutex, task::JoinSet};

pub(crate) use change::Change;
pub(crate) use draft::{Draft, Rejection};
pub(crate) use rehearsal::rehearse;
pub(crate) use setup::{MOST_OUTPUT, Progress, Receipt, Setup};
pub(crate) use state_dir::StateDir;
pub(crate) use watch::watch;

use crate::{
    audit::{self, Audit, Destination, Event},
    config::{Config, Document, Origin, Sources},
    describe::Report,
    metrics::Metrics,
    model::{Invalid, Secret},
    snapshot::Live,
    store::Store,
    systemd,
    tls::Authority,
};
use compile::{Compiler, Versions};

/// Who makes the changes that the config file asks for.
const CONFIG: &str = "config";
const RELOAD_WRITE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

/// The addresses that the listeners got.
#[derive(Clone, Copy)]
pub(crate) struct Bound {
    pub(crate) proxy: SocketAddr,
    pub(crate) transparent: Option<SocketAddr>,
    pub(crate) admin: SocketAddr,
}

pub(crate) struct Control {
    pub(crate) live: Arc<Live>,
    pub(crate) audit: Audit,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) admin_token: Secret,
    config: ArcSwap<Config>,
    origin: Origin,
    compiler: Compiler,
    store: Store,
    /// Held from a change's first read until it is in force.
    writing: Mutex<Writing>,
    standing: parking_lot::Mutex<follow::Standing>,
    /// What the last reload read or tried to. A lock of its own, so that a slow secret holds up no API call.
    sources: Mutex<Sources>,
}

/// A reload that failed through no fault of the config.
#[derive(Debug, thiserror::Error)]
#[error("the store failed: {0:#}")]
pub(crate) struct Unreachable(anyhow::Error);

struct Writing {
    versions: Versions,
    #[expect(dead_code, reason = "held until the next reload")]
    refreshing: JoinSet<()>,
}

impl Control {
    pub(crate) async fn start(origin: Origin, document: &Document, config: Config, bound: Bound) -> Result<Self> {
        let state_dir = StateDir::open(&config.fixed.state_dir)?;
        let had_master_key = state_dir.has_master_key();
        let store = state_dir.open_store(&config.fixed).await?;
        let (transaction, was_empty) = store.upgrade().await?;
        if was_empty && had_master_key && !store.is_shared() {
            tracing::warn!(
                "there is a master key but no store, so a new store starts empty; spaces get new credentials"
            );
        }
        if store.is_shared() && !was_empty && !Authority::exists_in(&config.ca_dir) {
            tracing::warn!(
                "this gateway has no CA and makes its own; gateways that share a store need the same files in ca.dir"
            );
        }
        let authority = load_or_create_authority(&config)?;
        if config.upstream.roots.is_empty() {
            tracing::warn!("no root certificates found, so no upstream can be verified; install ca-certificates");
        }
        let audit = Audit::start()?;
        audit.send_to(audit::open(config.audit_file.as_deref())?);
        let admin_token = state_dir.admin_token()?;
        let sources = Mutex::new(config.sources.clone());

        let compiler = Compiler { bound, state_dir };
        let mut draft = Draft::new(transaction, Arc::new(config), CONFIG);
        let (spaces, versions) = reconcile::start(&mut draft, document).await?;
        let snapshot = compiler.snapshot(&draft.config, authority, None, spaces)?;
        let standing = follow::Standing {
            cursor: draft.store.cursor().await?,
            confirmed: tokio::time::Instant::now(),
            failure: None,
        };
        draft.store.commit().await?;
        draft.events.iter().for_each(|event| audit.record(event));
        compiler.state_dir.announce(bound.admin)?;
        let writing = Mutex::new(Writing { versions, refreshing: refresh::start(&draft.config, &audit) });
        Ok(Self {
            live: Arc::new(Live::new(snapshot)),
            audit,
            metrics: Arc::default(),
            admin_token,
            config: ArcSwap::new(draft.config),
            origin,
            compiler,
            store,
            writing,
            standing: standing.into(),
            sources,
        })
    }

    /// The config in force.
    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    /// A view of the store at one moment. Nothing written to it lasts.
    pub(crate) async fn read(&self) -> Result<Draft> {
        self.check_reachable()?;
        let transaction = self.store.read().await?;
        Ok(Draft::new(transaction, self.config(), ""))
    }

    /// Reads the config again. On an error the old one goes on serving.
    pub(crate) async fn reload(&self, actor: &str) -> Result<Report> {
        systemd::reloading();
        // Also if the reload is rejected, or a rotated file would go on growing.
        audit::open(self.config().audit_file.as_deref()).into_iter().for_each(|same| self.audit.send_to(same));
        let result = self.try_reload().await;
        systemd::ready();
        self.metrics.count_reload(result.is_ok());
        match &result {
            Ok(report) => tracing::info!("{report}"),
            Err(error) => tracing::error!("reload rejected, the old config still serves: {error:#}"),
        }
        let kind = if result.is_ok() { "config.reloaded" } else { "config.rejected" };
        self.audit.record(&Event::new(kind, actor));
        result
    }

    async fn try_reload(&self) -> Result<Report> {
        let mut sources = self.sources.lock().await;
        let document = self.origin.read()?;
        *sources = Sources::default();
        let config = Arc::new(Config::load_noting(&document, &mut sources).await?);
        let at = |key: &[&str], error| document.locate(&Invalid::at(key, format!("{error:#}")));
        self.config().fixed.check_unchanged_in(&config.fixed).map_err(|error| document.locate(&error))?;
        let authority = Authority::load(&config.ca_dir).map_err(|error| at(&["ca", "dir"], error))?;
        let destination = audit::open(config.audit_file.as_deref()).map_err(|error| at(&["audit", "file"], error))?;

        // A database that has gone silent would otherwise keep the one writer's place for good.
        let writing =
            tokio::time::timeout(RELOAD_WRITE_TIMEOUT, self.put_in_force(&document, config, authority, destination));
        writing.await.unwrap_or_else(|_| Err(Unreachable(anyhow::anyhow!("it does not answer")).into()))
    }

    async fn put_in_force(
        &self,
        document: &Document,
        config: Arc<Config>,
        authority: Authority,
        destination: Destination,
    ) -> Result<Report> {
        let mut writing = self.writing.lock().await;
        let old = self.live.snapshot();
        let mut draft = Draft::new(self.store.write().await.map_err(Unreachable)?, config.clone(), CONFIG);
        let (spaces, versions, mut report) = reconcile::apply(&mut draft, document).await?;
        let snapshot = self.compiler.snapshot(&config, authority, Some(&old), spaces)?;
        report.add_differences((&self.config(), &old), (&config, &snapshot));

        let cursor = draft.store.cursor().await?;
        draft.store.commit().await?;
        self.standing.lock().cursor = cursor;
        *writing = Writing { versions, refreshing: refresh::start(&config, &self.audit) };
        self.config.store(config);
        self.audit.send_to(destination);
        draft.events.iter().for_each(|event| self.audit.record(event));
        report.streams_ended = self.live.publish(snapshot);
        Ok(report)
    }

    pub(crate) fn store_generation(&self) -> i64 {
        self.standing.lock().cursor.generation
    }

    pub(crate) fn is_store_reachable(&self) -> bool {
        self.check_reachable().is_ok()
    }

    pub(crate) async fn sources(&self) -> Sources {
        self.sources.lock().await.clone()
    }

    pub(crate) async fn stop(&self) {
        self.compiler.state_dir.withdraw();
        self.store.close().await;
        self.audit.flush();
    }
}

fn load_or_create_authority(config: &Config) -> Result<Authority> {
    if Authority::exists_in(&config.ca_dir) {
        return Authority::load(&config.ca_dir);
    }
    let authority = Authority::create(&config.ca_dir)?;
    tracing::info!("made a new CA in {}", config.ca_dir.canonicalize()?.display());
    Ok(authority)
}
