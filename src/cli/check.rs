//! `moatgate check`: validates a config, and shows what it would grant and change.

use anyhow::Result;
use tracing::level_filters::LevelFilter;

use super::{
    logging,
    output::{listed, print},
};
use crate::{
    config::{Config, Origin},
    control,
    policy::Grant,
    tls::Authority,
    usage::Edition,
};

pub(super) async fn execute(origin: &Origin) -> Result<()> {
    logging::start(LevelFilter::WARN);
    let document = origin.read()?;
    let (config, declared) = Config::load(&document).await?.split_off_spaces();
    let outcome = control::dry_run(&document, config.clone(), declared).await?;
    let ca = if Authority::exists_in(&config.ca_dir) {
        format!("valid until {}", Authority::load(&config.ca_dir)?.expires().date())
    } else {
        "will be made at first start".to_owned()
    };
    print(format!("{} is valid\n  CA: {ca}\n  spaces: {}", document.label, outcome.spaces))?;
    print(format!("  built-in prices: {}", Edition::built_in()))?;
    for (name, team) in &outcome.directory.teams {
        let record = &team.stored.record;
        if record.is_made_by_api || !record.members.is_empty() || !record.keys.is_empty() {
            let (members, keys) = (listed(record.members.keys()), listed(record.keys.iter().map(|key| key.name.id())));
            print(format!("  team {name}, in the store: members {members}; keys {keys}"))?;
        }
    }
    for (version, is_declared) in outcome.environments {
        let origin = if is_declared { "" } else { " (in the store)" };
        let keys = services(&version.grant);
        print(format!("  environment {}/{}: {keys}{origin}", version.team, version.environment()))?;
    }
    if !outcome.unpriced_models.is_empty() {
        let models = listed(outcome.unpriced_models);
        print(format!("  models in use that have no price: {models}; add them under [prices]"))?;
    }
    if let Some(report) = outcome.report.filter(|report| !report.changes.is_empty()) {
        let lines = [report.changes, report.notes].concat();
        print(format!("A reload would write to the store:\n  {}", lines.join("\n  ")))?;
    }
    Ok(())
}

pub(super) fn services(grant: &Grant) -> String {
    let names: Vec<&str> = grant.granted().iter().map(|key| &*key.service.name).collect();
    if names.is_empty() { "no keys".to_owned() } else { names.join(", ") }
}
