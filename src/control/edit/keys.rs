//! What can be done to a team's keys and AI profiles.

use crate::{
    control::{
        Draft, Rejection,
        rejection::{Result, declared_in_file},
    },
    directory::{KeyDetails, KeyName, StoredKey},
    model::{GivenSecret, Invalid, Moment, Name},
    services::CustomApi,
    settings::AiProfile,
};

const MOST_PROFILES: usize = 50;

impl Draft {
    pub(crate) async fn put_key(&mut self, team: &Name, name: KeyName, details: KeyDetails) -> Result<()> {
        let (mut record, id) = (self.team_record(team)?, name.id());
        self.check_key_is_not_declared(team, &name)?;
        if let Some(profile) = name.profile() {
            self.team(team)?.keys.check_profile(profile).map_err(Rejection::NotFound)?;
        }
        record.keys.retain(|key| key.name != name);
        record.keys.push(StoredKey { name, details, updated_by: self.actor.clone(), updated_at: Moment::now() });
        self.put_team(team, record).await?;
        self.team(team)?.unusable.get(&id).map_or(Ok(()), |why| Err(why.clone().into()))
    }

    /// Without a key in `api`, the stored one is kept, but only if it would be sent as before.
    pub(crate) async fn put_custom_api(
        &mut self,
        team: &Name,
        name: KeyName,
        api: CustomApi<Option<GivenSecret>>,
        is_operator: bool,
    ) -> Result<()> {
        self.check_key_is_not_declared(team, &name)?;
        let record = self.team_record(team)?;
        let old = record.key(&name.id()).map(|stored| &stored.details);
        let was_metered = matches!(old, Some(KeyDetails::CustomApi(old)) if old.usage.is_some());
        if was_metered && api.usage.is_none() && self.team(team)?.keys.budget.is_some() && !is_operator {
            let why = "the team has a budget, so only the gateway's operator can stop metering this API. Keep `usage`";
            return Err(Invalid::at(&["usage"], why).into());
        }
        let sent_as =
            |api: &CustomApi<()>| (api.base_url.clone(), api.header.clone(), api.query.clone(), api.prefix.clone());
        let key = match (&api.key, old) {
            (Some(key), _) => key.check_is_bare().map(|()| key.clone()).map_err(|why| Invalid::at(&["key"], why))?,
            (None, Some(KeyDetails::CustomApi(old))) if sent_as(&old.with_key(())) == sent_as(&api.with_key(())) => {
                old.key.clone()
            }
            (None, Some(_)) => {
                return Err(Invalid::at(&["key"], "a new address or key place needs the key again").into());
            }
            (None, None) => return Err(Invalid::at(&["key"], "this is missing").into()),
        };
        self.put_key(team, name, KeyDetails::CustomApi(api.with_key(key))).await
    }

    pub(crate) async fn remove_key(&mut self, team: &Name, name: &KeyName) -> Result<()> {
        let mut record = self.team_record(team)?;
        if record.keys.extract_if(.., |key| key.name == *name).count() == 0 {
            self.check_key_is_not_declared(team, name)?;
            return Err(Rejection::not_found(format!("{} is not connected", name.id())));
        }
        self.put_team(team, record).await
    }

    fn check_key_is_not_declared(&self, team: &Name, name: &KeyName) -> Result<()> {
        let (id, mut declared) = (name.id(), self.config.teams.get(team).into_iter().flat_map(|team| team.keys.all()));
        if declared.any(|key| key.id == id) { Err(declared_in_file(id)) } else { Ok(()) }
    }

    /// Makes the profile if it is new.
    pub(crate) async fn put_profile(&mut self, team: &Name, name: &Name, is_default: Option<bool>) -> Result<()> {
        let (mut record, current) = (self.team_record(team)?, self.team(team)?);
        if !matches!(name.parse(), Ok(AiProfile::Named(_))) {
            return Err(Invalid::new("`default` and `none` cannot name a profile").into());
        }
        let is_change_of_default =
            is_default.is_some_and(|wanted| wanted != (current.keys.default_ai_profile.as_ref() == Some(name)));
        if self.declares_profile(team, name) && !is_change_of_default {
            return Err(declared_in_file(format!("the profile {name}")));
        }
        if !current.keys.ai_profiles.contains_key(name) {
            if record.ai_profiles.len() >= MOST_PROFILES {
                return Err(Invalid::new(format!("a team has at most {MOST_PROFILES} profiles")).into());
            }
            record.ai_profiles.insert(name.clone());
            self.record_for_team("ai_profile.created", team, name);
        }
        if is_change_of_default {
            if self.config.teams.get(team).is_some_and(|declared| declared.keys.default_ai_profile.is_some()) {
                return Err(declared_in_file("default_ai_profile").in_field(&["default"]));
            }
            record.default_ai_profile = (is_default == Some(true)).then(|| name.clone());
            let shown = record.default_ai_profile.as_deref().unwrap_or("none");
            self.record_for_team("team.changed", team, format!("default_ai_profile: {shown}"));
        }
        self.put_team(team, record).await
    }

    /// Removes its keys too. Environments that name it get no AI.
    pub(crate) async fn remove_profile(&mut self, team: &Name, name: &Name) -> Result<()> {
        if self.declares_profile(team, name) {
            return Err(declared_in_file(format!("the profile {name}")));
        }
        self.team(team)?.keys.check_profile(name).map_err(Rejection::NotFound)?;
        let mut record = self.team_record(team)?;
        record.ai_profiles.remove(name);
        record.keys.retain(|key| key.name.profile() != Some(name));
        record.default_ai_profile.take_if(|default| default == name);
        self.record_for_team("ai_profile.deleted", team, name);
        self.put_team(team, record).await
    }

    pub(crate) fn declares_profile(&self, team: &Name, name: &Name) -> bool {
        self.config.teams.get(team).is_some_and(|declared| declared.keys.ai_profiles.contains_key(name))
    }
}
