//! What a config would change, for `moatgate check`.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;

use super::reconcile;
use crate::{
    config::{Config, DeclaredSpaces, Document},
    control::{Draft, StateDir, draft::CONFIG},
    describe::Report,
    directory::Directory,
    settings::Settings,
    snapshot::Version,
    store::{Owner, Page},
    usage::today,
};

pub(crate) struct DryRun {
    /// `None` if there is no store yet.
    pub(crate) report: Option<Report>,
    /// The newest version of each environment, and whether the config file declares it.
    pub(crate) environments: Vec<(Version, bool)>,
    pub(crate) spaces: usize,
    pub(crate) directory: Arc<Directory>,
    /// The models that were used in the last 30 days, and that this config would not price either.
    pub(crate) unpriced_models: BTreeSet<String>,
}

/// Applies a config to its store and undoes it.
pub(crate) async fn dry_run(document: &Document, config: Arc<Config>, declared: DeclaredSpaces) -> Result<DryRun> {
    let store = StateDir::borrow_store(&config.fixed).await?;
    let applying = async {
        let (transaction, was_empty) = store.upgrade().await?;
        let mut draft = Draft::new(transaction, config, Arc::default(), CONFIG);
        draft.follow_teams().await?;
        draft.check_one_writer_each().map_err(|why| document.locate(&why))?;
        let (spaces, _, report) = reconcile::apply(&mut draft, document, declared).await?;
        let mut environments = Vec::new();
        for team in draft.directory.clone().teams.keys() {
            for row in draft.store.active_environments(team, Page { after: "", limit: u32::MAX }).await? {
                let settings =
                    draft.store.settings(&row, row.version).await?.unwrap_or_else(|_| Settings::granting_nothing());
                if let Ok(version) = draft.compile(&row, row.version, settings) {
                    environments.push((version, row.owner == Owner::Config));
                }
            }
        }
        let mut unpriced_models = BTreeSet::new();
        for team in draft.directory.teams.keys() {
            unpriced_models.extend(draft.store.unpriced_models(team, today() - time::Duration::days(30)).await?);
        }
        // A name in brackets stands for several models.
        unpriced_models.retain(|model| !model.starts_with('(') && !draft.config.prices.knows(model));
        let report = (!was_empty).then_some(report);
        Ok(DryRun { report, environments, spaces: spaces.count(), directory: draft.directory, unpriced_models })
    };
    let outcome = applying.await;
    store.close().await;
    outcome
}
