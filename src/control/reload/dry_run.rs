//! What a config would change, for `moatgate check`.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;

use super::reconcile;
use crate::{
    config::{Config, Document},
    control::{Draft, StateDir, draft::CONFIG},
    describe::Report,
    snapshot::Version,
    usage::today,
};

pub(crate) struct DryRun {
    /// `None` if there is no store yet.
    pub(crate) report: Option<Report>,
    pub(crate) declared: Vec<Version>,
    /// The models that were used in the last 30 days, and that this config would not price either.
    pub(crate) unpriced_models: BTreeSet<String>,
}

/// Applies a config to its store and undoes it.
pub(crate) async fn dry_run(document: &Document, config: Arc<Config>) -> Result<DryRun> {
    let store = StateDir::borrow_store(&config.fixed).await?;
    let applying = async {
        let (transaction, was_empty) = store.upgrade().await?;
        let mut draft = Draft::new(transaction, config, Arc::default(), CONFIG);
        draft.follow_teams().await?;
        draft.check_one_writer_each().map_err(|why| document.locate(&why))?;
        let (_, _, report) = reconcile::apply(&mut draft, document).await?;
        let mut versions = Vec::new();
        for row in draft.store.declared_environments().await? {
            let settings = draft.store.settings(&row, row.version).await??;
            versions.extend(draft.compile(&row, row.version, settings).ok());
        }
        let mut unpriced_models = BTreeSet::new();
        for team in draft.directory.teams.keys() {
            unpriced_models.extend(draft.store.unpriced_models(team, today() - time::Duration::days(30)).await?);
        }
        // A name in brackets stands for several models.
        unpriced_models.retain(|model| !model.starts_with('(') && !draft.config.prices.knows(model));
        Ok(DryRun { report: (!was_empty).then_some(report), declared: versions, unpriced_models })
    };
    let outcome = applying.await;
    store.close().await;
    outcome
}
