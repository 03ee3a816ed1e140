//! What a config would change, for `moatgate check`.

use std::sync::Arc;

use anyhow::Result;

use super::reconcile;
use crate::{
    config::{Config, Document},
    control::{Draft, StateDir, draft::CONFIG},
    describe::Report,
    snapshot::Version,
};

/// Applies a config to its store and undoes it. Returns what would change, and the declared environments.
pub(crate) async fn dry_run(document: &Document, config: Arc<Config>) -> Result<(Option<Report>, Vec<Version>)> {
    let store = StateDir::borrow_store(&config.fixed).await?;
    let applying = async {
        let (transaction, was_empty) = store.upgrade().await?;
        let mut draft = Draft::new(transaction, config, CONFIG);
        let (_, _, report) = reconcile::apply(&mut draft, document).await?;
        let mut versions = Vec::new();
        for row in draft.store.declared_environments().await? {
            let settings = draft.store.settings(&row, row.version).await??;
            versions.extend(draft.compile(&row, row.version, settings).ok());
        }
        Ok(((!was_empty).then_some(report), versions))
    };
    let outcome = applying.await;
    store.close().await;
    outcome
}
