//! Keeping fresh the keys whose sources have `refresh`.

use tokio::task::JoinSet;

use crate::{
    audit::{Audit, Event},
    config::Config,
    control::draft::CONFIG,
};

/// Starts a task for each key that is refreshed. Dropping the returned set stops them all.
pub(crate) fn start(config: &Config, audit: &Audit) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    for (team, refresher) in
        config.teams.iter().flat_map(|(name, team)| team.refreshers.iter().map(move |one| (name, one)))
    {
        let (team, refresher, audit) = (team.clone(), refresher.clone(), audit.clone());
        tasks.spawn(async move {
            let report = |why| {
                tracing::error!("team {team}: cannot refresh {}, so its last value stays in use: {why}", refresher.id);
                audit.record(&Event::new("key.refresh_failed", CONFIG).in_team(&team).with_detail(&refresher.id));
            };
            refresher.run(report).await;
        });
    }
    tasks
}
