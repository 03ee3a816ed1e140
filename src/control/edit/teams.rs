//! Making a team, and changing what the API stores about one.

use crate::{
    audit::Event,
    config::Webhook,
    control::{
        Draft, Rejection,
        rejection::{Result, declared_in_file},
    },
    directory::{Directory, Stored, Team, TeamRecord},
    model::{GivenSecret, Invalid, Name, Secret},
    settings::Budget,
    store::Page,
};

/// Each gateway holds every team's record in memory.
const LARGEST_RECORD: usize = 1 << 20;

impl Draft {
    pub(crate) async fn create_team(&mut self, name: &Name) -> Result<()> {
        if self.directory.teams.contains_key(name) {
            return Err(Rejection::conflict(&["name"], format!("the team {name} already exists")));
        }
        if self.store.knows_team(name).await? {
            let why = format!(
                "the config file once declared the team {name}, whose spaces and secrets are kept. Pick another name"
            );
            return Err(Rejection::conflict(&["name"], why));
        }
        self.record_for_team("team.created", name, name);
        self.put_team(name, TeamRecord { is_made_by_api: true, ..TeamRecord::default() }).await
    }

    pub(crate) async fn set_team_budget(&mut self, team: &Name, budget: Option<Budget>) -> Result<()> {
        if self.config.teams.get(team).is_some_and(|declared| declared.keys.budget.is_some()) {
            return Err(declared_in_file("budget").in_field(&["budget"]));
        }
        let shown = budget.map_or("none".to_owned(), |budget| budget.to_string());
        self.record_for_team("team.changed", team, format!("budget: {shown}"));
        self.put_team(team, TeamRecord { budget, ..self.team_record(team)? }).await
    }

    pub(crate) async fn set_self_service(&mut self, team: &Name, self_service: bool) -> Result<()> {
        if self.config.teams.get(team).is_some_and(|declared| declared.self_service.is_some()) {
            return Err(declared_in_file("self_service").in_field(&["self_service"]));
        }
        self.record_for_team("team.changed", team, format!("self_service: {self_service}"));
        self.put_team(team, TeamRecord { self_service, ..self.team_record(team)? }).await
    }

    pub(crate) async fn set_notify(&mut self, team: &Name, url: Option<GivenSecret>) -> Result<()> {
        if self.config.teams.get(team).is_some_and(|declared| declared.notify.is_some()) {
            return Err(declared_in_file("notify").in_field(&["notify"]));
        }
        url.clone().map(|url| Webhook::new(url.0, false)).transpose()?;
        self.record_for_team("team.changed", team, if url.is_some() { "notify: a new URL" } else { "notify: none" });
        self.put_team(team, TeamRecord { notify: url, ..self.team_record(team)? }).await
    }

    pub(super) fn team_record(&self, team: &Name) -> Result<TeamRecord> {
        Ok(self.team(team)?.stored.record.clone())
    }

    /// Stores the record, notes each key and member that changed, and has the team's spaces compiled again if they must be.
    pub(super) async fn put_team(&mut self, name: &Name, record: TeamRecord) -> Result<()> {
        let text = Secret::new(serde_json::to_string(&record).map_err(anyhow::Error::from)?);
        if text.expose().len() > LARGEST_RECORD {
            return Err(Invalid::new("a team's keys and members take at most 1 MiB; remove some").into());
        }
        let (stored, old) =
            (Stored { revision: self.store.put_team(name, &text).await?, record }, self.directory.clone());
        let earlier = old.teams.get(name);
        let team = Team::build(name, &self.config, stored, earlier.map(|team| &**team)).await;
        if earlier.is_some_and(|was| was.keys != team.keys || was.stored.record.keys != team.stored.record.keys) {
            self.changed.extend(self.store.spaces_of_team(name, Page { after: "", limit: u32::MAX }).await?);
        }
        let mut teams = old.teams.clone();
        teams.insert(name.clone(), team.into());
        self.directory = Directory::of(teams).into();
        self.changed_teams.push(name.clone());
        self.record_team_changes(&old);
        Ok(())
    }

    pub(super) fn record_for_team(&mut self, kind: &'static str, team: &Name, detail: impl ToString) {
        self.events.push(Event::new(kind, &self.actor).in_team(team).with_detail(detail));
    }
}
