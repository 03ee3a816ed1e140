//! Reading the config again, and putting it in force whole or not at all.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, ensure};

use super::reconcile;
use crate::{
    audit::{self, Destination, Event},
    config::{Config, Document, Origin, Sources},
    control::{Control, Draft, Rejection, draft::CONFIG, publish::Update},
    describe::Report,
    model::Invalid,
    system::{memory, systemd},
    tls::Authority,
};

const RELOAD_WRITE_TIMEOUT: Duration = Duration::from_secs(60);

/// A reload that failed through no fault of the config.
#[derive(Debug, thiserror::Error)]
#[error("the store failed: {0:#}")]
pub(crate) struct StoreUnreachable(anyhow::Error);

impl Control {
    /// Reads the config again. On an error the old one goes on serving.
    pub(crate) async fn reload(&self, actor: &str) -> Result<Report> {
        let is_replaced = self.is_replaced.load(Relaxed);
        ensure!(!is_replaced, "this process has been replaced; send the reload again, to the new one");
        ensure!(self.owns_state_dir(), "no gateway is running, so there is nothing to reload");
        systemd::reloading();
        // The audit file is reopened even if the reload is then rejected, or a rotated file would go on growing.
        if let Ok(reopened) = audit::open(self.config().audit_file.as_deref()) {
            self.audit.send_to(reopened);
        }
        let result = self.try_reload().await;
        memory::give_back_what_is_free();
        systemd::ready();
        self.metrics.count_reload(result.is_ok());
        match &result {
            Ok(report) => {
                tracing::info!("{report}");
                self.reloaded.send_replace(());
            }
            Err(error) => {
                tracing::error!("reload rejected, the old config still serves: {error:#}");
                self.note_failed_write();
            }
        }
        let kind = if result.is_ok() { "config.reloaded" } else { "config.rejected" };
        self.audit.record(&Event::new(kind, actor));
        result
    }

    /// In a process that has been replaced, puts in force the config that its successor has. It writes nothing.
    pub(crate) async fn follow_config(&self, origin: &Origin) -> Result<()> {
        let (config, _) = Config::load(&origin.read()?).await?.split_off_spaces();
        let authority = Authority::load(&config.ca_dir)?;
        self.audit.send_to(audit::open(config.audit_file.as_deref())?);
        let mut writer = self.writer.lock().await;
        let mut draft = Draft::new(self.store.read().await?, config.clone(), Arc::default(), CONFIG);
        draft.is_following = true;
        draft.follow_teams().await?;
        let cursor = draft.store.cursor().await?;
        let (spaces, versions) = draft.compile_all_spaces().await.map_err(Rejection::into_error)?;
        let snapshot = self.builder.snapshot(&config, authority, Some(&self.live.snapshot()), spaces)?;
        let update = Update::Config { config, snapshot: snapshot.into(), versions };
        self.publish(&mut writer, update, draft.directory, cursor);
        Ok(())
    }

    async fn try_reload(&self) -> Result<Report> {
        let mut sources = self.sources.lock().await;
        let document = self.origin.read()?;
        *sources = Sources::default();
        let config = Config::load_recording_sources(&document, &mut sources).await?;
        let at = |key: &[&str], error| document.locate(&Invalid::at(key, format!("{error:#}")));
        self.config().fixed.check_unchanged_in(&config.fixed).map_err(|error| document.locate(&error))?;
        let authority = Authority::load(&config.ca_dir).map_err(|error| at(&["ca", "dir"], error))?;
        let destination = audit::open(config.audit_file.as_deref()).map_err(|error| at(&["audit", "file"], error))?;

        // Without a deadline, a database that has gone silent would hold the writer's lock for good.
        let writer =
            tokio::time::timeout(RELOAD_WRITE_TIMEOUT, self.put_in_force(&document, config, authority, destination));
        writer.await.unwrap_or_else(|_| Err(StoreUnreachable(anyhow::anyhow!("it does not answer")).into()))
    }

    async fn put_in_force(
        &self,
        document: &Document,
        config: Config,
        authority: Authority,
        destination: Destination,
    ) -> Result<Report> {
        let (config, declared) = config.split_off_spaces();
        let mut writer = self.writer.lock().await;
        let old = self.live.snapshot();
        // What other gateways wrote is caught up with first, or it would be recorded as this reload's doing.
        let mut before =
            Draft::new(self.store.write().await.map_err(StoreUnreachable)?, self.config(), self.directory(), CONFIG);
        before.follow_teams().await.map_err(StoreUnreachable)?;
        let mut draft = Draft::new(before.store, config.clone(), Arc::default(), CONFIG);
        draft.follow_teams().await.map_err(StoreUnreachable)?;
        draft.check_one_writer_each().map_err(|why| document.locate(&why))?;
        draft.record_team_changes(&before.directory);
        let (spaces, versions, mut report) = reconcile::apply(&mut draft, document, declared).await?;
        let snapshot = self.builder.snapshot(&config, authority, Some(&old), spaces)?;
        let ca_bundle = self.builder.state_dir.stage_ca_bundle(&snapshot)?;
        report.add_differences((&self.config(), &old), (&config, &snapshot));

        let cursor = draft.store.cursor().await?;
        self.outbox.commit(draft.store, &draft.events).await?;
        if let Err(error) = self.builder.state_dir.announce_certificate(config.admin_tls.as_ref()) {
            report.notes.push(format!("{error:#}; reload again"));
        }
        if let Some(file) = ca_bundle {
            // The reload is committed, so it can no longer be rejected.
            if let Err(error) = file.put_in_place() {
                report.notes.push(format!("{error:#}; reload again"));
            }
        }
        self.audit.send_to(destination);
        let update = Update::Config { config, snapshot: snapshot.into(), versions };
        report.streams_ended = self.publish(&mut writer, update, draft.directory, cursor);
        Ok(report)
    }
}
